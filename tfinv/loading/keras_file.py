"""`.keras` files, with a model card as one more member of the archive. Keras ignores it."""

import functools
import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.files import check_format, damaged
from tfinv.loading.user_code import CustomObjects
from tfinv.runs.card import CARD_FORMAT, CARD_MEMBER, Card

if TYPE_CHECKING:
    import keras


def save_model(model: "keras.Model", path: Path, card: Card) -> None:
    model.save(path)
    # Given a path that it fails to open, ZipFile would start an empty archive in its place.
    with path.open("r+b") as file, zipfile.ZipFile(file, "a") as archive:
        archive.writestr(CARD_MEMBER, json.dumps(card.to_dict(), indent=2))


def is_whole(path: Path) -> bool:
    """Tells by its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def read_card(path: Path) -> Card:
    """Returns the file's card, or an empty one. It finds a cut-off file without TensorFlow."""
    try:
        with zipfile.ZipFile(path) as archive:
            if CARD_MEMBER not in archive.namelist():
                return Card()
            content = json.loads(archive.read(CARD_MEMBER))
        version = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error
    check_format(path, version, CARD_FORMAT)
    return Card.from_dict(content, path)


def load_model(path: Path, custom_objects: CustomObjects, suffix: str = ".keras") -> "keras.Model":
    """Loads a file of the format that `suffix` stands for. None of its code runs."""
    import tfinv.layers  # noqa: F401  (registers the layers)
    from tfinv.loading.keras2.reading import Description
    from tfinv.loading.load_errors import explained

    description = Description.read(path, is_hdf5=suffix != ".keras")
    with_keras = functools.partial(_load_with_keras, path, suffix)
    # Keras reads some old files that are not rebuilt here, such as one with a custom model class.
    attempts = (description.rebuild, with_keras) if description.needs_rebuilding else (with_keras,)
    errors = []
    for attempt in attempts:
        try:
            model = attempt(custom_objects)
        except Exception as error:  # Keras, h5py and zipfile each have their own kinds
            errors.append(error)
        else:
            model.loss = description.loss  # it stays uncompiled, but this tells what it is for
            return model
    raise explained(description, errors[0]) from errors[0]


def _load_with_keras(path: Path, suffix: str, custom_objects: CustomObjects) -> "keras.Model":
    import keras

    with tempfile.TemporaryDirectory() as folder:
        # Keras goes by the file's name.
        named = path if path.suffix == suffix else shutil.copy(path, Path(folder, "m" + suffix))
        return keras.saving.load_model(named, custom_objects, compile=False, safe_mode=True)

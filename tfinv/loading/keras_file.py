"""A `.keras` file with its card: one more member of the archive, which Keras ignores."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from tfinv.files import damaged
from tfinv.runs.card import CARD_MEMBER, Card

if TYPE_CHECKING:
    import keras

CustomObjects: TypeAlias = dict[str, object]


def save_model(model: "keras.Model", path: Path, card: Card) -> None:
    model.save(path)
    # Given a path that it fails to open, ZipFile would start an empty archive in its place.
    with path.open("r+b") as file, zipfile.ZipFile(file, "a") as archive:
        archive.writestr(CARD_MEMBER, card.to_bytes(keep_paths=True))


def archive_members(path: Path) -> list[str] | None:
    """Returns None for what is no zip archive."""
    if not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except zipfile.BadZipFile as error:
        raise damaged(path, error) from error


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
            content = archive.read(CARD_MEMBER)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error
    return Card.parse(content, path)

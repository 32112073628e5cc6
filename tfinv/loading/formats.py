"""The table of model sources: what a MODEL may be. Finding one and its card needs no TensorFlow."""

import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.backend import require_tensorflow
from tfinv.errors import InputError
from tfinv.files import PathLike, damaged, read_versioned_json
from tfinv.loading import runtimes
from tfinv.loading.class_labels import with_labels
from tfinv.loading.hub.client import CONFIG_FILE, Repository, is_hub_name
from tfinv.loading.hub.config import read_hub_config
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import load_model, read_card
from tfinv.loading.unreadable import why_unreadable
from tfinv.loading.user_code import CustomObjects
from tfinv.models.presets import PRESETS
from tfinv.runs.card import CARD_FORMAT, Card
from tfinv.runs.run import MODEL_FILE, RECORD_FILE, Run, is_repair, is_run
from tfinv.storage import CARD_SUFFIX, current, read_whole

if TYPE_CHECKING:
    from tfinv.loading.model import Model

EXPORT_CARD = Path("assets.extra", "model_card.json")


@dataclass(frozen=True)
class StoredModel:
    """A model on disk. `card` is what it records of its own preprocessing and classes."""

    source: "ModelFormat"
    path: Path
    name: str
    card: Card


class ModelFormat(ABC):
    """One form in which a model is stored.

    Attributes:
        words: What `--help` and errors call it.
        suffixes: What its files are called. They decide only for a file that no source recognises,
            so that a cut-off one is said to be so.
        adjustable: The options that `overruled` lets a user change.
        gives_keras_model: Whether its layers can be profiled, converted, trained and exported.
    """

    words: str
    suffixes: tuple[str, ...] = ()
    adjustable: tuple[str, ...] = ()
    gives_keras_model = False

    @abstractmethod
    def recognises(self, path: Path) -> bool:
        """Tells by content."""

    def open(self, path: Path) -> StoredModel:
        return StoredModel(self, path, path.stem, Card())

    def overruled(self, card: Card, given: InputSpec) -> Card:
        """Returns the card with what the user may change of it. What tfinv wrote is final."""
        return card

    @abstractmethod
    def load(self, model: StoredModel, custom_objects: CustomObjects) -> "Model": ...


class KerasFile(ModelFormat):
    words = "a .keras file"
    suffixes: tuple[str, ...] = (".keras",)
    gives_keras_model = True

    def recognises(self, path: Path) -> bool:
        return zipfile.is_zipfile(path) and _has_keras_weights(path)

    def open(self, path: Path) -> StoredModel:
        folder = path.resolve().parent
        name = folder.name if path.name == MODEL_FILE and is_run(folder) else path.stem
        return StoredModel(self, path, name, read_whole(read_card, path))

    def load(self, model: StoredModel, custom_objects: CustomObjects) -> "Model":
        from tfinv.loading.model import as_model

        suffix = self.suffixes[0]
        loaded = read_whole(lambda file: load_model(file, custom_objects, suffix), model.path)
        return as_model(loaded, model.name)


class RunFolder(KerasFile):
    words = "a run folder"

    def recognises(self, path: Path) -> bool:
        return is_run(path)

    def open(self, path: Path) -> StoredModel:
        return read_whole(lambda *_: self._open(path), path / RECORD_FILE, path / MODEL_FILE)

    def _open(self, path: Path) -> StoredModel:
        if is_repair(path):
            return KerasFile().open(path / MODEL_FILE)
        run = Run.read(path)
        if run.outcome is None:
            raise InputError(
                f"{path} has not finished training. Finish it: tfinv train --out {path} --resume"
            )
        return replace(KerasFile().open(path / MODEL_FILE), card=run.card)


class Hdf5File(KerasFile):
    words, suffixes = "an .h5 file", (".h5", ".hdf5")

    def recognises(self, path: Path) -> bool:
        return _head(path).startswith(b"\x89HDF")

    open = ModelFormat.open


class SavedModel(ModelFormat):
    """One SavedModel, or a folder of its versions, which stands for the newest."""

    words = "a SavedModel"

    def recognises(self, path: Path) -> bool:
        return path.is_dir() and (self._newest(path) / "saved_model.pb").is_file()

    def open(self, path: Path) -> StoredModel:
        full, newest = path.resolve(), self._newest(path)
        is_version = newest == path and _is_version(full)
        name = f"{full.parent.name}/{full.name}" if is_version else full.name
        return StoredModel(self, newest, name, read_export_card(newest / EXPORT_CARD))

    def load(self, model: StoredModel, custom_objects: CustomObjects) -> "Model":
        require_tensorflow("A SavedModel")
        return runtimes.open_saved_model(model.path).as_model(model.name, model.card)

    def _newest(self, path: Path) -> Path:
        versions = {} if (path / "saved_model.pb").is_file() else export_versions(path)
        return versions[max(versions)] if versions else path


class _ConvertedFile(ModelFormat):
    def open(self, path: Path) -> StoredModel:
        in_version = path.stem == "model" and not current(card_beside(path)).exists()
        card_file = path.parent / EXPORT_CARD if in_version else card_beside(path)
        card = read_whole(read_export_card, card_file)
        if known := card.preprocessing:  # the file pads inside, so its canvas is out of reach
            card = replace(card, preprocessing=replace(known, pad=0), configuration=None)
        return StoredModel(self, path, path.stem, card)


class OnnxFile(_ConvertedFile):
    words, suffixes = "an .onnx file", (".onnx",)

    def recognises(self, path: Path) -> bool:
        # A protobuf that opens with ONNX's IR version, 3 or more, and then another of its fields.
        return bool(re.match(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]", _head(path)))

    def load(self, model: StoredModel, custom_objects: CustomObjects) -> "Model":
        return read_whole(runtimes.open_onnx, model.path).as_model(model.name, model.card)


class LiteRtFile(_ConvertedFile):
    words, suffixes = "a .tflite file", (".tflite",)

    def recognises(self, path: Path) -> bool:
        return _head(path)[4:8] == b"TFL3"

    def load(self, model: StoredModel, custom_objects: CustomObjects) -> "Model":
        return read_whole(runtimes.open_litert, model.path).as_model(model.name, model.card)


class HubModel(ModelFormat):
    """A model of timm, transformers or keras-hub: by its name on the hub, or as a folder."""

    words = "hf://OWNER/NAME"
    adjustable = ("image_size", "resize", "pad", "class_names")
    gives_keras_model = True

    def recognises(self, path: Path) -> bool:
        return is_hub_name(path) or (path / CONFIG_FILE).is_file()

    def open(self, path: Path) -> StoredModel:
        card = Card()
        if config := read_hub_config(Repository(path)):
            card = with_labels(Card(preprocessing=config.preprocessing), config.labels)
        return StoredModel(self, path, path.resolve().name, card)

    def overruled(self, card: Card, given: InputSpec) -> Card:
        if own := card.preprocessing:
            own = replace(own, image_size=given.image_size or own.image_size, pad=given.pad)
            if given.resize:  # of the whole image
                own = replace(own, resize=given.resize, crop_fraction=1.0)
            card = replace(card, preprocessing=own)
        return with_labels(card, given.labels)

    def load(self, model: StoredModel, custom_objects: CustomObjects) -> "Model":
        from tfinv.loading.hub.building import load_from_hub
        from tfinv.loading.model import as_model

        repository = Repository(model.path)
        return as_model(load_from_hub(repository, read_hub_config(repository)), model.name)


FORMATS = (RunFolder(), SavedModel(), KerasFile(), Hdf5File(), LiteRtFile(), OnnxFile(), HubModel())


def _one_of(sources: Sequence[ModelFormat]) -> str:
    return f"{', '.join(source.words for source in sources[:-1])} or {sources[-1].words}"


ANY_MODEL = _one_of(FORMATS)
ANY_KERAS_MODEL = _one_of([source for source in FORMATS if source.gives_keras_model])


def locate(model: PathLike) -> StoredModel:
    path = Path(model).expanduser()
    if stored := read_whole(lambda file: _open(path, path if file.is_dir() else file), path):
        return stored
    if str(model) in PRESETS and not path.exists():
        raise InputError(f"{model} is a preset, not a trained model. Run `tfinv train` first.")
    problem = "is no model" if path.exists() else "does not exist"
    raise InputError(f"{path} {problem}. Give {ANY_MODEL}.")


def _open(path: Path, content: Path) -> StoredModel | None:
    """`content` is where the bytes of `path` are now."""
    by_content = [source for source in FORMATS if source.recognises(content)]
    by_name = [source for source in FORMATS if path.suffix in source.suffixes and content.is_file()]
    if not by_content and (reason := why_unreadable(content)):
        raise InputError(f"{path} {reason}")
    sources = by_content or by_name
    return sources[0].open(path) if sources else None


def export_versions(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in folder.iterdir() if _is_version(path)}


def card_beside(path: Path) -> Path:
    return path.with_name(path.name + CARD_SUFFIX)


def read_export_card(path: Path) -> Card:
    """Returns an empty card if there is none: tfinv did not export the model."""
    return Card.from_dict(read_versioned_json(path, CARD_FORMAT), path) if path.exists() else Card()


def _has_keras_weights(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.startswith("model.weights.") for name in archive.namelist())
    except zipfile.BadZipFile as error:
        raise damaged(path, error) from error


def _is_version(path: Path) -> bool:
    return path.name.isascii() and path.name.isdecimal()


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    try:
        with path.open("rb") as file:
            return file.read(8)
    except OSError as error:
        raise damaged(path, error) from error

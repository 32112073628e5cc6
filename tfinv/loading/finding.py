"""Finds a model and reads its card. Neither needs TensorFlow, so bad input is named at once."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import NORMALISATION
from tfinv.errors import InputError
from tfinv.files import PathLike
from tfinv.loading.adapters.adapter import Adapter, first_bytes
from tfinv.loading.adapters.hub import HubModuleAdapter
from tfinv.loading.adapters.keras_model import KerasAdapter
from tfinv.loading.adapters.onnx_file import OnnxAdapter
from tfinv.loading.adapters.pytorch_files import A_PICKLE, why_not_read
from tfinv.loading.adapters.saved_model import SavedModelAdapter
from tfinv.loading.adapters.table import ADAPTERS, adapter_of_object, any_model
from tfinv.loading.class_labels import with_labels
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import archive_members
from tfinv.loading.metadata.metadata import Metadata
from tfinv.loading.model import Model, Tally
from tfinv.models.presets import PRESETS
from tfinv.runs.card import Card
from tfinv.runs.run import (
    MODEL_FILE,
    ONNX_FILE,
    PRETRAINED_FOLDER,
    RECORD_FILE,
    SAVED_MODEL_FOLDER,
    WEIGHTS_FILE,
    Run,
    is_repair,
    is_run,
    model_of_repair,
    read_record,
)
from tfinv.spelling import spell
from tfinv.storage import read_whole
from tfinv.user_code import custom_objects, is_call, made_by

ModelLike: TypeAlias = PathLike | Model | Callable[..., object]
"""A stored model's path, a loaded model, a Keras or PyTorch model, or a function."""

_REPAIRS: dict[str, type[Adapter]] = {
    MODEL_FILE: KerasAdapter,
    ONNX_FILE: OnnxAdapter,
    SAVED_MODEL_FOLDER: SavedModelAdapter,
    PRETRAINED_FOLDER: HubModuleAdapter,
}

# Files that people give as a model and that tfinv does not read: what each is, and what to do.
_FROM_WEIGHTS = "Load them into the model in Python, and pass that model to tfinv."
_CORE_ML = "is a Core ML model. Give the model that it was converted from."

_BY_START = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Run `git lfs pull`.",
    b"<!doctype html": "is a web page, not the model. Download the raw file.",
    b"<html": "is a web page, not the model. Download the raw file.",
    b"\x1f\x8b": "is a compressed archive. Unpack it, and give the model in it.",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), A_PICKLE),
}
_BY_ENDING = {
    "saved_model.pb": "is one part of a SavedModel. Give the folder that holds it.",
    ".pb": "is a bare TensorFlow graph, with no word on its input and output. Convert it to ONNX "
    "with `python -m tf2onnx.convert --graphdef FILE --inputs NAME:0 --outputs NAME:0 --output "
    "model.onnx`.",
    ".xml": "is XML, as an OpenVINO IR is. Give the model that it was converted from.",
    "model.json": "belongs to a TensorFlow.js model. Export the model for Keras or LiteRT.",
    ".safetensors": f"holds only weights. If a config.json lies beside it, give the folder. "
    f"Otherwise: {_FROM_WEIGHTS}",
    ".index": f"belongs to a checkpoint, which holds only weights. {_FROM_WEIGHTS}",
    ".py": "is a program. Give FILE.py:FUNCTION, with the function in it that returns the model.",
    ".mlmodel": _CORE_ML,
    ".mlpackage": _CORE_ML,
}


@dataclass(frozen=True)
class LazyModel:
    """A model that was found, and whose name and card are known. `load` makes a `Model` of it.

    Attributes:
        input_spec: The options that were given for it.
        path: Its file or folder, if it is stored.
        instance: The object that was given, if it is not.
        call: The FILE.py:FUNCTION that made that object, if one did.
    """

    name: str
    card: Card
    adapter: type[Adapter]
    input_spec: InputSpec
    path: Path | None = None
    instance: object = None
    call: str | None = None
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def image_form(self) -> ImageForm:
        """As much of `Model.file_form` as is known without loading it, less the channels."""
        if known := self.card.preprocessing:
            return replace(known.form, channels=None)
        own = self.instance.input_spec if isinstance(self.instance, Model) else InputSpec()
        return own.filled_from(self.input_spec).form_over(self.metadata.form)

    @property
    def run_folder(self) -> Path | None:
        return self.path.parent if self.path and _lies_in_a_run(self.path) else None

    @property
    def unused_options(self) -> set[str]:
        if self.card.preprocessing is None:
            return set()
        return self.input_spec.descriptions - set(self.adapter.adjustable if self.path else ())

    def load(self) -> Model:
        """The options apply if it records no preprocessing. Those of an earlier load stay."""
        objects = custom_objects(self.input_spec.imports)
        if isinstance(self.instance, Model):
            model = replace(self.instance, name=self.name, card=self.card, tally=Tally())
        elif self.path:
            model = Model(self.name, self.adapter.open(self.path, self.card, objects), self.card)
        else:
            model = Model(self.name, self.adapter(self.instance), self.card)
        if self.card.preprocessing:  # which leaves open only how its outputs are read
            left_open = {"threshold"} | {"task"} & set(self.adapter.adjustable if self.path else ())
            given = InputSpec.of(self.input_spec.model_dump(include=left_open, exclude_unset=True))
            return replace(model, input_spec=model.input_spec.filled_from(given))
        input_spec = model.input_spec.filled_from(self.input_spec)
        return replace(model, input_spec=input_spec, metadata=self.metadata)

    def load_for_training(self, input_spec: InputSpec) -> Model:
        """Loads it with an empty card, since a run chooses its size and its classes anew."""
        if (recorded := self.card.preprocessing) is None:
            return replace(self, card=Card(), input_spec=input_spec).load()
        # It takes the values that it records, whatever its layers suggest.
        own = {name: getattr(recorded, name) for name in NORMALISATION if recorded.normalises}
        card = Card(score_output=self.card.score_output)
        model = replace(self, card=card, input_spec=input_spec.model_copy(update=own)).load()
        return replace(model, feeding="recorded")


def find(model: ModelLike, given: InputSpec | None = None) -> LazyModel:
    """Recognises a model by the table of adapters. `given` are the user's options for it."""
    given = given or InputSpec()
    if isinstance(model, str | os.PathLike) and is_call(call := os.fspath(model)):
        name, made = made_by(call)
        return replace(find(made, given), name=name, call=call)
    if isinstance(model, str | os.PathLike):
        found = _find_stored(model, given)
    elif isinstance(model, Model):
        found = LazyModel(model.name, model.card, type(model.adapter), given, instance=model)
        found = replace(found, metadata=model.metadata)
    else:
        adapter = adapter_of_object(model)
        found = LazyModel(adapter.name_of_object(model), Card(), adapter, given, instance=model)
    stated = found.metadata.labels
    if found.card.class_names not in (None, stated and stated.names):
        return found
    return replace(found, card=with_labels(found.card, given.labels or stated))


def _find_stored(model: PathLike, given: InputSpec) -> LazyModel:
    path = Path(model).expanduser()
    if is_run(path):
        return read_whole(lambda *_: _find_run(path, given), path / RECORD_FILE, path / MODEL_FILE)
    if adapter := read_whole(lambda file: _adapter_of(path, path if file.is_dir() else file), path):
        return _with_configuration_of_its_run(_describe(adapter, path, given))
    if str(model) in PRESETS and not path.exists():
        raise InputError(f"{model} is a preset, not a trained model. Run `tfinv train` first.")
    problem = "is no model" if path.exists() else "does not exist"
    raise InputError(f"{path} {problem}. Give {any_model()}.")


def _find_run(folder: Path, given: InputSpec) -> LazyModel:
    if is_repair(folder):
        path = folder / model_of_repair(read_record(folder))
        if path.name == WEIGHTS_FILE:
            raise InputError(
                f"{folder} holds only the weights of a PyTorch module. Give FILE.py:FUNCTION, with "
                f"a function that loads {path} into the module and returns that."
            )
        return _describe(_REPAIRS[path.name], path, given)
    run = Run.read(folder)
    if run.outcome is None:
        raise InputError(
            f"{folder} has not finished training. Finish it: tfinv train --out {folder} --resume"
        )
    return replace(_describe(KerasAdapter, folder / MODEL_FILE, given), card=run.card)


def _with_configuration_of_its_run(model: LazyModel) -> LazyModel:
    """The digest in a file of an earlier release would not equal that of a new seed."""
    if model.card.configuration and (folder := model.run_folder):
        with contextlib.suppress(InputError):  # the file can be used without its run's record
            configuration = Run.read(folder).card.configuration
            return replace(model, card=replace(model.card, configuration=configuration))
    return model


def _adapter_of(path: Path, content: Path) -> type[Adapter] | None:
    """`content` is where the bytes of `path` are now."""
    for adapter in ADAPTERS:
        if adapter.recognises_file(content):
            return adapter
    if reason := _why_unreadable(content):
        raise InputError(f"{path} {reason}")
    by_name = (adapter for adapter in ADAPTERS if path.suffix in adapter.suffixes)
    return next(by_name, None) if content.is_file() else None


def _why_unreadable(path: Path) -> str | None:
    """Returns the rest of a sentence that starts with the path, if it is of a known kind."""
    if (names := archive_members(path)) is not None:
        return _why_not_this_archive(names)
    start = first_bytes(path).lower()
    reasons = [reason for known, reason in _BY_START.items() if start.startswith(known)]
    reasons += [reason for ending, reason in _BY_ENDING.items() if path.name.endswith(ending)]
    return reasons[0] if reasons and path.exists() else None


def _why_not_this_archive(names: list[str]) -> str:
    if reason := why_not_read(names):
        return reason
    if all(name.endswith(".npy") for name in names):
        return f"holds NumPy arrays, not a model. If they are images, give them as {spell('data')}."
    return "is a zip archive. Unpack it, and give the model in it."


def _describe(adapter: type[Adapter], path: Path, given: InputSpec) -> LazyModel:
    name, path = adapter.locate(path)
    if _lies_in_a_run(path):
        name = path.parent.resolve().name
    card = adapter.read_card(path, given)
    metadata = Metadata() if card.preprocessing else adapter.read_metadata(path)
    return LazyModel(name, card, adapter, given, path, metadata=metadata)


def _lies_in_a_run(path: Path) -> bool:
    if path.name not in _REPAIRS or not is_run(path.parent):
        return False
    if path.name == MODEL_FILE:
        return True
    record = read_record(path.parent)  # a user may have exported a run into its own folder
    return "repair" in record and model_of_repair(record) == path.name

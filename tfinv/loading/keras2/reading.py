"""Opens an `.h5` or a `.keras` file, and rebuilds its model."""

import functools
import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import keras

from tfinv.errors import InputError
from tfinv.files import damaged
from tfinv.loading.keras2.layer_configs import is_bare_operation
from tfinv.loading.keras2.upgrading import Entry, release_of, upgraded
from tfinv.loading.keras2.weights import load_archive_weights, load_h5_weights
from tfinv.loading.keras2.wiring import build
from tfinv.loading.keras_file import CustomObjects

_CONFIG = "config.json"
_WEIGHTS = "model.weights.h5"


@dataclass(frozen=True)
class Description:
    """What a file says of its model, before anything is built.

    Attributes:
        upgrade: The JSON that Keras is to read in place of the file's own, if that differs.
    """

    path: Path
    is_hdf5: bool
    keras_version: str
    model: Entry
    loss: str | None = None
    upgrade: str | None = None

    @classmethod
    def read(cls, path: Path, is_hdf5: bool) -> Self:
        try:
            version, text, training = _read_h5(path) if is_hdf5 else _read_archive(path)
            upgrade = None if text is None else _upgrade(text, version)
            model = None if text is None else json.loads(upgrade or text, object_hook=_decoded)
            training = json.loads(training) if training else (model or {}).get("compile_config")
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise damaged(path, error) from error
        if model is None:
            raise InputError(
                f"{path} holds weights or other data, but no model. Load them into the model in "
                "Python, and pass that model or save it with `model.save`."
            )
        return cls(path, is_hdf5, version, model, _loss_name(training), upgrade)

    @property
    def is_keras2(self) -> bool:
        return self.keras_version.startswith("2.")

    @property
    def needs_rebuilding(self) -> bool:
        return self.is_keras2 or (self.is_hdf5 and any(map(is_bare_operation, self.entries())))

    def entries(self) -> Iterator[Entry]:
        """Yields the entry of every layer, at any depth."""
        waiting = [self.model]
        while waiting:
            entry = waiting.pop()
            if isinstance(entry, dict) and isinstance(entry.get("config"), dict):
                yield entry
                waiting += entry["config"].get("layers") or ()

    def write_upgraded(self, target: Path) -> None:
        """Copies the file, with the description that Keras is to read."""
        if self.is_hdf5 or self.upgrade is None:
            shutil.copyfile(self.path, target)
        if self.upgrade is None:
            return
        if self.is_hdf5:
            with h5py.File(target, "r+") as file:
                file.attrs["model_config"] = self.upgrade
            return
        with zipfile.ZipFile(self.path) as old, zipfile.ZipFile(target, "w") as new:
            new.writestr(_CONFIG, self.upgrade)
            for name in set(old.namelist()) - {_CONFIG}:
                with old.open(name) as source, new.open(name, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(source, copy)

    def rebuild(self, objects: CustomObjects) -> keras.Model:
        model = build(self.model, objects, self.is_keras2)
        if not model.inner:
            raise ValueError("it is a subclassed model, whose wiring is code")
        if model.layer is None or not model.layer.built:  # it would have no weights to load into
            raise ValueError("it does not record the shape of its input")
        if self.is_hdf5:
            with h5py.File(self.path) as file:
                load_h5_weights(model, file)
        else:
            with zipfile.ZipFile(self.path) as archive, archive.open(_WEIGHTS) as member:
                # Each seek back reads a member anew, so it goes to memory unless it would swell.
                is_small = archive.getinfo(_WEIGHTS).file_size <= 2 * self.path.stat().st_size
                weights = io.BytesIO(member.read()) if is_small else member
                load_archive_weights(model, h5py.File(weights))
        return model.layer


def _read_h5(path: Path) -> tuple[str, str | bytes | None, str | bytes | None]:
    with h5py.File(path) as file:
        version = file.attrs.get("keras_version", "")
        text = file.attrs.get("model_config")
        training = file.attrs.get("training_config")
    return version.decode() if isinstance(version, bytes) else str(version), text, training


def _read_archive(path: Path) -> tuple[str, bytes, None]:
    with zipfile.ZipFile(path) as archive:
        has_version = "metadata.json" in archive.namelist()
        about = json.loads(archive.read("metadata.json")) if has_version else {}
        return str(about.get("keras_version")), archive.read(_CONFIG), None


def _upgrade(text: str | bytes, version: str) -> str | None:
    model = json.loads(text, object_hook=functools.partial(upgraded, release=release_of(version)))
    return None if model == json.loads(text) else json.dumps(model)


def _loss_name(training: Any) -> str | None:
    """Returns the loss that the model was compiled with, unless it had several."""
    match training:
        case {"loss": str(name) | {"class_name": "function", "config": str(name)}}:
            return name
        case {"loss": {"class_name": str(name)}}:
            return name
    return None


def _decoded(node: dict[str, Any]) -> Any:
    """Restores what JSON has no form for, and drops the names of Keras 2's modules."""
    match node:
        case {"class_name": "__tuple__", "items": items}:
            return tuple(items)
        case {"class_name": "__tuple__", "config": items}:
            return tuple(items)
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "TensorShape", "items": items}:
            return items
        case {"type": "ndarray", "value": value}:
            return value
        case {"class_name": "function", "config": "preprocess_input"}:  # each family has its own
            return node
        case {"class_name": "Sequential", "config": list(layers)}:  # before Keras 2.2.3
            return {"class_name": "Sequential", "config": {"name": "sequential", "layers": layers}}
    return {key: value for key, value in node.items() if key != "module"}

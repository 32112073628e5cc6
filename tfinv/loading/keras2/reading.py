"""Opens an `.h5` or a `.keras` file, and rebuilds its model."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import keras

from tfinv.errors import InputError
from tfinv.files import damaged
from tfinv.loading.keras2.layer_configs import Entry, is_bare_operation
from tfinv.loading.keras2.weights import load_archive_weights, load_h5_weights
from tfinv.loading.keras2.wiring import build
from tfinv.loading.keras_file import CustomObjects


@dataclass(frozen=True)
class Description:
    """What a file says of its model, before anything is built."""

    path: Path
    is_hdf5: bool
    keras_version: str
    model: Entry
    loss: str | None = None

    @classmethod
    def read(cls, path: Path, is_hdf5: bool) -> Self:
        try:
            version, text, training = _read_h5(path) if is_hdf5 else _read_archive(path)
            model = None if text is None else json.loads(text, object_hook=_decoded)
            training = json.loads(training) if training else (model or {}).get("compile_config")
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise damaged(path, error) from error
        if model is None:
            raise InputError(
                f"{path} holds weights or other data, but no model. Load them into the model in "
                "Python, and pass that model or save it with `model.save`."
            )
        return cls(path, is_hdf5, version, model, _loss_name(training))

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

    def rebuild(self, objects: CustomObjects) -> keras.Model:
        model = build(self.model, objects, self.is_keras2)
        if not model.inner:
            raise ValueError("it is a subclassed model, whose wiring is code")
        if self.is_hdf5:
            with h5py.File(self.path) as file:
                load_h5_weights(model, file)
        else:
            with zipfile.ZipFile(self.path) as archive, archive.open("model.weights.h5") as member:
                load_archive_weights(model, h5py.File(member))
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
        return str(about.get("keras_version")), archive.read("config.json"), None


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
        case {"class_name": "Sequential", "config": list(layers)}:  # before Keras 2.2.3
            return {"class_name": "Sequential", "config": {"name": "sequential", "layers": layers}}
    return {key: value for key, value in node.items() if key != "module"}

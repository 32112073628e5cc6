"""Writes an export under a hidden name, checks it, and only then gives it its own."""

import contextlib
import errno
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfinv.errors import InputError, first_line, warn
from tfinv.exporting.file_check import require_same_preparation
from tfinv.exporting.formats import FILE_FORMATS
from tfinv.exporting.signatures import ExportGraph
from tfinv.graph.converters import write_file
from tfinv.graph.copying import computes_in_half, copy_in_float32
from tfinv.loading.adapters.keras_model import KerasAdapter
from tfinv.loading.adapters.litert import LiteRtAdapter
from tfinv.loading.adapters.onnx_file import OnnxAdapter
from tfinv.loading.adapters.saved_model import SavedModelAdapter
from tfinv.loading.drop_in.interface import DropIn, Saved
from tfinv.loading.drop_in.saved_model import traced_repair
from tfinv.loading.export_layout import DEFAULT_SIGNATURE, EXPORT_CARD, card_beside, export_versions
from tfinv.loading.model import Model
from tfinv.preflight.checking import require_usable
from tfinv.progress import Progress
from tfinv.runs.run import SAVED_MODEL_FOLDER
from tfinv.spelling import spell
from tfinv.storage import Busy, locked, updating
from tfinv.versions import library_versions

_TOLERANCE = 1e-4


@dataclass(frozen=True)
class _Probe:
    """Random images to try an export on, the model fitted to them, and its scores."""

    model: Model
    images: NDArray[np.float32]
    scores: NDArray[np.float32]

    @classmethod
    def of(cls, model: Model) -> Self:
        model = _in_float32(model)
        form = model.file_form()
        if form.image_size is None:
            raise InputError(f"{model.name} takes any image size. Pass {spell('image_size')}.")
        images = np.random.default_rng(0).random((3, *form.image_size, form.channels or 3), "f")
        try:
            fitted = model.fitted_to(images, "the export")
        except InputError:
            if form.channels:
                raise
            images = images[..., :1]  # a subclassed model declares no input
            fitted = model.fitted_to(images, "the export")
        require_usable(fitted, progress := Progress())
        if fitted.preprocessing.normalises:
            progress.say("The export does that scaling inside, and takes pixels in 0 to 1.")
        if model.card.preprocessing is None and fitted.card.is_resizing_assumed:
            progress.say(
                "The export resizes with an anti-aliased bilinear filter. If the training images "
                f"were resized in another way, as Keras does, pass {spell('resized_by')}."
            )
        scores = fitted.score_all(images)
        names = fitted.class_names or tuple(map(str, range(scores.shape[1])))
        return cls(replace(fitted, card=replace(fitted.card, class_names=names)), images, scores)

    def require_match(self, run: Callable[[NDArray[np.float32]], Any]) -> None:
        """Compares a reloaded export at two batch sizes. `run` maps images to its outputs."""
        allowed = _TOLERANCE * max(1, np.abs(self.scores).max())
        for count in (len(self.images), 1):
            difference = np.abs(run(self.images[:count])["scores"] - self.scores[:count]).max()
            if not difference <= allowed:
                raise InputError(
                    f"The export of {self.model.name} differs from the model by "
                    f"{difference:.2g}, so it was discarded. Look for a layer that is random "
                    "outside training, or that computes in half precision."
                )


def _in_float32(model: Model) -> Model:
    """The converters lack most operations in half precision, and a CPU is slow at them."""
    if not computes_in_half(model.keras_model):
        return model
    try:
        network = copy_in_float32(model.keras_model)
    except Exception as error:  # a user's layer may fail in any way
        warn(
            f"{model.name} stays in half precision, as Keras cannot rebuild it "
            f"({first_line(error)}). If the export fails, build it in float32 and set its weights."
        )
        return model
    Progress().say(f"{model.name} computes in half precision, and its export in float32.")
    network.loss = getattr(model.keras_model, "loss", None)  # it tells what the model is for
    return model.with_adapter(KerasAdapter(network))


def export_version(model: Model, folder: Path, file_format: str, invariance: Sequence[Any]) -> Path:
    """Adds a version in TensorFlow Serving's layout, and returns the path of what was asked for.

    A file of another format goes beside a SavedModel: a version without one would stop a server.
    """
    probe = _Probe.of(model)
    graph = ExportGraph(probe.model)
    file_name = f"model{FILE_FORMATS[file_format].suffix}" if file_format in FILE_FORMATS else ""
    with _next_version(folder) as version, updating(folder, only=version) as staging:
        export = staging / version
        _write_saved_model(graph, invariance, export)
        loaded = tf.saved_model.load(str(export))
        probe.require_match(lambda images: loaded.signatures[DEFAULT_SIGNATURE](images=images))
        require_same_preparation(loaded, probe.model)
        if file_name:
            _write_checked_file(graph, probe, file_format, export / file_name)
    return folder / version / file_name


def export_file(model: Model, path: Path, file_format: str, invariance: Sequence[Any]) -> Path:
    """Writes one ONNX or LiteRT file, with its card beside it."""
    probe = _Probe.of(model)
    card = card_beside(path).name
    with updating(path.parent, [path.name, card], only=path.name) as staging:
        _write_checked_file(ExportGraph(probe.model), probe, file_format, staging / path.name)
        _write_card(probe.model, invariance, staging / card)
    return path


def export_again(drop_in: DropIn, folder: Path) -> Saved:
    """Writes the repair of an exported SavedModel, with all the signatures of an export."""
    _original, network = traced_repair(drop_in)  # it owns the variables
    model = Model(drop_in.core.name, KerasAdapter(network), drop_in.core.standard_card)
    path = folder / SAVED_MODEL_FOLDER
    _write_saved_model(ExportGraph(model), [], path)
    return Saved(path, drop_in.run_by(SavedModelAdapter(path)), "TensorFlow")


def _write_saved_model(graph: ExportGraph, invariance: Sequence[Any], path: Path) -> None:
    module, signatures = graph.saved_module()
    with _as_os_errors():
        tf.saved_model.save(module, str(path), signatures)
    (path / EXPORT_CARD).parent.mkdir()
    _write_card(graph.model, invariance, path / EXPORT_CARD)


def _write_checked_file(graph: ExportGraph, probe: _Probe, file_format: str, path: Path) -> None:
    with _as_os_errors():
        write_file(graph.numeric_function(), probe.model.name, file_format, path)
    try:
        adapter = OnnxAdapter(path) if file_format == "onnx" else LiteRtAdapter(path)
    except InputError as error:
        raise InputError(
            f"{probe.model.name} uses an operation that {file_format} lacks "
            f"({first_line(error.__cause__ or error)}). Replace its layer, or export a SavedModel."
        ) from error
    probe.require_match(adapter.predict)


def _write_card(model: Model, invariance: Sequence[Any], path: Path) -> None:
    about = {
        "input": "images: float32 (batch, *image_size, channels) in [0, 1]; the model pads them",
        "invariance": invariance,
        "versions": library_versions(),
    }
    card = model.standard_card
    # Its sample hashes, and not a path, tell its training data.
    card = replace(card, source=card.source and replace(card.source, tfds_data_dir=None))
    path.write_bytes(card.to_bytes(keep_paths=False, **about))


@contextlib.contextmanager
def _next_version(folder: Path) -> Iterator[str]:
    """Locks the first free number alone, so that exports at once get a version each."""
    newest = max(export_versions(folder), default=0) if folder.is_dir() else 0
    for version in map(str, itertools.count(newest + 1)):
        with contextlib.ExitStack() as lock:
            try:
                lock.enter_context(locked(folder, only=version))
            except Busy:
                continue
            if not (folder / version).exists():
                yield version
                return


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    """TensorFlow has errors of its own for a disk that is full or fails."""
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
    except tf.errors.OpError as error:
        raise OSError(first_line(error.message)) from error

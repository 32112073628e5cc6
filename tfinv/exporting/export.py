"""Writes an export under a hidden name, checks it, and only then gives it its own."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfinv.classifiers.classifier import Classifier
from tfinv.classifiers.runtimes import DEFAULT_SIGNATURE, open_litert, open_onnx
from tfinv.classifiers.sources import EXPORT_CARD, card_beside, export_versions
from tfinv.errors import InputError, first_line
from tfinv.exporting.converters import write_file
from tfinv.exporting.formats import FILE_FORMATS
from tfinv.exporting.probe import Probe
from tfinv.exporting.signatures import Graph
from tfinv.files import partial_name, replacing, to_json, write_text
from tfinv.versions import library_versions


def export_version(
    classifier: Classifier, folder: Path, file_format: str, invariance: Sequence[Any]
) -> Path:
    """Adds a version in TensorFlow Serving's layout, and returns the path of what was asked for.

    A file of another format goes beside a SavedModel: a version without one would stop a server.
    """
    probe = Probe.of(classifier)
    graph = Graph(probe.classifier)
    module, signatures = graph.saved_module()
    file_name = f"model{FILE_FORMATS[file_format].suffix}" if file_format in FILE_FORMATS else ""
    with _staging_in(folder) as staging:
        tf.saved_model.save(module, str(staging), signatures)
        (staging / EXPORT_CARD).parent.mkdir()
        write_text(staging / EXPORT_CARD, _card_text(probe.classifier, invariance))
        loaded = tf.saved_model.load(str(staging))
        probe.require_match(lambda images: loaded.signatures[DEFAULT_SIGNATURE](images=images))
        if file_name:
            _write_checked_file(graph, probe, file_format, staging / file_name)
        return _publish(staging, folder) / file_name


def export_file(
    classifier: Classifier, path: Path, file_format: str, invariance: Sequence[Any]
) -> Path:
    """Writes one ONNX or LiteRT file, with its card beside it."""
    probe = Probe.of(classifier)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        _write_checked_file(Graph(probe.classifier), probe, file_format, partial)
        write_text(card_beside(path), _card_text(probe.classifier, invariance))
    return path


def _write_checked_file(graph: Graph, probe: Probe, file_format: str, path: Path) -> None:
    write_file(graph, file_format, path)
    try:
        runtime = (open_onnx if file_format == "onnx" else open_litert)(path)
    except InputError as error:
        raise InputError(
            f"{probe.classifier.name} uses an operation that {file_format} lacks "
            f"({first_line(error.__cause__ or error)}). Replace its layer, or export a SavedModel."
        ) from error
    probe.require_match(runtime.run)


def _card_text(classifier: Classifier, invariance: Sequence[Any]) -> str:
    about = {
        "input": "images: float32 (batch, *image_size, channels) in [0, 1]; the model pads them",
        "invariance": invariance,
        "versions": library_versions(),
    }
    return to_json(classifier.card.to_dict() | about)


@contextlib.contextmanager
def _staging_in(folder: Path) -> Iterator[Path]:
    is_new = not folder.exists()
    staging = partial_name(folder / "export")
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if is_new:
            with contextlib.suppress(OSError):  # it holds a version, so it stays
                folder.rmdir()


def _publish(staging: Path, folder: Path) -> Path:
    """Renames to the next version. Of two exports that pick one number, the loser picks again."""
    while True:
        target = folder / str(max(export_versions(folder), default=0) + 1)
        try:
            return staging.rename(target)
        except OSError:
            if not target.exists():
                raise

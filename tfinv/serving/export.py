"""Writes a SavedModel in TensorFlow Serving's layout, and checks it before it gets a version."""

import contextlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.files import partial_name, to_json, write_text
from tfinv.loading.locate import EXPORT_CARD, export_versions
from tfinv.models.classifier import Classifier
from tfinv.models.conventions import Conventions
from tfinv.serving.signatures import serving_module
from tfinv.versions import library_versions

_TOLERANCE = 1e-4


def export_saved_model(
    classifier: Classifier, folder: Path, image_size: tuple[int, int] | None, pad: int | None
) -> Path:
    """Returns the new version's folder. A server that polls `folder` never sees half a model."""
    probe = _probe_images(classifier, image_size, pad or 0)
    classifier = classifier.with_conventions(Conventions(image_size, pad or 0))
    classifier = classifier.fitted_to(probe, "the export")
    expected = classifier.predict(probe)
    class_names = classifier.class_names or tuple(map(str, range(expected.shape[1])))
    classifier = replace(classifier, card=replace(classifier.card, class_names=class_names))
    module, signatures = serving_module(classifier)

    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    staging = partial_name(folder / "export")
    try:
        tf.saved_model.save(module, str(staging), signatures)
        _write_card(classifier, staging)
        _verify(staging, probe, expected, classifier.name)
        return _publish(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if is_new:
            with contextlib.suppress(OSError):  # it holds a version, so it stays
                folder.rmdir()


def _probe_images(
    classifier: Classifier, image_size: tuple[int, int] | None, pad: int
) -> NDArray[np.float32]:
    """Returns a few random images of the shape that clients will send."""
    height, width, channels = classifier.input_shape
    if classifier.card.preprocessing:
        shape = classifier.preprocessing.image_shape
    elif channels and image_size:
        shape = (*image_size, channels)
    elif channels and height and width and 2 * pad < min(height, width):
        shape = (height - 2 * pad, width - 2 * pad, channels)
    else:
        raise InputError(
            f"The image size of {classifier.name} is open, or --pad leaves nothing of it. Pass "
            "--image-size, and build the model with a keras.Input that has a channel count."
        )
    return np.random.default_rng(0).random((3, *shape), np.float32)


def _write_card(classifier: Classifier, staging: Path) -> None:
    card = {
        **classifier.card.to_dict(),
        "input": "images: float32 (batch, *image_size, channels) in [0, 1]; the model pads them",
        "versions": library_versions(),
    }
    (staging / EXPORT_CARD).parent.mkdir()
    write_text(staging / EXPORT_CARD, to_json(card))


def _verify(
    staging: Path, probe: NDArray[np.float32], expected: NDArray[np.float32], name: str
) -> None:
    loaded = tf.saved_model.load(str(staging))
    scores = loaded.signatures["serving_default"](images=tf.constant(probe))["scores"].numpy()
    if not np.allclose(scores, expected, _TOLERANCE, _TOLERANCE * max(1, np.abs(expected).max())):
        raise InputError(
            f"The export of {name} differs from the model by {np.abs(scores - expected).max():.2g},"
            " so it was discarded. Look for a layer that is random outside training."
        )


def _publish(staging: Path, folder: Path) -> Path:
    """Renames to the next version. Of two exports that pick one number, the loser picks again."""
    while True:
        target = folder / str(max(export_versions(folder), default=0) + 1)
        try:
            return staging.rename(target)
        except OSError:
            if not target.exists():
                raise

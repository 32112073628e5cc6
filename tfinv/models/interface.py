"""What goes into any Keras classifier, and what kind of scores come out."""

from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.models.capsule_parts import ends_in_capsules
from tfinv.models.card import OutputKind


def input_shape_of(model: keras.Model, name: str) -> tuple[int | None, int | None, int | None]:
    """Returns `(height, width, channels)`, with `None` for what the model leaves open."""
    inputs = getattr(model, "inputs", None)
    if inputs is None:
        return None, None, None
    if len(inputs) != 1 or len(inputs[0].shape) != 4:
        raise InputError(
            f"{name} must take one batch of images (batch, height, width, channels), but takes "
            f"{', '.join(str(tensor.shape) for tensor in inputs)}. Wrap it in a model that does."
        )
    _, height, width, channels = inputs[0].shape
    return height, width, channels


def checked_scores(scores: Any, count: int, name: str) -> NDArray[np.float32]:
    """Refuses an output that is not one row of finite class scores an image."""
    if isinstance(scores, dict | tuple) or np.ndim(scores) != 2 or np.shape(scores)[0] != count:
        shapes = keras.tree.map_structure(np.shape, scores)
        raise InputError(
            f"{name} must return one row of class scores an image, but gave {shapes} for {count} "
            "images. Wrap it in a model that does."
        )
    array = np.asarray(scores, np.float32)
    if array.shape[1] < 2:
        raise InputError(f"{name} returns one score an image. Give it one for each class.")
    if not np.isfinite(array).all():
        raise InputError(
            f"{name} returns NaN or infinite scores, so its training probably diverged. Train it "
            "again with a lower --learning-rate."
        )
    return array


def output_kind(scores: NDArray[np.float32], model: keras.Model | None = None) -> OutputKind:
    """Tells the kind from a sample of scores, and from the last layer if there is a model."""
    if model is not None and ends_in_capsules(model):
        return "lengths"
    # The tolerance admits a softmax in half precision.
    sums_to_one = np.allclose(scores.sum(axis=1), 1, atol=1e-2)
    return "probabilities" if sums_to_one and (scores >= 0).all() else "logits"

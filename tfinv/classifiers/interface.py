"""What goes into any Keras classifier, and what kind of scores come out."""

from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.layers import CapsuleLength
from tfinv.runs.card import OutputKind

_SOFTMAX_LEVELS = 256


def input_shape_of(model: keras.Model, name: str) -> tuple[int | None, ...]:
    """Returns the shape of one image as the model declares it, with `None` for what is open."""
    inputs = getattr(model, "inputs", None)
    if inputs is None:
        return None, None, None
    if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4):
        raise InputError(
            f"{name} must take one batch of images (batch, height, width, channels), but takes "
            f"{', '.join(str(tensor.shape) for tensor in inputs)}. Wrap it in a model that does."
        )
    return tuple(inputs[0].shape[1:])


def checked_scores(scores: Any, count: int, name: str) -> NDArray[np.float32]:
    """Refuses an output that is not one row of finite scores an image."""
    try:
        array = np.asarray(scores, np.float32)
    except (TypeError, ValueError):
        array = np.zeros((), np.float32)
    # Axes of size 1, which a final convolution leaves, do no harm.
    if array.shape[:1] != (count,) or sum(side > 1 for side in array.shape[1:]) > 1:
        raise InputError(
            f"{name} must return one row of class scores an image, but gave "
            f"{array.shape or type(scores).__name__} for {count} images. "
            "Wrap it in a model that does."
        )
    if not np.isfinite(array).all():
        raise InputError(
            f"{name} returns NaN or infinite scores, so its training probably diverged. Train it "
            "again with a lower `learning_rate`."
        )
    return array.reshape(count, -1)


def output_kind(scores: NDArray[np.float32], model: keras.Model | None = None) -> OutputKind:
    """Tells the kind from the last layer if that settles it, and else from a sample of scores."""
    last = None if model is None else last_layer(model)
    if isinstance(last, CapsuleLength):
        return "lengths"
    is_linear = isinstance(last, keras.layers.Dense) and last.activation is keras.activations.linear
    in_range = ((scores >= 0) & (scores <= 1 + 1e-3)).all()
    if scores.shape[1] == 1:
        is_sole_output = len(getattr(model, "outputs", None) or ()) == 1
        return "probabilities" if in_range and not (is_linear and is_sole_output) else "logits"
    # The tolerance admits a softmax in half precision, and one in 8 bits, which rounds each score.
    is_rounded = not (scores * _SOFTMAX_LEVELS % 1).any()
    tolerance = 1e-2 + is_rounded * scores.shape[1] / (2 * _SOFTMAX_LEVELS)
    sums_to_one = np.allclose(scores.sum(axis=1), 1, atol=tolerance)
    return "probabilities" if sums_to_one and in_range else "logits"


def last_layer(model: keras.Model) -> Any:
    last = model.operations[-1] if isinstance(model, keras.Function) else [None, *model.layers][-1]
    return last_layer(last) if isinstance(last, keras.Model) else last


def two_class_scores(
    scores: NDArray[np.float32], kind: OutputKind | None, name: str
) -> NDArray[np.float32]:
    """Turns the one output of a binary model into the scores of classes 0 and 1."""
    if kind == "logits":
        return np.hstack([-scores / 2, scores / 2])  # their softmax is its sigmoid
    if scores.min() < 0 or scores.max() > 1 + 1e-3:
        raise InputError(
            f"The output of {name} is not always a probability. Pass `scores='logits'`."
        )
    return np.hstack([1 - scores, scores])


def first_resizing(model: keras.Model | None) -> keras.layers.Resizing | None:
    """Returns the layer by which a model of any size resizes its input before it looks at it."""
    for layer in model.layers if model else ():
        if isinstance(layer, keras.Model):
            return first_resizing(layer)
        if isinstance(layer, keras.layers.Resizing):
            return None if layer.pad_to_aspect_ratio else layer
        if not isinstance(layer, keras.layers.InputLayer | keras.layers.Rescaling):
            break
    return None

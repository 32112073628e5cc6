"""What comes out of a model: one row of scores an image, and what kind of scores they are."""

import re
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.layers import CapsuleLength
from tfinv.runs.card import OutputKind
from tfinv.spelling import spell

_SOFTMAX_LEVELS = 256
_FEWEST_FEATURES, _USUAL_STEP_OF_FEATURES = 32, 64
_LARGEST_BINARY_LOGIT = 30
_RESHAPING = (layers.Flatten, layers.Reshape, layers.Dropout, layers.Identity)
_REGRESSION_LOSS = re.compile(r"^m(s|a|ap|sl)e$|mean.*error|huber|log_?cosh|cosine")


def checked_scores(scores: Any, count: int, name: str) -> NDArray[np.float32]:
    """Refuses an output that is not one row of finite scores an image."""
    try:
        array = np.asarray(scores, np.float32)
    except (TypeError, ValueError):
        array = np.zeros((0,), np.float32)
    if count == 1 and array.size:  # a `squeeze()` takes the batch axis too
        array = array[None]
    # Axes of size 1, which a final convolution leaves, do no harm.
    if array.shape[:1] != (count,) or sum(side > 1 for side in array.shape[1:]) > 1:
        raise InputError(
            f"{name} must return one row of class scores an image, but gave "
            f"{array.shape if array.size else type(scores).__name__} for {count} images. "
            "Wrap it in a model that does."
        )
    if not np.isfinite(array).all():
        raise InputError(
            f"{name} returns NaN or infinite scores, so its training probably diverged. Train it "
            f"again with a lower {spell('learning_rate')}."
        )
    return array.reshape(count, -1)


def output_kind(
    scores: NDArray[np.float32], model: keras.Model | None = None, class_count: int = 0
) -> OutputKind:
    """Tells the kind from a sample of scores, and from a Keras model's last layer and loss.

    `class_count` is how many classes its names or the data have, if that is known.
    """
    last = last_layer(model) if model and len(getattr(model, "outputs", None) or [0]) == 1 else None
    if model and isinstance(last_layer(model), CapsuleLength):
        return "lengths"
    width, loss = scores.shape[1], loss_name(model)
    activation = getattr(getattr(last, "activation", None), "__name__", None)
    is_linear = activation == "linear" and hasattr(last, "kernel")
    in_range = ((scores >= 0) & (scores <= 1 + 1e-3)).all()
    if width > 1 and activation == "sigmoid":
        return "sigmoids"
    if width > 1 and in_range and _sums_to_one(scores):
        return "probabilities"
    if _REGRESSION_LOSS.search(loss) or (width > 1 and is_linear and "binary" in loss):
        return "values"
    if width == 1:
        is_far_out = np.abs(scores).min() > _LARGEST_BINARY_LOGIT and not np.ptp(np.sign(scores))
        if is_far_out and not (loss or class_count == 2):
            return "values"
        return "probabilities" if in_range and not is_linear else "logits"
    if "categorical" in loss:
        return "logits"
    if _is_embedding(scores, activation, fits_the_classes=class_count == width):
        return "values"
    return "sigmoids" if in_range and not is_linear else "logits"


def loss_name(model: keras.Model | None) -> str:
    """Returns, in lower case, what a Keras model was compiled with. Empty if that is unknown."""
    loss = getattr(model, "loss", None)
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", getattr(loss, "name", ""))
    return str(name).lower()


def last_layer(model: keras.Model) -> Any:
    """Returns the last that changes any value."""
    steps = model.operations if isinstance(model, keras.Function) else model.layers
    last = next((step for step in reversed(steps) if not _keeps_values(step)), None)
    return last_layer(last) if isinstance(last, keras.Model) else last


def two_class_scores(
    scores: NDArray[np.float32], kind: OutputKind | None, name: str
) -> NDArray[np.float32]:
    """Turns the one output of a binary model into the scores of classes 0 and 1."""
    if kind in ("logits", "values"):
        return np.hstack([-scores / 2, scores / 2])  # their softmax is its sigmoid
    if scores.min() < 0 or scores.max() > 1 + 1e-3:
        raise InputError(
            f"The output of {name} is not always a probability. Pass {spell('scores', 'logits')}."
        )
    return np.hstack([1 - scores, scores])


def _keeps_values(step: Any) -> bool:
    is_cast = isinstance(step, layers.Activation) and step.activation is keras.activations.linear
    return is_cast or isinstance(step, _RESHAPING)


def _sums_to_one(scores: NDArray[np.float32]) -> bool:
    """The tolerance admits a softmax in half precision, and one in 8 bits, which rounds each."""
    is_rounded = not (scores * _SOFTMAX_LEVELS % 1).any()
    tolerance = 1e-2 + is_rounded * scores.shape[1] / (2 * _SOFTMAX_LEVELS)
    return bool(np.allclose(scores.sum(axis=1), 1, atol=tolerance))


def _is_embedding(
    scores: NDArray[np.float32], activation: str | None, fits_the_classes: bool
) -> bool:
    """Features have length 1, follow a ReLU or a tanh, or come in a multiple of 64."""
    width, lengths = scores.shape[1], np.linalg.norm(scores, axis=1)
    is_rectified = width >= _FEWEST_FEATURES and (scores >= 0).all() and scores.max() > 1
    is_log_softmax = (scores <= 0).all() and _sums_to_one(np.exp(scores))
    is_wide = is_rectified or width % _USUAL_STEP_OF_FEATURES == 0
    is_bounded = activation in ("relu", "tanh") or np.allclose(lengths, 1, atol=1e-3)
    return not is_log_softmax and bool(is_bounded or (is_wide and not fits_the_classes))

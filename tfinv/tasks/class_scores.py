"""A classifier's output: the check that it is a row of scores an image, and what kind they are."""

import re
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.tasks.task import Head

OutputKind: TypeAlias = Literal[
    "logits", "probabilities", "lengths", "sigmoids", "fractions", "values"
]

_SOFTMAX_LEVELS = 256
_FEWEST_FEATURES = 32
_USUAL_STEP_OF_FEATURES = 64
_LARGEST_BINARY_LOGIT = 30
REGRESSION_LOSS = re.compile(r"^m(s|a|ap|sl)e$|mean.*error|huber|log_?cosh|cosine")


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
            f"If it gives masks or boxes, say so with {spell('task')}. Otherwise wrap it in a "
            "model that does."
        )
    if not np.isfinite(array).all():
        raise InputError(
            f"{name} returns NaN or infinite scores, so its training probably diverged. Train it "
            f"again with a lower {spell('learning_rate')}."
        )
    return array.reshape(count, -1)


def joined_trials(*trials: NDArray[np.float32], name: str) -> NDArray[np.float32]:
    """Refuses scores whose number changes with the size of the batch."""
    first, second = trials
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"{name} gives {first.shape} scores for {len(first)} images and {second.shape} for "
            f"{len(second)}. Wrap it in a model that returns one row of class scores an image."
        )
    return np.vstack([first, second])


def output_kind(scores: NDArray[np.float32], head: Head, class_count: int = 0) -> OutputKind:
    """Tells the kind from a sample of scores.

    `class_count` is how many classes its names or the data have, if that is known.
    """
    if head.gives_lengths:
        return "lengths"
    width = scores.shape[1]
    in_range = ((scores >= 0) & (scores <= 1 + 1e-3)).all()
    if width > 1 and head.activation == "sigmoid":
        return "sigmoids"
    if width > 1 and in_range and _sums_to_one(scores):
        return "probabilities"
    if REGRESSION_LOSS.search(head.loss) or (
        width > 1 and head.is_linear and "binary" in head.loss
    ):
        return "values"
    if width == 1:
        is_far_out = np.abs(scores).min() > _LARGEST_BINARY_LOGIT and not np.ptp(np.sign(scores))
        if is_far_out and not (head.loss or class_count == 2):
            return "values"
        return "probabilities" if in_range and not head.is_linear else "logits"
    if "categorical" in head.loss:
        return "logits"
    if _is_embedding(scores, head.activation, fits_the_classes=class_count == width):
        return "values"
    # Unseen, they may be the sigmoids of tags, but also the lengths of capsules or a histogram.
    return "fractions" if in_range and not head.is_linear else "logits"


def two_class_scores(
    scores: NDArray[np.float32], kind: OutputKind | None, name: str
) -> NDArray[np.float32]:
    """Returns the scores of classes 0 and 1, from the one output of a binary model."""
    if kind not in ("logits", "values") and (scores.min() < 0 or scores.max() > 1 + 1e-3):
        raise InputError(
            f"The output of {name} is not always a probability. Pass {spell('scores', 'logits')}."
        )
    return np.hstack(both_classes(scores, kind))


def both_classes(output: Tensor, kind: OutputKind | None) -> list[Tensor]:
    """Returns the two columns of `two_class_scores`, for arrays and for a graph's tensors."""
    if kind in ("logits", "values"):
        return [-output / 2, output / 2]  # their softmax is its sigmoid
    return [1 - output, output]


def exported_outputs(scores: Tensor, kind: OutputKind | None) -> dict[str, Tensor]:
    """Returns the numbers that an export gives, as tensors of its TensorFlow graph."""
    import keras
    import tensorflow as tf

    if kind == "logits":
        probabilities = tf.nn.softmax(scores)
    elif kind == "lengths":
        lengths = scores + keras.config.epsilon() ** 2  # a blank image can give all zeros
        probabilities = lengths / tf.reduce_sum(lengths, axis=-1, keepdims=True)
    else:
        probabilities = tf.identity(scores)
    return {"scores": scores, "probabilities": probabilities, "class_id": tf.argmax(scores, axis=1)}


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

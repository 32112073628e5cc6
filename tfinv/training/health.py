"""Failures of training that would otherwise pass in silence."""

import math

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.errors import warn
from tfinv.graph.copying import sublayers
from tfinv.graph.taps import can_tap, tap
from tfinv.layers import SpatialTransformer, affine_grid
from tfinv.spelling import spell

_LEAST_SHARE_ON_IMAGE = 0.05


def warn_of_lost_transformer(model: keras.Model, canvases: Tensor, rate: float) -> bool:
    """Warns, and returns True, if a transformer at any depth looks almost only outside its input.

    There it gets no gradient, so it does not come back.
    """
    if not can_tap(model) or not any(isinstance(x, SpatialTransformer) for x in sublayers(model)):
        return False
    taps, inputs_of = tap(
        model, lambda layer, seen, _: seen if isinstance(layer, SpatialTransformer) else None
    )
    inputs = inputs_of(keras.ops.convert_to_numpy(canvases)) if taps else []
    for found, seen in zip(taps, inputs, strict=True):
        theta = found.layer.compute_theta(seen, training=False)
        grid = keras.ops.convert_to_numpy(affine_grid(theta, (16, 16)))
        on_image = np.mean(np.abs(grid).max(axis=-1) <= 1)
        if on_image < _LEAST_SHARE_ON_IMAGE:
            warn(
                f"The spatial transformer has left the image: {1 - on_image:.0%} of what it "
                "samples lies outside, so its output is black and the model cannot learn. Start "
                f"again with a lower {spell('learning_rate')}, such as {min(rate / 10, 1e-4):g}, "
                "or give it an identity penalty: for a preset, "
                f"{spell('options', {'identity_penalty': 1})}."
            )
            return True
    return False


def compare_with_start(before: NDArray[np.bool_], after: NDArray[np.bool_], rate: float) -> str:
    """Words what fine-tuning did to the test images, and warns of a loss that is not chance."""
    lost = int(np.sum(before & ~after))
    gained = int(np.sum(after & ~before))
    change = f"from {before.mean():.2%} to {after.mean():.2%}"
    if lost - gained > 2 * math.sqrt(lost + gained):  # McNemar's test
        warn(
            f"The result is worse than its start: test accuracy fell {change}. Keep the model "
            f"that you had, or start again with a lower {spell('learning_rate')}, such as "
            f"{rate / 10:g}."
        )
    return f"Fine-tuning {'lowered' if lost > gained else 'took'} test accuracy {change}."

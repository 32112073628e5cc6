"""Failures of training that would otherwise pass in silence."""

from collections.abc import Iterable

import keras
import numpy as np

from tfinv.backend import Tensor
from tfinv.errors import InputError, warn
from tfinv.layers import SpatialTransformer, affine_grid

_LEAST_SHARE_ON_IMAGE = 0.05


def require_finite(values: Iterable[Tensor], what: str, epoch: int, rate: float) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise InputError(
            f"Training diverged in epoch {epoch}: {what} is no longer finite. Start again with a "
            f"lower `learning_rate`, such as {rate / 10:g}."
        )


def warn_of_lost_transformer(model: keras.Model, canvases: Tensor, rate: float) -> bool:
    """Warns, and returns True, if a transformer looks almost only outside its input.

    There it gets no gradient, so it does not come back.
    """
    for layer in model.layers if getattr(model, "inputs", None) else ():
        if not isinstance(layer, SpatialTransformer):
            continue
        seen = (
            keras.Model(model.inputs[0], layer.input)(canvases, training=False)
            if _is_inner(layer, model)
            else canvases
        )
        grid = keras.ops.convert_to_numpy(
            affine_grid(layer.compute_theta(seen, training=False), (16, 16))
        )
        on_image = np.mean(np.abs(grid).max(axis=-1) <= 1)
        if on_image < _LEAST_SHARE_ON_IMAGE:
            warn(
                f"The spatial transformer has left the image: {1 - on_image:.0%} of what it "
                "samples lies outside, so its output is black and the model cannot learn. Start "
                f"again with a lower `learning_rate`, such as {min(rate / 10, 1e-4):g}, or with "
                "`options={'identity_penalty': 1}`."
            )
            return True
    return False


def _is_inner(layer: keras.layers.Layer, model: keras.Model) -> bool:
    return layer.input is not model.inputs[0]

"""Reads the range of pixels that a model takes from the scaling that it does itself.

A stem is a function from a batch to what the model's first learned layer gets of it. Going by
values and not by layer types covers `Rescaling`, `Normalization`, `preprocess_input` and a plain
`x / 255` alike.
"""

import numpy as np

from tfinv.backend import Function

_GREY_LEVELS = (0, 128, 256)
# A model that divides its pixels by more than this, or subtracts more, was written for bytes.
_LEAST_SCALE_OF_BYTES = 20
_LARGEST_SCALE_OF_BYTES = 400


class Reached(BaseException):
    """Carries a layer's input out of a call. Keras would rewrap an `Exception`."""


def range_of(stem: Function, shape: tuple[int, ...]) -> tuple[float, float] | None:
    """Returns black and white, or None if the model's scaling does not tell them."""
    greys = np.stack([np.full(shape, level, np.float32) for level in _GREY_LEVELS])
    try:
        black, middle, end = stem(greys)
    except Exception:  # a user's model may raise anything, and scoring will say what
        return None
    gain = np.abs(end - black).max() / _GREY_LEVELS[-1]
    offset = np.abs(black).max()
    is_linear = np.allclose(2 * middle, black + end, rtol=0, atol=10 * gain)
    if not gain or not is_linear or np.allclose((gain, offset), (1, 0), atol=1e-2):
        return None
    if gain * _LARGEST_SCALE_OF_BYTES < 1:  # more bits, unless it divides by 255 twice
        is_plain = not offset and not np.isclose(gain * 255**2, 1, rtol=1e-3)
        return (0, round(1 / float(gain))) if is_plain else None
    if max(1, offset) > _LEAST_SCALE_OF_BYTES * gain:
        return 0, 255
    return (0, 1) if gain >= 1 else None

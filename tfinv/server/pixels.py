"""The check of the pixels that an export of tfinv is sent. They belong in [0, 1]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.server.limits import bad_request

_MARGIN = 0.5
"""Noise and sharp resizing overshoot by less. The ranges [-1, 1] and [0, 255] miss by more."""


def check_pixels(name: str, pixels: NDArray[Any]) -> str:
    """Refuses what is not finite, and returns a warning if the pixels are on another scale."""
    least, most = float(pixels.min()), float(pixels.max())
    if not np.isfinite([least, most]).all():
        raise bad_request(
            f"{name} has NaN, an infinity or a number that is too large for {pixels.dtype}. "
            "Send pixels from 0 to 1."
        )
    if least >= -_MARGIN and most <= 1 + _MARGIN:
        return ""
    return (
        f"The pixels run from {least:.3g} to {most:.3g}, but this model takes 0 to 1, so the "
        "answer may be wrong. Scale them first."
    )

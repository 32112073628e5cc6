"""Image files of more than 8 bits a value, which do not say what stands for black and white."""

import math
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from tfinv.data.images.image_form import PixelRange

SIXTEEN_BITS = (0.0, 65535.0)

# Floats to 1, and integers of 8, 10, 12, 14 and 16 bits.
_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Tells a 16-bit RGB file, of which Pillow keeps the high bytes. Ask before it is loaded."""
    return any(_DEEP_COLOUR.fullmatch(str(_arguments(tile)[0])) for tile in image.tile[:1])


def choose_low_bytes(image: ImageFile.ImageFile) -> None:
    """Makes Pillow load the bytes that it would drop, by naming the other byte order."""

    def swapped(tile: Any) -> Any:
        layout, *rest = _arguments(tile)
        order = sys.byteorder[0].upper() if layout.endswith("N") else layout[-1]
        return tile._replace(args=(layout[:-1] + ("L" if order == "B" else "B"), *rest))

    image.tile = list(map(swapped, image.tile))


def require_finite(values: NDArray[np.float32]) -> NDArray[np.float32]:
    if not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinite values")
    return values


def range_for(low: float, high: float) -> PixelRange:
    """Returns black and white for a set with these extremes. Nothing is clipped."""
    black = -_rounded_up(-low, usual=(1,)) if low < 0 else 0.0
    white = _rounded_up(high, _USUAL_WHITES) if high > 0 else 0.0
    return (black, white) if black < white else SIXTEEN_BITS


def _rounded_up(extreme: float, usual: Sequence[int]) -> float:
    """Rounds to a usual level that the values fill a quarter of, or else to three digits."""
    for level in usual:
        if level / 4 < extreme <= level:
            return float(level)
    step = 10.0 ** (math.floor(math.log10(extreme)) - 2)
    return float(f"{math.ceil(round(extreme / step, 3)) * step:.3g}")


def _arguments(tile: Any) -> tuple[Any, ...]:
    return tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)

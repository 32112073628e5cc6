"""Labels that were drawn on a photo as it is stored, and not as its EXIF data turns it."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.label_set import as_shares
from tfinv.data.annotations.mask_values import have_one_shape
from tfinv.data.images.image_files import ON_ITS_SIDE, orientation_of
from tfinv.errors import InputError

# Each orientation that lies on its side is a transposition, and then these mirrors.
_MIRRORED_ACROSS = (6, 7)
_MIRRORED_DOWN = (7, 8)


def upright_mask(mask: NDArray[Any], image: Path, where: str) -> NDArray[Any]:
    if (turn := _turn_to_upright((mask.shape[0], mask.shape[1]), image, where)) is None:
        return mask
    return mask.T[:: -1 if turn in _MIRRORED_DOWN else 1, :: -1 if turn in _MIRRORED_ACROSS else 1]


def upright_boxes(
    boxes: list[list[float]], size: tuple[float, float], image: Path, where: str
) -> NDArray[np.float64]:
    """Takes pixels of an image that was labelled at `size`, which is zero if that is unknown."""
    if not min(size) > 0:
        size = orientation_of(image)[0]
    turn = _turn_to_upright(size, image, where)
    rows = as_shares(boxes, size, where)
    if turn is None:
        return rows
    rows = rows[:, [1, 0, 3, 2, 4]]
    if turn in _MIRRORED_ACROSS:
        rows[:, [0, 2]] = 1 - rows[:, [2, 0]]
    if turn in _MIRRORED_DOWN:
        rows[:, [1, 3]] = 1 - rows[:, [3, 1]]
    return rows


def _turn_to_upright(size: tuple[float, float], image: Path, where: str) -> int | None:
    """Returns the image's orientation, if labels of this size show that they still lack it."""
    upright, orientation = orientation_of(image)
    if have_one_shape(size, upright):
        return None
    if orientation in ON_ITS_SIDE and have_one_shape(size[::-1], upright):
        return orientation
    raise InputError(
        f"{where} is for an image of {size[0]:g}x{size[1]:g}, and {image.name} is "
        f"{upright[0]}x{upright[1]}. Give the images as they were when they were labelled."
    )

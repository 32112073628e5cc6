"""The GTI test set: one Helvetica digit a class, at every position of a 28x28 image."""

from importlib import resources

import numpy as np
from numpy.typing import NDArray

SIDE = 28
ROWS, COLUMNS = 14, 18


def gti_images() -> NDArray[np.uint8]:
    """Returns the 2,520 images as `(digit, row, column, 28, 28, 1)`, the same on every machine.

    `row` and `column` are the top-left corner of the glyph's box, which is 15 high and 11 wide.
    """
    height, width = SIDE - ROWS + 1, SIDE - COLUMNS + 1
    lines = (
        resources.files("tfinv.evaluation.measures")
        .joinpath("glyphs.txt")
        .read_text("ascii")
        .splitlines()
    )
    glyphs = np.loadtxt(lines, np.uint8).reshape(10, height, width, 1)
    images = np.zeros((10, ROWS, COLUMNS, SIDE, SIDE, 1), np.uint8)
    for row, column in np.ndindex(ROWS, COLUMNS):
        images[:, row, column, row : row + height, column : column + width] = glyphs
    return images

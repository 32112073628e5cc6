"""Affine maps about the canvas centre. Right, down and clockwise are positive.

A matrix has shape `(2, 3)`. It maps an output pixel to the input pixel that it shows, both as
`(x, y)` from the centre.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def affine(
    xx: ArrayLike = 1,
    xy: ArrayLike = 0,
    x: ArrayLike = 0,
    yx: ArrayLike = 0,
    yy: ArrayLike = 1,
    y: ArrayLike = 0,
) -> NDArray[np.float64]:
    """Returns a batch of `[[xx, xy, x], [yx, yy, y]]`. Each entry is a number, or one an image."""
    entries = np.broadcast_arrays(*np.atleast_1d(xx, xy, x, yx, yy, y))
    return np.stack(entries, axis=-1, dtype=np.float64).reshape(-1, 2, 3)


def rotation(degrees: ArrayLike) -> NDArray[np.float64]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return affine(xx=cos, xy=sin, yx=-sin, yy=cos)


def compose(*transforms: NDArray[np.float64]) -> NDArray[np.float32]:
    """Returns the matrices that do these transforms to an image one after the other."""
    total = affine()
    for matrices in transforms:
        total = total[..., :2] @ matrices + total * (0, 0, 1)
    # Rounding clears the 1e-17 that a right angle leaves, which could tip a pixel over.
    return total.round(9).astype(np.float32)

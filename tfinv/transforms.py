"""Translation, rotation and scale as one warp about the canvas centre.

Training and measuring both use it. Right, down and clockwise are positive.
"""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike, NDArray

from tfinv.layers.sampling import interpolate_pixels, read_pixels


def warp_matrices(
    dx: ArrayLike = 0, dy: ArrayLike = 0, degrees: ArrayLike = 0, scale: ArrayLike = 1
) -> NDArray[np.float32]:
    """Returns the `(batch, 2, 3)` matrices for `warp` that scale, then rotate, then translate.

    Each argument is one number, or one an image. A matrix maps an output pixel to the input
    pixel that it shows, both as `(x, y)` from the centre.
    """
    right, down, angle, factor = np.broadcast_arrays(*np.atleast_1d(dx, dy, degrees, scale))
    cos, sin = np.cos(np.radians(angle)) / factor, np.sin(np.radians(angle)) / factor
    entries = [cos, sin, -cos * right - sin * down, -sin, cos, sin * right - cos * down]
    # Rounding clears the 1e-17 that a right angle leaves, which could tip a pixel over.
    return np.stack(entries, axis=-1).reshape(-1, 2, 3).round(9).astype(np.float32)


def warp(
    images: Any, matrices: Any, interpolation: str = "nearest", padding_mode: str = "zeros"
) -> Any:
    """Warps each image of a `(batch, height, width, channels)` float batch by its own matrix.

    The size stays the same. `"nearest"` rounds half up.
    """
    images = ops.convert_to_tensor(images)
    _, height, width, _ = images.shape
    centre = np.array([width - 1, height - 1], np.float32) / 2
    x = ops.convert_to_tensor(np.arange(width, dtype=np.float32) - centre[0])
    y = ops.convert_to_tensor(np.arange(height, dtype=np.float32)[:, None] - centre[1])
    matrices = ops.convert_to_tensor(matrices)[..., None, None]
    column, row = (
        matrices[:, axis, 0] * x + (matrices[:, axis, 1] * y + matrices[:, axis, 2]) + float(middle)
        for axis, middle in enumerate(centre)
    )
    if interpolation == "bilinear":
        return interpolate_pixels(images, column, row, padding_mode)
    column, row = (ops.cast(ops.floor(position + 0.5), "int32") for position in (column, row))
    return read_pixels(images, column, row, padding_mode)

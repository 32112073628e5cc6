"""The one warp, for training and measuring."""

import numpy as np
from keras import ops

from tfinv.backend import Tensor
from tfinv.layers.sampling import interpolate_pixels, read_pixels


def warp(
    images: Tensor, matrices: Tensor, interpolation: str = "nearest", padding_mode: str = "zeros"
) -> Tensor:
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
    return read_pixels(images, ops.floor(column + 0.5), ops.floor(row + 0.5), padding_mode)

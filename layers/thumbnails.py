"""Small copies of images, and what their colours and edges tell of which way is up."""

import math

from keras import ops

from tfinv.layers._common import Tensor

_CELLS = 4  # along each side
_DIRECTIONS = 8
_FAINT_EDGE = 0.03  # of the image's mean edge. It keeps a blank cell's noise from counting


def shrunk(images: Tensor, side: int) -> Tensor:
    """Resizes channels-last images to a square by area, which commutes with turns and mirrors."""
    planes = ops.transpose(images, (0, 3, 1, 2))
    for _ in range(2):
        weights = ops.cast(_overlaps(ops.shape(planes)[3], side), planes.dtype)
        planes = ops.transpose(ops.matmul(planes, weights), (0, 1, 3, 2))
    return ops.transpose(planes, (0, 2, 3, 1))


def _overlaps(size: Tensor, side: int) -> Tensor:
    """Returns, for each old pixel (row), its share in each new one (column)."""
    old = ops.cast(ops.arange(size), "float32")[:, None] * side
    length = ops.cast(size, "float32")
    new = ops.cast(ops.arange(side), "float32") * length
    return ops.relu(ops.minimum(old + side, new + length) - ops.maximum(old, new)) / length


def layout_feature_count(channels: int) -> int:
    return _CELLS**2 * (_DIRECTIONS + channels)


def layout_features(thumbnails: Tensor) -> Tensor:
    """Returns a row an image: the colour of each cell of a grid, and its edges by direction."""
    thumbnails = ops.cast(thumbnails, "float32")
    grey = ops.mean(thumbnails, axis=-1)
    falling = grey[:, 1:, 1:] - grey[:, :-1, :-1]
    rising = grey[:, :-1, 1:] - grey[:, 1:, :-1]
    across, down = ((falling + sign * rising) / math.sqrt(2) for sign in (1, -1))
    slopes = ops.stack([across, down, falling, rising], axis=-1)
    edges = shrunk(ops.relu(ops.concatenate([slopes, -slopes], axis=-1)), _CELLS)
    floor = _FAINT_EDGE * ops.mean(edges, axis=(1, 2, 3), keepdims=True) + 1e-6
    edges = edges / (ops.mean(edges, axis=-1, keepdims=True) + floor)
    cells = ops.concatenate([edges, shrunk(thumbnails, _CELLS)], axis=-1)
    return ops.reshape(cells, (-1, layout_feature_count(thumbnails.shape[-1])))

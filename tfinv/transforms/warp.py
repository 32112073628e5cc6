"""The one warp, for training and measuring. It is in NumPy, so that it needs no framework."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.backend import THREADS

NUMPY_MODES: dict[str, Any] = {
    "zeros": "constant",
    "replicate": "edge",
    "reflect": "reflect",
    "circular": "wrap",
}
"""What `np.pad` calls each way to fill what lies beyond an image."""

_PIXELS_A_THREAD = 2**16  # so many stay in a core's cache


def warp(
    images: ArrayLike,
    matrices: ArrayLike,
    interpolation: str = "nearest",
    padding_mode: str = "zeros",
) -> NDArray[np.float32]:
    """Warps each image of a `(batch, height, width, channels)` batch by its own matrix.

    The size stays the same. `"nearest"` rounds half up.
    """
    images = np.asarray(images, np.float32)
    matrices = np.asarray(matrices, np.float32)
    count, height, width, _ = images.shape
    warped = np.empty(images.shape, np.float32)

    def fill(part: slice) -> None:
        planes = _warped_planes(images[part], matrices[part], interpolation, padding_mode)
        for channel, plane in enumerate(planes):
            warped[part, :, :, channel] = plane

    step = max(_PIXELS_A_THREAD // (height * width), 1)
    parts = [slice(start, start + step) for start in range(0, count, step)]
    with ThreadPoolExecutor(THREADS) as pool:
        list((pool.map if len(parts) > 1 else map)(fill, parts))
    return warped


def _warped_planes(
    images: NDArray[np.float32], matrices: NDArray[np.float32], interpolation: str, mode: str
) -> list[NDArray[np.float32]]:
    """Returns one array a channel, since NumPy is slow along a last axis of three."""
    count, height, width, channels = images.shape
    planes = np.zeros((channels, count, height + 1, width + 1), np.float32)  # zeros end each axis
    planes[:, :, :height, :width] = np.moveaxis(images, 3, 0)
    starts = np.arange(count)[:, None, None] * (height + 1) * (width + 1)

    x, y = _source_points(matrices, height, width)
    columns, across = _neighbours(x, width, interpolation, mode)
    rows, down = _neighbours(y, height, interpolation, mode)
    corners = [[(starts + row * (width + 1)) + column for column in columns] for row in rows]
    return [
        _mixed([_mixed([plane.take(each) for each in row], across) for row in corners], down)
        for plane in planes
    ]


def _source_points(
    matrices: NDArray[np.float32], height: int, width: int
) -> list[NDArray[np.float32]]:
    """Returns the column and the row that each pixel is read at."""
    centre = np.array([width - 1, height - 1], np.float32) / 2
    x = np.arange(width, dtype=np.float32) - centre[0]
    y = np.arange(height, dtype=np.float32)[:, None] - centre[1]
    entries = matrices[..., None, None]
    return [
        entries[:, axis, 0] * x + (entries[:, axis, 1] * y + entries[:, axis, 2]) + middle
        for axis, middle in enumerate(centre)
    ]


def _neighbours(
    points: NDArray[np.float32], size: int, interpolation: str, mode: str
) -> tuple[list[NDArray[np.intp]], NDArray[np.float32]]:
    """Returns the one or two pixels of an axis that each point reads, and the second's weight.

    The pixel at `size` stands for a zero.
    """
    taps = 1 if interpolation == "nearest" else 2
    first = np.floor(points + 0.5 if taps == 1 else points)
    before = max(-int(first.min()), 0)
    after = max(int(first.max()) + taps - size, 0)
    zero: dict[str, Any] = {"constant_values": size} if mode == "zeros" else {}
    pixels = np.pad(np.arange(size), (before, after), NUMPY_MODES[mode], **zero)
    index = first.astype(np.intp) + before
    return [pixels[tap:].take(index) for tap in range(taps)], points - first


def _mixed(taps: list[NDArray[np.float32]], weight: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns the only one, or goes so far from the first to the second, which it overwrites."""
    if len(taps) == 1:
        return taps[0]
    first, second = taps
    second -= first
    second *= weight
    second += first
    return second

"""Where a geometric transform takes the points of a canvas, and which of them it keeps in view."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROUNDING = 1e-3  # in pixels


def inverse(matrices: NDArray[Any]) -> NDArray[np.float64]:
    """A transform's matrix says where each new pixel is read, and this where an old one goes."""
    linear = np.linalg.inv(matrices[..., :2].astype(np.float64))
    return np.concatenate([linear, -linear @ matrices[..., 2:]], axis=-1)


def applied(matrices: NDArray[Any], points: NDArray[Any], canvas: tuple[int, int]) -> NDArray[Any]:
    """Returns the products with `(..., point, 2)` points. The canvas spans 0 to its width in x."""
    centre = np.array(canvas[::-1]) / 2
    linear, offset = np.swapaxes(matrices[..., :2], -1, -2), matrices[..., None, :, 2]
    return np.asarray((points - centre) @ linear + offset + centre)


def stays_in_frame(matrices: NDArray[Any], canvas: tuple[int, int]) -> NDArray[np.bool_]:
    """Returns `(image, height, width)`: the pixels of the untransformed image that stay."""
    height, width = canvas
    moved = _moved_centres(matrices, canvas)
    is_inside = (moved > 0.5 - _ROUNDING) & (moved < np.array([width, height]) - 0.5 + _ROUNDING)
    return np.asarray(is_inside.all(axis=-1).reshape(-1, height, width))


def is_resampled(matrices: NDArray[Any], canvas: tuple[int, int]) -> NDArray[np.bool_]:
    """Tells which of the transforms do more than move whole pixels onto whole pixels."""
    height, width = canvas
    probes = np.array([[0, 0], [1, 0], [0, 1], [width - 1, height - 1]]) + 0.5
    both = np.concatenate(
        [applied(each, probes, canvas) for each in (matrices, inverse(matrices))], 1
    )
    return np.asarray((np.abs(both - 0.5 - np.rint(both - 0.5)) > _ROUNDING).any(axis=(1, 2)))


def rounding_error(matrices: NDArray[Any], canvas: tuple[int, int]) -> NDArray[np.float64]:
    """Returns `(image, axis)`: how many old pixels the nearest new one is off, on average."""
    moved = _moved_centres(matrices, canvas) - 0.5
    errors = (moved - np.rint(moved)) @ np.swapaxes(matrices[..., :2], -1, -2)
    return np.asarray(np.abs(errors).mean(axis=1))


def _moved_centres(matrices: NDArray[Any], canvas: tuple[int, int]) -> NDArray[Any]:
    centres = np.stack(np.meshgrid(*map(np.arange, canvas[::-1])), axis=-1) + 0.5
    return applied(inverse(matrices), centres.reshape(-1, 2), canvas)

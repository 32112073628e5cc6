"""Differentiable image sampling, with the conventions of PyTorch's `grid_sample`."""

import itertools
from collections.abc import Sequence

from keras import ops

from tfinv.layers._common import (
    Tensor,
    as_tensor,
    bad_argument,
    from_channels_last,
    one_of,
    resolve_data_format,
    to_channels_last,
    wide_dtype,
)
from tfinv.layers.edges import PADDING_MODES, fold, is_inside

# float32 has no fractions left out here, and int32 still has room.
_FARTHEST_PIXEL = 2.0**24


def affine_grid(theta: Tensor, size: Sequence[Tensor], align_corners: bool = False) -> Tensor:
    """Returns, for each output pixel, the input point that an affine map sends it to.

    `grid[b, i, j] = theta[b] @ (x_j, y_i, 1)`, where x and y span the output from -1 to 1.

    Args:
        theta: Matrices of shape `(batch, 2, 3)` that map output to input coordinates.
        size: `(height, width)` of the output.
        align_corners: Whether -1 and 1 are the centres of the corner pixels, rather than their
            outer edges. Pass the same value to `bilinear_sample`.

    Returns:
        A float32 grid of shape `(batch, height, width, 2)`, x first.

    Example:

    >>> identity = np.array([[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]], "float32")
    >>> keras.ops.convert_to_numpy(affine_grid(identity, (1, 2)))[0, 0]
    array([[-0.5,  0. ],
           [ 0.5,  0. ]], dtype=float32)
    """
    theta = as_tensor(theta)
    if len(theta.shape) != 3 or tuple(theta.shape[1:]) != (2, 3):
        raise ValueError(f"`theta` must have shape (batch, 2, 3). Received: {tuple(theta.shape)}")
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise bad_argument("size", "(height, width)", size)
    dtype = wide_dtype(theta)
    theta = ops.cast(theta, dtype)[:, None, None]
    y, x = (_pixel_centres(side, align_corners, dtype) for side in size)
    # Products and sums, because a GPU may run a matrix product at reduced precision.
    return theta[..., 0] * x[:, None] + (theta[..., 1] * y[:, None, None] + theta[..., 2])


def bilinear_sample(
    images: Tensor,
    grid: Tensor,
    padding_mode: str = "zeros",
    align_corners: bool = False,
    data_format: str | None = None,
) -> Tensor:
    """Reads images at the points of a grid, with gradients for both.

    Coordinate `u` is pixel `((u + 1) * size - 1) / 2`, or `(u + 1) * (size - 1) / 2` with
    `align_corners`. Each value is the weighted mean of the four pixels around its point.

    Args:
        images: Shape `(batch, height, width, channels)`, or channels first.
        grid: Shape `(batch, rows, columns, 2)`, x first. The image spans -1 to 1.
        padding_mode: What lies outside: `"zeros"`, `"replicate"`, `"circular"`, or `"reflect"`,
            which mirrors about -1 and 1.
        align_corners: Whether -1 and 1 are the centres of the corner pixels, rather than their
            outer edges.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Returns:
        Shape `(batch, rows, columns, channels)`, or channels first. Float images keep their
        type, and integer images give float32.

    Example:

    >>> image = np.array([0.0, 10.0], "float32").reshape(1, 1, 2, 1)
    >>> middle = np.zeros((1, 1, 1, 2), "float32")
    >>> keras.ops.convert_to_numpy(bilinear_sample(image, middle)).ravel()
    array([5.], dtype=float32)
    """
    one_of("padding_mode", padding_mode, PADDING_MODES)
    data_format = resolve_data_format(data_format)
    images, grid = as_tensor(images), as_tensor(grid)
    _check_shapes(tuple(images.shape), tuple(grid.shape))
    images = to_channels_last(images, data_format)
    grid = ops.cast(grid, wide_dtype(grid))
    _, height, width, _ = ops.shape(images)
    x = _to_pixels(grid[..., 0], width, align_corners)
    y = _to_pixels(grid[..., 1], height, align_corners)
    mode = "symmetric" if padding_mode == "reflect" and not align_corners else padding_mode
    return from_channels_last(interpolate_pixels(images, x, y, mode), data_format)


def interpolate_pixels(images: Tensor, x: Tensor, y: Tensor, mode: str) -> Tensor:
    """Interpolates channels-last images at pixel coordinates `(batch, rows, columns)`."""
    if "float" not in ops.dtype(images):
        images = ops.cast(images, "float32")
    return sum(
        read_pixels(images, column, row, mode, weight=column_weight * row_weight)
        for (column, column_weight), (row, row_weight) in itertools.product(_taps(x), _taps(y))
    )


def read_pixels(
    images: Tensor, column: Tensor, row: Tensor, mode: str, weight: Tensor = 1.0
) -> Tensor:
    """Reads channels-last images at integer positions `(batch, rows, columns)`, times a weight."""
    _, height, width, channels = ops.shape(images)
    # Counted rather than read from the shape, which a symbolic batch does not have.
    sample = ops.cumsum(ops.ones_like(row[:, :1, :1]), axis=0) - 1
    flat_index = (sample * height + fold(row, height, mode)) * width + fold(column, width, mode)
    values = ops.take(ops.reshape(images, (-1, channels)), flat_index, axis=0)
    if mode == "zeros":
        inside = ops.logical_and(is_inside(row, height), is_inside(column, width))
        weight = ops.where(inside, weight, 0.0)
    return values * ops.expand_dims(ops.cast(weight, values.dtype), -1)


def _taps(coordinate: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Returns the pixel on either side of a coordinate, each with its weight."""
    coordinate = ops.clip(coordinate, -_FARTHEST_PIXEL, _FARTHEST_PIXEL)
    below = ops.floor(coordinate)
    fraction = coordinate - below
    index = ops.cast(below, "int32")
    return [(index, 1 - fraction), (index + 1, fraction)]


def _pixel_centres(size: Tensor, align_corners: bool, dtype: str) -> Tensor:
    length = ops.cast(size, dtype)
    span = ops.maximum(length - 1, 1) if align_corners else length
    return (2 * ops.cast(ops.arange(size), dtype) + 1 - length) / span


def _to_pixels(coordinate: Tensor, size: Tensor, align_corners: bool) -> Tensor:
    length = ops.cast(size, coordinate.dtype)
    span = length - 1 if align_corners else length
    return (coordinate * span + (length - 1)) / 2


def _check_shapes(images: tuple[int | None, ...], grid: tuple[int | None, ...]) -> None:
    fits = len(images) == len(grid) == 4 and grid[-1] == 2
    if not fits or (None not in (images[0], grid[0]) and images[0] != grid[0]):
        raise ValueError(
            "`images` must have four axes, and `grid` the shape (batch, rows, columns, 2) with "
            f"the same batch size. Received: images.shape={images}, grid.shape={grid}"
        )

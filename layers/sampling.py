"""Differentiable image sampling, with the conventions of PyTorch's `grid_sample`."""

import importlib
from collections.abc import Sequence

import keras
from keras import ops

from tfinv.layers._common import (
    Tensor,
    as_index,
    as_tensor,
    bad_argument,
    from_channels_last,
    one_of,
    resolve_data_format,
    take_rows,
    to_channels_last,
    wide_dtype,
)
from tfinv.layers.edges import PADDING_MODES, fold

# float32 has no fractions left out here, and int32 still has room.
_FARTHEST_PIXEL = 2.0**24
_TORCH_MODES = {"zeros": "zeros", "replicate": "border", "reflect": "reflection"}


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
    # Each plane is made whole first: a last axis of 2 is too short to vectorise. In a graph,
    # the move to that axis cancels against the one in `bilinear_sample`.
    planes = [
        theta[:, :, :, axis, 0] * x
        + (theta[:, :, :, axis, 1] * y[:, None] + theta[:, :, :, axis, 2])
        for axis in range(2)
    ]
    return ops.transpose(ops.stack(planes), (1, 2, 3, 0))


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
    if _has_native_sampler(images, grid, padding_mode):
        sampled = _by_grid_sample(images, grid, padding_mode, align_corners)
        return from_channels_last(sampled, data_format)
    _, height, width, _ = ops.shape(images)
    across, down = ops.unstack(ops.transpose(grid, (3, 0, 1, 2)), 2)
    x, y = _to_pixels(across, width, align_corners), _to_pixels(down, height, align_corners)
    mode = "symmetric" if padding_mode == "reflect" and not align_corners else padding_mode
    return from_channels_last(interpolate_pixels(images, x, y, mode), data_format)


def _has_native_sampler(images: Tensor, grid: Tensor, padding_mode: str) -> bool:
    """Only PyTorch has one with gradients for the grid, and not on Apple's GPUs."""
    if keras.backend.backend() != "torch" or padding_mode not in _TORCH_MODES:
        return False
    return not any(map(keras.backend.is_keras_tensor, (images, grid))) and not images.is_mps


def _by_grid_sample(images: Tensor, grid: Tensor, padding_mode: str, align_corners: bool) -> Tensor:
    functional = importlib.import_module("torch.nn.functional")
    planes = ops.cast(ops.transpose(images, (0, 3, 1, 2)), grid.dtype)
    mode = _TORCH_MODES[padding_mode]
    grid = ops.clip(grid, -_FARTHEST_PIXEL, _FARTHEST_PIXEL)  # it reads NaN at infinity
    sampled = functional.grid_sample(planes, grid, "bilinear", mode, align_corners)
    dtype = ops.dtype(images) if "float" in ops.dtype(images) else "float32"
    return ops.cast(ops.transpose(sampled, (0, 2, 3, 1)), dtype)


def interpolate_pixels(images: Tensor, x: Tensor, y: Tensor, mode: str) -> Tensor:
    """Interpolates channels-last images at pixel coordinates `(batch, rows, columns)`."""
    if "float" not in ops.dtype(images):
        images = ops.cast(images, "float32")
    (columns, across), (rows, down) = (_neighbours(axis, images.dtype) for axis in (x, y))
    even_row, odd_row = (
        even + (odd - even) * across for even, odd in _read_grid(images, columns, rows, mode)
    )
    return even_row + (odd_row - even_row) * down


def read_pixels(images: Tensor, column: Tensor, row: Tensor, mode: str) -> Tensor:
    """Reads channels-last images at whole positions `(batch, rows, columns)`."""
    return _read_grid(images, [as_index(column)], [as_index(row)], mode)[0][0]


def _read_grid(
    images: Tensor, columns: Sequence[Tensor], rows: Sequence[Tensor], mode: str
) -> list[list[Tensor]]:
    """Returns, for each of `rows`, the pixels at each of `columns`."""
    border = int(mode == "zeros")
    if border:  # clamping to a ring of zeros costs less than a mask for every tap
        images = ops.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    _, height, width, channels = ops.shape(images)
    pixels = ops.reshape(images, (-1, channels))
    height, width = as_index(height), as_index(width)
    # Counted rather than read from the shape, which a symbolic batch does not have.
    sample = ops.cumsum(ops.ones_like(rows[0][:, :1, :1]), axis=0) - 1
    starts = [(sample * height + fold(row + border, height, mode)) * width for row in rows]
    offsets = [fold(column + border, width, mode) for column in columns]
    return [[take_rows(pixels, start + offset) for offset in offsets] for start in starts]


def _neighbours(coordinate: Tensor, dtype: str) -> tuple[list[Tensor], Tensor]:
    """Returns the even and the odd pixel beside a coordinate, and the odd one's weight.

    Not left and right: XLA may round a coordinate one way for the pixels and another for the
    weight, which at a whole number would read the wrong pixel. Here only a weightless one changes.
    """
    coordinate = ops.clip(coordinate, -_FARTHEST_PIXEL, _FARTHEST_PIXEL)
    half = ops.floor(coordinate) / 2
    even, odd = 2 * ops.ceil(half), 2 * ops.floor(half) + 1
    offset = coordinate - ops.stop_gradient(even)
    weight = ops.where(ops.equal(offset, 0), offset, ops.abs(offset))  # `abs` has no slope at 0
    return [as_index(even), as_index(odd)], ops.expand_dims(ops.cast(weight, dtype), -1)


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

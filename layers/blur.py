"""The binomial low-pass filter, fused with subsampling, along one axis."""

import math

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.layers._common import Tensor
from tfinv.layers.edges import fold, is_inside, take_along

# A product with a banded matrix costs O(size) an output but runs as one dense multiplication,
# which beats O(kernel) gathers until the axis is about this long.
_LONGEST_MATRIX_AXIS = 256


def binomial_kernel(kernel_size: int) -> list[float]:
    """Returns a row of Pascal's triangle, scaled to sum to 1."""
    return [math.comb(kernel_size - 1, tap) / 2 ** (kernel_size - 1) for tap in range(kernel_size)]


def blur_along(
    inputs: Tensor, axis: int, kernel_size: int, stride: int, mode: str, offset: Tensor = 0
) -> Tensor:
    """Blurs one axis and keeps `ceil(size / stride)` positions, the first at `offset`.

    An even kernel reaches one position further after its centre than before it.
    """
    if kernel_size == stride == 1:
        return inputs
    first_tap = offset - (kernel_size - 1) // 2
    kernel = binomial_kernel(kernel_size)
    shape = tuple(inputs.shape)
    if kernel_size > 1 and None not in shape[1:] and shape[axis] <= _LONGEST_MATRIX_AXIS:
        return _multiply_along(
            _banded_matrix(shape[axis], kernel, stride, first_tap, mode), inputs, axis
        )
    count = (ops.shape(inputs)[axis] + stride - 1) // stride
    starts = ops.arange(count, dtype="int32") * stride + first_tap
    return sum(
        take_along(inputs, starts + tap, axis, mode) * weight for tap, weight in enumerate(kernel)
    )


def centered_blur_along(
    inputs: Tensor, axis: int, kernel_size: int, stride: int, mode: str
) -> Tensor:
    """Like `blur_along`, on a grid that is its own mirror image.

    An odd kernel is centred on a position and an even one between two. Where the grid needs the
    other kind, the kernel grows by one.
    """
    left_over = (ops.shape(inputs)[axis] - 1) % stride  # positions after the last sample
    if isinstance(left_over, int):
        kernel_size += (left_over + kernel_size - 1) % 2
        return blur_along(inputs, axis, kernel_size, stride, mode, left_over // 2)
    # The size is open. The mean of a binomial blur at two neighbours is the next larger one.
    doubled_offset = left_over - (kernel_size - 1) % 2
    before, after = (
        blur_along(inputs, axis, kernel_size, stride, mode, (doubled_offset + up) // 2)
        for up in (0, 1)
    )
    return (before + after) / 2


def same_padding_offset(size: Tensor, window: int, stride: int) -> Tensor:
    """Returns where a strided `"same"` operation's first output lies in its dense twin's output.

    `"same"` pads by an amount that depends on the stride and the size, so running at stride 1
    and then subsampling from position 0 would move the sampling grid.
    """
    overhang = window - 1 - (size - 1) % stride
    strided_padding = max(overhang, 0) if isinstance(size, int) else ops.maximum(overhang, 0)
    return (window - 1) // 2 - strided_padding // 2


def _banded_matrix(
    size: int, kernel: list[float], stride: int, first_tap: int, mode: str
) -> NDArray[np.float64]:
    """Returns the `(outputs, size)` matrix that pads, blurs and subsamples a vector."""
    taps = np.arange(0, size, stride)[:, None] + first_tap + np.arange(len(kernel))
    weights = np.where(is_inside(taps, size, np) | (mode != "zeros"), kernel, 0.0)
    matrix = np.zeros((len(taps), size))
    np.add.at(matrix, (np.arange(len(taps))[:, None], fold(taps, size, mode, np)), weights)
    return matrix


def _multiply_along(matrix: NDArray[np.float64], inputs: Tensor, axis: int) -> Tensor:
    shape = tuple(inputs.shape)
    weights = ops.convert_to_tensor(matrix.astype("float32"))
    weights = ops.cast(weights, inputs.dtype)
    trailing = math.prod(shape[axis + 1 :])
    if trailing == 1:
        product = ops.matmul(ops.reshape(inputs, (-1, shape[axis])), ops.transpose(weights))
    else:
        product = ops.matmul(weights, ops.reshape(inputs, (-1, shape[axis], trailing)))
    return ops.reshape(product, (-1, *shape[1:axis], len(matrix), *shape[axis + 1 :]))

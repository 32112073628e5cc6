"""Wide convolutions with a quarter of the multiplications (Lavin and Gray 2016).

A convolution is a product of polynomials. Each tile of the input and each kernel is changed into
its values at a few points, where the product is one matrix product a point, and then changed back.

A stride splits the map and the kernel into phases: even rows and even columns, and so on. Taken as
channels, they make a convolution of stride 1 with a smaller kernel.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor, tiling_pays
from tfinv.graph.copying import sublayers

# With these and infinity, an output is within about 1e-5 of the largest. More would round worse.
_POINTS = (0, 1, -1, 0.5, -2, 2)
# The sides of an output tile, by kernel size and stride. The second kind is the primary capsules'.
_TILE_SIDES = {(3, 1): (4, 5), (9, 2): (3,)}
# A multiplication that converts a tile is slower than a convolution's, since its matrices are thin.
_COST_OF_CONVERTING = 3


@contextmanager
def tiled_convolutions(model: keras.Model) -> Iterator[None]:
    """While a TensorFlow graph is traced, lets the model's suitable layers use `convolve`."""
    layers = list(filter(_suits, sublayers(model))) if tiling_pays() else []
    for layer in layers:
        vars(layer)["convolution_op"] = functools.partial(
            convolve, strides=layer.strides[0], padding=layer.padding
        )
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["convolution_op"]


def has_tiles(model: keras.Model) -> bool:
    """Tells whether `tiled_convolutions` would change a layer, at a usual size of its maps."""
    suitable = filter(_suits, sublayers(model)) if tiling_pays() else ()
    return any(
        layer.built and _cheapest_tile(20, 20, layer.kernel.shape, layer.strides[0])
        for layer in suitable
    )


def convolve(images: Tensor, kernel: Tensor, strides: int, padding: str) -> Tensor:
    """Like `ops.conv`, for the kernel, strides and padding of a layer that `_suits`."""
    import tensorflow as tf

    kernel = tf.convert_to_tensor(kernel)
    size, _, channels, filters = kernel.shape
    border = size // 2 * (padding == "same")
    sides = images.shape[1:3]
    height, width = (side and (side + 2 * border - size) // strides + 1 for side in sides)
    if not (tile := height and width and _cheapest_tile(height, width, kernel.shape, strides)):
        return keras.ops.conv(images, kernel, strides, padding, data_format="channels_last")
    down = math.ceil(height / tile)
    across = math.ceil(width / tile)
    overlap = _overlap(size, strides)
    of_tiles, of_kernel, to_outputs = _transforms(tile, size, strides)

    margins = [
        (border, (count * tile + overlap) * strides - side - border)
        for count, side in zip((down, across), sides, strict=True)
    ]
    tiles = _tiles(tf.pad(images, [(0, 0), *margins, (0, 0)]), tile, overlap, strides)
    products = tf.matmul(
        tf.reshape(_mixed(of_tiles, tiles), (len(of_tiles), -1, strides**2 * channels)),
        _kernel_at_points(of_kernel, kernel, len(of_tiles)),
    )
    outputs = tf.reshape(_mixed(to_outputs, products), (tile, tile, -1, down, across, filters))
    outputs = tf.transpose(outputs, (2, 3, 0, 4, 1, 5))
    outputs = tf.reshape(outputs, (-1, down * tile, across * tile, filters))
    return tf.slice(outputs, (0, 0, 0, 0), (-1, height, width, filters))


def _suits(layer: keras.layers.Layer) -> bool:
    if type(layer) is not keras.layers.Conv2D or "convolution_op" in vars(layer):
        return False
    rows, columns = zip(layer.kernel_size, layer.strides, strict=True)
    return (
        rows == columns
        and rows in _TILE_SIDES
        and (layer.strides == (1, 1) or layer.padding == "valid")
        and (layer.dilation_rate, layer.groups, layer.data_format) == ((1, 1), 1, "channels_last")
        and layer.dtype_policy.name == "float32"
    )


def _overlap(size: int, stride: int) -> int:
    """Returns how many pixels of a phase two neighbouring input tiles share."""
    return (size - 1) // stride


def _cheapest_tile(height: int, width: int, kernel_shape: Sequence[int], stride: int) -> int | None:
    """Returns the side of an output tile, or None if the plain convolution costs less."""
    size, _, channels, filters = kernel_shape
    costs: dict[int | None, int] = {None: height * width * math.prod(kernel_shape)}
    phased = stride**2 * channels
    for side in _TILE_SIDES[size, stride]:
        points = (side + _overlap(size, stride)) ** 2
        converting = _COST_OF_CONVERTING * (points * phased + side**2 * filters)
        tiles = math.ceil(height / side) * math.ceil(width / side)
        costs[side] = tiles * points * (phased * filters + converting)
    return min(costs, key=costs.__getitem__)


def _transforms(tile: int, size: int, stride: int) -> list[NDArray[np.float32]]:
    """Returns the matrices for a flat input tile, a flat kernel and a flat tile of products.

    The kernel's has a row for each point and phase.
    """
    overlap = _overlap(size, stride)
    points = tile + overlap

    def at_points(terms: int) -> NDArray[np.float64]:
        finite = np.vander(np.array(_POINTS[: points - 1], float), terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])  # at infinity, only the last term counts

    of_tiles, to_outputs = np.linalg.inv(at_points(points)).T, at_points(tile).T
    phases = np.kron(at_points(overlap + 1), np.eye(stride))[:, :size].reshape(points, stride, size)
    of_kernel = np.einsum("psi,qtj->pqstij", phases, phases).reshape(-1, size**2)
    matrices = np.kron(of_tiles, of_tiles), of_kernel, np.kron(to_outputs, to_outputs)
    return [matrix.astype(np.float32) for matrix in matrices]


def _tiles(padded: Tensor, tile: int, overlap: int, stride: int) -> Tensor:
    """Returns `(place in the tile, image, tile and phase, channels)`."""
    import tensorflow as tf

    _, height, width, channels = padded.shape
    within, phases = range(tile + overlap), range(stride)
    tops, lefts = (range(0, side // stride - overlap, tile) for side in (height, width))
    row, column, top, left, down, across = np.ix_(within, within, tops, lefts, phases, phases)
    pixel = ((top + row) * stride + down) * width + (left + column) * stride + across
    pixel = pixel.reshape(len(within) ** 2, 1, -1)
    first = tf.range(tf.shape(padded)[0])[:, None] * (height * width)
    return tf.gather(tf.reshape(padded, (-1, channels)), first + pixel.astype(np.int32))


def _kernel_at_points(matrix: NDArray[np.float32], kernel: Tensor, points: int) -> Tensor:
    import tensorflow as tf

    shape = (points, -1, kernel.shape[-1])
    if (frozen := tf.get_static_value(kernel)) is None:
        return tf.reshape(_mixed(matrix, kernel), shape)
    with tf.init_scope():  # once, since TensorFlow does not fold constants this large
        return tf.reshape(_mixed(matrix, frozen), shape)


def _mixed(matrix: NDArray[np.float32], values: Tensor) -> Tensor:
    """Applies a matrix along the leading axes, and flattens the others."""
    import tensorflow as tf

    return tf.matmul(matrix, tf.reshape(values, (matrix.shape[1], -1)))

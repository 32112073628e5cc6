"""Wide 3x3 convolutions with a quarter of the multiplications (Lavin and Gray 2016).

A convolution is a product of polynomials. Each tile of the input and each kernel is changed into
its values at a few points, where the product is one matrix product a point, and then changed back.
"""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor, tiling_pays
from tfinv.graph.copying import sublayers

# With these and infinity, an output is within about 1e-5 of the largest. More would round worse.
_POINTS = (0, 1, -1, 0.5, -2, 2)
_TILE_SIDES = (4, 5)
# A multiplication that converts a tile is slower than a convolution's, since its matrices are thin.
_COST_OF_CONVERTING = 3


@contextmanager
def tiled_convolutions(model: keras.Model) -> Iterator[None]:
    """While a TensorFlow graph is traced, lets the model's suitable layers use `convolve`."""
    layers = list(filter(_suits, sublayers(model))) if tiling_pays() else []
    for layer in layers:
        vars(layer)["convolution_op"] = functools.partial(convolve, padding=layer.padding)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["convolution_op"]


def has_tiles(model: keras.Model) -> bool:
    """Tells whether `tiled_convolutions` would change a layer, at a usual size of its maps."""
    suitable = filter(_suits, sublayers(model)) if tiling_pays() else ()
    return any(
        layer.built and _cheapest_tile(20, 20, *layer.kernel.shape[2:]) for layer in suitable
    )


def convolve(images: Tensor, kernel: Tensor, padding: str) -> Tensor:
    """Like `ops.conv` with a 3x3 kernel, a stride of 1 and channels last."""
    import tensorflow as tf

    kernel = tf.convert_to_tensor(kernel)
    border = int(padding == "same")
    height, width = (side and side + 2 * border - 2 for side in images.shape[1:3])
    channels, filters = kernel.shape[2:]
    if not (tile := height and width and _cheapest_tile(height, width, channels, filters)):
        return keras.ops.conv(images, kernel, padding=padding, data_format="channels_last")
    down = math.ceil(height / tile)
    across = math.ceil(width / tile)
    of_tiles, of_kernel, to_outputs = _transforms(tile)

    spare = [(border, border + down * tile - height), (border, border + across * tile - width)]
    tiles = _mixed(of_tiles, _tiles(tf.pad(images, [(0, 0), *spare, (0, 0)]), tile))
    products = tf.matmul(
        tf.reshape(tiles, (len(of_tiles), -1, channels)), _kernel_at_points(of_kernel, kernel)
    )
    outputs = tf.reshape(_mixed(to_outputs, products), (tile, tile, -1, down, across, filters))
    outputs = tf.transpose(outputs, (2, 3, 0, 4, 1, 5))
    outputs = tf.reshape(outputs, (-1, down * tile, across * tile, filters))
    return tf.slice(outputs, (0, 0, 0, 0), (-1, height, width, filters))


def _suits(layer: keras.layers.Layer) -> bool:
    return (
        type(layer) is keras.layers.Conv2D
        and "convolution_op" not in vars(layer)
        and (layer.kernel_size, layer.strides, layer.dilation_rate) == ((3, 3), (1, 1), (1, 1))
        and (layer.groups, layer.data_format) == (1, "channels_last")
        and layer.dtype_policy.name == "float32"
    )


def _cheapest_tile(height: int, width: int, channels: int, filters: int) -> int | None:
    """Returns the side of an output tile, or None if the plain convolution costs less."""
    costs: dict[int | None, int] = {None: 9 * height * width * channels * filters}
    for side in _TILE_SIDES:
        points = (side + 2) ** 2
        converting = _COST_OF_CONVERTING * (points * channels + side**2 * filters)
        tiles = math.ceil(height / side) * math.ceil(width / side)
        costs[side] = tiles * points * (channels * filters + converting)
    return min(costs, key=costs.__getitem__)


def _transforms(tile: int) -> list[NDArray[np.float32]]:
    """Returns the matrices for a flat input tile, a flat kernel and a flat tile of products."""

    def at_points(terms: int) -> NDArray[np.float64]:
        finite = np.vander(np.array(_POINTS[: tile + 1], float), terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])  # at infinity, only the last term counts

    along_an_axis = np.linalg.inv(at_points(tile + 2)).T, at_points(3), at_points(tile).T
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in along_an_axis]


def _tiles(padded: Tensor, tile: int) -> Tensor:
    """Returns `(place in the tile, image, tile, channels)`. Neighbours overlap by two pixels."""
    import tensorflow as tf

    _, height, width, channels = padded.shape
    within = range(tile + 2)
    tops = range(0, height - 2, tile)
    lefts = range(0, width - 2, tile)
    row, column, top, left = np.ix_(within, within, tops, lefts)
    pixel = ((top + row) * width + left + column).reshape(len(within) ** 2, 1, -1)
    first = tf.range(tf.shape(padded)[0])[:, None] * (height * width)
    return tf.gather(tf.reshape(padded, (-1, channels)), first + pixel.astype(np.int32))


def _kernel_at_points(matrix: NDArray[np.float32], kernel: Tensor) -> Tensor:
    import tensorflow as tf

    shape = (len(matrix), *kernel.shape[2:])
    if (frozen := tf.get_static_value(kernel)) is None:
        return tf.reshape(_mixed(matrix, kernel), shape)
    with tf.init_scope():  # once, since TensorFlow does not fold constants this large
        return tf.reshape(_mixed(matrix, frozen), shape)


def _mixed(matrix: NDArray[np.float32], values: Tensor) -> Tensor:
    """Applies a matrix along the leading axes, and flattens the others."""
    import tensorflow as tf

    return tf.matmul(matrix, tf.reshape(values, (matrix.shape[1], -1)))

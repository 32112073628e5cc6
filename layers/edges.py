"""What lies beyond the edge of an image: one rule, for blurring, padding and sampling."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    is_integer,
    resolve_data_format,
    serializable,
    spatial_axes,
)

PADDING_MODES = ("zeros", "replicate", "reflect", "circular")


def fold(index: Tensor, size: Tensor, mode: str, xp: Any = ops) -> Tensor:
    """Maps any integer position to the one in `[0, size)` whose value it takes.

    `"reflect"` mirrors about the edge pixel and `"symmetric"` about the edge itself, as often
    as it takes. `"zeros"` clamps, and the caller blanks what `is_inside` rejects. `xp` is
    `keras.ops`, or `numpy` for positions that are known ahead of time.
    """
    if mode == "circular":
        return xp.mod(index, size)
    if mode == "reflect":
        period = xp.maximum(2 * size - 2, 1)
        index = xp.mod(index, period)
        return xp.minimum(index, period - index)
    if mode == "symmetric":
        index = xp.mod(index, 2 * size)
        return xp.minimum(index, 2 * size - 1 - index)
    return xp.minimum(xp.maximum(index, 0), size - 1)


def is_inside(index: Tensor, size: Tensor, xp: Any = ops) -> Tensor:
    return xp.logical_and(index >= 0, index < size)


def take_along(inputs: Tensor, index: Tensor, axis: int, mode: str) -> Tensor:
    """Takes a vector of positions along an axis. They may lie beyond its ends."""
    size = ops.shape(inputs)[axis]
    values = ops.take(inputs, fold(index, size, mode), axis=axis)
    if mode != "zeros":
        return values
    along_axis = [-1 if other == axis else 1 for other in range(len(inputs.shape))]
    inside = ops.reshape(is_inside(index, size), along_axis)
    return ops.where(inside, values, ops.zeros_like(values))


def pad_along(inputs: Tensor, before: Tensor, after: Tensor, axis: int, mode: str) -> Tensor:
    """Pads one axis. Unlike `ops.pad`, the padding may be wider than the input."""
    index = ops.arange(before + ops.shape(inputs)[axis] + after, dtype="int32") - before
    return take_along(inputs, index, axis, mode)


@serializable
class CircularPadding2D(keras.layers.Layer):
    """Pads an image with pixels from its opposite side, as if it lay on a torus.

    An unpadded convolution after this layer is equivariant to circular shifts.

    Args:
        padding: One integer for all sides, `(rows, columns)`, or
            `((top, bottom), (left, right))`, as in `ZeroPadding2D`. It may exceed the image.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first.

    Output shape:
        `(batch, top + height + bottom, left + width + right, channels)`, or channels first.

    Example:

    >>> row = np.array([1.0, 2.0, 3.0]).reshape(1, 1, 3, 1)
    >>> keras.ops.convert_to_numpy(CircularPadding2D((0, 1))(row)).ravel()
    array([3., 1., 2., 3., 1.], dtype=float32)
    """

    def __init__(
        self,
        padding: int | Sequence[int | Sequence[int]] = 1,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        sides = [_as_pair(axis) for axis in _as_pair(padding)]
        if len(sides) != 2 or not all(
            len(pair) == 2 and all(is_integer(side, least=0) for side in pair) for pair in sides
        ):
            expected = "an integer of at least 0, two of them, or two pairs of them"
            raise bad_argument("padding", expected, padding)
        self.padding = tuple((int(before), int(after)) for before, after in sides)
        self.data_format = resolve_data_format(data_format)
        self.input_spec = keras.InputSpec(ndim=4)

    def call(self, inputs: Tensor) -> Tensor:
        for axis, (before, after) in zip(spatial_axes(self.data_format), self.padding, strict=True):
            inputs = pad_along(inputs, before, after, axis, "circular")
        return inputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = list(input_shape)
        for axis, sides in zip(spatial_axes(self.data_format), self.padding, strict=True):
            if shape[axis] is not None:
                shape[axis] += sum(sides)
        return tuple(shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "padding": self.padding, "data_format": self.data_format}


def _as_pair(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value, value)

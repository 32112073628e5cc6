"""Exact invariance to shifts of an object on an empty background, by centring it."""

from typing import Any

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    from_channels_last,
    resolve_data_format,
    serializable,
    to_channels_last,
)
from tfinv.layers.sampling import read_pixels


@serializable
class Recenter(keras.layers.Layer):
    """Moves each image's intensity centroid to the middle, by whole pixels.

    Wherever an object lies on a background of zeros, the output is the same to the last bit, so
    any model behind this layer is invariant to those shifts. A pixel's intensity is the sum of
    its channels' absolute values. The shift is rounded half up, vacated pixels are zero, and a
    blank image passes through.

    Args:
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first.

    Output shape:
        The same.

    Example:

    >>> row = np.array([1.0, 2.0, 1.0, 0.0, 0.0]).reshape(1, 1, 5, 1)
    >>> keras.ops.convert_to_numpy(Recenter()(row)).ravel()
    array([0., 1., 2., 1., 0.], dtype=float32)
    """

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = resolve_data_format(data_format)
        self.input_spec = keras.InputSpec(ndim=4)

    def call(self, inputs: Tensor) -> Tensor:
        images = to_channels_last(ops.cast(inputs, self.compute_dtype), self.data_format)
        mass = ops.sum(ops.abs(ops.cast(ops.stop_gradient(images), "float32")), axis=-1)
        top, left = (_first_occupied(ops.max(mass, axis=other)) for other in (2, 1))
        # With the bounding box in the corner, the centroid rounds alike wherever the object was.
        cornered = _window(mass[..., None], top, left)[..., 0]
        down, right = (_shift_to_middle(ops.sum(cornered, axis=other)) for other in (2, 1))
        return from_channels_last(_window(images, top - down, left - right), self.data_format)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "data_format": self.data_format}


def _first_occupied(profile: Tensor) -> Tensor:
    size = ops.shape(profile)[1]
    return ops.min(ops.where(profile > 0, ops.arange(size, dtype="int32"), size), axis=1)


def _shift_to_middle(profile: Tensor) -> Tensor:
    positions = ops.cast(ops.arange(ops.shape(profile)[1]), "float32")
    total = ops.sum(profile, axis=1)
    centroid = ops.sum(profile * positions, axis=1) / ops.where(total > 0, total, 1.0)
    return ops.cast(ops.floor(positions[-1] / 2 - centroid + 0.5), "int32")


def _window(images: Tensor, top: Tensor, left: Tensor) -> Tensor:
    """Returns, for each image, the view of the same size whose corner is at `(top, left)`."""
    _, height, width, _ = ops.shape(images)
    row = top[:, None, None] + ops.arange(height, dtype="int32")[:, None]
    column = left[:, None, None] + ops.arange(width, dtype="int32")
    return read_pixels(images, column, row, "zeros")

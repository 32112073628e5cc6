"""Invariance to the position and size of an object on an empty background."""

import math
from numbers import Real
from typing import Any

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    from_channels_last,
    resolve_data_format,
    serializable,
    spatial_axes,
    to_channels_last,
)
from tfinv.layers.sampling import interpolate_pixels, read_pixels

# A pixel is a square and not a point. Counting its own spread along an axis makes the radius of
# an enlarged image grow in proportion, and keeps that of a lone pixel above zero.
_PIXEL_VARIANCE = 1 / 12


@serializable
class Recenter(keras.layers.Layer):
    """Moves each image's intensity centroid to the middle, and can normalise the object's size.

    Wherever an object lies on a background of zeros, the output is the same to the last bit, so
    any model behind this layer is invariant to those shifts. A pixel's intensity is the sum of
    its channels' absolute values. The shift is rounded half up to whole pixels, vacated pixels
    are zero, and a blank image passes through.

    Args:
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.
        radius: If given, the object is also scaled about its centroid until the root mean square
            distance of its intensity from there is this many pixels. It is then centred to a
            fraction of a pixel, and sampled bilinearly. A fifth of the side suits most objects.

    Input shape:
        `(batch, height, width, channels)`, or channels first.

    Output shape:
        The same.

    Example:

    >>> row = np.array([1.0, 2.0, 1.0, 0.0, 0.0]).reshape(1, 1, 5, 1)
    >>> keras.ops.convert_to_numpy(Recenter()(row)).ravel()
    array([0., 1., 2., 1., 0.], dtype=float32)
    """

    def __init__(
        self, data_format: str | None = None, radius: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if radius is not None and not _is_positive_number(radius):
            raise bad_argument("radius", "a positive number of pixels, or None", radius)
        self.radius = None if radius is None else float(radius)
        self.data_format = resolve_data_format(data_format)
        self.input_spec = keras.InputSpec(ndim=4)

    def call(self, inputs: Tensor) -> Tensor:
        self.compute_output_shape(inputs.shape)
        images = to_channels_last(ops.cast(inputs, self.compute_dtype), self.data_format)
        mass = ops.sum(ops.abs(ops.cast(ops.stop_gradient(images), "float32")), axis=-1)
        top, left = (_first_occupied(ops.max(mass, axis=other)) for other in (2, 1))
        # With the bounding box in the corner, the centroid rounds alike wherever the object was.
        # Within a branch, ONNX's converter takes no `[..., None]` of images of any size.
        cornered = ops.squeeze(_window(ops.expand_dims(mass, 3), top, left), 3)
        rows, columns = (ops.sum(cornered, axis=other) for other in (2, 1))
        if self.radius is None:
            outputs = _window(
                images, top - _shift_to_middle(rows), left - _shift_to_middle(columns)
            )
        else:
            outputs = _scaled_to(self.radius, _window(images, top, left), rows, columns)
        return from_channels_last(outputs, self.data_format)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sides = [input_shape[axis] for axis in spatial_axes(self.data_format)]
        if self.radius is not None and None not in sides and self.radius > min(sides) / 2:
            raise ValueError(
                f"`radius`={self.radius:g} would scale objects beyond the image. Use about a "
                f"fifth of its side, {min(sides) / 5:g}. Received: input shape {tuple(input_shape)}"
            )
        return tuple(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "data_format": self.data_format, "radius": self.radius}


def _is_positive_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _first_occupied(profile: Tensor) -> Tensor:
    positions = _positions(profile)
    return ops.min(ops.where(profile > 0, positions, positions[-1] + 1), axis=1)


def _positions(profile: Tensor) -> Tensor:
    return ops.cast(ops.arange(ops.shape(profile)[1]), "float32")


def _weighted_mean(values: Tensor, profile: Tensor) -> Tensor:
    total = ops.sum(profile, axis=1)
    return ops.sum(profile * values, axis=1) / ops.where(total > 0, total, 1.0)


def _shift_to_middle(profile: Tensor) -> Tensor:
    positions = _positions(profile)
    centroid = _weighted_mean(positions, profile)
    return ops.floor(positions[-1] / 2 - centroid + 0.5)


def _scaled_to(radius: float, images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Centres and scales images, given the intensity of each of their rows and columns."""
    centroids, from_middle, squared_radius = [], [], 2 * _PIXEL_VARIANCE
    for profile in (rows, columns):
        positions = _positions(profile)
        centroid = _weighted_mean(positions, profile)[:, None]
        squared_radius += _weighted_mean(ops.square(positions - centroid), profile)
        centroids.append(centroid)
        from_middle.append(positions - positions[-1] / 2)
    step = ops.sqrt(squared_radius)[:, None] / radius  # input pixels to an output pixel
    y, x = (start + step * offsets for start, offsets in zip(centroids, from_middle, strict=True))
    return interpolate_pixels(images, x[:, None, :], y[:, :, None], "zeros")


def _window(images: Tensor, top: Tensor, left: Tensor) -> Tensor:
    """Returns, for each image, the view of the same size whose corner is at `(top, left)`."""
    _, height, width, _ = ops.shape(images)
    row = top[:, None, None] + ops.cast(ops.arange(height), "float32")[:, None]
    column = left[:, None, None] + ops.cast(ops.arange(width), "float32")
    return read_pixels(images, column, row, "zeros")

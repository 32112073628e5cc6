"""The spatial transformer (Jaderberg et al. 2015, "Spatial Transformer Networks")."""

import math
from collections.abc import Sequence
from typing import Any, Self

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    non_negative,
    one_of,
    positive_integers,
    resolve_data_format,
    serializable,
    spatial_axes,
    to_channels_last,
)
from tfinv.layers.edges import PADDING_MODES
from tfinv.layers.sampling import affine_grid, bilinear_sample

_PARAMETER_COUNTS = {"affine": 6, "similarity": 4, "attention": 3, "translation": 2}
_IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0))
_THUMBNAIL_SIDE = 32


@serializable
class SpatialTransformer(keras.layers.Layer):
    """Predicts an affine transform for each input, and resamples the input with it.

    `outputs = bilinear_sample(inputs, affine_grid(theta, output_size))`, where theta is the
    identity plus a dense head on the localiser's features. The head starts at zero, so a fresh
    layer returns its input. It works on images and on inner feature maps.

    Args:
        localization: A layer or model from the input to features of any fixed shape. The default
            is a small convolutional net on a 32x32 thumbnail, which suits any input size.
        output_size: `(height, width)` of the output, or one integer. Defaults to the input's.
        transform: `"affine"`, `"similarity"` (rotation, one scale and shift), `"attention"` (one
            scale and shift) or `"translation"`.
        return_theta: Whether to return `(outputs, theta)`. See also `compute_theta`.
        padding_mode: What lies outside the input: `"zeros"`, `"replicate"`, `"reflect"` or
            `"circular"`.
        align_corners: As in `bilinear_sample`.
        identity_penalty: Weight of a loss on the summed squared difference between theta and the
            identity. It keeps the view from drifting off the input.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first.

    Output shape:
        `(batch, *output_size, channels)`, or channels first. Theta is `(batch, 2, 3)`, float32
        under mixed precision too, and maps output to input coordinates in [-1, 1].

    Example:

    >>> layer = SpatialTransformer(output_size=(8, 8), return_theta=True)
    >>> outputs, theta = layer(np.ones((1, 20, 30, 3)))
    >>> tuple(outputs.shape)
    (1, 8, 8, 3)
    >>> keras.ops.convert_to_numpy(theta)
    array([[[1., 0., 0.],
            [0., 1., 0.]]], dtype=float32)
    """

    def __init__(
        self,
        localization: keras.layers.Layer | None = None,
        output_size: int | Sequence[int] | None = None,
        transform: str = "affine",
        return_theta: bool = False,
        padding_mode: str = "zeros",
        align_corners: bool = False,
        identity_penalty: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if localization is not None and not isinstance(localization, keras.layers.Layer):
            raise bad_argument("localization", "a Keras layer or model, or None", localization)
        self.output_size = (
            None if output_size is None else positive_integers("output_size", output_size, 2)
        )
        self.transform = one_of("transform", transform, _PARAMETER_COUNTS)
        self.return_theta = bool(return_theta)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)
        self.align_corners = bool(align_corners)
        self.identity_penalty = non_negative("identity_penalty", identity_penalty)
        self.data_format = resolve_data_format(data_format)
        self.input_spec = keras.InputSpec(ndim=4)

        self._own_localization = localization is None
        self.localization = (
            _default_localization(self.dtype_policy) if localization is None else localization
        )
        self.theta_head = keras.layers.Dense(
            _PARAMETER_COUNTS[transform],
            kernel_initializer="zeros",
            # Half precision cannot place a pixel in a large image.
            dtype="float64" if self.variable_dtype == "float64" else "float32",
            name="theta_head",
        )

    def build(self, input_shape: Shape) -> None:
        shape = tuple(input_shape[1:])
        if self._own_localization:
            channels = shape[-1 if self.data_format == "channels_last" else 0]
            shape = (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE, channels)
        features = self.localization(keras.KerasTensor((None, *shape), self.compute_dtype))
        if not keras.backend.is_keras_tensor(features) or None in features.shape[1:]:
            raise ValueError(
                "`localization` must return one tensor whose size is known. Give the input a "
                f"fixed size, or end the localiser with a global pool. Received: {features}"
            )
        self.theta_head.build((None, _size(features)))

    def compute_theta(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        """Returns the `(batch, 2, 3)` matrices that the built layer applies to these inputs."""
        inputs = ops.cast(inputs, self.compute_dtype)
        view = inputs
        if self._own_localization:
            view = _thumbnail(to_channels_last(inputs, self.data_format))
        features = self.localization(view, training=training)
        parameters = self.theta_head(ops.reshape(features, (-1, _size(features))))
        change = self._change_of_theta(parameters, inputs)
        return ops.reshape(change, (-1, 2, 3)) + ops.convert_to_tensor(_IDENTITY, change.dtype)

    def _change_of_theta(self, parameters: Tensor, inputs: Tensor) -> Tensor:
        if self.transform == "affine":
            return parameters
        shift_x, shift_y, *rest = ops.unstack(parameters, axis=1)
        zoom, turn = [*rest, ops.zeros_like(shift_x), ops.zeros_like(shift_x)][:2]
        # Both axes span [-1, 1], so a rotation of a non-square input must correct for its shape.
        height, width = (
            ops.maximum(ops.cast(side - int(self.align_corners), parameters.dtype), 1)
            for side in self._input_size(inputs)
        )
        entries = [zoom, -turn * height / width, shift_x, turn * width / height, zoom, shift_y]
        return ops.stack(entries, axis=1)

    def _input_size(self, inputs: Tensor) -> list[Tensor]:
        return [ops.shape(inputs)[axis] for axis in spatial_axes(self.data_format)]

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        inputs = ops.cast(inputs, self.compute_dtype)
        theta = self.compute_theta(inputs, training=training)
        if self.identity_penalty:
            change = theta - ops.convert_to_tensor(_IDENTITY, theta.dtype)
            self.add_loss(self.identity_penalty * ops.mean(ops.sum(change**2, axis=(1, 2))))
        grid = affine_grid(theta, self.output_size or self._input_size(inputs), self.align_corners)
        outputs = bilinear_sample(
            inputs, grid, self.padding_mode, self.align_corners, self.data_format
        )
        return (outputs, theta) if self.return_theta else outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = list(input_shape)
        if self.output_size is not None:
            for axis, side in zip(spatial_axes(self.data_format), self.output_size, strict=True):
                shape[axis] = side
        return (tuple(shape), (shape[0], 2, 3)) if self.return_theta else tuple(shape)

    def compute_output_spec(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        shapes = self.compute_output_shape(inputs.shape)
        if not self.return_theta:
            return keras.KerasTensor(shapes, self.compute_dtype)
        dtypes = (self.compute_dtype, self.theta_head.compute_dtype)
        return tuple(map(keras.KerasTensor, shapes, dtypes))

    def get_config(self) -> dict[str, Any]:
        localization = None if self._own_localization else self.localization
        return {
            **super().get_config(),
            "localization": keras.saving.serialize_keras_object(localization),
            "output_size": self.output_size,
            "transform": self.transform,
            "return_theta": self.return_theta,
            "padding_mode": self.padding_mode,
            "align_corners": self.align_corners,
            "identity_penalty": self.identity_penalty,
            "data_format": self.data_format,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        localization = keras.saving.deserialize_keras_object(config["localization"])
        return cls(**{**config, "localization": localization})


def _size(features: Tensor) -> int:
    return math.prod(map(int, features.shape[1:]))


def _default_localization(policy: keras.DTypePolicy) -> keras.Sequential:
    # Saved files hold this net's weights but not its layers, so it must never change.
    common = {"data_format": "channels_last", "dtype": policy}
    return keras.Sequential(
        [
            keras.layers.Conv2D(8, 7, activation="relu", **common),
            keras.layers.MaxPooling2D(**common),
            keras.layers.Conv2D(16, 5, activation="relu", **common),
            keras.layers.MaxPooling2D(**common),
            keras.layers.Flatten(**common),
            keras.layers.Dense(32, activation="relu", dtype=policy),
        ],
        name="localization",
    )


def _thumbnail(images: Tensor) -> Tensor:
    """Resizes with a triangle filter. `ops.image.resize` cannot anti-alias under XLA."""
    for axis in (1, 2):
        size = ops.shape(images)[axis]
        step = ops.cast(size, "float32") / _THUMBNAIL_SIDE
        centres = (ops.arange(_THUMBNAIL_SIDE, dtype="float32") + 0.5) * step - 0.5
        distance = ops.abs(centres[:, None] - ops.cast(ops.arange(size), "float32"))
        weights = ops.relu(1 - distance / ops.maximum(step, 1.0))
        weights = weights / ops.sum(weights, axis=1, keepdims=True)
        # Not an `einsum`, on which LiteRT's converter crashes.
        resized = ops.matmul(
            ops.swapaxes(images, axis, 3), ops.cast(ops.transpose(weights), images.dtype)
        )
        images = ops.swapaxes(resized, axis, 3)
    return images

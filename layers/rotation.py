"""Convolutions that turn with the image (Cohen and Welling 2016; Weiler and Cesa 2019)."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    is_integer,
    one_of,
    positive_integer,
    resolve_data_format,
    serializable,
    spatial_axes,
)
from tfinv.layers.filter_basis import filter_basis
from tfinv.layers.groups import Group

ROTATIONS = (4, 8, 12, 16)
# The basis of filters grows with the fourth power of the kernel's size.
LARGEST_KERNEL = 31

# What `Conv2D` offers and this layer cannot, with the reason and the way round.
_REFUSED_ARGUMENTS = {
    "strides": "1, since a stride samples an even size off centre and breaks the symmetry. "
    "Subsample with `BlurPool2D(centered=True)` after the layer",
    "dilation_rate": "1. To see further, use a larger `kernel_size` or `BlurPool2D(centered=True)`",
}


@serializable
class RotationConv2D(keras.layers.Layer):
    """Convolves with each filter in every orientation, so that its output turns with the image.

    The output has an axis of orientations before its channels. When the image turns, each map
    turns and moves along that axis: the layer is equivariant. That is exact for quarter turns and
    flips, and approximate for other angles, so keep augmenting.

    The first such layer takes an ordinary image. Later ones take the maps of an earlier one, and
    must have the same `rotations` and `mirrors`. Batch normalisation, activations, dropout, `Add`,
    `Concatenate` along the channels, `BlurPool2D(centered=True)` and `CenteredUpSampling2D` may
    stand between them. `RotationPooling` ends the stack.

    Args:
        filters: Number of filters. The layer costs as much as a `Conv2D` with
            `filters * orientations` of them.
        kernel_size: An odd height and width, up to 31. Use 5 or more with more than 4 rotations,
            because 3x3 pixels turn poorly by other angles. 1 suits a shortcut.
        rotations: 4, 8, 12 or 16 equal steps of a full turn.
        mirrors: Whether to add the mirror image of each rotation, which doubles the orientations.
        padding: `"valid"`, or `"same"` to keep the size by padding with zeros.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.
        activation: As in `Conv2D`.
        use_bias: Whether to add a bias, which a filter's orientations share.
        kernel_initializer: For the weights, which mix a fixed basis of filters.
        bias_initializer: For the bias.
        kernel_regularizer: For the weights.

    Input shape:
        `(batch, height, width, channels)` or `(batch, height, width, orientations, channels)`.
        With channels first, they move to axis 1 and the other axes keep their order.

    Output shape:
        `(batch, new_height, new_width, orientations, filters)`, or channels first.

    Example:

    >>> image = np.random.default_rng(0).random((1, 6, 6, 1), "float32")
    >>> layer = RotationConv2D(2, 3, rotations=4)
    >>> maps = keras.ops.convert_to_numpy(layer(image))
    >>> maps.shape
    (1, 4, 4, 4, 2)
    >>> of_turned = keras.ops.convert_to_numpy(layer(np.rot90(image, axes=(1, 2)).copy()))
    >>> np.allclose(of_turned, np.roll(np.rot90(maps, axes=(1, 2)), 1, axis=3), atol=1e-5)
    True
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int = 5,
        rotations: int = 8,
        mirrors: bool = False,
        padding: str = "valid",
        data_format: str | None = None,
        activation: str | Callable[[Tensor], Tensor] | None = None,
        use_bias: bool = True,
        kernel_initializer: str | keras.Initializer = "he_normal",
        bias_initializer: str | keras.Initializer = "zeros",
        kernel_regularizer: str | keras.Regularizer | None = None,
        **kwargs: Any,
    ) -> None:
        for name, expected in _REFUSED_ARGUMENTS.items():
            if (value := kwargs.pop(name, 1)) not in (1, (1, 1), [1, 1]):
                raise bad_argument(name, expected, value)
        super().__init__(**kwargs)
        if not is_integer(kernel_size, least=1) or kernel_size % 2 == 0:
            expected = "one odd integer, such as 5, so that a filter turns about its middle pixel"
            raise bad_argument("kernel_size", expected, kernel_size)
        if kernel_size > LARGEST_KERNEL:
            expected = f"at most {LARGEST_KERNEL}. To see further, use `BlurPool2D(centered=True)`"
            raise bad_argument("kernel_size", expected, kernel_size)
        if not is_integer(rotations, least=1) or rotations not in ROTATIONS:
            raise bad_argument("rotations", "4, 8, 12 or 16", rotations)
        self.filters = positive_integer("filters", filters)
        self.kernel_size = int(kernel_size)
        self.rotations = int(rotations)
        self.mirrors = bool(mirrors)
        self.padding = one_of("padding", padding, ("valid", "same"))
        self.data_format = resolve_data_format(data_format)
        self.activation = keras.activations.get(activation)
        self.use_bias = bool(use_bias)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.input_spec = keras.InputSpec(min_ndim=4, max_ndim=5)

    @property
    def group(self) -> Group:
        return Group(self.rotations, self.mirrors)

    def build(self, input_shape: Shape) -> None:
        self.compute_output_shape(input_shape)
        channel_axis = -1 if self.data_format == "channels_last" else 1
        channels = input_shape[channel_axis]
        if channels is None:
            raise ValueError(
                f"The number of channels must be known. Received: input shape {tuple(input_shape)}"
            )
        functions = filter_basis(self.kernel_size, self.group).shape[1]
        input_orientations = self.group.order if len(input_shape) == 5 else 1
        self.kernel = self.add_weight(
            name="kernel",
            shape=(functions, input_orientations, channels, self.filters),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        if self.use_bias:
            self.bias = self.add_weight(
                name="bias", shape=(self.filters,), initializer=self.bias_initializer
            )
        self.input_spec = keras.InputSpec(ndim=len(input_shape), axes={channel_axis: channels})

    def plain_weights(self) -> list[Tensor]:
        """Returns the kernel, and any bias, of the `Conv2D` that does the same work.

        Its channels are this layer's last two axes, orientations and channels, flattened.
        """
        weights = ops.convert_to_tensor(self.kernel)
        _, input_orientations, channels, _ = weights.shape
        basis = filter_basis(self.kernel_size, self.group).astype("float32")
        basis = ops.cast(ops.convert_to_tensor(basis), weights.dtype)
        if input_orientations == 1:
            kernel = ops.einsum("gbyx,bio->yxigo", basis, weights[:, 0])
        else:
            # A filter at orientation g weighs the input's orientation h by where h lies from g.
            relative = ops.take(weights, self.group.relative_elements(), axis=1)
            kernel = ops.einsum("gbyx,bghio->yxhigo", basis, relative)
        size = self.kernel_size
        kernel = ops.reshape(kernel, (size, size, input_orientations * channels, -1))
        return [kernel, ops.tile(self.bias, [self.group.order])] if self.use_bias else [kernel]

    def call(self, inputs: Tensor) -> Tensor:
        self.compute_output_shape(inputs.shape)
        maps = ops.cast(inputs, self.compute_dtype)
        if self.data_format == "channels_first":
            maps = ops.moveaxis(maps, 1, -1)
        kernel, *bias = self.plain_weights()
        maps = ops.reshape(maps, (-1, *ops.shape(maps)[1:3], kernel.shape[2]))
        maps = ops.conv(maps, kernel, padding=self.padding, data_format="channels_last")
        if bias:
            maps = maps + bias[0]
        maps = ops.reshape(maps, (-1, *ops.shape(maps)[1:3], self.group.order, self.filters))
        maps = self.activation(maps)
        return maps if self.data_format == "channels_last" else ops.moveaxis(maps, -1, 1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        order = self.group.order
        if len(input_shape) == 5 and input_shape[orientation_axis(self.data_format)] != order:
            raise ValueError(
                f"With rotations={self.rotations} and mirrors={self.mirrors}, the input must be "
                f"an image or have {order} orientations. Give every `RotationConv2D` of a stack "
                f"the same `rotations` and `mirrors`. Received: input shape {tuple(input_shape)}"
            )
        lost = self.kernel_size - 1 if self.padding == "valid" else 0
        sides = [input_shape[axis] for axis in spatial_axes(self.data_format)]
        if any(side is not None and side <= lost for side in sides):
            raise ValueError(
                f"The input must be at least as large as `kernel_size`={self.kernel_size}, "
                f'or `padding` must be "same". Received: input shape {tuple(input_shape)}'
            )
        sides = [None if side is None else side - lost for side in sides]
        if self.data_format == "channels_last":
            return (input_shape[0], *sides, order, self.filters)
        return (input_shape[0], self.filters, *sides, order)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": self.filters,
            "kernel_size": self.kernel_size,
            "rotations": self.rotations,
            "mirrors": self.mirrors,
            "padding": self.padding,
            "data_format": self.data_format,
            "activation": keras.activations.serialize(self.activation),
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
        }


@serializable
class RotationPooling(keras.layers.Layer):
    """Pools the maps of `RotationConv2D` over their orientations.

    The result is an ordinary feature map, which still turns with the image. A global pool after
    it makes the network invariant; `Flatten` or a plain convolution larger than 1x1 loses the
    symmetry.

    Args:
        mode: `"max"` or `"mean"`.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, orientations, channels)`, or channels first.

    Output shape:
        `(batch, height, width, channels)`, or channels first.

    Example:

    >>> maps = np.array([1.0, 5.0, 2.0, 0.0]).reshape(1, 1, 1, 4, 1)
    >>> keras.ops.convert_to_numpy(RotationPooling()(maps)).ravel()
    array([5.], dtype=float32)
    """

    def __init__(self, mode: str = "max", data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode = one_of("mode", mode, ("max", "mean"))
        self.data_format = resolve_data_format(data_format)

    def build(self, input_shape: Shape) -> None:
        self.compute_output_shape(input_shape)
        self.input_spec = keras.InputSpec(ndim=5)

    def call(self, inputs: Tensor) -> Tensor:
        pool = ops.max if self.mode == "max" else ops.mean
        return pool(ops.cast(inputs, self.compute_dtype), axis=orientation_axis(self.data_format))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) != 5:
            raise ValueError(
                "The input must have five axes, one of them the orientations. Put this layer "
                f"after a `RotationConv2D`. Received: input shape {tuple(input_shape)}"
            )
        pooled = orientation_axis(self.data_format)
        return tuple(size for axis, size in enumerate(input_shape) if axis != pooled)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode, "data_format": self.data_format}


def orientation_axis(data_format: str) -> int:
    """The orientations follow the width, in either format."""
    return spatial_axes(data_format).stop

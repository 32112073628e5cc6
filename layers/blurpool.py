"""Anti-aliased subsampling (Zhang 2019, "Making Convolutional Networks Shift-Invariant Again")."""

from collections.abc import Sequence
from typing import Any, ClassVar

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    one_of,
    positive_integers,
    resolve_data_format,
    serializable,
    spatial_axes,
    strided_shape,
)
from tfinv.layers.blur import blur_along, centered_blur_along, same_padding_offset
from tfinv.layers.edges import PADDING_MODES


class _BlurPool(keras.layers.Layer):
    rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: int | Sequence[int] = 3,
        strides: int | Sequence[int] = 2,
        padding_mode: str = "reflect",
        data_format: str | None = None,
        same_window: int | Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_size = positive_integers("kernel_size", kernel_size, self.rank)
        self.strides = positive_integers("strides", strides, self.rank)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)
        self.data_format = resolve_data_format(data_format)
        self.same_window = (
            None
            if same_window is None
            else positive_integers("same_window", same_window, self.rank)
        )
        self.input_spec = keras.InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Tensor) -> Tensor:
        outputs = ops.cast(inputs, self.compute_dtype)
        for index, axis in enumerate(spatial_axes(self.data_format, self.rank)):
            stride = self.strides[index]
            offset = 0
            if self.same_window is not None:
                size = ops.shape(outputs)[axis]
                offset = same_padding_offset(size, self.same_window[index], stride)
            outputs = blur_along(
                outputs, axis, self.kernel_size[index], stride, self.padding_mode, offset
            )
        return outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return strided_shape(input_shape, spatial_axes(self.data_format, self.rank), self.strides)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "kernel_size": self.kernel_size,
            "strides": self.strides,
            "padding_mode": self.padding_mode,
            "data_format": self.data_format,
            "same_window": self.same_window,
        }


@serializable
class BlurPool1D(_BlurPool):
    """Blurs a sequence with a binomial kernel, then subsamples it.

    The arguments are those of `BlurPool2D`, less `centered`.

    Input shape:
        `(batch, steps, channels)`, or channels first.

    Output shape:
        `(batch, ceil(steps / strides), channels)`, or channels first.

    Example:

    >>> signal = np.array([1.0, 2.0, 4.0, 8.0, 16.0, 32.0]).reshape(1, 6, 1)
    >>> keras.ops.convert_to_numpy(BlurPool1D(kernel_size=3)(signal)).ravel()
    array([ 1.5,  4.5, 18. ], dtype=float32)
    """

    rank = 1


@serializable
class BlurPool2D(_BlurPool):
    """Blurs an image with a binomial kernel, then subsamples it.

    The kernel is a row of Pascal's triangle times itself, summing to 1. Each axis is padded by
    `floor((k - 1) / 2)` before and `ceil((k - 1) / 2)` after, so output `i` is centred on input
    `i * strides`. The layer has no weights.

    Args:
        kernel_size: Size `k` of the blur, for all axes or for each. 1 only subsamples.
        strides: Subsampling factor, for all axes or for each. 1 only blurs.
        padding_mode: `"reflect"` (the edge is not repeated), `"replicate"`, `"zeros"` or
            `"circular"`.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.
        same_window: To take over the stride of a convolution or pool with `padding="same"`, pass
            its window size. The samples are then taken where the strided layer took them, which
            depends on the input's size.
        centered: Whether to sample on a grid that is symmetric about the centre, so that the
            output turns and flips with the input at every size. Where that grid needs it, the
            kernel grows by one: at stride 2, `1 2 1` becomes `1 3 3 1` on an even size.

    Input shape:
        `(batch, height, width, channels)`, or channels first. With `centered`, also the maps of
        `RotationConv2D`, whose orientations are kept.

    Output shape:
        `(batch, ceil(height / strides), ceil(width / strides), channels)`, or channels first.

    Example:

    >>> stripes = np.tile([0.0, 1.0], (1, 4, 2))[..., None]
    >>> keras.ops.convert_to_numpy(BlurPool2D()(stripes))[0, :, :, 0]
    array([[0.5, 0.5],
           [0.5, 0.5]], dtype=float32)
    """

    rank = 2

    def __init__(
        self,
        kernel_size: int | Sequence[int] = 3,
        strides: int | Sequence[int] = 2,
        padding_mode: str = "reflect",
        data_format: str | None = None,
        same_window: int | Sequence[int] | None = None,
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(kernel_size, strides, padding_mode, data_format, same_window, **kwargs)
        self.centered = bool(centered)
        self.input_spec = keras.InputSpec(min_ndim=4, max_ndim=5)
        if not self.centered:
            return
        if same_window is not None:
            expected = "None with `centered`, which places the grid itself"
            raise bad_argument("same_window", expected, same_window)
        for name, pair in (("kernel_size", self.kernel_size), ("strides", self.strides)):
            if pair[0] != pair[1]:
                expected = "the same for both axes with `centered`, since a turn swaps them"
                raise bad_argument(name, expected, pair)

    def call(self, inputs: Tensor) -> Tensor:
        self.compute_output_shape(inputs.shape)
        if not self.centered:
            return super().call(inputs)
        outputs = ops.cast(inputs, self.compute_dtype)
        for axis in spatial_axes(self.data_format):
            outputs = centered_blur_along(
                outputs, axis, self.kernel_size[0], self.strides[0], self.padding_mode
            )
        return outputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) == 5 and not self.centered:
            raise ValueError(
                "The input must have four axes. For the maps of `RotationConv2D`, pass "
                "`centered=True`: the usual grid would break their symmetry. For volumes, use "
                f"`BlurPool3D`. Received: input shape {tuple(input_shape)}"
            )
        return super().compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"centered": self.centered}


@serializable
class BlurPool3D(_BlurPool):
    """Blurs a volume with a binomial kernel, then subsamples it.

    The arguments are those of `BlurPool2D`, less `centered`.

    Input shape:
        `(batch, depth, height, width, channels)`, or channels first.

    Output shape:
        The same, with each spatial size divided by its stride and rounded up.

    Example:

    >>> tuple(BlurPool3D(strides=(1, 2, 2))(np.ones((1, 4, 7, 8, 3))).shape)
    (1, 4, 4, 4, 3)
    """

    rank = 3


@serializable
class MaxBlurPool2D(_BlurPool):
    """Anti-aliased max pooling: a max pool at stride 1, then `BlurPool2D`.

    It replaces `MaxPooling2D`: the output has the same size and lies on the same grid, and with
    `kernel_size=1` the two are equal.

    Args:
        pool_size: Size of the max pool's window, for both axes or for each.
        kernel_size: Size of the blur, for both axes or for each.
        strides: Subsampling factor, for both axes or for each.
        padding: The max pool's padding, `"valid"` or `"same"`.
        padding_mode: The blur's padding: `"reflect"`, `"replicate"`, `"zeros"` or `"circular"`.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first.

    Output shape:
        That of `MaxPooling2D(pool_size, strides, padding)`.

    Example:

    >>> pulses = np.tile([0.0, 0.0, 1.0, 1.0], (1, 2, 2))[..., None]
    >>> keras.ops.convert_to_numpy(MaxBlurPool2D()(pulses)).ravel()
    array([0.5, 1. , 0.5, 1. ], dtype=float32)
    """

    rank = 2

    def __init__(
        self,
        pool_size: int | Sequence[int] = 2,
        kernel_size: int | Sequence[int] = 3,
        strides: int | Sequence[int] = 2,
        padding: str = "valid",
        padding_mode: str = "reflect",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        window = positive_integers("pool_size", pool_size, self.rank)
        is_same = one_of("padding", padding, ("valid", "same")) == "same"
        same_window = window if is_same else None
        super().__init__(kernel_size, strides, padding_mode, data_format, same_window, **kwargs)
        self.pool_size = window
        self.padding = padding

    def call(self, inputs: Tensor) -> Tensor:
        self._dense_shape(inputs.shape)
        dense = ops.max_pool(
            ops.cast(inputs, self.compute_dtype), self.pool_size, 1, self.padding, self.data_format
        )
        return super().call(dense)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return super().compute_output_shape(self._dense_shape(input_shape))

    def _dense_shape(self, input_shape: Shape) -> Shape:
        """Returns the shape after the max pool, or raises if its window does not fit."""
        shape = list(input_shape)
        for axis, window in zip(spatial_axes(self.data_format), self.pool_size, strict=True):
            if self.padding == "valid" and shape[axis] is not None:
                shape[axis] -= window - 1
                if shape[axis] < 1:
                    raise ValueError(
                        f"The input must be at least as large as `pool_size`={self.pool_size}, "
                        f'or `padding` must be "same". Received: input shape {tuple(input_shape)}'
                    )
        return shape

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "pool_size": self.pool_size, "padding": self.padding}
        del config["same_window"]  # it follows from those two
        return config

"""Adaptive polyphase sampling (Chaman and Dokmanic 2021, "Truly Shift-Invariant CNNs")."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    first_largest,
    from_channels_last,
    one_of,
    positive_integers,
    resolve_data_format,
    serializable,
    spatial_axes,
    strided_shape,
    to_channels_last,
)
from tfinv.layers.blur import blur_along
from tfinv.layers.edges import PADDING_MODES, pad_along

# Energies this close are a tie: earlier layers may round differently at different positions.
_TIE_TOLERANCE = 1e-6


@serializable
class PolyphasePool2D(keras.layers.Layer):
    """Subsamples each image on whichever of its grids holds the most energy.

    A stride of `s` leaves `s * s` grids, or phases, to choose from. Taking the one with the
    largest L2 norm over all channels makes the choice follow the image: a circular shift of the
    input only shifts the output, provided that the strides divide the size. Ties go to a
    signature of the phase's content, which does not depend on position either.

    Called on a list, the layer samples every tensor at the first one's phase and returns a list.
    This keeps a residual shortcut aligned: `main, shortcut = pool([main, shortcut])`.

    Args:
        strides: Subsampling factor, for both axes or for each.
        kernel_size: Size of a binomial blur before the choice. 1 is no blur.
        padding_mode: How the blur pads, and how a size is filled up to a multiple of its stride:
            `"circular"`, `"zeros"`, `"replicate"` or `"reflect"`.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first; or a list of such tensors, all of
        one height and width.

    Output shape:
        `(batch, ceil(height / strides), ceil(width / strides), channels)`, or channels first.

    Example:

    >>> image = np.array([[0.0, 5.0, 1.0, 7.0], [2.0, 0.0, 3.0, 0.0]]).reshape(1, 2, 4, 1)
    >>> keras.ops.convert_to_numpy(PolyphasePool2D()(image)).ravel()
    array([5., 7.], dtype=float32)
    >>> keras.ops.convert_to_numpy(PolyphasePool2D()(np.roll(image, 1, axis=2))).ravel()
    array([7., 5.], dtype=float32)
    """

    def __init__(
        self,
        strides: int | Sequence[int] = 2,
        kernel_size: int | Sequence[int] = 1,
        padding_mode: str = "circular",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.strides = positive_integers("strides", strides, 2)
        self.kernel_size = positive_integers("kernel_size", kernel_size, 2)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)
        self.data_format = resolve_data_format(data_format)

    def build(self, input_shape: Shape) -> None:
        self.compute_output_shape(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        phases = [self._split_into_phases(branch) for branch in keras.tree.flatten(inputs)]
        choice = _strongest_phase(ops.stop_gradient(ops.cast(phases[0], "float32")))
        count = self.strides[0] * self.strides[1]
        index = ops.arange(ops.shape(choice)[0], dtype="int32") * count + choice
        outputs = [
            ops.take(ops.reshape(branch, (-1, *ops.shape(branch)[2:])), index, axis=0)
            for branch in phases
        ]
        outputs = [from_channels_last(branch, self.data_format) for branch in outputs]
        return keras.tree.pack_sequence_as(inputs, outputs)

    def _split_into_phases(self, images: Tensor) -> Tensor:
        """Returns shape `(batch, phases, rows, columns, channels)`."""
        images = to_channels_last(ops.cast(images, self.compute_dtype), self.data_format)
        for axis, stride, kernel_size in zip((1, 2), self.strides, self.kernel_size, strict=True):
            images = blur_along(images, axis, kernel_size, 1, self.padding_mode)
            size = ops.shape(images)[axis]
            if not isinstance(size, int) or size % stride:
                images = pad_along(images, 0, -size % stride, axis, self.padding_mode)
        _, height, width, channels = ops.shape(images)
        down, across = self.strides
        rows, columns = height // down, width // across
        blocks = ops.reshape(images, (-1, rows, down, columns, across, channels))
        phases = ops.transpose(blocks, (0, 2, 4, 1, 3, 5))
        return ops.reshape(phases, (-1, down * across, rows, columns, channels))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        is_list = isinstance(input_shape[0], list | tuple)
        shapes = input_shape if is_list else [input_shape]
        axes = spatial_axes(self.data_format)
        if any(len(shape) != 4 for shape in shapes) or any(
            len({shape[axis] for shape in shapes} - {None}) > 1 for axis in axes
        ):
            raise ValueError(
                "The input must be a batch of images with four axes, or a list of such batches "
                f"of one height and width. Received: input shape {input_shape}"
            )
        outputs = [strided_shape(shape, axes, self.strides) for shape in shapes]
        return outputs if is_list else outputs[0]

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "strides": self.strides,
            "kernel_size": self.kernel_size,
            "padding_mode": self.padding_mode,
            "data_format": self.data_format,
        }


def _strongest_phase(phases: Tensor) -> Tensor:
    batch, count, rows, columns, _ = ops.shape(phases)
    pixel_energy = ops.reshape(ops.sum(ops.square(phases), axis=-1), (batch, count, rows * columns))
    # Sorted, so that the sum rounds the same way wherever each pixel lies.
    energy = ops.sum(ops.sort(pixel_energy, axis=-1), axis=-1)
    is_tied = energy >= ops.max(energy, axis=1, keepdims=True) * (1 - _TIE_TOLERANCE)
    return first_largest(ops.where(is_tied, _signature(phases), float("-inf")))


def _signature(phases: Tensor) -> Tensor:
    """Returns a number that two phases share, in practice, only if one is a roll of the other.

    It is the peak of the circular correlation with a fixed, irregular, separable pattern.
    """
    _, _, rows, columns, channels = ops.shape(phases)
    plane = ops.sum(phases * _irregular(ops.arange(channels), 0.7), axis=-1)
    response = ops.matmul(ops.matmul(_circulant(rows, 1.3), plane), _circulant(columns, 2.1))
    return ops.max(response, axis=(2, 3))


def _circulant(size: Tensor, rate: float) -> Tensor:
    index = ops.arange(size, dtype="int32")
    return _irregular(ops.mod(index[:, None] - index, size), rate)


def _irregular(index: Tensor, rate: float) -> Tensor:
    return ops.sin(rate * ops.square(ops.cast(index, "float32") + 1))

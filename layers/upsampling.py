"""Upsampling that undoes the grid of a centred BlurPool, for the way up of a U-Net."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    positive_integers,
    resolve_data_format,
    serializable,
    spatial_axes,
    strided_shape,
)
from tfinv.layers.edges import take_along


@serializable
class CenteredUpSampling2D(keras.layers.Layer):
    """Enlarges maps bilinearly to the size that they had before `BlurPool2D(centered=True)`.

    Each value goes back to where the pool took it, so the output lines up with a skip connection,
    and turns and flips with the input at every size. Beyond the outermost values, the edge is
    repeated. The layer has no weights.

    Call it on `[maps, skip]`. Only the height and width of `skip` are read: a pool makes 4 rows of
    both 7 and 8, so the maps alone do not tell where theirs belong.

    Args:
        size: The pool's `strides`, or their product to undo several pools at once.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        A list of `(batch, ceil(height / size), ceil(width / size), channels)` and
        `(batch, height, width, any)`, or channels first. Either may be the maps of
        `RotationConv2D`, whose orientations are kept.

    Output shape:
        That of the first input, with the height and width of the second.

    Example:

    >>> maps = np.array([0.0, 4.0]).reshape(1, 1, 2, 1)
    >>> for width in (3, 4):
    ...     enlarged = CenteredUpSampling2D()([maps, np.zeros((1, 1, width, 1))])
    ...     print(keras.ops.convert_to_numpy(enlarged).ravel())
    [0. 2. 4.]
    [0. 1. 3. 4.]
    """

    def __init__(
        self, size: int | Sequence[int] = 2, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.size = positive_integers("size", size, 2)
        if self.size[0] != self.size[1]:
            raise bad_argument("size", "the same for both axes, since a turn swaps them", size)
        self.data_format = resolve_data_format(data_format)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        self.compute_output_shape(keras.tree.map_structure(lambda x: tuple(x.shape), inputs))
        maps, skip = inputs
        maps = ops.cast(maps, self.compute_dtype)
        for axis in spatial_axes(self.data_format):
            maps = _interpolate_along(maps, axis, self.size[0], ops.shape(skip)[axis])
        return maps

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) != 2 or not all(
            isinstance(shape, list | tuple) and len(shape) in (4, 5) for shape in input_shape
        ):
            raise ValueError(
                "The input must be a list `[maps, skip]` of two batches with four or five axes, "
                f"where `skip` has the size to return to. Received: input shape {input_shape}"
            )
        maps, skip = input_shape
        axes = spatial_axes(self.data_format)
        pooled = strided_shape(skip, axes, self.size)
        if any(len({maps[axis], pooled[axis]} - {None}) > 1 for axis in axes):
            raise ValueError(
                f"In `[maps, skip]`, the sides of `maps` must be those of `skip` divided by "
                f"`size`={self.size[0]} and rounded up. Give `size` the pool's strides, and the "
                f'convolutions after it `padding="same"`. Received: input shape {input_shape}'
            )
        return tuple(skip[axis] if axis in axes else size for axis, size in enumerate(maps))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size, "data_format": self.data_format}


def _interpolate_along(inputs: Tensor, axis: int, stride: int, length: Tensor) -> Tensor:
    """Returns `length` positions, among which the inputs lie `stride` apart about the middle."""
    # Distances are in half positions, so that they are whole and mirror without rounding.
    spacing = 2 * stride
    first_input = length - 1 - stride * (ops.shape(inputs)[axis] - 1)
    from_first = ops.maximum(2 * ops.arange(length, dtype="int32") - first_input, 0)
    before, past = from_first // spacing, from_first % spacing
    along_axis = [-1 if other == axis else 1 for other in range(len(inputs.shape))]

    def weighted(index: Tensor, nearness: Tensor) -> Tensor:
        weights = ops.reshape(ops.cast(nearness, inputs.dtype) / spacing, along_axis)
        return take_along(inputs, index, axis, "replicate") * weights

    return weighted(before, spacing - past) + weighted(before + 1, past)

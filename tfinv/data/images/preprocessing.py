"""How a model is fed: the one rule for training, measuring, exports and the server."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from tfinv.backend import Tensor
from tfinv.data.images.image_form import (
    Fit,
    ImageForm,
    PixelRange,
    Resampling,
    Rounding,
    resize_batch,
)
from tfinv.errors import InputError
from tfinv.options import Count, between, two
from tfinv.spelling import spell

if TYPE_CHECKING:
    import keras

LARGEST_SIDE = 4096


def _rising(ends: PixelRange) -> PixelRange:
    if ends[0] >= ends[1]:
        raise InputError(
            f"{spell('pixel_range')} takes black and then a greater white, such as 0 and 4095."
        )
    return ends


_Level: TypeAlias = Annotated[float, between(-1e39, 1e39)]
BlackAndWhite: TypeAlias = Annotated[
    tuple[_Level, _Level], two("0 and 4095"), AfterValidator(_rising)
]
PIXEL_RANGE_HELP = "Black and white in 16-bit and float image files. Default: from their values."
_Side: TypeAlias = Annotated[int, between(1, LARGEST_SIDE)]
ImageSize: TypeAlias = Annotated[tuple[_Side, _Side], two("64 and 64")]
Pad: TypeAlias = Annotated[int, between(0, LARGEST_SIDE // 4)]
Layout: TypeAlias = Literal["channels_last", "channels_first", "no_channel_axis"]
NORMALISATION: Mapping[str, Any] = {
    "input_range": (0.0, 1.0),
    "mean": (0.0,),
    "std": (1.0,),
    "bgr": False,
}
"""The fields that say which values a model takes, each with the value that changes nothing."""


@dataclass(frozen=True)
class Preprocessing:
    """All of how a model is fed, in two steps between which transforms act.

    Calling it makes canvases: it scales pixels to [0, 1], resizes to `image_size`, and pads. A
    batch that already has the size is not resized or cropped: readers of files have done that.
    `feed` then brings canvases to the range and the layout that the model takes.

    Attributes:
        pad: The zeros on each side. `ImageForm` explains the next four fields, and the last two.
        input_range: The values of black and of white.
        mean: Subtracted after that: one number, or one a channel in the model's order.
        std: Then divided by.
        bgr: Whether the model takes the blue channel first.
    """

    image_size: tuple[Count, Count]
    channels: Count
    pad: Pad = 0
    resize: Fit = "stretch"
    crop_fraction: Annotated[float, between(0.1, 2)] = 1.0
    resampling: Resampling = "bilinear"
    pixel_range: BlackAndWhite | None = None
    input_range: tuple[float, float] = (0.0, 1.0)
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    layout: Layout = "channels_last"
    rounding: Rounding = "torchvision"
    fill: tuple[float, ...] = (0.0,)

    @classmethod
    def of(cls, form: ImageForm, image_size: tuple[int, int], channels: int, pad: int) -> Self:
        """Returns the one that resizes as `form` does."""
        resizing = form.resize, form.crop_fraction, form.resampling, form.pixel_range
        return cls(image_size, channels, pad, *resizing, rounding=form.rounding, fill=form.fill)

    @property
    def form(self) -> ImageForm:
        return ImageForm(
            self.image_size,
            self.channels,
            self.resize,
            self.crop_fraction,
            self.resampling,
            pixel_range=self.pixel_range,
            rounding=self.rounding,
            fill=self.fill,
        )

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return (*self.image_size, self.channels)

    @property
    def canvas(self) -> tuple[int, int]:
        height, width = self.image_size
        return height + 2 * self.pad, width + 2 * self.pad

    @property
    def canvas_shape(self) -> tuple[int, int, int]:
        return (*self.canvas, self.channels)

    def normalising_as(self, options: Mapping[str, Any]) -> Self:
        """Returns the one that has these fields of `NORMALISATION`, and none of its own."""
        return replace(self, **{**NORMALISATION, **options})

    @property
    def normalises(self) -> bool:
        """Whether the model takes anything but RGB or grey pixels in 0 to 1."""
        return self.normalising_as({}) != self

    @property
    def unnormalised(self) -> Self:
        """The one that makes the same canvases, for a model that takes them as they are."""
        return replace(self, layout="channels_last", **NORMALISATION)

    @property
    def black_and_white(self) -> NDArray[np.float64]:
        """What 0 and 1 become: two rows, with one value for all channels or one for each."""
        return self._normalised(np.array([[0.0], [1.0]]))

    def __call__(self, images: NDArray[Any]) -> NDArray[np.float32]:
        """Returns the canvases of a batch that is uint8, or float in [0, 1].

        Keras is imported only to resize.
        """
        canvases = images.astype(np.float32)
        if images.dtype == np.uint8:
            canvases /= 255
        if images.shape[1:3] != self.image_size:
            from keras import ops

            canvases = ops.convert_to_numpy(self._resized(ops.convert_to_tensor(canvases)))
        return np.asarray(self._padded(canvases, np))

    def in_graph(self, images: Tensor) -> Tensor:
        """Like calling it, for a tensor of an export's graph."""
        from keras import ops

        full_scale = 255 if ops.dtype(images) == "uint8" else 1
        canvases = ops.cast(images, "float32") / full_scale
        if tuple(images.shape[1:3]) != self.image_size:
            canvases = self._resized(canvases)
        return self._padded(canvases, ops)

    def feed(self, canvases: Tensor) -> NDArray[np.float32]:
        """Returns a new array of canvases, in the range and the layout that the model takes."""
        if not isinstance(canvases, np.ndarray):
            from keras import ops

            canvases = ops.convert_to_numpy(canvases)
        if {len(self.mean), len(self.std)} - {1, self.channels}:
            raise InputError(
                f"{spell('mean')} and {spell('std')} take one number, or one for each of "
                f"{self.channels} channels."
            )
        ordered = canvases[..., ::-1] if self.bgr else canvases
        values = self._normalised(ordered) if self.normalises else ordered.copy()
        return np.ascontiguousarray(self._laid_out(values, np))

    def feed_in_graph(self, canvases: Tensor) -> Tensor:
        """Like `feed`, for a tensor of a Keras model. It adds only the steps that are needed."""
        from keras import ops

        values = ops.flip(canvases, axis=-1) if self.bgr else canvases
        if (self.black_and_white != [[0], [1]]).any():
            values = self.normalising_layer("input_range")(values)
        return self._laid_out(values, ops)

    def unfeed_in_graph(self, fed: Tensor) -> Tensor:
        """Undoes `feed_in_graph`."""
        from keras import ops

        values = ops.expand_dims(fed, -1) if self.layout == "no_channel_axis" else fed
        if self.layout == "channels_first":
            values = ops.transpose(values, (0, 2, 3, 1))
        black, white = self.black_and_white.astype(np.float32)
        if black.any() or (white != 1).any():
            values = (values - black) / (white - black)  # black stays exactly 0
        return ops.flip(values, axis=-1) if self.bgr else values

    def normalising_layer(self, name: str) -> "keras.Layer":
        from keras import layers

        black, white = self.black_and_white
        return layers.Rescaling((white - black).tolist(), black.tolist(), name=name)

    def _resized(self, images: Tensor) -> Tensor:
        from keras import ops

        size, (top, left) = self.form.placement(*images.shape[1:3])
        height, width = self.image_size
        resized = resize_batch(images, size, self.resampling)
        return self.form.with_border(resized[:, top : top + height, left : left + width], ops)

    def _padded(self, images: Tensor, library: Any) -> Tensor:
        margin = (self.pad, self.pad)
        return library.pad(images, ((0, 0), margin, margin, (0, 0))) if self.pad else images

    def _normalised(self, values: NDArray[Any]) -> NDArray[Any]:
        """The one normaliser. Layers are derived from it."""
        low, high = self.input_range
        mean, std = (np.array(each, values.dtype) for each in (self.mean, self.std))
        return np.asarray((values * (high - low) + low - mean) / std)

    def _laid_out(self, values: Tensor, library: Any) -> Tensor:
        if self.layout == "channels_first":
            return library.transpose(values, (0, 3, 1, 2))
        return values[..., 0] if self.layout == "no_channel_axis" else values

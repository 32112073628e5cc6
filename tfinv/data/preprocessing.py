"""From stored images to a model's canvas: the one rule for training, measuring and exports."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Self, TypeAlias

from pydantic import AfterValidator

from tfinv.backend import Tensor
from tfinv.data.image_form import ImageForm, PixelRange, Resampling, Resize
from tfinv.data.image_set import Images, describe_shape
from tfinv.errors import InputError
from tfinv.options import Count, between, two
from tfinv.spelling import spell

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
FIRST_FIELDS = frozenset({"image_size", "channels", "pad"})
"""The fields of format 1. Every record, card and digest has these."""


@dataclass(frozen=True)
class Preprocessing:
    """Scales pixels to [0, 1], resizes to `image_size`, then pads each side with `pad` zeros.

    The fields after `pad` are explained in `ImageForm`. A batch that already has the size is not
    resized or cropped: readers of files have done that.
    """

    image_size: tuple[Count, Count]
    channels: Count
    pad: Pad = 0
    resize: Resize = "stretch"
    crop_fraction: Annotated[float, between(0.1, 1)] = 1.0
    resampling: Resampling = "bilinear"
    pixel_range: BlackAndWhite | None = None

    @classmethod
    def of(cls, form: ImageForm, image_size: tuple[int, int], channels: int, pad: int) -> Self:
        """Returns the one that resizes as `form` does."""
        resizing = form.resize, form.crop_fraction, form.resampling
        return cls(image_size, channels, pad, *resizing, form.pixel_range)

    @property
    def form(self) -> ImageForm:
        return ImageForm(**{key: value for key, value in asdict(self).items() if key != "pad"})

    def to_dict(self) -> dict[str, object]:
        """Leaves out the later fields that are not used, so that stored digests stay the same."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.name in FIRST_FIELDS or getattr(self, field.name) != field.default
        }

    @property
    def needs_second_format(self) -> bool:
        return self.to_dict().keys() != FIRST_FIELDS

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

    def __call__(self, images: Tensor) -> Tensor:
        """Returns the float32 canvases of a batch that is uint8, or float in [0, 1]."""
        from keras import ops

        images = ops.convert_to_tensor(images)
        full_scale = 255 if ops.dtype(images) == "uint8" else 1
        images = ops.cast(images, "float32") / full_scale
        if tuple(images.shape[1:3]) != self.image_size:
            size, (top, left) = self.form.placement(*images.shape[1:3])
            height, width = self.image_size
            images = resize(images, size, self.resampling)
            images = images[:, top : top + height, left : left + width]
        margin = (self.pad, self.pad)
        return ops.pad(images, ((0, 0), margin, margin, (0, 0))) if self.pad else images


def require_fit(
    model_name: str,
    input_shape: Sequence[int | None],
    images: Images,
    data_name: str,
    preprocessing: Preprocessing,
) -> None:
    """Refuses images that `preprocessing` does not bring to a model's input shape."""
    height, width, channels = input_shape
    _, rows, columns, depth = images.shape
    if channels not in (None, depth):
        problem = f"images with {channels} channel(s)"
        remedy = "Use the kind of data that it was trained on, or another model."
    elif height not in (None, preprocessing.canvas[0]) or width not in (
        None,
        preprocessing.canvas[1],
    ):
        problem = f"{describe_shape(input_shape)} images"
        remedy = _size_remedy(height or rows, width or columns, rows, columns)
    else:
        return
    raise InputError(
        f"{model_name} takes {problem}, but those of {data_name} are "
        f"{describe_shape(images.shape[1:])}. {remedy}"
    )


def _size_remedy(height: int, width: int, rows: int, columns: int) -> str:
    margin = height - rows
    if margin == width - columns == 0:
        return f"Leave out {spell('pad')} and {spell('image_size')}."
    resizing = f"{spell('image_size', (height, width))} to resize them"
    if margin > 0 and margin % 2 == 0 and margin == width - columns:
        return f"Pass {spell('pad', margin // 2)} to pad them, or {resizing}."
    return f"Pass {resizing}."


def resize(images: Tensor, size: tuple[int, int], resampling: Resampling = "bilinear") -> Tensor:
    """Stretches a batch in [0, 1] to `size`, anti-aliased when it shrinks."""
    from keras import ops

    if tuple(images.shape[1:3]) == size:
        return images
    images = ops.image.resize(images, size, resampling, antialias=True, data_format="channels_last")
    return ops.clip(images, 0, 1) if resampling == "bicubic" else images  # it overshoots at edges

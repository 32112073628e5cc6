"""From stored images to a model's canvas: the one rule for training, measuring and exports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeAlias

from tfinv.backend import Tensor
from tfinv.data.image_set import Images, describe_shape
from tfinv.errors import InputError
from tfinv.options import Count, between, two

DEFAULT_IMAGE_SIZE = (64, 64)
"""For data whose images differ in size."""

LARGEST_SIDE = 4096

_Side: TypeAlias = Annotated[int, between(1, LARGEST_SIDE)]
ImageSize: TypeAlias = Annotated[tuple[_Side, _Side], two("64 and 64")]
Pad: TypeAlias = Annotated[int, between(0, LARGEST_SIDE // 4)]


@dataclass(frozen=True)
class Preprocessing:
    """Scales pixels to [0, 1], resizes to `image_size`, then pads each side with `pad` zeros."""

    image_size: tuple[Count, Count]
    channels: Count
    pad: Pad = 0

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
        images = resize(ops.cast(images, "float32") / full_scale, self.image_size)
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
        return "Leave out `pad` and `image_size`."
    resizing = f"`image_size={(height, width)}` to resize them"
    if margin > 0 and margin % 2 == 0 and margin == width - columns:
        return f"Pass `pad={margin // 2}` to pad them, or {resizing}."
    return f"Pass {resizing}."


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Stretches a float batch to `size`: bilinear, and anti-aliased when it shrinks."""
    from keras import ops

    if tuple(images.shape[1:3]) == size:
        return images
    return ops.image.resize(images, size, "bilinear", antialias=True, data_format="channels_last")

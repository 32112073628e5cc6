"""Brings a picture to a form, a strip of rows at a time, so that a large one is never copied."""

import functools
import io
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.data.images.image_form import ImageForm, PixelRange, Size, Span, resample

Planes: TypeAlias = list[Image.Image]
"""One image for each channel."""

_PIXELS_A_STRIP = 2**20
_JPEG_BLOCK = 16  # rows, with the colours at half the resolution
# These resizers work in 8 bits, so the order of the passes shows. A tall image may go down first.
_ROUND_EACH_PASS = ("bilinear", "bicubic")


class Picture(NamedTuple):
    """An upright image at its own size.

    Attributes:
        levels: The values of black and of white.
        planes_of: Gives the channels of some rows.
    """

    size: Size
    levels: PixelRange
    planes_of: Callable[[range], Planes]

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        """Takes `(height, width, channels)` bytes, or floats in [0, 1]."""
        planes = list(map(Image.fromarray, np.moveaxis(array, 2, 0)))
        levels = (0, 255 if array.dtype == np.uint8 else 1)
        return cls(array.shape[:2], levels, lambda rows: [cropped(each, rows) for each in planes])


def strips(height: int, width: int) -> Iterator[range]:
    """Yields the rows of each strip. They begin where a JPEG's blocks do."""
    step = max(_PIXELS_A_STRIP // width // _JPEG_BLOCK, 1) * _JPEG_BLOCK
    return (range(top, min(top + step, height)) for top in range(0, height, step))


def cropped(image: Image.Image, rows: range) -> Image.Image:
    is_whole = len(rows) == image.height
    return image if is_whole else image.crop((0, rows.start, image.width, rows.stop))


def in_form(picture: Picture, form: ImageForm) -> NDArray[np.float32]:
    """Returns it in [0, 1]. Each strip is resized across, and then all of them down."""
    if form.jpeg_quality:
        picture = _through_jpeg(picture, form.jpeg_quality)
    height, width = picture.size
    down, across = form.spans(height, width)
    if height * width <= _PIXELS_A_STRIP:
        planes = picture.planes_of(range(height))
    elif across.kept >= width or (form.resizer in _ROUND_EACH_PASS and height > width):
        planes = _joined(picture, lambda plane: plane)
    else:
        planes = _joined(picture, functools.partial(_narrowed, across=across, form=form))
        across = Span.whole(across.kept)
    resized = np.stack(
        [np.asarray(resample(x, down, across, form), np.float32) for x in planes], -1
    )
    black, white = picture.levels
    pixels = form.with_border((resized - black) / (white - black), np)
    return np.asarray(pixels.clip(0, 1), np.float32)


def _joined(picture: Picture, change: Callable[[Image.Image], Image.Image]) -> Planes:
    planes: Planes = []
    for rows in strips(*picture.size):
        parts = list(map(change, picture.planes_of(rows)))
        planes = planes or [Image.new(part.mode, (part.width, picture.size[0])) for part in parts]
        for plane, part in zip(planes, parts, strict=True):
            plane.paste(part, (0, rows.start))
    return planes


def _narrowed(plane: Image.Image, across: Span, form: ImageForm) -> Image.Image:
    return resample(plane, Span.whole(plane.height), across, form)


def _through_jpeg(picture: Picture, quality: int) -> Picture:
    """Three channels are a colour image, and any others are each a grey one."""
    black, white = picture.levels

    def in_bytes(plane: Image.Image) -> Image.Image:
        if plane.mode == "L":
            return plane
        scaled = (np.asarray(plane, np.float32) - black) / (white - black)
        return Image.fromarray(np.uint8(np.rint(255 * scaled.clip(0, 1))))

    def planes_of(rows: range) -> Planes:
        # A decoder blends a block's colours with those of its neighbours.
        top = max(rows.start - _JPEG_BLOCK, 0)
        bottom = min(rows.stop + _JPEG_BLOCK, picture.size[0])
        planes = list(map(in_bytes, picture.planes_of(range(top, bottom))))
        compressed: Planes = []
        for image in [Image.merge("RGB", planes)] if len(planes) == 3 else planes:
            image.save(file := io.BytesIO(), "JPEG", quality=quality)
            compressed += cropped(
                Image.open(file), range(rows.start - top, rows.stop - top)
            ).split()
        return compressed

    return Picture(picture.size, (0, 255), planes_of)

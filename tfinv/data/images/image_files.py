"""Decodes an image file as a person sees it.

A *deep* file has more than 8 bits a value, and does not say what stands for black and white.
"""

import contextlib
import functools
import io
import re
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import (
    ExifTags,
    Image,
    ImageCms,
    ImageFile,
    ImageOps,
    TiffImagePlugin,
    UnidentifiedImageError,
)

from tfinv.data.images.image_form import ImageForm, PixelRange
from tfinv.data.images.quota import Quota
from tfinv.data.images.strips import Picture, Planes, cropped, in_form, strips
from tfinv.errors import first_line

# HEIC is listed so that such files are named as unreadable, and not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".heic", ".heif", ".jp2", ".j2k", ".jpe", ".pbm", ".pnm"),
)
MOST_PIXELS = 160_000_000
LUMA = (0.299, 0.587, 0.114)
SIXTEEN_BITS = (0.0, 65535.0)
ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations

File: TypeAlias = Path | IO[bytes]

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
_DEEP_GREY_AND_ALPHA = "LA;16B"
# Pillow stretches such values to 255, but not the one that stands for transparent.
_STRETCHED_BY = {"L;2": 85, "L;4": 17}
_BYTES_A_PIXEL = 4  # as Pillow holds an image
_DECODING = Quota(256 * 2**20)
_TAG = ExifTags.Base
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SAMPLE_FORMATS = {1: "integers", 2: "signed integers", 3: "floats"}
# A signature, and where it stands.
_OTHER_FORMATS = {
    "an AVIF file, which this build of Pillow": [(4, b"ftypavi")],
    "a HEIC file, which Pillow": [(4, b"ftyphe"), (4, b"ftypmif1"), (4, b"ftypmsf1")],
    "a JPEG XL file, which Pillow": [(0, b"\xff\x0a"), (4, b"JXL ")],
    "a DICOM file, which Pillow": [(128, b"DICM")],
}

# glibc gives a freed block back only if it is over 32 MiB. With Pillow's of 16, each thread would
# keep the memory of the largest photo that it has decoded.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def decode(file: File, form: ImageForm) -> NDArray[np.float32]:
    """Returns an upright image in [0, 1], with transparency laid on white, in that form."""
    channels = form.channels or 3
    with _loaded(file, all_bits=form.pixel_range not in (None, SIXTEEN_BITS)) as loaded:
        pixels = in_form(loaded.picture(channels, form.pixel_range), form)
    return np.asarray(np.broadcast_to(pixels, (*form.size, channels)), np.float32)


def orientation_of(path: Path) -> tuple[tuple[int, int], int]:
    """Returns its upright height and width, and the EXIF orientation that makes it upright."""
    return _orientation(path, path.stat().st_mtime_ns)


@functools.lru_cache(2**14)  # a PNG is decoded to look for its EXIF data
def _orientation(path: Path, _changed: int) -> tuple[tuple[int, int], int]:
    with open_image(path) as image:
        orientation = image.getexif().get(_TAG.Orientation, 1)
        is_turned = orientation in ON_ITS_SIDE and image.format != "TIFF"  # Pillow has turned that
        return image.size if is_turned else (image.height, image.width), orientation


def is_deep(file: File) -> bool:
    with open_image(file) as image:
        return _is_deep_grey(image) or _loses_low_bytes(image)


def extremes_of(file: File) -> tuple[float, float] | None:
    """Returns the least and the greatest value of a file of more than 8 bits."""
    if not is_deep(file):
        return None
    with _loaded(file, all_bits=True) as loaded:
        return loaded.extremes()


@dataclass(frozen=True)
class _Loaded:
    """A file's upright pixels, as Pillow holds them.

    Attributes:
        low_bytes: Those that `image` lacks, if they are wanted.
        is_grey_and_alpha: Pillow calls such a file of 16 bits RGBA.
    """

    image: Image.Image
    low_bytes: Image.Image | None
    is_grey_and_alpha: bool

    def picture(self, channels: int, pixel_range: PixelRange | None) -> Picture:
        image = self.image
        size = (image.height, image.width)
        if not (_is_deep_grey(image) or self.low_bytes):
            mode = "L" if channels == 1 else "RGB"
            return Picture(
                size, (0, 255), lambda rows: [*_opaque(cropped(image, rows)).convert(mode).split()]
            )
        black, white = pixel_range or (0, self._white_by_type())

        def planes_of(rows: range) -> Planes:
            values = self._values(rows)
            if (is_clear := self._is_clear(values)) is not None:
                values = np.where(is_clear[..., None], np.float32(white), values)
            if image.mode == "RGBA":
                alpha = cropped(image, rows).getchannel("A")
                opacity = np.asarray(alpha, np.float32)[..., None] / 255
                values = np.asarray(values * opacity + white * (1 - opacity), np.float32)
            if channels < values.shape[2]:
                values = values @ np.array(LUMA, np.float32)[:, None]
            return list(map(Image.fromarray, np.moveaxis(values, 2, 0)))

        return Picture(size, (black, white), planes_of)

    def extremes(self) -> tuple[float, float] | None:
        """The value that stands for transparent does not count."""
        ends = []
        for rows in strips(self.image.height, self.image.width):
            values = self._values(rows)
            if (is_clear := self._is_clear(values)) is not None:
                values = values[~is_clear]
            ends += [float(values.min()), float(values.max())] if values.size else []
        return (min(ends), max(ends)) if ends else None

    def _white_by_type(self) -> int:
        if self.image.mode != "F":
            return 65535
        return 255 if max(self.extremes() or [0]) > 1 else 1

    def _values(self, rows: range) -> NDArray[np.float32]:
        """Returns `(rows, width, 1 or 3)` values of a deep file, as it stores them."""
        values = np.asarray(cropped(self.image, rows), np.float32)
        if self.low_bytes is None:
            if not np.isfinite(values).all():
                raise ValueError("it holds NaN or infinite values")
            return values[..., None]
        channels = np.s_[1:2] if self.is_grey_and_alpha else np.s_[:3]
        low_bytes = np.asarray(cropped(self.low_bytes, rows))[..., channels]
        return np.asarray(256 * values[..., channels] + low_bytes, np.float32)

    def _is_clear(self, values: NDArray[np.float32]) -> NDArray[np.bool_] | None:
        """A PNG may name one colour as transparent."""
        colour = self.image.info.get("transparency")
        return None if colour is None else np.asarray((values == colour).all(axis=-1))


@contextlib.contextmanager
def _loaded(file: File, all_bits: bool) -> Iterator[_Loaded]:
    """Pillow decodes only whole images, so a large one waits until others have been let go."""
    with open_image(file) as image, contextlib.ExitStack() as stack:
        layout = _layout(image)
        is_keyed = "transparency" in image.info
        if is_keyed and layout in _STRETCHED_BY:
            image.info["transparency"] *= _STRETCHED_BY[layout]
        needs_low_bytes = _loses_low_bytes(image) and (all_bits or is_keyed)
        size = _BYTES_A_PIXEL * image.width * image.height * (1 + needs_low_bytes)
        stack.enter_context(_DECODING.holding(size))
        _load_upright(image, stack)
        low_bytes = stack.enter_context(open_image(file)) if needs_low_bytes else None
        if low_bytes:
            _choose_low_bytes(low_bytes)
            _load_upright(low_bytes, stack)
        yield _Loaded(image, low_bytes, layout == _DEEP_GREY_AND_ALPHA)


def _load_upright(image: ImageFile.ImageFile, stack: contextlib.ExitStack) -> None:
    """The end of `stack` frees the pixels. The image's own `close` would close an upload too."""
    stack.callback(Image.Image.close, image)
    ImageOps.exif_transpose(image, in_place=True)


def open_image(file: File) -> ImageFile.ImageFile:
    """Reads the header only, and refuses an image that is too large before it is decoded."""
    Image.init()
    # The server's uploads come as bytes, and need no further decoder exposed to them.
    formats = (*_FORMATS, "JPEG2000") if isinstance(file, Path) else _FORMATS
    try:
        image = Image.open(file, formats=[name for name in formats if name in Image.OPEN])
    except UnidentifiedImageError as error:
        if reason := _why_undecodable(file):
            raise ValueError(reason) from error
        raise
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _layout(image: ImageFile.ImageFile) -> str:
    """Returns Pillow's raw mode, which says how the file holds a pixel. Ask before it is loaded."""
    return str(_arguments(image.tile[0])[0]) if image.tile else ""


def _loses_low_bytes(image: ImageFile.ImageFile) -> bool:
    """Tells a 16-bit file of several channels, of which Pillow keeps the high bytes."""
    layout = _layout(image)
    return layout == _DEEP_GREY_AND_ALPHA or bool(_DEEP_COLOUR.fullmatch(layout))


def _choose_low_bytes(image: ImageFile.ImageFile) -> None:
    """Makes Pillow load the bytes that it would drop, by naming the other byte order."""

    def swapped(tile: Any) -> Any:
        layout, *rest = _arguments(tile)
        if layout == _DEEP_GREY_AND_ALPHA:  # it has no other order, so each byte gets a channel
            return tile._replace(args=("RGBA", *rest))
        order = sys.byteorder[0].upper() if layout.endswith("N") else layout[-1]
        return tile._replace(args=(layout[:-1] + ("L" if order == "B" else "B"), *rest))

    image.tile = list(map(swapped, image.tile))


def _arguments(tile: Any) -> tuple[Any, ...]:
    return tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        try:
            inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            screen = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
        except (OSError, ImageCms.PyCMSError):  # a viewer would ignore the profile too
            return image
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def why_unreadable(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "missing"
    if isinstance(error, Image.DecompressionBombError):
        return f"over the limit of {MOST_PIXELS:,} pixels"
    if isinstance(error, UnidentifiedImageError):
        return f"not a {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]} image"
    return first_line(error)


def _why_undecodable(file: File) -> str | None:
    """Names the format by its signature, so that a sound file is not called junk."""
    with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as stream:
        stream.seek(0)
        head = stream.read(132)
        if head.startswith(_TIFF_STARTS):
            return _why_not_this_tiff(stream, head)
    if not head:
        return "an empty file"
    for words, signatures in _OTHER_FORMATS.items():
        if any(head.startswith(signature, start) for start, signature in signatures):
            return f"{words} cannot decode; convert it to JPEG or PNG"
    return None


def _why_not_this_tiff(stream: IO[bytes], head: bytes) -> str:
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(head[: 16 if b"+" in head[:4] else 8])
        stream.seek(tags.next)
        tags.load(stream)
        bits, channels = tags[_TAG.BitsPerSample][0], tags.get(_TAG.SamplesPerPixel, 1)
        values = _SAMPLE_FORMATS.get(tags.get(_TAG.SampleFormat, (1,))[0], "values")
    except (OSError, LookupError, TypeError, ValueError, OverflowError, SyntaxError, struct.error):
        return "a TIFF whose header is damaged or cut off"
    return (
        f"a TIFF with {channels} channel(s) of {bits}-bit {values}, in a form that Pillow cannot "
        "decode; save it as 8- or 16-bit RGB or grey, or as one channel of 32-bit floats"
    )

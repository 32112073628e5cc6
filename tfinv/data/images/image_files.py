"""Decodes an image file as a person sees it.

A *deep* file has more than 8 bits a value, and does not say what stands for black and white.
"""

import contextlib
import io
import re
import struct
import sys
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

from tfinv.data.images.image_form import ImageForm, PixelRange, resize_plane
from tfinv.errors import first_line

# HEIC is listed so that such files are named as unreadable, and not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".heic", ".heif", ".jp2", ".j2k", ".jpe", ".pbm", ".pnm"),
)
MOST_PIXELS = 160_000_000
LUMA = (0.299, 0.587, 0.114)
SIXTEEN_BITS = (0.0, 65535.0)

File: TypeAlias = Path | IO[bytes]

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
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


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def decode(file: File, form: ImageForm) -> NDArray[np.float32]:
    """Returns an upright image in [0, 1], with transparency laid on white, in that form."""
    channels = form.channels or 3
    with open_image(file) as opened:
        needs_low_bytes = _is_deep_colour(opened) and form.pixel_range not in (None, SIXTEEN_BITS)
        image = ImageOps.exif_transpose(opened)
    if _is_deep_grey(image) or needs_low_bytes:
        values = _deep_values(image, file)
        by_type = 65535 if image.mode != "F" else 255 if values.max() > 1 else 1
        black, white = form.pixel_range or (0, by_type)
        if image.mode == "RGBA":
            opacity = np.asarray(image.getchannel("A"), np.float32)[..., None] / 255
            values = np.asarray(values * opacity + white * (1 - opacity), np.float32)
        if channels < values.shape[2]:
            values = values @ np.array(LUMA, np.float32)[:, None]
        planes = list(map(Image.fromarray, np.moveaxis(values, 2, 0)))
    else:
        black, white = 0, 255
        planes = list(_opaque(image).convert("L" if channels == 1 else "RGB").split())
    pixels = in_form(planes, (black, white), form)
    return np.asarray(np.broadcast_to(pixels, (*form.size, channels)), np.float32)


def in_form(planes: list[Image.Image], levels: PixelRange, form: ImageForm) -> NDArray[np.float32]:
    """Returns an image in [0, 1] from its channels, whose black and white are `levels`."""
    black, white = levels
    if form.jpeg_quality:
        scaled = ((np.asarray(plane, np.float32) - black) / (white - black) for plane in planes)
        planes = [Image.fromarray(np.uint8(np.rint(255 * each.clip(0, 1)))) for each in scaled]
        planes, black, white = _through_jpeg(planes, form.jpeg_quality), 0, 255
    resized = np.stack([resize_plane(plane, form) for plane in planes], axis=-1)
    pixels = form.with_border((resized - black) / (white - black), np)
    return np.asarray(pixels.clip(0, 1), np.float32)


def _through_jpeg(planes: list[Image.Image], quality: int) -> list[Image.Image]:
    """Three channels are a colour image, and any others are each a grey one."""
    compressed: list[Image.Image] = []
    for image in [Image.merge("RGB", planes)] if len(planes) == 3 else planes:
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        compressed += Image.open(file).split()
    return compressed


def is_deep(file: File) -> bool:
    with open_image(file) as image:
        return _is_deep_grey(image) or _is_deep_colour(image)


def extremes_of(file: File) -> tuple[float, float] | None:
    """Returns the least and the greatest value of a file of more than 8 bits."""
    if not is_deep(file):
        return None
    with open_image(file) as opened:
        values = _deep_values(ImageOps.exif_transpose(opened), file)
    return float(values.min()), float(values.max())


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


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Tells a 16-bit RGB file, of which Pillow keeps the high bytes. Ask before it is loaded."""
    return any(_DEEP_COLOUR.fullmatch(str(_arguments(tile)[0])) for tile in image.tile[:1])


def _choose_low_bytes(image: ImageFile.ImageFile) -> None:
    """Makes Pillow load the bytes that it would drop, by naming the other byte order."""

    def swapped(tile: Any) -> Any:
        layout, *rest = _arguments(tile)
        order = sys.byteorder[0].upper() if layout.endswith("N") else layout[-1]
        return tile._replace(args=(layout[:-1] + ("L" if order == "B" else "B"), *rest))

    image.tile = list(map(swapped, image.tile))


def _arguments(tile: Any) -> tuple[Any, ...]:
    return tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)


def _deep_values(upright: Image.Image, file: File) -> NDArray[np.float32]:
    """Returns `(height, width, 1 or 3)` values as the file stores them."""
    if _is_deep_grey(upright):
        values = np.asarray(upright, np.float32)
        if not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinite values")
        return values[..., None]
    with open_image(file) as opened:
        _choose_low_bytes(opened)
        low_bytes = np.asarray(ImageOps.exif_transpose(opened), np.float32)
    return (256 * np.asarray(upright, np.float32) + low_bytes)[..., :3]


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

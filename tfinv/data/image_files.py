"""Decodes image files as a person sees them."""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from tfinv.data.image_form import PRESET_IMAGE_SIZE, ImageForm, usual_size
from tfinv.data.spool import Spool
from tfinv.errors import InputError, first_line, warn
from tfinv.progress import Progress

# HEIC is listed so that such files are named as unreadable, and not passed over in silence.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".heic", ".heif"),
)
MOST_PIXELS = 160_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_LARGEST_SIDE_KEPT = 128
_FILES_AT_ONCE = 64
_MOST_NAMED = 5


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def decode(file: Path | IO[bytes], form: ImageForm) -> NDArray[np.float32]:
    """Returns an upright image in [0, 1], with transparency laid on white, in that form."""
    channels = form.channels or 3
    with open_image(file) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, np.float32)
        full_scale = 65535 if image.mode != "F" else 255 if values.max() > 1 else 1
        planes = [Image.fromarray(values)]
    else:
        full_scale = 255
        planes = list(_opaque(image).convert("L" if channels == 1 else "RGB").split())
    pixels = np.stack([resize_plane(plane, form) for plane in planes], axis=-1) / full_scale
    return np.asarray(np.broadcast_to(pixels.clip(0, 1), (*form.size, channels)), np.float32)


def resize_plane(plane: Image.Image, form: ImageForm) -> NDArray[np.float32]:
    """Resizes by the rule of `Preprocessing`, which in floats is also Pillow's."""
    (rows, columns), (top, left) = form.placement(plane.height, plane.width)
    height, width = form.size
    kept = (
        left * plane.width / columns,
        top * plane.height / rows,
        (left + width) * plane.width / columns,
        (top + height) * plane.height / rows,
    )
    resampling = Image.Resampling[form.resampling.upper()]
    return np.asarray(plane.convert("F").resize((width, height), resampling, kept))


def decode_all(
    paths: Sequence[Path],
    form: ImageForm,
    skip_bad_files: bool,
    progress: Progress,
) -> tuple[Spool, list[int]]:
    """Decodes every file once, so that a bad one is named before any work starts.

    Returns the images, and the position in `paths` of each.
    """
    if (channels := form.channels) not in (None, 1, 3):
        raise InputError(f"Image files are grey or RGB, but the model takes {channels} channels.")
    kept, bad = [], []
    with warnings.catch_warnings(), progress.task("Reading images", len(paths)) as advance:
        warnings.simplefilter("ignore")  # Pillow remarks on odd metadata and on large images
        form = _completed(form, paths)
        spool = Spool((*form.size, form.channels or 3), np.uint16, full_scale=65535)
        spool.require_room(len(paths), f"Reading {len(paths):,} images")
        for index, pixels in enumerate(_each(lambda path: decode(path, form), paths)):
            advance(1, "")
            if isinstance(pixels, Exception):
                bad.append(f"{paths[index]} ({why_unreadable(pixels)})")
            else:
                spool.append(np.round(pixels[None] * 65535))
                kept.append(index)
    if bad:
        more = f" and {len(bad) - _MOST_NAMED:,} more" if len(bad) > _MOST_NAMED else ""
        listed = f"{len(bad):,} of {len(paths):,} files: {', '.join(bad[:_MOST_NAMED])}{more}"
        if not skip_bad_files:
            raise InputError(
                f"Cannot read {listed}. Mend or remove them, or pass `skip_bad_files=True`."
            )
        warn(f"Skipped {listed}.")
    return spool, kept


def open_image(file: Path | IO[bytes]) -> Image.Image:
    """Reads the header only, and refuses an image that is too large before it is decoded."""
    Image.init()
    image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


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


def _completed(form: ImageForm, paths: Sequence[Path]) -> ImageForm:
    """Takes what is open from the files' headers. A set has one channel if all of it is grey."""
    if form.image_size and form.channels:
        return form

    def header(path: Path) -> tuple[tuple[int, int], bool]:
        with open_image(path) as image:
            size = image.height, image.width
            # A PNG would be decoded to look for its EXIF data.
            has_exif = form.keeps_own_size and "exif" in image.info
            is_turned = has_exif and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return size[::-1] if is_turned else size, Image.getmodebase(image.mode) == "L"

    headers = [found for found in _each(header, paths) if not isinstance(found, Exception)]
    sizes = [size for size, _ in headers] or [PRESET_IMAGE_SIZE]
    is_small = len(set(sizes)) == 1 and max(sizes[0]) <= _LARGEST_SIDE_KEPT
    size = usual_size(sizes) if is_small or form.keeps_own_size else PRESET_IMAGE_SIZE
    channels = 1 if all(is_grey for _, is_grey in headers) else 3
    return replace(form, image_size=form.image_size or size, channels=form.channels or channels)


def _each(function: Callable[[Path], Any], paths: Sequence[Path]) -> Iterator[Any]:
    """Yields each result or its error, in order, with few files in flight."""

    def attempt(path: Path) -> Any:
        try:
            return function(path)
        except Exception as error:  # Pillow's decoders raise many kinds on broken files
            return error

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for start in range(0, len(paths), _FILES_AT_ONCE):
            yield from pool.map(attempt, paths[start : start + _FILES_AT_ONCE])


def why_unreadable(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "missing"
    if isinstance(error, Image.DecompressionBombError):
        return f"over the limit of {MOST_PIXELS:,} pixels"
    if isinstance(error, UnidentifiedImageError):
        return f"not a {', '.join(_FORMATS[:-1])} or {_FORMATS[-1]} image"
    return first_line(error)

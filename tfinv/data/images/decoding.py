"""Decodes a set of image files to one size, one number of channels and one scale."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from tfinv.backend import THREADS
from tfinv.data.images.image_files import (
    ON_ITS_SIDE,
    SIXTEEN_BITS,
    decode,
    extremes_of,
    is_deep,
    open_image,
    why_unreadable,
)
from tfinv.data.images.image_form import PRESET_IMAGE_SIZE, ImageForm, PixelRange, usual_size
from tfinv.data.images.spool import Spool
from tfinv.data.text import some
from tfinv.errors import InputError, warn
from tfinv.progress import Progress
from tfinv.spelling import spell

_LARGEST_SIDE_KEPT = 128
_FILES_AT_ONCE = 64
_VALUES_AT_ONCE = 2**24
_MOST_NAMED = 5
# Floats to 1, and integers of 8, 10, 12, 14 and 16 bits.
_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)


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
        spool = Spool((*form.size, form.channels or 3), np.uint16, 65535, form)
        spool.require_room(len(paths), f"Reading {len(paths):,} images")
        at_once = min(max(_VALUES_AT_ONCE // math.prod(spool.shape[1:]), 2), _FILES_AT_ONCE)
        for index, pixels in enumerate(_each(lambda path: decode(path, form), paths, at_once)):
            advance(1, "")
            if isinstance(pixels, Exception):
                bad.append(f"{paths[index]} ({why_unreadable(pixels)})")
            else:
                spool.append(np.round(pixels[None] * 65535), [paths[index]])
                kept.append(index)
    if bad:
        listed = f"{len(bad):,} of {len(paths):,} files: {some(bad, _MOST_NAMED)}"
        if not skip_bad_files:
            raise InputError(
                f"Cannot read {listed}. Mend or remove them, or pass "
                f"{spell('skip_bad_files', True)}."
            )
        warn(f"Skipped {listed}.")
    return spool, kept


def with_pixel_range(
    form: ImageForm,
    paths: Sequence[Path],
    others: Sequence[Path],
    progress: Progress,
    announce: bool = True,
) -> ImageForm:
    """Settles black and white, if any of the files has more than 8 bits.

    `others` are more files of the same set. They count too, so that a dark part is read like all.
    """
    with warnings.catch_warnings(action="ignore"):
        if not any(found is True for found in _each(is_deep, paths)):
            return form
        surveyed = paths if form.pixel_range else list(dict.fromkeys([*paths, *others]))
        extremes = [found for found in _each(extremes_of, surveyed) if isinstance(found, tuple)]
    if not extremes:
        return form
    low, high = min(low for low, _ in extremes), max(high for _, high in extremes)
    found = f"The 16-bit and float files hold values from {low:g} to {high:g}"
    black, white = form.pixel_range or range_for(low, high)
    reading = f"{found}, and are read with {black:g} as black and {white:g} as white."
    span = white - black
    if max(black - low, high - white) > span / 20 or 0 < high - black < span / 16:
        warn(f"{reading} If that is wrong, set {spell('pixel_range')}.")
    elif announce or not form.pixel_range:
        progress.say(reading + f" {spell('pixel_range')} sets that." * (not form.pixel_range))
    return replace(form, pixel_range=(black, white))


def _completed(form: ImageForm, paths: Sequence[Path]) -> ImageForm:
    """Takes what is open from the files' headers. A set has one channel if all of it is grey."""
    if form.image_size and form.channels:
        return form

    def header(path: Path) -> tuple[tuple[int, int], bool]:
        with open_image(path) as image:
            size = image.height, image.width
            # A PNG would be decoded to look for its EXIF data.
            has_exif = form.keeps_own_size and "exif" in image.info
            if has_exif and image.getexif().get(ExifTags.Base.Orientation) in ON_ITS_SIDE:
                size = size[::-1]
            return size, Image.getmodebase(image.mode) == "L"

    headers = [found for found in _each(header, paths) if not isinstance(found, Exception)]
    sizes = [size for size, _ in headers] or [PRESET_IMAGE_SIZE]
    is_small = len(set(sizes)) == 1 and max(sizes[0]) <= _LARGEST_SIDE_KEPT
    size = usual_size(sizes) if is_small or form.keeps_own_size else PRESET_IMAGE_SIZE
    channels = 1 if all(is_grey for _, is_grey in headers) else 3
    return replace(form, image_size=form.image_size or size, channels=form.channels or channels)


def _each(
    function: Callable[[Path], Any], paths: Sequence[Path], at_once: int = _FILES_AT_ONCE
) -> Iterator[Any]:
    """Yields each result or its error, in order, with few files in flight."""

    def attempt(path: Path) -> Any:
        try:
            return function(path)
        except Exception as error:  # Pillow's decoders raise many kinds on broken files
            return error

    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(paths), at_once):
            yield from pool.map(attempt, paths[start : start + at_once])


def range_for(low: float, high: float) -> PixelRange:
    """Returns black and white for a set with these extremes. Nothing is clipped."""
    black = -_rounded_up(-low, usual=(1,)) if low < 0 else 0.0
    white = _rounded_up(high, _USUAL_WHITES) if high > 0 else 0.0
    return (black, white) if black < white else SIXTEEN_BITS


def _rounded_up(extreme: float, usual: Sequence[int]) -> float:
    """Rounds to a usual level that the values fill a quarter of, or else to three digits."""
    for level in usual:
        if level / 4 < extreme <= level:
            return float(level)
    step = 10.0 ** (math.floor(math.log10(extreme)) - 2)
    return float(f"{math.ceil(round(extreme / step, 3)) * step:.3g}")

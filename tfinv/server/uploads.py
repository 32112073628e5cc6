"""The images in a request: pixels are checked, and files are decoded as `tfinv predict` does."""

import io
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.data.images.decoding import range_for
from tfinv.data.images.image_files import decode, extremes_of, open_image, why_unreadable
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.server.limits import MOST_PIXELS_A_REQUEST, bad_request

_MARGIN = 0.5
"""Noise and sharp resizing overshoot by less. The ranges [-1, 1] and [0, 255] miss by more."""


def check_pixels(name: str, pixels: NDArray[Any]) -> str:
    """Refuses what is not finite, and returns a warning if the pixels are on another scale."""
    least = float(pixels.min())
    most = float(pixels.max())
    if not np.isfinite([least, most]).all():
        raise bad_request(
            f"{name} has NaN, an infinity or a number that is too large for {pixels.dtype}. "
            "Send pixels from 0 to 1."
        )
    if least >= -_MARGIN and most <= 1 + _MARGIN:
        return ""
    return (
        f"The pixels run from {least:.3g} to {most:.3g}, but this model takes 0 to 1, so the "
        "answer may be wrong. Scale them first."
    )


def require_few_pixels(contents: Iterable[bytes]) -> None:
    """Adds up the sizes in the headers. What is no image counts for nothing."""
    pixels = 0
    for content in contents:
        try:
            with open_image(io.BytesIO(content)) as image:
                pixels += image.width * image.height
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            pixels += MOST_PIXELS_A_REQUEST + 1
        except Exception:  # Pillow raises many kinds; whoever decodes it will say why
            continue
        if pixels > MOST_PIXELS_A_REQUEST:
            raise bad_request(
                f"The images have more than the limit of {MOST_PIXELS_A_REQUEST:,} pixels a "
                "request. Shrink them, or send fewer at once."
            )


def decode_uploads(
    contents: Collection[bytes], preprocessing: Preprocessing, first: int = 0
) -> NDArray[np.float32]:
    """`first` is the place of the first one in its request."""
    images = np.empty((len(contents), *preprocessing.image_shape), np.float32)
    for index, content in enumerate(contents):
        images[index] = decode_upload(content, preprocessing, f"Image {first + index}")
    return images


def decode_upload(content: bytes, preprocessing: Preprocessing, name: str) -> NDArray[np.float32]:
    """Unless the model records black and white, a file of more than 8 bits sets its own."""
    file = io.BytesIO(content)
    form = preprocessing.form
    try:
        if not form.pixel_range and (extremes := extremes_of(file)):
            form = replace(form, pixel_range=range_for(*extremes))
        return decode(file, form)
    except Exception as error:  # Pillow's decoders raise many kinds on broken files
        raise bad_request(f"{name} cannot be read: {why_unreadable(error)}.") from error

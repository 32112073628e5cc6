"""Encoded images in a request. They are decoded as training decodes files, EXIF rotation too."""

import io
from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.data.image_files import decode, open_image, why_unreadable
from tfinv.data.preprocessing import Preprocessing
from tfinv.server.limits import MOST_PIXELS_A_REQUEST, bad_request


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
    contents: Collection[bytes], preprocessing: Preprocessing
) -> NDArray[np.float32]:
    images = np.empty((len(contents), *preprocessing.image_shape), np.float32)
    for index, content in enumerate(contents):
        try:
            images[index] = decode(io.BytesIO(content), preprocessing.form)
        except Exception as error:  # Pillow's decoders raise many kinds on broken files
            raise bad_request(f"Image {index} cannot be read: {why_unreadable(error)}.") from error
    return images

"""Prepares images again in another way, from their originals: their files, or else their arrays."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import THREADS
from tfinv.data.images.image_files import decode, open_image, why_unreadable
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.spool import Images, Spool
from tfinv.data.images.strips import Picture, in_form
from tfinv.data.splits import Positions, sample_positions
from tfinv.errors import InputError

_FILES_TO_LOOK_AT = 64


def files_of(images: Images, positions: Positions) -> list[Path]:
    """Returns none for images that came as arrays."""
    return images.files(positions) if isinstance(images, Spool) and images.form else []


def form_of(images: Images, of_the_model: ImageForm) -> ImageForm:
    """Returns the form that brings the originals of these images to the model."""
    if isinstance(images, Spool) and images.form:
        return images.form
    is_cropped = images.shape[1:3] == of_the_model.size
    return replace(of_the_model, crop_fraction=1.0) if is_cropped else of_the_model


def prepared(
    images: Images, positions: Positions, forms: Sequence[ImageForm]
) -> NDArray[np.float32]:
    """Returns some images in [0, 1], each in its own form."""
    if files := files_of(images, positions):
        with ThreadPoolExecutor(THREADS) as pool:
            return np.stack(list(pool.map(_decoded, files, forms)))
    pictures = map(Picture.of, images[positions])
    return np.stack([in_form(each, form) for each, form in zip(pictures, forms, strict=True)])


def why_not_resizable(images: Images, form: ImageForm) -> str | None:
    """Says, in a clause, why the way of resizing cannot show. It can if most are larger."""
    sizes = [(images.shape[1], images.shape[2])]
    if files := files_of(images, sample_positions(len(images), _FILES_TO_LOOK_AT)):
        sizes = list(map(_size_of, files))
    are_larger = [height * width > np.prod(form.uncropped_size) for height, width in sizes]
    if np.mean(are_larger) >= 0.5:
        return None
    height, width = np.median(sizes, axis=0).astype(int)
    return f"the images are about {height}x{width}, and it takes {form.size[0]}x{form.size[1]}"


def _decoded(path: Path, form: ImageForm) -> NDArray[np.float32]:
    try:
        return decode(path, form)
    except OSError as error:
        raise InputError(
            f"Cannot read {path} again ({why_unreadable(error)}). Leave the files as they are "
            "until the command ends."
        ) from error


def _size_of(path: Path) -> tuple[int, int]:
    with open_image(path) as image:
        return image.height, image.width

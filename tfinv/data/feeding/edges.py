"""What to fill in where a transform leaves a gap, judged from the images themselves."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tfinv.data.images.spool import Images
from tfinv.transforms.ranges import Edge, Ranges

IMAGES_TO_LOOK_AT = 64
_BLANK = 0.03  # how far a pixel of an empty background may stray

_Ranges = TypeVar("_Ranges", bound=Ranges)


def fitting_edge(images: Images, pad: int) -> tuple[Edge, str]:
    """Returns the fill that adds nothing a model has not seen, and the reason in words.

    The images are bytes, or floats whose values span about 1.
    """
    positions = range(0, len(images), max(len(images) // IMAGES_TO_LOOK_AT, 1))
    rim = np.stack([_rim(images[n : n + 1][0]) for n in positions])  # one image at a time
    background = np.median(rim, axis=1, keepdims=True)
    is_blank = (np.abs(rim - background).max(axis=2) <= _BLANK).mean(axis=1) >= 0.75
    if np.mean(is_blank & (np.abs(background).max(axis=(1, 2)) <= _BLANK)) >= 0.8:
        return "zeros", "The images show one object on an empty background."
    if pad:
        return "zeros", "The model pads its images with zeros."
    if is_blank.mean() >= 0.8:
        return "replicate", "The images show one object on a plain background that is not black."
    return "reflect", "The images fill the frame, as photos do."


def _rim(image: NDArray[Any]) -> NDArray[Any]:
    rim = np.vstack([image[0], image[-1], image[:, 0], image[:, -1]])
    return np.asarray(rim / (255 if rim.dtype == np.uint8 else 1))


def fitted(ranges: _Ranges, images: Images, pad: int = 0) -> tuple[_Ranges, str]:
    """Returns the ranges with an edge that fits the images, unless they name one, and why."""
    if ranges.names_edge:
        return ranges, ""
    edge, reason = fitting_edge(images, pad)
    return ranges.model_copy(update={"edge": edge}), reason


def describe_choice(ranges: Ranges, reason: str) -> str:
    return f"{reason} Transforms use {ranges.describe_sampling()}.".strip()

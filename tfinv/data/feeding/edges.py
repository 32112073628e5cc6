"""What to fill in where a transform leaves a gap, judged from the images themselves."""

from typing import TypeVar

import numpy as np

from tfinv.data.images.spool import Images
from tfinv.transforms.ranges import Edge, Ranges

IMAGES_TO_LOOK_AT = 64
_BLANK = 0.03  # how far a pixel of an empty background may stray

_Ranges = TypeVar("_Ranges", bound=Ranges)


def fitting_edge(images: Images, pad: int) -> tuple[Edge, str]:
    """Returns the fill that adds nothing a model has not seen, and the reason in words.

    The images are bytes, or floats whose values span about 1.
    """
    sample = images[:: max(len(images) // IMAGES_TO_LOOK_AT, 1)]
    sample = sample / (255 if sample.dtype == np.uint8 else 1)
    rim = np.hstack([sample[:, 0], sample[:, -1], sample[:, :, 0], sample[:, :, -1]])
    background = np.median(rim, axis=1, keepdims=True)
    is_blank = (np.abs(rim - background).max(axis=2) <= _BLANK).mean(axis=1) >= 0.75
    if np.mean(is_blank & (np.abs(background).max(axis=(1, 2)) <= _BLANK)) >= 0.8:
        return "zeros", "The images show one object on an empty background."
    if pad:
        return "zeros", "The model pads its images with zeros."
    if is_blank.mean() >= 0.8:
        return "replicate", "The images show one object on a plain background that is not black."
    return "reflect", "The images fill the frame, as photos do."


def fitted(ranges: _Ranges, images: Images, pad: int = 0) -> tuple[_Ranges, str]:
    """Returns the ranges with an edge that fits the images, unless they name one, and why."""
    if ranges.names_edge:
        return ranges, ""
    edge, reason = fitting_edge(images, pad)
    return ranges.model_copy(update={"edge": edge}), reason


def describe_choice(ranges: Ranges, reason: str) -> str:
    return f"{reason} Transforms use {ranges.describe_sampling()}.".strip()

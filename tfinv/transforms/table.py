"""The table of transforms, and how several are applied at once. Options and reports read it too."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tfinv.transforms import geometric
from tfinv.transforms.transform import Amounts, GeometricTransform, PixelTransform, Transform, Words

_Stage = TypeVar("_Stage", bound=Transform)

TRANSFORMS: Mapping[str, Transform] = {
    transform.name: transform
    for transform in (
        geometric.Subpixel(),
        geometric.Translate(),
        geometric.Rotate(),
        geometric.Upscale(),
        geometric.Downscale(),
        geometric.Shear(),
        geometric.Mirror(),
        geometric.QuarterTurns(),
    )
}
"""In the order of reports. Several of one stage are applied from the last to the first."""

WORDS: Mapping[str, Words] = {
    "none": Words("Untransformed"),
    **{name: transform.words for name, transform in TRANSFORMS.items()},
    "mixed": Words(
        "All at once",
        "transformed in all these ways at once",
        heading="Mixed transforms",
        axis="Share of each range",
    ),
    "pooled": Words("All draws together", "transformed in one of these ways"),
    "joint": Words("Shifts and rotations together"),
    "gti": Words("GTI"),
}
"""For every transform that a figure can be about."""


def identity_of(transform: str) -> float:
    return TRANSFORMS[transform].identity if transform in TRANSFORMS else 0


def apply_to_pixels(images: NDArray[Any], amounts: Amounts) -> NDArray[Any]:
    """Applies the pixel transforms to a batch of bytes or of floats in [0, 1], in that type."""
    transforms = of_stage(PixelTransform, amounts)
    if not transforms:
        return images
    white = np.float32(255 if images.dtype == np.uint8 else 1)
    values = images / white
    for transform in transforms:
        values = transform.apply(values, amounts[transform.name]).clip(0, 1)
    return np.asarray(np.rint(values * white) if white > 1 else values, images.dtype)


def matrices_of(amounts: Amounts) -> NDArray[np.float32] | None:
    """Returns the geometric transforms as one matrix an image, or None if there are none."""
    transforms = of_stage(GeometricTransform, amounts)
    matrices = [each.matrices(np.asarray(amounts[each.name])) for each in transforms]
    return geometric.compose(*matrices) if matrices else None


def pixels_moved(amounts: Amounts, size: tuple[int, int], norm: float = np.inf) -> NDArray[Any]:
    """Returns how far each image's points halfway to the corners move at most, in this norm."""
    if (matrices := matrices_of(amounts)) is None:
        return np.zeros(len(next(iter(amounts.values()))))
    points = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]]) * np.array(size[::-1])[:, None] / 4
    moved = matrices[..., :2] @ points + matrices[..., 2:] - points
    return np.asarray(np.linalg.norm(moved, norm, axis=1).max(axis=1, initial=0))


def take(amounts: Amounts, images: slice | NDArray[Any]) -> Amounts:
    """Returns the amounts of some of the images."""
    return {name: values[images] for name, values in amounts.items()}


def of_stage(stage: type[_Stage], amounts: Amounts) -> list[_Stage]:
    """Returns the transforms of one stage that have amounts, in the order of applying them."""
    in_order = reversed(list(TRANSFORMS.values()))
    return [each for each in in_order if each.name in amounts and isinstance(each, stage)]

"""The table of transforms, and how several are applied at once. Options and reports read it too."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tfinv.transforms import files, geometric, photometric
from tfinv.transforms.transform import Amounts, GeometricTransform, Transform, Words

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
        photometric.Brightness(),
        photometric.Contrast(),
        photometric.Blur(),
        photometric.Noise(),
        files.Jpeg(),
        files.Resizers(),
    )
}
"""In the order of reports. Pixels are changed in this order too, and moved in the opposite one."""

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
    "inspect": Words("Layers"),
}
"""For all that a figure can be about, but the user's own transforms."""


def words_of(transform: str) -> Words:
    own = transform.replace("{", "{{").replace("}", "}}")
    return WORDS.get(transform) or Words(own, f"changed by {own}")


def is_one_transform(name: str) -> bool:
    """Tells one of the table, or of the user's own, from such as "none" and "mixed"."""
    return name in TRANSFORMS or name not in WORDS


def identity_of(transform: str) -> float:
    return TRANSFORMS[transform].identity if transform in TRANSFORMS else 0


def describe_amounts(amounts: Amounts, image: int) -> str:
    """Words all that is done to one image."""
    words = (
        TRANSFORMS[name].describe(each[image])
        if name in TRANSFORMS
        else words_of(name).done.format()
        for name, each in amounts.items()
    )
    return ", ".join(filter(None, words))


def matrices_of(amounts: Amounts) -> NDArray[np.float32] | None:
    """Returns the geometric transforms as one matrix an image, or None if there are none."""
    transforms = reversed(of_stage(GeometricTransform, amounts))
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


def of_stage(stage: type[_Stage], amounts: Amounts, own: Sequence[Transform] = ()) -> list[_Stage]:
    """Returns the transforms of one stage that have amounts. The user's `own` come last."""
    in_order = (*TRANSFORMS.values(), *own)
    return [each for each in in_order if each.name in amounts and isinstance(each, stage)]

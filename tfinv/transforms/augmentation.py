"""Which random transforms the training images get."""

from collections.abc import Sequence

import numpy as np

from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.transforms.ranges import MOUTON_SAMPLING, RangeOptions, Ranges
from tfinv.transforms.steps import draw_together
from tfinv.transforms.table import TRANSFORMS, Amounts, transforms_in

_SIDES_OF_A_CROPPED_SHIFT = 4  # the image is then enlarged to 81 times its pixels


def draw_for_training(
    ranges: Ranges, count: int, canvas: tuple[int, int], key: Sequence[int]
) -> Amounts:
    """Draws for `count` images, in the order of random numbers that stored runs resume with."""
    random = np.random.default_rng(key)
    if isinstance(ranges.translate, str):
        reach = np.array(canvas) * TRANSFORMS["translate"].largest(ranges) / 100
        down, right = np.round(random.uniform(-reach, reach, (count, 2))).T
    else:
        down, right = random.integers(-ranges.translate, ranges.translate + 1, (2, count))
    uniform = np.hstack([np.zeros((count, 2)), random.random((2, count)).T])
    parts = dict(kind.on_canvas(ranges, canvas) for kind in transforms_in(ranges))
    return {**draw_together(parts, uniform, key), "translate": np.stack([right, down], axis=1)}


def leaves_gaps(ranges: Ranges) -> bool:
    """Tells whether the choice of an edge can change an image."""
    return any(kind.name != "flip" for kind in transforms_in(ranges))


def moves_whole_pixels(ranges: Ranges) -> bool:
    """Tells whether both ways of sampling give the same images."""
    return all(kind.name in ("translate", "flip", "turns") for kind in transforms_in(ranges))


def crop_margin(ranges: Ranges, canvas: tuple[int, int]) -> int:
    """Returns the pixels of real content that `edge="crop"` needs on each side."""
    pixels = TRANSFORMS["translate"].on_canvas(ranges, canvas)[1] + ranges.subpixel
    if ranges.edge != "crop":
        return 0
    if pixels > (largest := _SIDES_OF_A_CROPPED_SHIFT * max(canvas)):
        raise InputError(
            f"With {spell('edge', 'crop')}, a shift of {pixels:g} px would enlarge each image "
            f"beyond what memory holds. Lower {spell('translate')} to {largest} or less."
        )
    return int(pixels)


def require_shifts_if_cropped(ranges: Ranges) -> None:
    if ranges.edge == "crop" and not all(kind.is_shift for kind in transforms_in(ranges)):
        raise InputError(
            f"{spell('edge', 'crop')} is for shifts alone. Use reflect for other transforms."
        )


def describe(ranges: Ranges) -> str:
    """Names the transforms, and any sampling that was asked for and is not the papers'."""
    used = ranges.model_dump(include=set(RangeOptions.__annotations__), exclude_defaults=True)
    named = ranges.model_dump(include=set(MOUTON_SAMPLING), exclude_unset=True)
    used |= {name: value for name, value in named.items() if value != MOUTON_SAMPLING[name]}
    words = (name if value is True else f"{name} {value}" for name, value in used.items())
    return ", ".join(words) or "plain images"

"""The steps of each curve, and the transform that each image gets at a step."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.ranges import checked_rotation, checked_scale, checked_shift

IDENTITY = {"translate": 0, "rotate": 0, "upscale": 1, "downscale": 1}
"""The transforms, each with the range at which it changes nothing."""

MOUTON_RANGES = (10, 70, (0.5, 2))


@dataclass(frozen=True)
class Step:
    """One point of a curve: a transform and the largest amount of it."""

    transform: str
    range: float

    def draw(self, count: int, seed: int) -> dict[str, NDArray[Any]]:
        """Returns the arguments of `warp_matrices`: one uniform draw an image.

        An image's draw depends only on the seed and its index. Every step of a curve scales the
        same random numbers, which keeps the curve smooth and each step uniform.
        """
        stream = list(IDENTITY).index(self.transform)
        first, second = np.random.default_rng([seed, stream]).random((count, 2)).T
        if self.transform == "translate":
            dx, dy = np.floor(np.stack([first, second]) * (2 * self.range + 1)) - self.range
            return {"dx": dx, "dy": dy}
        if self.transform == "rotate":
            return {"degrees": (2 * first - 1) * self.range}
        return {"scale": 1 + first * (self.range - 1)}


def plan_steps(translate: Any, rotate: Any, scale: Any) -> list[Step]:
    """Returns the steps up to the ranges that are named, or up to Mouton's if none is."""
    if translate is None and rotate is None and scale is None:
        translate, rotate, scale = MOUTON_RANGES
    low, high = (1, 1) if scale is None else checked_scale(scale)
    if not low <= 1 <= high:
        raise InputError(
            f"--scale takes a factor up to 1, then one from 1, such as 0.5 2, not {low:g} {high:g}."
        )
    curves = {
        "translate": _distances(checked_shift(translate or 0), most=10, finest=1),
        "rotate": _distances(checked_rotation(rotate or 0), most=10, finest=1),
        "upscale": [1 + distance for distance in _distances(high - 1, most=5, finest=0.01)],
        "downscale": [1 - distance for distance in _distances(1 - low, most=5, finest=0.01)],
    }
    return [Step(name, _tidy(value)) for name, values in curves.items() for value in values]


def _distances(end: float, most: int, finest: float) -> list[float]:
    """Returns at most `most` round distances from the identity, the last of which is `end`."""
    if not end:
        return []
    spacings = (finest * base * 10**power for power in itertools.count() for base in (1, 2, 5))
    spacing = next(spacing for spacing in spacings if round(end / spacing, 6) <= most)
    return [*(spacing * index for index in range(1, math.ceil(round(end / spacing, 6)))), end]


def _tidy(value: float) -> float:
    value = round(value, 9)
    return int(value) if value == int(value) else value

"""The steps of each curve, and the transform that each image gets at a step."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.ranges import checked_rotation, checked_scale, checked_shift

IDENTITY = {"translate": 0, "rotate": 0, "upscale": 1, "downscale": 1, "mixed": 0}
"""The transforms, each with the range at which it changes nothing."""

MOUTON_RANGES = (10, 70, (0.5, 2))


@dataclass(frozen=True)
class Step:
    """One point of a curve: a transform and the largest amount of it.

    Attributes:
        parts: For `"mixed"`: the steps that it applies together. `range` is the share of each.
    """

    transform: str
    range: float
    parts: tuple["Step", ...] = ()

    def draw(self, count: int, seed: int, repeat: int = 0) -> dict[str, NDArray[Any]]:
        """Returns the arguments of `warp_matrices`: one uniform draw an image.

        An image's draw depends only on the seed and its index. Every step of a curve scales the
        same random numbers, which keeps the curve smooth and each step uniform. Another `repeat`
        gives an independent draw.
        """
        stream = list(IDENTITY).index(self.transform)
        random = np.random.default_rng([seed, stream, repeat])
        if self.transform == "mixed":
            ends = IDENTITY | {part.transform: part.range for part in self.parts}
            shift, angle, high, low = (
                start + self.range * (ends[name] - start)
                for name, start in list(IDENTITY.items())[:4]
            )
            uniform = random.random((count, 4)).T
            return {
                **_shifts(uniform[:2], math.floor(shift + 0.5)),
                "degrees": (2 * uniform[2] - 1) * angle,
                "scale": low + uniform[3] * (high - low),
            }
        uniform = random.random((count, 2)).T
        if self.transform == "translate":
            return _shifts(uniform, self.range)
        if self.transform == "rotate":
            return {"degrees": (2 * uniform[0] - 1) * self.range}
        return {"scale": 1 + uniform[0] * (self.range - 1)}

    def grid(self, points: int) -> dict[str, NDArray[Any]]:
        """Returns the arguments of `warp_matrices` for the worst case, less the identity."""
        if self.transform == "translate":
            side = np.unique(np.linspace(-self.range, self.range, points).round())
            dx, dy = (axis.ravel() for axis in np.meshgrid(side, side))
            moves = (dx != 0) | (dy != 0)
            return {"dx": dx[moves], "dy": dy[moves]}
        fractions = np.linspace(0, 1, points)[1:]
        if self.transform == "rotate":
            return {"degrees": np.concatenate([-fractions, fractions]) * self.range}
        return {"scale": 1 + fractions * (self.range - 1)}


def _shifts(uniform: NDArray[np.float64], largest: float) -> dict[str, NDArray[Any]]:
    dx, dy = np.floor(uniform * (2 * largest + 1)) - largest
    return {"dx": dx, "dy": dy}


def mixed_steps(steps: list[Step]) -> list[Step]:
    """Returns a curve that applies all these transforms at once, up to the end of each."""
    ends = tuple({step.transform: step for step in steps}.values())
    return [Step("mixed", share, ends) for share in (0.25, 0.5, 0.75, 1)] if ends else []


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

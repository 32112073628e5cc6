"""The steps of each curve, and the transform that each image gets at a step."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfinv.transforms.table import Amounts, Floats, Transform

_MIXED_STREAM = 4
_MIXED_SHARES = (0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Step:
    """One point of a curve.

    Attributes:
        range: The largest amount of the transform. For `"mixed"`, the share of each part's.
        parts: The kinds that it applies, each with its own range.
    """

    transform: str
    range: float
    parts: Mapping[Transform, float] = field(default_factory=dict)

    def draw(self, count: int, seed: int, repeat: int = 0) -> Amounts:
        """Returns one uniform draw an image, which depends only on the seed and its index.

        Every step of a curve scales the same random numbers, which keeps the curve smooth and each
        step uniform. Another `repeat` gives an independent draw.
        """
        if self.transform == "mixed":
            key = [seed, _MIXED_STREAM, repeat]
            return draw_together(self.parts, np.random.default_rng(key).random((count, 4)), key)
        ((kind, reach),) = self.parts.items()
        uniform = np.random.default_rng([seed, kind.stream, repeat]).random((count, 2))
        return {kind.name: (kind.draw if repeat else kind.draw_change)(uniform, reach)}


def draw_together(parts: Mapping[Transform, float], uniform: Floats, key: Sequence[int]) -> Amounts:
    """Draws several kinds for each image.

    Shift, angle and scale take the four columns of `uniform`, as stored runs and results did. Any
    other kind has a stream of its own under `key`, so that adding one changes no other's draws.
    """
    columns = {
        "translate": uniform[:, :2],
        "rotate": uniform[:, 2:],
        "upscale": uniform[:, 3:],
        "downscale": 1 - uniform[:, 3:],
    }
    amounts = {}
    for kind, reach in parts.items():
        own = np.random.default_rng([*key, kind.stream]).random((len(uniform), 2))
        amounts[kind.name] = kind.draw(columns.get(kind.name, own), reach)
    if amounts.keys() >= {"upscale", "downscale"}:  # one factor, uniform between the two ends
        amounts["upscale"] += amounts.pop("downscale") - 1
    return amounts


def curve(kind: Transform, end: float) -> list[Step]:
    """Returns steps at round distances from the identity, the last of which is at `end`."""
    length, reaches = abs(end - kind.identity), [end]
    if kind.spacing:
        most, finest = kind.spacing
        spacings = (finest * base * 10**power for power in itertools.count() for base in (1, 2, 5))
        spacing = next(spacing for spacing in spacings if round(length / spacing, 6) <= most)
        stride = math.copysign(spacing, end - kind.identity)
        count = math.ceil(round(length / spacing, 6))
        reaches = [*(kind.identity + stride * index for index in range(1, count)), end]
    return [Step(kind.name, reach, {kind: reach}) for reach in map(tidy, reaches)]


def mixed_curve(ends: Mapping[Transform, float]) -> list[Step]:
    """Returns a curve that applies all these kinds at once. One with a single step is whole."""

    def part(kind: Transform, share: float) -> float:
        return kind.identity + share * (ends[kind] - kind.identity) if kind.spacing else ends[kind]

    return [Step("mixed", share, {k: part(k, share) for k in ends}) for share in _MIXED_SHARES]


def tidy(value: float) -> float:
    """Returns 0.3 for 0.30000000000000004, and a whole number as an int."""
    value = round(value, 9)
    return int(value) if value == int(value) else value

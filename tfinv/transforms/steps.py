"""The steps of each curve, and the amounts that the images get at a step."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tfinv.transforms.sampling import amounts_from, uniform_numbers
from tfinv.transforms.transform import Amounts, Floats, Transform

_MIXED_SHARES = (0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Step:
    """One point of a curve.

    Attributes:
        range: The largest amount of the transform. For `"mixed"`, the share of each part's.
        parts: The transforms that it applies, each with its own range.
    """

    transform: str
    range: float
    parts: Mapping[Transform, float] = field(default_factory=dict)

    def random_numbers(self, count: int, seed: int, repeat: int = 0) -> dict[str, Floats]:
        """Returns each part's numbers, by a name such as "rotate" or "mixed.rotate".

        Every step of a curve has the same, which keeps the curve smooth and each step uniform.
        Another `repeat` gives independent ones.
        """
        names = map(self._name_of, self.parts)
        return {name: uniform_numbers(name, count, seed, repeat) for name in names}

    def sample(self, numbers: Mapping[str, Floats], must_change: bool = True) -> Amounts:
        """Returns the amounts. With `must_change`, a mirror is never the image itself."""
        uniform = {part.name: numbers[self._name_of(part)] for part in self.parts}
        if self.transform == "mixed" or not must_change:
            return amounts_from(uniform, self.parts)
        ((part, max_magnitude),) = self.parts.items()
        return {part.name: part.sample_change(uniform[part.name], max_magnitude)}

    def farthest(self) -> Amounts:
        """Returns the amounts of one image that draws the far end of every part's range."""
        highest = np.full((1, 2), np.nextafter(1, 0))
        return self.sample(dict.fromkeys(map(self._name_of, self.parts), highest))

    def _name_of(self, part: Transform) -> str:
        return f"mixed.{part.name}" if self.transform == "mixed" else part.name


def curve(transform: Transform, end: float) -> list[Step]:
    """Returns steps at round distances from the identity, the last of which is at `end`."""
    ranges = [end]
    if transform.spacing:
        most, finest = transform.spacing
        length = abs(end - transform.identity)
        spacings = (finest * base * 10**power for power in itertools.count() for base in (1, 2, 5))
        spacing = next(spacing for spacing in spacings if round(length / spacing, 6) <= most)
        stride = math.copysign(spacing, end - transform.identity)
        count = math.ceil(round(length / spacing, 6))
        ranges = [*(transform.identity + stride * index for index in range(1, count)), end]
    return [Step(transform.name, each, {transform: each}) for each in map(tidy, ranges)]


def mixed_curve(ends: Mapping[Transform, float]) -> list[Step]:
    """Returns a curve that applies all of these at once. One with a single step is whole."""

    def range_at(part: Transform, share: float) -> float:
        return part.identity + share * (ends[part] - part.identity) if part.spacing else ends[part]

    return [
        Step("mixed", share, {part: range_at(part, share) for part in ends})
        for share in _MIXED_SHARES
    ]


def tidy(value: float) -> float:
    """Returns 0.3 for 0.30000000000000004, and a whole number as an int."""
    value = round(value, 9)
    return int(value) if value == int(value) else value

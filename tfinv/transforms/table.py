"""The table of transform kinds. Training, measuring, requirements and reports all read it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.transforms.matrices import affine, compose, rotation
from tfinv.transforms.ranges import Interpolation, Ranges

Floats: TypeAlias = NDArray[np.float64]
Amounts: TypeAlias = Mapping[str, Floats]
"""For some kinds, by name: how much of that transform each image gets."""


class Words(NamedTuple):
    """How reports speak of a transform. `{:g}` stands for its range.

    Attributes:
        condition: The title of its figures.
        done: What was done to the images.
        flag: What trains a model on it.
        heading: The title of its curves. A transform with a single step has none.
        axis: The name of the range in those.
    """

    condition: str
    done: str = ""
    flag: str = ""
    heading: str = ""
    axis: str = ""


class Transform(ABC):
    """One way to transform an image. Its amounts have one row an image.

    Attributes:
        stream: Keys its random numbers. It never changes, or stored results could not be repeated.
        identity: The range at which it changes nothing.
        spacing: Its curve has at most this many steps, each a round multiple of this distance.
        is_shift: Whether a window on a larger image can make it, as `edge="crop"` does.
        needs_bilinear: Whether the nearest pixel would undo it.
        may_change_class: Whether a right answer may change with it, as a 6 turns into a 9.
    """

    name: str
    stream: int
    words: Words
    identity: float = 0
    spacing: tuple[int, float] | None = None
    is_shift = needs_bilinear = may_change_class = False

    def largest(self, ranges: Ranges) -> float:
        """Returns the range that the options ask for."""
        return float(getattr(ranges, self.name))

    def on_canvas(self, ranges: Ranges, canvas: tuple[int, int]) -> tuple["Transform", float]:
        """Returns the kind and its range for images of this size."""
        return self, self.largest(ranges)

    def draw(self, uniform: Floats, reach: float) -> Floats:
        """Turns two numbers in [0, 1) for each image into amounts that are uniform in the range."""
        return (2 * uniform[:, 0] - 1) * reach

    def draw_change(self, uniform: Floats, reach: float) -> Floats:
        """Like `draw`, for a comparison with the untransformed image."""
        return self.draw(uniform, reach)

    def grid(self, reach: float, points: int) -> Floats:
        """Returns the amounts that the worst case tries. The identity may be among them."""
        return np.linspace(-reach, reach, 2 * points - 1)

    @abstractmethod
    def matrices(self, amounts: Floats) -> Floats: ...

    @abstractmethod
    def describe(self, amount: Floats) -> str:
        """Words one image's amount, or returns nothing for the identity."""


@dataclass(frozen=True)
class Translate(Transform):
    """Whole pixels `(right, down)`. `aspect` is each axis' part of the range."""

    aspect: tuple[float, float] = (1, 1)
    name, stream, spacing, is_shift = "translate", 0, (10, 1), True
    words = Words(
        "Shift to {:g} px",
        "shifted by up to {:g} px",
        "--translate {:g}",
        "Translation",
        "Largest shift (pixels)",
    )

    def largest(self, ranges: Ranges) -> float:
        return float(str(ranges.translate).removesuffix("%"))

    def on_canvas(self, ranges: Ranges, canvas: tuple[int, int]) -> tuple[Transform, float]:
        if not isinstance(ranges.translate, str):
            return self, ranges.translate
        (height, width), side = canvas, max(canvas)
        pixels = max(math.floor(side * self.largest(ranges) / 100 + 0.5), 1)
        return Translate((width / side, height / side)), pixels

    def draw(self, uniform: Floats, reach: float) -> Floats:
        largest = self._by_axis(reach)
        return np.asarray(np.floor(uniform * (2 * largest + 1)) - largest)

    def grid(self, reach: float, points: int) -> Floats:
        return _pairs(*(_unaligned(int(largest), points) for largest in self._by_axis(reach)))

    def matrices(self, amounts: Floats) -> Floats:
        return affine(x=-amounts[:, 0], y=-amounts[:, 1])

    def describe(self, amount: Floats) -> str:
        moves = zip(amount.round(2), (("left", "right"), ("up", "down")), strict=True)
        return ", ".join(f"{abs(move):g} px {ways[int(move > 0)]}" for move, ways in moves if move)

    def _by_axis(self, reach: float) -> Floats:
        return np.array([math.floor(reach * part + 0.5) for part in self.aspect], float)


class Subpixel(Transform):
    name, stream, is_shift, needs_bilinear = "subpixel", 5, True, True
    words = Words("Shift to {:g} px", "shifted by up to half a pixel", "--subpixel")

    def largest(self, ranges: Ranges) -> float:
        return 0.5 * ranges.subpixel

    def draw(self, uniform: Floats, reach: float) -> Floats:
        return (2 * uniform - 1) * reach

    def grid(self, reach: float, points: int) -> Floats:
        return _pairs(*[np.linspace(-reach, reach, points)] * 2)

    def matrices(self, amounts: Floats) -> Floats:
        return Translate().matrices(amounts)

    def describe(self, amount: Floats) -> str:
        return Translate().describe(amount)


class Rotate(Transform):
    name, stream, spacing = "rotate", 1, (10, 1)
    words = Words(
        "Rotate to {:g}°",
        "turned by up to {:g}°",
        "--rotate {:g}",
        "Rotation",
        "Largest angle (degrees)",
    )

    def grid(self, reach: float, points: int) -> Floats:
        angles, spacing = super().grid(reach, points), reach / (points - 1)
        if spacing >= 15 and 360 % spacing == 0:  # a model may be exact at just these angles
            angles[1:-1] -= np.sign(angles[1:-1]) * spacing / math.e
        return angles

    def matrices(self, amounts: Floats) -> Floats:
        return rotation(amounts)

    def describe(self, amount: Floats) -> str:
        return f"turned {amount:.1f}°" if amount else ""


class Upscale(Transform):
    name, stream, identity, spacing = "upscale", 2, 1, (5, 0.01)
    words = Words(
        "Enlarge to {:g}x",
        "enlarged up to {:g}x",
        "--scale 1 {:g}",
        "Up-scaling",
        "Largest scale factor",
    )

    def largest(self, ranges: Ranges) -> float:
        return ranges.scale[1]

    def draw(self, uniform: Floats, reach: float) -> Floats:
        return 1 + uniform[:, 0] * (reach - 1)

    def grid(self, reach: float, points: int) -> Floats:
        return np.linspace(1, reach, points)

    def matrices(self, amounts: Floats) -> Floats:
        return affine(xx=1 / amounts, yy=1 / amounts)

    def describe(self, amount: Floats) -> str:
        return f"scaled {amount:.2f}x" if amount != 1 else ""


class Downscale(Upscale):
    name, stream = "downscale", 3
    words = Words(
        "Shrink to {:g}x",
        "shrunk down to {:g}x",
        "--scale {:g} 1",
        "Down-scaling",
        "Smallest scale factor",
    )

    def largest(self, ranges: Ranges) -> float:
        return ranges.scale[0]


class Shear(Transform):
    """Degrees by which upright lines lean to the right."""

    name, stream, spacing = "shear", 8, (10, 1)
    words = Words(
        "Shear to {:g}°",
        "sheared by up to {:g}°",
        "--shear {:g}",
        "Shear",
        "Largest slant (degrees)",
    )

    def matrices(self, amounts: Floats) -> Floats:
        return affine(xy=np.tan(np.radians(amounts)))

    def describe(self, amount: Floats) -> str:
        return f"sheared {amount:.1f}°" if amount else ""


class _Symmetry(Transform):
    """A few views of an image, numbered from 0, the image itself, up to the range."""

    may_change_class = True

    def draw(self, uniform: Floats, reach: float) -> Floats:
        return np.floor(uniform[:, 0] * (reach + 1))

    def draw_change(self, uniform: Floats, reach: float) -> Floats:
        return 1 + self.draw(uniform, reach - 1)

    def grid(self, reach: float, points: int) -> Floats:
        return np.arange(reach + 1, dtype=float)


class Flip(_Symmetry):
    name, stream = "flip", 6
    words = Words("Flip", "flipped left to right", "--flip")

    def matrices(self, amounts: Floats) -> Floats:
        return affine(xx=1 - 2 * amounts)

    def describe(self, amount: Floats) -> str:
        return "flipped left to right" if amount else ""


class Turns(_Symmetry):
    name, stream = "turns", 7
    words = Words("Quarter turns", "given one to three quarter turns", "--turns")

    def largest(self, ranges: Ranges) -> float:
        return 3 * ranges.turns

    def matrices(self, amounts: Floats) -> Floats:
        return rotation(90 * amounts)

    def describe(self, amount: Floats) -> str:
        return f"turned {90 * amount:.0f}°" if amount else ""


TRANSFORMS: Mapping[str, Transform] = {
    kind.name: kind
    for kind in (
        Subpixel(),
        Translate(),
        Rotate(),
        Upscale(),
        Downscale(),
        Shear(),
        Flip(),
        Turns(),
    )
}
"""In the order of reports. Several at once are applied from the last to the first."""

WORDS: Mapping[str, Words] = {
    "none": Words("Untransformed"),
    **{name: kind.words for name, kind in TRANSFORMS.items()},
    "mixed": Words(
        "All at once",
        "transformed in all these ways at once",
        heading="Mixed transforms",
        axis="Share of each range",
    ),
    "pooled": Words("All draws together", "transformed in one of these ways"),
    "joint": Words("Shifts and turns together"),
    "gti": Words("GTI"),
}
"""For every transform that a figure can be about."""


def identity_of(transform: str) -> float:
    return TRANSFORMS[transform].identity if transform in TRANSFORMS else 0


def transforms_in(ranges: Ranges) -> list[Transform]:
    return [kind for kind in TRANSFORMS.values() if kind.largest(ranges) != kind.identity]


def matrices_of(amounts: Amounts) -> NDArray[np.float32]:
    """Returns one matrix an image, for `warp`."""
    names = [name for name in reversed(list(TRANSFORMS)) if name in amounts]
    return compose(*(TRANSFORMS[name].matrices(np.asarray(amounts[name])) for name in names))


def interpolation_for(kinds: list[Transform], asked: Interpolation) -> Interpolation:
    return "bilinear" if any(kind.needs_bilinear for kind in kinds) else asked


def _pairs(across: Floats, down: Floats) -> Floats:
    return np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)


def _unaligned(largest: int, points: int) -> Floats:
    """Returns shifts with no common factor, since a network is exact at multiples of its stride."""
    shifts = np.unique(np.linspace(-largest, largest, points).round())
    if np.gcd.reduce(shifts.astype(int)) <= 1:
        return shifts
    least = int(shifts[shifts > 0][0])
    coprime = next(n for n in range(least - 1, 0, -1) if math.gcd(n, largest) == 1)
    return np.union1d(shifts[np.abs(shifts) != least], [-largest, -coprime, coprime, largest])

"""The transforms that move pixels: shifts, rotations, zooms, shear, mirrors and quarter turns.

Each is an affine matrix of shape `(2, 3)`, which maps an output pixel to the input pixel that it
shows, both as `(x, y)` from the centre of the canvas. Right, down and clockwise are positive.
"""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import AfterValidator, PlainValidator

from tfinv.errors import InputError
from tfinv.options import Switch, between, checked, option, two
from tfinv.spelling import spell
from tfinv.transforms.transform import Floats, GeometricTransform, Transform, TransformOption, Words

LARGEST_SHIFT = 4096

_Pixels: TypeAlias = Annotated[int, between(0, LARGEST_SHIFT)]
_Factor: TypeAlias = Annotated[float, between(0.01, 100)]


def affine(
    xx: ArrayLike = 1,
    xy: ArrayLike = 0,
    x: ArrayLike = 0,
    yx: ArrayLike = 0,
    yy: ArrayLike = 1,
    y: ArrayLike = 0,
) -> NDArray[np.float64]:
    """Returns a batch of `[[xx, xy, x], [yx, yy, y]]`. Each entry is a number, or one an image."""
    entries = np.broadcast_arrays(*np.atleast_1d(xx, xy, x, yx, yy, y))
    return np.stack(entries, axis=-1, dtype=np.float64).reshape(-1, 2, 3)


def rotation(degrees: ArrayLike) -> NDArray[np.float64]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return affine(xx=cos, xy=sin, yx=-sin, yy=cos)


def compose(*transforms: NDArray[np.float64]) -> NDArray[np.float32]:
    """Returns the matrices that do these transforms to an image one after the other."""
    total = affine()
    for matrices in transforms:
        total = total[..., :2] @ matrices + total * (0, 0, 1)
    # Rounding clears the 1e-17 that a right angle leaves, which could tip a pixel over.
    return total.round(9).astype(np.float32)


def _pixels_or_share(value: object) -> int | str:
    if isinstance(value, str):
        match = re.fullmatch(r"(?P<pixels>\d+) *(px)?|(?P<share>\d+(\.\d+)?) *%", value.strip())
        if not match or float(match["share"] or 0) >= 100:
            raise InputError(
                f"{spell('translate')} must be whole pixels, such as 4, or a share of the side "
                f"below 100%, such as 30%, not {value!r}."
            )
        if share := float(match["share"] or 0):
            return f"{share:g}%"
        value = int(match["pixels"] or 0)
    return int(checked("translate", value, _Pixels))


def _lower_first(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] > scale[1]:
        raise InputError(
            f"{spell('scale')} takes the lower factor first: {spell('scale', scale[::-1])}."
        )
    return scale


@dataclass(frozen=True)
class Translate(GeometricTransform):
    """A shift by whole pixels, `(right, down)`. `aspect` is each axis' part of the range."""

    aspect: tuple[float, float] = (1, 1)

    name = "translate"
    option = TransformOption(
        "translate",
        Annotated[int | str, PlainValidator(_pixels_or_share)],
        option(0, "The largest shift: pixels, or a share of each side such as 10%.", "PX|10%"),
    )
    spacing = (10, 1)
    is_shift = True
    resamples = False
    words = Words(
        "Shift to {:g} px",
        "shifted by up to {:g} px",
        "--translate {:g}",
        "Translation",
        "Largest shift (pixels)",
        "a grid of {count} shifts to {:g} px",
    )

    def max_magnitude(self, value: Any) -> float:
        return float(str(value).removesuffix("%"))

    def on_canvas(self, value: Any, canvas: tuple[int, int]) -> tuple[Transform, float]:
        if not isinstance(value, str):
            return self, value
        height, width = canvas
        side = max(canvas)
        pixels = max(math.floor(side * self.max_magnitude(value) / 100 + 0.5), 1)
        return Translate((width / side, height / side)), pixels

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        largest = self._by_axis(max_magnitude)
        return np.asarray(np.floor(uniform * (2 * largest + 1)) - largest)

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return _pairs(
            *(_unaligned(int(largest), points) for largest in self._by_axis(max_magnitude))
        )

    def matrices(self, amounts: Floats) -> Floats:
        return affine(x=-amounts[:, 0], y=-amounts[:, 1])

    def describe(self, amount: Floats) -> str:
        moves = zip(amount.round(2), (("left", "right"), ("up", "down")), strict=True)
        return ", ".join(f"{abs(move):g} px {ways[int(move > 0)]}" for move, ways in moves if move)

    def _by_axis(self, max_magnitude: float) -> Floats:
        return np.array([math.floor(max_magnitude * part + 0.5) for part in self.aspect], float)


class Subpixel(GeometricTransform):
    """A shift by up to half a pixel, `(right, down)`."""

    name = "subpixel"
    option = TransformOption(
        "subpixel",
        Switch,
        option(False, "Shifts of up to half a pixel, always bilinear.", negatable=True),
    )
    is_shift = True
    needs_bilinear = True
    words = Words(
        "Shift to {:g} px",
        "shifted by up to half a pixel",
        "--subpixel",
        grid="a grid of {count} shifts to {:g} px",
    )

    def max_magnitude(self, value: Any) -> float:
        return 0.5 if value else 0

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return (2 * uniform - 1) * max_magnitude

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return _pairs(*[np.linspace(-max_magnitude, max_magnitude, points)] * 2)

    def matrices(self, amounts: Floats) -> Floats:
        return Translate().matrices(amounts)

    def describe(self, amount: Floats) -> str:
        return Translate().describe(amount)


class Rotate(GeometricTransform):
    """A clockwise rotation, in degrees."""

    name = "rotate"
    option = TransformOption(
        "rotate",
        Annotated[float, between(0, 180)],
        option(0.0, "The largest angle, in degrees.", "DEG"),
    )
    spacing = (10, 1)
    words = Words(
        "Rotate to {:g}°",
        "rotated by up to {:g}°",
        "--rotate {:g}",
        "Rotation",
        "Largest angle (degrees)",
        "a grid of {count} angles to {:g}°",
    )

    def grid(self, max_magnitude: float, points: int) -> Floats:
        angles = super().grid(max_magnitude, points)
        spacing = max_magnitude / (points - 1)
        if spacing >= 15 and 360 % spacing == 0:  # a model may be exact at just these angles
            angles[1:-1] -= np.sign(angles[1:-1]) * spacing / math.e
        return angles

    def matrices(self, amounts: Floats) -> Floats:
        return rotation(amounts)

    def describe(self, amount: Floats) -> str:
        return f"rotated {amount:.1f}°" if amount else ""


class Upscale(GeometricTransform):
    """A zoom by a factor above 1."""

    name = "upscale"
    option = TransformOption(
        "scale",
        Annotated[tuple[_Factor, _Factor], two("0.5 and 2"), AfterValidator(_lower_first)],
        option((1.0, 1.0), "The least and the largest scale factor.", "LO HI"),
    )
    identity = 1
    spacing = (5, 0.01)
    words = Words(
        "Enlarge to {:g}x",
        "enlarged up to {:g}x",
        "--scale 1 {:g}",
        "Up-scaling",
        "Largest scale factor",
        "a grid of {count} scales to {:g}x",
    )

    def max_magnitude(self, value: Any) -> float:
        return float(value[1])

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return 1 + uniform[:, 0] * (max_magnitude - 1)

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return np.linspace(1, max_magnitude, points)

    def matrices(self, amounts: Floats) -> Floats:
        return affine(xx=1 / amounts, yy=1 / amounts)

    def describe(self, amount: Floats) -> str:
        return f"scaled {amount:.2f}x" if amount != 1 else ""


class Downscale(Upscale):
    """A zoom by a factor below 1."""

    name = "downscale"
    words = Words(
        "Shrink to {:g}x",
        "shrunk down to {:g}x",
        "--scale {:g} 1",
        "Down-scaling",
        "Smallest scale factor",
        "a grid of {count} scales to {:g}x",
    )

    def max_magnitude(self, value: Any) -> float:
        return float(value[0])


class Shear(GeometricTransform):
    """A slant: the degrees by which upright lines lean to the right."""

    name = "shear"
    option = TransformOption(
        "shear",
        Annotated[float, between(0, 80)],
        option(0.0, "The largest slant, in degrees.", "DEG"),
    )
    spacing = (10, 1)
    words = Words(
        "Shear to {:g}°",
        "sheared by up to {:g}°",
        "--shear {:g}",
        "Shear",
        "Largest slant (degrees)",
        "a grid of {count} slants to {:g}°",
    )

    def matrices(self, amounts: Floats) -> Floats:
        return affine(xy=np.tan(np.radians(amounts)))

    def describe(self, amount: Floats) -> str:
        return f"sheared {amount:.1f}°" if amount else ""


class Symmetry(GeometricTransform):
    """A transform with a few exact views, numbered from 0, the image itself, up to its range."""

    may_change_class = True
    resamples = False

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return np.floor(uniform[:, 0] * (max_magnitude + 1))

    def sample_change(self, uniform: Floats, max_magnitude: float) -> Floats:
        return 1 + self.sample(uniform, max_magnitude - 1)

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return np.arange(max_magnitude + 1, dtype=float)


class Mirror(Symmetry):
    """The mirror image, left to right."""

    name = "flip"
    option = TransformOption(
        "flip", Switch, option(False, "Mirror images, left to right.", negatable=True)
    )
    leaves_gaps = False
    words = Words("Mirror", "mirrored left to right", "--flip", grid="the mirror image")

    def matrices(self, amounts: Floats) -> Floats:
        return affine(xx=1 - 2 * amounts)

    def describe(self, amount: Floats) -> str:
        return "mirrored left to right" if amount else ""


class QuarterTurns(Symmetry):
    """One, two or three clockwise quarter turns."""

    name = "turns"
    option = TransformOption("turns", Switch, option(False, "Quarter turns.", negatable=True))
    words = Words(
        "Quarter turns", "given one to three quarter turns", "--turns", grid="every quarter turn"
    )

    def max_magnitude(self, value: Any) -> float:
        return 3 if value else 0

    def matrices(self, amounts: Floats) -> Floats:
        return rotation(90 * amounts)

    def describe(self, amount: Floats) -> str:
        return f"rotated {90 * amount:.0f}°" if amount else ""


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

"""The layer profiles, under shifts and under quarter turns: where a model loses equivariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tfinv.report.summary import Cell, cell
from tfinv.results.row import Row, distinct, select

MOVING_LAYERS = ("SpatialTransformer", "Recenter")
"""They move the image on purpose, so the maps after them do not follow the input."""

NOTABLE_FALL = 0.01

SHIFT_TERMS = (
    "Similarity is the correlation of a layer's feature maps for an image and for its shifted "
    "copy, once they are aligned: 1 is perfect equivariance, and unrelated maps give about 0.",
    "Stride is the number of input pixels from one cell of a map to the next.",
    "Movement is how many cells the maps move for each pixel of shift. Maps that follow the image "
    "move by the expected 1 / stride, and maps that stay in place by 0.",
)
ROTATION_TERMS = (
    "Rotation error is how far a layer's output for the rotated image lies from its upright output "
    "rotated likewise, as a share of their length: 0 is perfect equivariance, unrelated outputs "
    "give up to about 1.4, and 2 is the most.",
    "An output with no grid, such as the scores, should not change at all.",
)
HOMOGENEITY_TERMS = (
    "Local homogeneity is 1 if each window of an image is flat, so that a stride of that size "
    "loses nothing. Pure noise gives 1 / the window's pixels: 0.25 for 2x2, and 0.06 for 4x4.",
    "It is 1 less the share of an image's variance that lies within its windows, after a filter at "
    "stride 1. The number in a filter's name is its side in pixels.",
)

_ON_PURPOSE = "moves the image on purpose"
_NOTABLE_ROTATION_ERROR = 0.01
_MOST_LINES = 24


@dataclass(frozen=True)
class LayerLine:
    """A layer's similarity and movement or, under rotation, its error.

    Attributes:
        bar: The first figure, from 0 to 1.
        remark: Why it is marked as the one that `breaks`, or why it is no fault.
    """

    name: str
    kind: str
    stride: float
    cells: Sequence[Cell]
    bar: float
    breaks: bool
    remark: str

    @classmethod
    def of(cls, rows: Sequence[Row], bar: float, fault: str) -> Self:
        row = rows[0]
        remark = fault or _ON_PURPOSE * (row.kind in MOVING_LAYERS)
        cells = [*map(cell, rows)]
        return cls(str(row.layer), str(row.kind), row.stride or 1, cells, bar, bool(fault), remark)

    @property
    def expected_movement(self) -> str:
        return f"{1 / self.stride:.3f}"


class Fall(NamedTuple):
    """The similarity of a layer, and of the one that runs before it. The input's own is 1."""

    row: Row
    before: Row | None

    @property
    def start(self) -> float:
        return self.before.value if self.before else 1

    @property
    def size(self) -> float:
        return self.start - self.row.value

    @property
    def subsamples(self) -> bool:
        return (self.row.stride or 1) > ((self.before and self.before.stride) or 1)

    @property
    def is_on_purpose(self) -> bool:
        return self.row.kind in MOVING_LAYERS


@dataclass(frozen=True)
class Profile:
    """A line for every layer or, of a deep model, for its ends, its strides and its break."""

    lines: list[LayerLine]
    layer_count: int


def layer_profiles(rows: Sequence[Row]) -> dict[str, Profile]:
    measured = select(rows, metric="signal_similarity")
    return {model: _profile(select(rows, model=model)) for model in distinct(measured, "model")}


def _profile(rows: Sequence[Row]) -> Profile:
    fall = breaking_layer(rows)
    fault = "largest fall" + " at a stride" * bool(fall and fall.subsamples)
    lines = [
        LayerLine.of([row, movement], max(row.value, 0), fault if fall and row is fall.row else "")
        for row, movement in zip(
            select(rows, metric="signal_similarity"),
            select(rows, metric="signal_movement"),
            strict=True,
        )
    ]
    if len(lines) <= _MOST_LINES:
        return Profile(lines, len(lines))
    steps = [
        n for n in range(1, len(lines)) if lines[n].stride > lines[n - 1].stride or lines[n].remark
    ]
    shown = sorted({0, len(lines) - 1, *steps, *(n - 1 for n in steps)})
    return Profile([lines[n] for n in shown], len(lines))


def rotation_profiles(rows: Sequence[Row]) -> dict[str, Profile]:
    measured = select(rows, metric="turn_error")
    models = distinct(measured, "model")
    return {model: _rotation_profile(select(measured, model=model)) for model in models}


def _rotation_profile(rows: Sequence[Row]) -> Profile:
    first = first_layer_without_equivariance(rows)
    breaking = None if first is None or may_undo_rotation(first) else first
    lines = [
        LayerLine.of([row], row.value / 2, "loses equivariance first" * (row is breaking))
        for row in rows  # the error is at most 2
    ]
    if len(lines) <= _MOST_LINES:
        return Profile(lines, len(lines))
    shown = [
        line
        for n, line in enumerate(lines)
        if n in (0, len(lines) - 1) or any(near.remark for near in lines[n - 1 : n + 2])
    ]
    return Profile(shown, len(lines))


def notable_falls(rows: Sequence[Row]) -> list[Fall]:
    """Returns the layers of one model at which similarity falls."""
    profile = select(rows, metric="signal_similarity")
    falls = map(Fall, profile, [None, *profile])
    return [fall for fall in falls if fall.size >= NOTABLE_FALL]


def breaking_layer(rows: Sequence[Row]) -> Fall | None:
    """Returns one model's largest fall of similarity that is not on purpose.

    A layer that subsamples is preferred: elsewhere a fall may only show the cost of an earlier one.
    """
    faults = [fall for fall in notable_falls(rows) if not fall.is_on_purpose]
    return max(faults, key=lambda fall: (fall.subsamples, fall.size), default=None)


def first_layer_without_equivariance(rows: Sequence[Row]) -> Row | None:
    """Returns one model's first layer whose output does not rotate with the image."""
    profile = select(rows, metric="turn_error")
    return next((row for row in profile if row.value >= _NOTABLE_ROTATION_ERROR), None)


def may_undo_rotation(row: Row) -> bool:
    """The maps of such a layer, and of those after it, are not meant to rotate with the image."""
    return row.kind == "SpatialTransformer"

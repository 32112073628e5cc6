"""The layer profiles, under shifts and under quarter turns: where a model loses equivariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfinv.report.summary import Cell, cell
from tfinv.results.row import Row, distinct, select

MOVING_LAYERS = ("SpatialTransformer", "Recenter")
"""They move the image on purpose, so the maps after them do not follow the input."""

_NOTABLE_LOSS_OF_SIMILARITY = 0.01
_NOTABLE_ROTATION_ERROR = 0.01
_MOST_LINES = 24


@dataclass(frozen=True)
class LayerLine:
    """A layer's similarity and movement or, under rotation, its error. `bar` is from 0 to 1."""

    name: str
    kind: str
    stride: float
    cells: Sequence[Cell]
    bar: float
    breaks: bool

    @classmethod
    def of(cls, rows: Sequence[Row], bar: float, breaks: bool) -> Self:
        row = rows[0]
        return cls(str(row.layer), str(row.kind), row.stride or 1, [*map(cell, rows)], bar, breaks)


@dataclass(frozen=True)
class Profile:
    """A line for every layer or, of a deep model, for its ends, its strides and its break."""

    lines: list[LayerLine]
    layer_count: int


def layer_profiles(rows: Sequence[Row]) -> dict[str, Profile]:
    measured = select(rows, metric="signal_similarity")
    return {model: _profile(select(rows, model=model)) for model in distinct(measured, "model")}


def _profile(rows: Sequence[Row]) -> Profile:
    breaking, _ = breaking_layer(rows) or (None, None)
    lines = [
        LayerLine.of([row, movement], max(row.value, 0), row is breaking)
        for row, movement in zip(
            select(rows, metric="signal_similarity"),
            select(rows, metric="signal_movement"),
            strict=True,
        )
    ]
    if len(lines) <= _MOST_LINES:
        return Profile(lines, len(lines))
    steps = [
        n for n in range(1, len(lines)) if lines[n].stride > lines[n - 1].stride or lines[n].breaks
    ]
    shown = sorted({0, len(lines) - 1, *steps, *(n - 1 for n in steps)})
    return Profile([lines[n] for n in shown], len(lines))


def rotation_profiles(rows: Sequence[Row]) -> dict[str, Profile]:
    measured = select(rows, metric="turn_error")
    models = distinct(measured, "model")
    return {model: _rotation_profile(select(measured, model=model)) for model in models}


def _rotation_profile(rows: Sequence[Row]) -> Profile:
    breaking = first_layer_without_equivariance(rows)
    lines = [
        LayerLine.of([row], row.value / 2, row is breaking)
        for row in rows  # the error is at most 2
    ]
    if len(lines) <= _MOST_LINES:
        return Profile(lines, len(lines))
    shown = [
        line
        for n, line in enumerate(lines)
        if n in (0, len(lines) - 1) or any(near.breaks for near in lines[n - 1 : n + 2])
    ]
    return Profile(shown, len(lines))


def breaking_layer(rows: Sequence[Row]) -> tuple[Row, Row | None] | None:
    """Returns one model's layer where similarity falls most, and the layer before it.

    A layer that strides or moves the image is preferred: elsewhere a fall only shows the cost of
    an earlier one.
    """
    profile = select(rows, metric="signal_similarity")
    steps = list(zip(profile, [None, *profile], strict=False))

    def loss(step: tuple[Row, Row | None]) -> float:
        return (step[1].value if step[1] else 1) - step[0].value

    notable = [step for step in steps if loss(step) >= _NOTABLE_LOSS_OF_SIMILARITY]
    causes = [step for step in notable if strides(*step) or step[0].kind in MOVING_LAYERS]
    return max(causes or notable, key=loss, default=None)


def first_layer_without_equivariance(rows: Sequence[Row]) -> Row | None:
    """Returns one model's first layer whose output does not rotate with the image."""
    profile = select(rows, metric="turn_error")
    return next((row for row in profile if row.value >= _NOTABLE_ROTATION_ERROR), None)


def strides(row: Row, before: Row | None) -> bool:
    return (row.stride or 1) > ((before and before.stride) or 1)

"""The layer profiles, of shifts and of turns, as tables for the terminal and the page."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfinv.report.summary import Cell, cell
from tfinv.report.weakness import breaking_layer, first_unturned_layer
from tfinv.results.row import Row, distinct, select

_MOST_LINES = 24


@dataclass(frozen=True)
class LayerLine:
    name: str
    kind: str
    stride: float
    similarity: Cell
    movement: Cell
    bar: float
    breaks: bool


@dataclass(frozen=True)
class Profile:
    """`lines` has every layer or, of a deep model, those around each change of stride."""

    lines: list[LayerLine]
    layer_count: int


def layer_profiles(rows: Sequence[Row]) -> dict[str, Profile]:
    measured = select(rows, metric="signal_similarity")
    return {model: _profile(select(rows, model=model)) for model in distinct(measured, "model")}


def _profile(rows: Sequence[Row]) -> Profile:
    breaking = breaking_layer(rows)
    lines = [
        LayerLine(
            str(row.layer),
            str(row.kind),
            row.stride or 1,
            cell(row),
            cell(movement),
            max(row.value, 0),
            breaking is not None and row is breaking[0],
        )
        for row, movement in zip(
            select(rows, metric="signal_similarity"),
            select(rows, metric="signal_movement"),
            strict=True,
        )
    ]
    if len(lines) <= _MOST_LINES:
        return Profile(lines, len(lines))
    turns = [
        n for n in range(1, len(lines)) if lines[n].stride > lines[n - 1].stride or lines[n].breaks
    ]
    shown = sorted({0, len(lines) - 1, *turns, *(n - 1 for n in turns)})
    return Profile([lines[n] for n in shown], len(lines))


@dataclass(frozen=True)
class TurnLine:
    name: str
    kind: str
    error: Cell
    bar: float
    breaks: bool


@dataclass(frozen=True)
class TurnProfile:
    """`lines` has every layer or, of a deep model, its ends and the layers around the break."""

    lines: list[TurnLine]
    layer_count: int


def turn_profiles(rows: Sequence[Row]) -> dict[str, TurnProfile]:
    measured = select(rows, metric="turn_error")
    models = distinct(measured, "model")
    return {model: _turn_profile(select(measured, model=model)) for model in models}


def _turn_profile(rows: Sequence[Row]) -> TurnProfile:
    breaking = first_unturned_layer(rows)
    lines = [
        TurnLine(str(row.layer), str(row.kind), cell(row), row.value / 2, row is breaking)
        for row in rows  # the error is at most 2
    ]
    if len(lines) <= _MOST_LINES:
        return TurnProfile(lines, len(lines))
    shown = [
        line
        for n, line in enumerate(lines)
        if n in (0, len(lines) - 1) or any(near.breaks for near in lines[n - 1 : n + 2])
    ]
    return TurnProfile(shown, len(lines))

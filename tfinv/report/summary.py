"""The headline figures of a results table, worded once for the terminal and the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Row: TypeAlias = Mapping[str, Any]

METRIC_NAMES = {"accuracy": "Accuracy", "ptop1": "PTop1", "mcs": "MCS", "error": "Error"}
_CONDITIONS = {
    "none": "Untransformed",
    "translate": "Shift to {:g} px",
    "rotate": "Rotate to {:g}°",
    "upscale": "Enlarge to {:g}x",
    "downscale": "Shrink to {:g}x",
    "gti": "GTI",
}


@dataclass(frozen=True)
class Cell:
    """A figure as text: `value` has the standard error over seeds, if there are several."""

    value: str
    interval: str


@dataclass(frozen=True)
class Section:
    """One transform at the end of its curve: cells by model, then by metric."""

    title: str
    cells: dict[str, dict[str, Cell]]


@dataclass(frozen=True)
class Summary:
    metrics: list[str]
    sections: list[Section]
    footnotes: list[str]


def summarise(rows: Sequence[Row]) -> Summary:
    rows = [_as_error(row) if row["transform"] == "gti" else row for row in rows]
    marks = _output_marks(rows)
    sections = []
    for transform in distinct(rows, "transform"):
        curve = [row for row in rows if row["transform"] == transform]
        end = (min if transform == "downscale" else max)(row["range"] for row in curve)
        cells: dict[str, dict[str, Cell]] = {}
        for row in curve:
            if row["range"] == end:
                mark = marks.get(row["output"], "") if row["metric"] == "mcs" else ""
                cells.setdefault(row["model"], {})[row["metric"]] = _cell(row, mark)
        sections.append(Section(_CONDITIONS[transform].format(end), cells))
    metrics = [metric for metric in METRIC_NAMES if metric in distinct(rows, "metric")]
    return Summary(metrics, sections, _footnotes(rows, marks))


def distinct(rows: Sequence[Row], key: str) -> list[Any]:
    """Returns a column's values, once each, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def _as_error(row: Row) -> Row:
    flipped = {
        "value": 1 - row["value"],
        "ci_low": 1 - row["ci_high"],
        "ci_high": 1 - row["ci_low"],
    }
    return {**row, "metric": "error", **flipped}


def _cell(row: Row, mark: str) -> Cell:
    factor, digits, unit = (1, 3, "") if row["metric"] == "mcs" else (100, 2, "%")
    value, low, high = (
        f"{factor * row[key]:z.{digits}f}" for key in ("value", "ci_low", "ci_high")
    )
    spread = "" if row["se"] is None else f" ±{factor * row['se']:.{digits}f}"
    return Cell(f"{value}{unit}{spread}{mark}", f"{low} to {high}{unit}")


def _output_marks(rows: Sequence[Row]) -> dict[str, str]:
    kinds = distinct([row for row in rows if row["metric"] == "mcs"], "output")
    return {
        kind: mark for kind, mark in (("lengths", "*"), ("probabilities", "†")) if kind in kinds
    }


def _footnotes(rows: Sequence[Row], marks: Mapping[str, str]) -> list[str]:
    notes = []
    counts = {row["metric"]: row["n"] for row in rows}
    if "ptop1" in counts:
        notes.append(
            f"Accuracy is over {counts['accuracy']:,} images. PTop1 (how often the top class "
            "changes; lower is better) and MCS (how alike the scores stay; higher is better) are "
            f"over the {counts['ptop1']:,} that every model gets right untransformed."
        )
    notes += [
        f"{mark} MCS of {'capsule lengths' if kind == 'lengths' else kind}, which cannot go below "
        "0: compare it only with its own kind."
        for kind, mark in marks.items()
    ]
    seeds = {row["model"]: row["seeds"] for row in rows if row["seeds"] > 1}
    if seeds:
        listed = ", ".join(f"{count} of {name}" for name, count in seeds.items())
        notes.append(f"± is the standard error over seeds ({listed}).")
    return notes

"""The headline figures of a results table, worded once for the terminal and the page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tfinv.report.table import Row, at_curve_ends, distinct, overall, select

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "ptop1": "PTop1",
    "mcs": "MCS",
    "consistency": "Consistency",
    "worst_accuracy": "Worst case",
    "error": "Error",
}
_CONDITIONS = {
    "none": "Untransformed",
    "translate": "Shift to {:g} px",
    "rotate": "Rotate to {:g}°",
    "upscale": "Enlarge to {:g}x",
    "downscale": "Shrink to {:g}x",
    "mixed": "All at once",
    "gti": "GTI",
}
_MEANINGS = {
    "accuracy": "Accuracy is over {:,} images.",
    "ptop1": "PTop1 is how often the top class changes, and MCS how alike the scores stay, over "
    "the {:,} images{}.",
    "consistency": "Consistency is how often two random transforms get the same answer.",
    "worst_accuracy": "Worst case is the share of {:,} images right on a whole grid of transforms.",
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
    rows = [as_error(row) if row["transform"] == "gti" else row for row in overall(rows)]
    table = tabulate(rows, lambda row: row["model"])
    return Summary(table.metrics, table.sections, _footnotes(rows))


def tabulate(rows: Sequence[Row], line_of: Callable[[Row], str]) -> Summary:
    """Returns the ends of the curves, with a line for each name that `line_of` gives."""
    rows = at_curve_ends([row for row in rows if row["metric"] in METRIC_NAMES])
    marks = _output_marks(rows)
    sections: dict[str, Section] = {}
    for row in rows:
        section = sections.setdefault(row["transform"], Section(condition(row), {}))
        mark = marks.get(row["output"], "") if row["metric"] == "mcs" else ""
        section.cells.setdefault(line_of(row), {})[row["metric"]] = cell(row, mark)
    metrics = [metric for metric in METRIC_NAMES if metric in distinct(rows, "metric")]
    return Summary(metrics, list(sections.values()), [])


def condition(row: Row) -> str:
    """Names a row's transform and range, and its edges unless they are Mouton's."""
    how = [
        row[key]
        for key in ("edge", "interpolation")
        if row.get(key, "zeros") not in ("zeros", "nearest")
    ]
    return _CONDITIONS[row["transform"]].format(row["range"]) + (
        f" ({', '.join(how)})" if how else ""
    )


def cell(row: Row, mark: str = "") -> Cell:
    is_share = row["metric"] not in (
        "mcs",
        "signal_similarity",
        "signal_movement",
        "local_homogeneity",
    )
    factor, digits, unit = (100, 2, "%") if is_share else (1, 3, "")
    value, low, high = (
        f"{factor * row[key]:z.{digits}f}" for key in ("value", "ci_low", "ci_high")
    )
    spread = "" if row["se"] is None else f" ±{factor * row['se']:.{digits}f}"
    return Cell(f"{value}{unit}{spread}{mark}", f"{low} to {high}{unit}")


def as_error(row: Row) -> Row:
    flipped = {
        "value": 1 - row["value"],
        "ci_low": 1 - row["ci_high"],
        "ci_high": 1 - row["ci_low"],
    }
    return {**row, "metric": "error", **flipped}


def _output_marks(rows: Sequence[Row]) -> Mapping[str, str]:
    kinds = distinct(select(rows, metric="mcs"), "output")
    return {
        kind: mark for kind, mark in (("lengths", "*"), ("probabilities", "†")) if kind in kinds
    }


def _footnotes(rows: Sequence[Row]) -> list[str]:
    counts = {row["metric"]: row["n"] for row in rows}
    which = " that every model gets right untransformed" if "accuracy" in counts else ""
    meanings = [text.format(counts[key], which) for key, text in _MEANINGS.items() if key in counts]
    notes = [" ".join(meanings)] if meanings else []
    notes += [
        f"{mark} MCS of {'capsule lengths' if kind == 'lengths' else kind}, which cannot go below "
        "0: compare it only with its own kind."
        for kind, mark in _output_marks(rows).items()
    ]
    if seeds := {row["model"]: row["seeds"] for row in rows if row["seeds"] > 1}:
        listed = ", ".join(f"{count} of {name}" for name, count in seeds.items())
        sizes = {row["seeds"] for row in rows}
        over = f"{min(sizes)} seeds" if len(sizes) == 1 else f"seeds ({listed})"
        notes.append(f"± is the standard error over {over}.")
    return notes

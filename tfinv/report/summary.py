"""The headline figures of results, as tables of text with their footnotes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tfinv.results.metrics import METRICS, metric_named
from tfinv.results.row import Row, at_curve_ends, distinct, overall, select
from tfinv.results.selector import as_error
from tfinv.results.wording import listed, on_groups, on_worst_cases
from tfinv.transforms.table import words_of

_HEADLINES = [name for name, metric in METRICS.items() if metric.is_headline]


@dataclass(frozen=True)
class Scale:
    """How a metric's figures are written in a table. `gap_unit` follows a difference of two."""

    factor: int
    digits: int
    unit: str
    gap_unit: str

    def number(self, value: float, sign: str = "") -> str:
        return f"{self.factor * value:{sign}z.{self.digits}f}"

    def figure(self, value: float, spread: float | None = None) -> str:
        beside = "" if spread is None else f" ±{self.number(spread)}"
        return f"{self.number(value)}{self.unit}{beside}"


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
    """A table with a column for each metric."""

    metrics: list[str]
    sections: list[Section]
    footnotes: list[str]


def summarise(rows: Sequence[Row], is_audit: bool = False) -> Summary:
    """An audit measures each model on its own images, and the footnotes say so."""
    rows = [as_error(row) if row.transform == "gti" else row for row in overall(rows)]
    rows = select(rows, apart=None)
    table = tabulate(rows, lambda row: row.model)
    return Summary(table.metrics, table.sections, _footnotes(rows, is_audit))


def summarise_apart(rows: Sequence[Row]) -> Summary:
    """Returns the transforms that are not judged, whose images may be fewer than the others'."""
    rows = select(overall(rows), apart=True)
    table = tabulate(rows, lambda row: row.model)
    return Summary(table.metrics, table.sections, _on_fewer_images(rows))


def _on_fewer_images(rows: Sequence[Row]) -> list[str]:
    fewer = [row for row in select(rows, metric="accuracy") if row.untransformed is not None]
    return [
        f"{listed((words_of(row.transform).condition.format(row.range) for row in own), 9)}: over "
        f"{own[0].n:,} of the images, of which {model} gets {own[0].untransformed:.1%} right "
        "untransformed."
        for model in distinct(fewer, "model")
        if (own := select(fewer, model=model))
    ]


def tabulate(rows: Sequence[Row], line_of: Callable[[Row], str]) -> Summary:
    """Returns the ends of the curves, with a line for each name that `line_of` gives."""
    rows = at_curve_ends([row for row in rows if row.metric in _HEADLINES])
    marks = _output_marks(rows)
    sections: dict[str, Section] = {}
    for row in rows:
        section = sections.setdefault(row.transform, Section(row.condition, {}))
        mark = marks.get(str(row.output), "") if METRICS[row.metric].depends_on_output else ""
        section.cells.setdefault(line_of(row), {})[row.metric] = cell(row, mark)
    metrics = [metric for metric in _HEADLINES if metric in distinct(rows, "metric")]
    return Summary(metrics, list(sections.values()), [])


def scale_of(metric: str) -> Scale:
    return Scale(100, 2, "%", " points") if metric_named(metric).is_share else Scale(1, 3, "", "")


def cell(row: Row, mark: str = "") -> Cell:
    scale = scale_of(row.metric)
    if row.against:
        scale = replace(scale, unit=scale.gap_unit)
    has_none = row.transform == "gti" and row.ci_low == row.ci_high and row.seeds == 1
    interval = (
        "needs more seeds"
        if has_none
        else f"{scale.number(row.ci_low)} to {scale.figure(row.ci_high)}"
    )
    return Cell(scale.figure(row.value, row.se) + mark, interval)


def _output_marks(rows: Sequence[Row]) -> Mapping[str, str]:
    kinds = distinct(select(rows, metric="mcs"), "output")
    return {
        kind: mark for kind, mark in (("lengths", "*"), ("probabilities", "†")) if kind in kinds
    }


def _footnotes(rows: Sequence[Row], is_audit: bool) -> list[str]:
    notes = []
    has_labels = bool(select(rows, metric="accuracy"))
    for name in _HEADLINES:
        if counts := sorted(distinct(select(rows, metric=name), "n")):
            metric = METRICS[name]
            over = " to ".join({f"{n:,}": 0 for n in (counts[0], counts[-1])})
            which = f" that {'the' if is_audit else 'every'} model gets right untransformed"
            which = which if has_labels and metric.over == "shared" else ""
            which += ", each class counting alike" * (
                is_audit and metric.is_compared and has_labels
            )
            notes.append(f"{metric.title} is {metric.meaning}, over {over} images{which}.")
    notes += [
        f"With each class as common as it is in the data, {row.model} gets {row.value:.1%} right."
        for row in select(rows, metric="accuracy_by_image")
    ]
    if select(rows, transform="gti"):
        notes.append(
            "GTI is the test of global translational invariance. Its error is the mean over every "
            "position of one image of each class. The images are fixed, not a sample, so an "
            "interval needs several seeds."
        )
    notes += _on_fewer_images(rows)
    notes += on_groups(rows)
    notes += on_worst_cases(rows)
    notes += [
        f"{mark} MCS of {'capsule lengths' if kind == 'lengths' else kind}, which cannot go below "
        "0: compare it only with its own kind."
        for kind, mark in _output_marks(rows).items()
    ]
    if seeds := {row.model: row.seeds for row in rows if row.seeds > 1}:
        counted = ", ".join(f"{count} of {name}" for name, count in seeds.items())
        sizes = {row.seeds for row in rows}
        over = f"{min(sizes)} seeds" if len(sizes) == 1 else f"seeds ({counted})"
        notes.append(f"± is the standard error over {over}.")
    return notes

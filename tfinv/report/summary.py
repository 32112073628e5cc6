"""The headline figures of results, as tables of text with their footnotes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tfinv.results.metrics import METRICS, metric_named
from tfinv.results.row import Row, at_curve_ends, distinct, overall, select
from tfinv.results.selector import as_error
from tfinv.results.verdicts import fragile_from, is_judged, is_main
from tfinv.results.wording import digits_of, listed, on_groups, on_worst_cases
from tfinv.tasks.task import Task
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
    """A figure as text: `value` has the standard error over seeds, if there are several.

    Attributes:
        floor: Of the main metric of masks and boxes, if interpolation gives it one.
        line: Likewise, if it is judged: the value from which it is fragile.
    """

    value: str
    interval: str
    floor: str = ""
    line: str = ""

    @property
    def limits(self) -> str:
        words = {"floor": self.floor, "fragile from": self.line}
        return ", ".join(f"{name} {text}" for name, text in words.items() if text)


@dataclass(frozen=True)
class Section:
    """One transform at the end of its curve: cells by model, then by metric."""

    title: str
    cells: dict[str, dict[str, Cell]]


@dataclass(frozen=True)
class Summary:
    """A table of models of one task, with a column for each metric."""

    metrics: list[str]
    titles: list[str]
    sections: list[Section]
    footnotes: list[str]


def summarise(rows: Sequence[Row], is_audit: bool = False) -> Summary:
    """An audit measures each model on its own images, and the footnotes say so."""
    rows = [as_error(row) if row.transform == "gti" else row for row in overall(rows)]
    rows = select(rows, apart=None)
    return replace(tabulate(rows, lambda row: row.model), footnotes=_footnotes(rows, is_audit))


def summarise_apart(rows: Sequence[Row]) -> Summary:
    """Returns the transforms that are not judged, whose images may be fewer than the others'."""
    rows = select(overall(rows), apart=True)
    return replace(tabulate(rows, lambda row: row.model), footnotes=_on_fewer_images(rows))


def on_the_line(row: Row) -> str:
    """Says from where the main metric of a row's task counts as fragile."""
    line = metric_named(row.metric, row.output).fragile_from
    if not row.task.moves_with_image:
        return f"From {line:.0%} on, that counts as fragile."
    of = " of the area outside each image's commonest class" * row.task.has_pixels
    return (
        f"It counts as fragile from {line:.0%}{of}, on top of any floor, which is what "
        "interpolation alone changes."
    )


def over_images(rows: Sequence[Row]) -> str:
    """Returns "over 20 to 30 images"."""
    counts = sorted(distinct(rows, "n"))
    return f"over {' to '.join({f'{n:,}': 0 for n in (counts[0], counts[-1])})} images"


def _headlines(task: Task) -> list[str]:
    return _HEADLINES if task.classifies else list(task.metrics)


def _on_fewer_images(rows: Sequence[Row]) -> list[str]:
    if rows and not rows[0].task.classifies:
        apart = list(filter(is_main, select(rows, apart=True)))
        return [f"The {rows[0].task.counted} are counted {over_images(apart)}."] if apart else []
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
    headlines = _headlines(rows[0].task) if rows else []
    rows = at_curve_ends([row for row in rows if row.metric in headlines])
    marks = _output_marks(rows)
    sections: dict[tuple[str, float], Section] = {}
    for row in rows:
        section = sections.setdefault((row.transform, row.range), Section(row.condition, {}))
        mark = marks.get(str(row.output), "") if METRICS[row.metric].depends_on_output else ""
        section.cells.setdefault(line_of(row), {})[row.metric] = cell(row, mark)
    metrics = [metric for metric in headlines if metric in distinct(rows, "metric")]
    titles = [metric_named(metric, rows[0].output).title for metric in metrics]
    return Summary(metrics, titles, list(sections.values()), [])


def scale_of(metric: str) -> Scale:
    if metric == "jitter":
        return Scale(1, 2, " px", " px")
    return Scale(100, 2, "%", " points") if metric_named(metric).is_share else Scale(1, 3, "", "")


def cell(row: Row, mark: str = "", digits: int = 2) -> Cell:
    """A share has at least so many `digits` after the point."""
    scale = scale_of(row.metric)
    if metric_named(row.metric).is_share:
        scale = replace(scale, digits=max(digits, digits_of(row)))
    if row.against:
        scale = replace(scale, unit=scale.gap_unit)
    has_none = row.transform == "gti" and row.ci_low == row.ci_high and row.seeds == 1
    interval = (
        "needs more seeds"
        if has_none
        else f"{scale.number(row.ci_low)} to {scale.figure(row.ci_high)}"
    )
    has_limits = is_main(row) and row.floor is not None
    floor = scale.figure(row.floor) if has_limits and row.floor else ""
    is_held = has_limits and is_judged(row) and not row.resizer
    line = scale.figure(fragile_from(row)) if is_held else ""
    return Cell(scale.figure(row.value, row.se) + mark, interval, floor, line)


def _output_marks(rows: Sequence[Row]) -> Mapping[str, str]:
    kinds = distinct(select(rows, metric="mcs"), "output")
    return {
        kind: mark for kind, mark in (("lengths", "*"), ("probabilities", "†")) if kind in kinds
    }


def _footnotes(rows: Sequence[Row], is_audit: bool) -> list[str]:
    notes = []
    has_labels = bool(select(rows, metric="accuracy"))
    classifies = not rows or rows[0].task.classifies
    for name in _headlines(rows[0].task) if rows else ():
        if own := select(rows, metric=name):
            metric = metric_named(name, own[0].output)
            which = f" that {'the' if is_audit else 'every'} model gets right untransformed"
            which = which if has_labels and metric.over == "shared" else ""
            which += ", each class counting alike" * (
                classifies and is_audit and metric.is_compared and has_labels
            )
            notes.append(f"{metric.title} is {metric.meaning}, {over_images(own)}{which}.")
            if is_main(own[0]) and not classifies:
                notes[-1] += f" {on_the_line(own[0])}"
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

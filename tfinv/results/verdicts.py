"""The verdict on a model, which the terminal, pages, advice, checks and exit code all read."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfinv.results.metrics import METRICS, metric_named
from tfinv.results.record import Doubt, Record, VerdictWord
from tfinv.results.row import Row, array_name, distinct, overall, select
from tfinv.tasks.table import task_of
from tfinv.transforms.table import is_one_transform


@dataclass(frozen=True)
class Verdict:
    """What is concluded of one model.

    A classifier is fragile if some transform changes its prediction on 5% of the images or more.
    Each other task has its own line, which lies above any floor.

    Attributes:
        weakest: The highest main metric along each curve that it is judged by, the highest first.
        doubt: The reason, if the verdict is none.
    """

    word: VerdictWord
    weakest: Sequence[Row] = ()
    doubt: Doubt | None = None

    @property
    def is_sure(self) -> bool:
        """Whether the intervals, too, lie on that side of the line."""
        if self.word == "fragile":
            return any(row.ci_low >= fragile_from(row) for row in self.weakest)
        return all(row.ci_high < fragile_from(row) for row in self.weakest)


def judge(rows: Sequence[Row], record: Record) -> dict[str, Verdict]:
    """Judges each model. A sound one that was not measured under any transform is left out."""
    found = {}
    for model in distinct(overall(rows), "model"):
        own = select(overall(rows), model=model)
        doubt = record.doubts.get(array_name(own[0].experiment or "", model))
        if verdict := _verdict(own, doubt, record):
            found[model] = verdict
    if not record.study:  # a detector that finds nothing has no row
        doubted = record.doubts.keys() - found.keys()
        found |= {model: Verdict("none", doubt=record.doubts[model]) for model in sorted(doubted)}
    return found


def is_judged(row: Row) -> bool:
    return is_one_transform(row.transform) and not row.apart


def is_main(row: Row) -> bool:
    """Tells whether a row has the metric that its model's task is judged by, such as PTop1."""
    return row.metric in METRICS and METRICS[row.metric].fragile_from is not None


def fragile_from(row: Row) -> float:
    """Returns the line between stable and fragile, for a row of a main metric."""
    line = metric_named(row.metric, row.output).fragile_from if row.line is None else row.line
    return (line or 0) + (row.floor or 0)


def excess(row: Row) -> float:
    """Returns how much of a main metric is more than interpolation alone gives."""
    return row.value - (row.floor or 0)


def fewest_images(row: Row) -> int:
    """Returns how many a figure must rest on, to give a verdict or a finding."""
    return task_of(row.output).fewest_images


def is_fragile(row: Row) -> bool:
    return (
        is_main(row)
        and row.value > 0
        and row.value >= fragile_from(row)
        and row.n >= fewest_images(row)
    )


def _verdict(rows: Sequence[Row], doubt: Doubt | None, record: Record) -> Verdict | None:
    if doubt:
        return Verdict("none", doubt=doubt)
    name = rows[0].model
    remedy = f"Give more {'minutes' if record.out_of_time else 'images'}."
    judged = list(filter(is_judged, rows))
    changes = list(filter(is_main, judged))
    if judged and (count := max((row.n for row in changes), default=0)) < fewest_images(rows[0]):
        is_shared = select(rows, metric="accuracy") and not select(rows, metric="changed")
        which = " that are classified rightly" if is_shared else ""
        finding = (
            f"There are too few images to judge {name} by: its figures rest on {count:,}{which}, "
            f"and {fewest_images(rows[0])} are needed."
        )
        return Verdict("none", doubt=Doubt("few images", finding, remedy))
    highest = (
        max(reversed(select(changes, transform=transform)), key=excess)
        for transform in distinct(changes, "transform")
    )
    weakest = sorted(highest, key=lambda row: (not is_fragile(row), -excess(row)))
    verdict = Verdict("fragile" if weakest and is_fragile(weakest[0]) else "stable", weakest)
    if record.partial and verdict.word == "stable":
        finding = f"The measurement of {name} was interrupted."
        return Verdict("none", doubt=Doubt("interrupted", finding, "Let it run to its end."))
    if record.out_of_time and not verdict.is_sure:  # or the clock would decide
        finding = f"The minutes ran out before the intervals could show if {name} is stable."
        return Verdict("none", doubt=Doubt("out of time", finding, remedy))
    return verdict if weakest else None

"""The verdict on a model, which the terminal, pages, advice, checks and exit code all read."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfinv.results.metrics import METRICS
from tfinv.results.record import Doubt, Record, VerdictWord
from tfinv.results.row import Row, array_name, distinct, overall, select
from tfinv.transforms.table import is_one_transform

FEWEST_IMAGES = 30
"""A figure over fewer gives no verdict and no finding."""


@dataclass(frozen=True)
class Verdict:
    """What is concluded of one model.

    A classifier is fragile if some transform changes its prediction on 5% of the images or more.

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
    return found


def is_judged(row: Row) -> bool:
    return is_one_transform(row.transform) and not row.apart


def is_main(row: Row) -> bool:
    """Tells whether a row has the metric that its model's task is judged by, such as PTop1."""
    return row.metric in METRICS and METRICS[row.metric].fragile_from is not None


def fragile_from(row: Row) -> float:
    """Returns the line between stable and fragile, for a row of a main metric."""
    return METRICS[row.metric].fragile_from or 0


def is_fragile(row: Row) -> bool:
    return is_main(row) and row.value >= fragile_from(row) and row.n >= FEWEST_IMAGES


def _verdict(rows: Sequence[Row], doubt: Doubt | None, record: Record) -> Verdict | None:
    if doubt:
        return Verdict("none", doubt=doubt)
    name = rows[0].model
    remedy = f"Give more {'minutes' if record.out_of_time else 'images'}."
    judged = list(filter(is_judged, rows))
    changes = list(filter(is_main, judged))
    if judged and (count := max((row.n for row in changes), default=0)) < FEWEST_IMAGES:
        which = " that are classified rightly" if select(rows, metric="accuracy") else ""
        finding = (
            f"There are too few images to judge {name} by: its figures rest on {count:,}{which}, "
            f"and {FEWEST_IMAGES} are needed."
        )
        return Verdict("none", doubt=Doubt("few images", finding, remedy))
    highest = (
        max(reversed(select(changes, transform=transform)), key=lambda row: row.value)
        for transform in distinct(changes, "transform")
    )
    weakest = sorted(highest, key=lambda row: -row.value)
    verdict = Verdict("fragile" if weakest and is_fragile(weakest[0]) else "stable", weakest)
    if record.partial and verdict.word == "stable":
        finding = f"The measurement of {name} was interrupted."
        return Verdict("none", doubt=Doubt("interrupted", finding, "Let it run to its end."))
    if record.out_of_time and not verdict.is_sure:  # or the clock would decide
        finding = f"The minutes ran out before the intervals could show if {name} is stable."
        return Verdict("none", doubt=Doubt("out of time", finding, remedy))
    return verdict if weakest else None

"""The verdict on a model, which the terminal, pages, advice, checks and exit code all read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tfinv.results.row import Row, array_name, distinct, overall, select
from tfinv.transforms.table import TRANSFORMS

FRAGILE_PTOP1 = 0.05
FEWEST_IMAGES = 30
"""A figure over fewer gives no verdict and no finding."""

_NOTE_ON_CHANCE = re.compile(r"The accuracy of (?P<model>.+), [\d.]+%, is at or near chance")


@dataclass(frozen=True)
class Doubt:
    """Why a model gets no verdict. `about["doubts"]` holds one for each such model.

    Attributes:
        cause: A few words for a program to go by, such as `"wrongly fed"`.
        finding: What was seen, in sentences.
        remedy: What to do about it.
        options: Those with which to run the command again, if any would help.
    """

    cause: str
    finding: str
    remedy: str
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def in_full(self) -> str:
        return f"{self.finding} {self.remedy}"


@dataclass(frozen=True)
class Verdict:
    """A model is fragile if some transform changes its answer on 5% of the images or more.

    Attributes:
        weakest: The highest PTop1 along each curve that it is judged by, the highest first.
        doubt: The reason, if the verdict is none.
    """

    word: Literal["fragile", "stable", "none"]
    weakest: Sequence[Row] = ()
    doubt: Doubt | None = None

    @property
    def is_sure(self) -> bool:
        """Whether the intervals, too, lie on that side of the line."""
        if self.word == "fragile":
            return any(row.ci_low >= FRAGILE_PTOP1 for row in self.weakest)
        return all(row.ci_high < FRAGILE_PTOP1 for row in self.weakest)


def verdicts(rows: Sequence[Row], about: Mapping[str, Any]) -> dict[str, Verdict]:
    """Judges each model. A sound one that was not measured under any transform is left out."""
    found = {}
    for model in distinct(overall(rows), "model"):
        own = select(overall(rows), model=model)
        stored = about.get("doubts", {}).get(array_name(own[0].experiment or "", model))
        if verdict := _verdict(own, stored and Doubt(**stored), about.get("partial", False)):
            found[model] = verdict
    return found


def with_stored_doubts(about: dict[str, Any]) -> dict[str, Any]:
    """Migrates results that were stored before there were verdicts, and had only a note."""
    if "verdict" in about or "doubts" in about:
        return about
    found = filter(None, map(_NOTE_ON_CHANCE.match, about.get("notes", ())))
    doubts = {
        note["model"]: asdict(Doubt("at chance", f"{note[0]}.", "Measure it again."))
        for note in found
    }
    return {**about, "doubts": doubts} if doubts else about


def is_judged(row: Row) -> bool:
    return row.transform in TRANSFORMS and not row.apart


def is_fragile(row: Row) -> bool:
    return row.metric == "ptop1" and row.value >= FRAGILE_PTOP1 and row.n >= FEWEST_IMAGES


def _verdict(rows: Sequence[Row], doubt: Doubt | None, is_partial: bool) -> Verdict | None:
    if doubt:
        return Verdict("none", doubt=doubt)
    name, judged = rows[0].model, list(filter(is_judged, rows))
    changes = select(judged, metric="ptop1")
    if judged and (count := max((row.n for row in changes), default=0)) < FEWEST_IMAGES:
        which = " that are classified rightly" if select(rows, metric="accuracy") else ""
        finding = (
            f"There are too few images to judge {name} by: its figures rest on {count:,}{which}, "
            f"and {FEWEST_IMAGES} are needed."
        )
        return Verdict("none", doubt=Doubt("few images", finding, "Give more images."))
    highest = (
        max(reversed(select(changes, transform=transform)), key=lambda row: row.value)
        for transform in distinct(changes, "transform")
    )
    weakest = sorted(highest, key=lambda row: -row.value)
    if weakest and is_fragile(weakest[0]):
        return Verdict("fragile", weakest)
    if is_partial:
        finding = f"The measurement of {name} was interrupted."
        return Verdict("none", doubt=Doubt("interrupted", finding, "Let it run to its end."))
    return Verdict("stable", weakest) if weakest else None

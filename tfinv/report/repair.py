"""A repair in words and tables, made once for the terminal and the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from tfinv.options import checked
from tfinv.report.wording import done
from tfinv.results.attempts import AFTER, BEFORE, Attempt, RepairRecord
from tfinv.results.metrics import METRICS
from tfinv.results.row import Row, overall, select
from tfinv.transforms.kinds import WORDS

_SHOWN = {
    "accuracy": "Right",
    "ptop1": "Answer changes",
    "worst_accuracy": "Right under every one",
}


class Line(NamedTuple):
    """One figure before and after. `change` is in points, and `is_better` None for a tie."""

    images: str
    figure: str
    before: str
    after: str
    change: str
    interval: str
    is_better: bool | None


class Tried(NamedTuple):
    words: str
    flips: str
    accuracy: str
    cost: str
    outcome: str


@dataclass(frozen=True)
class RepairSummary:
    verdict: str
    lines: Sequence[Line]
    tried: Sequence[Tried]
    footnotes: Sequence[str]
    method: str

    @classmethod
    def of(cls, rows: Sequence[Row], about: Mapping[str, Any]) -> Self:
        record: RepairRecord = checked(None, about["repair"], RepairRecord)
        before = [row for row in select(overall(rows), model=BEFORE) if _is_shown(row)]
        original = Attempt("The original", "", record.original_flips, 0, 1)
        counts = {part: f"{count:,}" for part, count in record.images.items()}
        return cls(
            _verdict(record, rows),
            [_line(row, rows) for row in before],
            list(map(_tried, [original, *record.attempts])),
            _footnotes(before, record),
            f"Remedies learned from {counts['training']} images, and were compared on "
            f"{counts['validation']} others. Flips are the share of those whose answer changes "
            "under all the transforms at once. Cost is the time that inference takes.",
        )


def _is_shown(row: Row) -> bool:
    return row.metric in _SHOWN and (row.metric != "accuracy" or row.transform == "none")


def _counterpart(row: Row, rows: Sequence[Row], suffix: str = "") -> Row | None:
    found = select(rows, model=AFTER, transform=row.transform, metric=row.metric + suffix)
    return found[0] if found else None


def _line(before: Row, rows: Sequence[Row]) -> Line:
    after, gap = _counterpart(before, rows), _counterpart(before, rows, "_difference")
    is_better = None
    if gap and gap.differs:
        is_better = (gap.value > 0) == (METRICS[before.metric].better == "higher")
    return Line(
        WORDS[before.transform].condition.format(before.range),
        _SHOWN[before.metric],
        f"{before.value:.1%}",
        f"{after.value:.1%}" if after else "",
        f"{100 * gap.value:+z.1f}" if gap else "",
        f"{100 * gap.ci_low:+z.1f} to {100 * gap.ci_high:+z.1f}" if gap else "",
        is_better,
    )


def _verdict(record: RepairRecord, rows: Sequence[Row]) -> str:
    if (kept := record.kept) is None:
        if not record.original_flips:
            return f"{record.model} flipped on no validation image, so it is left as it is."
        cause = "before Ctrl-C" if record.was_interrupted else "within the limits"
        return f"No remedy helped {record.model} {cause}, so no model was made."
    sentences = [f"{record.model} is repaired by {kept.words.lower().partition(' (')[0]}."]
    for before in select(overall(rows), model=BEFORE, metric="ptop1")[-1:]:
        if after := _counterpart(before, rows):
            gap = _counterpart(before, rows, "_difference")
            doubt = "" if gap and gap.differs else ", a change that may be chance"
            how = (
                "moved in all the table's ways at once"
                if before.transform == "mixed"
                else done(before)
            )
            sentences.append(
                f"On test images that are {how}, its answer changed {before.value:.1%} of the time "
                f"and now changes {after.value:.1%} of the time{doubt}."
            )
    for before in select(rows, model=BEFORE, transform="none", metric="accuracy"):
        if after := _counterpart(before, rows):
            sentences.append(f"Its accuracy was {before.value:.1%} and is {after.value:.1%}.")
    cost = "no longer" if kept.cost == 1 else f"{kept.cost:.1f} times as long"
    return " ".join([*sentences, f"Inference takes {cost}."])


def _tried(attempt: Attempt) -> Tried:
    outcome = "kept" if attempt.lost_because is None else attempt.lost_because
    if attempt.flips is None or attempt.accuracy_loss is None:
        return Tried(attempt.words, "", "", "", outcome)
    accuracy = f"{-100 * attempt.accuracy_loss:+z.1f}"
    return Tried(attempt.words, f"{attempt.flips:.1%}", accuracy, f"{attempt.cost:.1f}x", outcome)


def _footnotes(before: Sequence[Row], record: RepairRecord) -> list[str]:
    notes = [f"The {record.images['test']:,} test images took no part in training or choosing."]
    if select(before, metric="accuracy"):
        notes.append("Answers that change are counted among those that the model gets right.")
    for row in select(before, metric="worst_accuracy"):
        if row.grid:
            notes.append(f"Together means {row.grid}, on {row.n:,} images.")
    if record.kept:
        notes.append("A change compares the two models image by image, with its 95% interval.")
    return notes

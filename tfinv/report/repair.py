"""A repair in words and tables: its verdict, the figures before and after, and what was tried."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tfinv.data.text import some
from tfinv.results.metrics import METRICS
from tfinv.results.record import AFTER, BEFORE, Attempt, ClassAccuracy, RepairRecord
from tfinv.results.repair_words import RepairWords
from tfinv.results.row import Row, overall, select
from tfinv.results.verdicts import is_main
from tfinv.results.wording import on_worst_cases
from tfinv.tasks.table import task_named
from tfinv.transforms.table import words_of

_SHOWN = {
    "accuracy": "Accuracy",
    "accuracy_by_image": "Accuracy by image",
    "true_overlap": "Overlap with the labels",
    "worst_accuracy": "Worst-case accuracy",
}
_ON_AGREEMENT = {
    "tags": "the share of the untransformed images that keep the original's tags",
    "masks": "the mean IoU of the untransformed images' masks with the original's",
    "embeddings": "the share of the untransformed images that still find the original's vector of "
    "themselves, and keep its nearest neighbour within their nearest tenth",
}
_MOST_CLASSES = 10
_WORST_CLASSES = 5


class Line(NamedTuple):
    """One figure before and after, over `counted` images.

    `change` is in points, and `is_better` None for a tie.
    """

    images: str
    figure: str
    counted: str
    before: str
    after: str
    change: str
    interval: str
    outcome: str
    is_better: bool | None


class Tried(NamedTuple):
    """One attempt, as a line of text."""

    words: str
    changes: str
    accuracy: str
    cost: str
    outcome: str


@dataclass(frozen=True)
class RepairSummary:
    """A repair in words: `verdict` is the decision with its reasons, and `details` its figures."""

    verdict: str
    details: str
    lines: Sequence[Line]
    classes: Sequence[Line]
    tried: Sequence[Tried]
    footnotes: Sequence[str]
    method: str
    words: RepairWords

    @classmethod
    def of(cls, rows: Sequence[Row], record: RepairRecord) -> Self:
        before = [row for row in select(overall(rows), model=BEFORE) if _is_shown(row)]
        lines = {(row.transform, row.metric): _line(row, rows, record) for row in before}
        original = Attempt("The original", "", record.original_flips, 0, 1)
        counts = {part: f"{count:,}" for part, count in record.images.items()}
        return cls(
            verdict_on(record),
            _details(record, lines),
            list(lines.values()),
            [_class_line(each, record.words) for each in _shown_classes(record)],
            [] if record.needless else list(map(_tried, [original, *record.attempts])),
            _footnotes(before, rows, record) + on_worst_cases(rows),
            f"Remedies learned from {counts['training']} images, and were compared on "
            f"{counts['validation']} others. {record.words.changes.capitalize()} are counted on "
            "all of those, under all the transforms at once. Cost is the work of inference on "
            "those, with each further view or move counted as a pass of the model."
            + " A candidate that is saved as an alternative can replace the original too, but it "
            "is not proved: audit it first." * any(each.file for each in record.attempts),
            record.words,
        )

    @property
    def has_after(self) -> bool:
        return any(line.after for line in self.lines)


def verdict_on(record: RepairRecord) -> str:
    reasons = " ".join(record.reasons)
    if record.needless:
        return f"{record.model}{reasons.removeprefix('It')} It is left as it is."
    if (kept := record.kept) is None:
        return f"A repair of {record.model} is not proved, and no model was made. {reasons}"
    repair = f"The repair of {record.model} by {kept.words.lower().partition(' (')[0]}"
    if record.proved:
        return f"{repair} is proved{' for some classes only' * bool(record.scope)}."
    if record.more_images:
        reasons += f" About {record.more_images:,} more test images would settle it."
    elif record.standing:
        reasons += " More images would not change that."
    return f"{repair} is not proved. {reasons}"


def _details(record: RepairRecord, lines: Mapping[tuple[str, str], Line]) -> str:
    sentences = []
    task = task_named(record.task)(None)
    if (pooled := lines.get(("pooled", task.main_metric))) and pooled.after:
        fall = f"{record.words.changes} were {pooled.before} and are {pooled.after}"
        if record.task == "classes":
            fall = (
                f"the prediction changed {pooled.before} of the time and now changes "
                f"{pooled.after} of the time"
            )
        sentences.append(f"Over all draws on {pooled.counted} test images, {fall}.")
    if (quality := lines.get(("none", task.labelled_metric or ""))) and quality.after:
        sentences.append(f"{quality.figure} was {quality.before} and is {quality.after}.")
    sentences += [record.agreement, _notable_losses(record), record.standing, record.scope]
    if kept := record.kept:
        times = round(kept.cost or 1, 1)
        cost = "about as much work" if times == 1 else f"about {times:g} times the work"
        if (worst := _worst_cost(kept)) is not None:
            cost += f" on average, and {worst:g} times at worst"
        sentences += [f"Inference is {cost}.", record.feeding]
    return " ".join(filter(None, sentences))


def _notable_losses(record: RepairRecord) -> str:
    """The proof may excuse a class's loss, but whoever deploys the repair must hear of it."""
    lost = sorted(
        (c for c in record.classes if c.change_high < 0), key=lambda c: c.after - c.before
    )
    falls = [f"{c.class_name} ({c.before:.1%} to {c.after:.1%})" for c in lost]
    return f"It fell notably on {some(falls, _WORST_CLASSES)}." if falls else ""


def _is_shown(row: Row) -> bool:
    is_quality = row.metric in ("accuracy", "true_overlap")
    return is_main(row) or (row.metric in _SHOWN and (not is_quality or row.transform == "none"))


def _counterpart(row: Row, rows: Sequence[Row], suffix: str = "") -> Row | None:
    found = select(rows, model=AFTER, transform=row.transform, metric=row.metric + suffix)
    return found[0] if found else None


def _line(before: Row, rows: Sequence[Row], record: RepairRecord) -> Line:
    after = _counterpart(before, rows)
    gap = _counterpart(before, rows, "_difference")
    is_better = None
    if gap and gap.differs:
        is_better = (gap.value > 0) == (METRICS[before.metric].better == "higher")
    # The change is that of the rounded figures, so that a reader's own subtraction gives it.
    was, now = (round(100 * row.value, 1) for row in (before, after or before))
    return Line(
        words_of(before.transform).condition.format(before.range),
        record.words.changes.capitalize() if is_main(before) else _SHOWN[before.metric],
        f"{before.n:,}",
        f"{was:.1f}%",
        f"{now:.1f}%" if after else "",
        f"{now - was:+z.1f}" if after else "",
        f"{100 * gap.ci_low:+.1f} to {100 * gap.ci_high:+.1f}" if gap else "",
        record.outcomes.get(before.transform, "") if is_main(before) else "",
        is_better,
    )


def _shown_classes(record: RepairRecord) -> Sequence[ClassAccuracy]:
    """Of many classes, those whose loss is surest."""
    if len(record.classes) <= _MOST_CLASSES:
        return record.classes
    losing = [each for each in record.classes if each.after < each.before]
    losing.sort(key=lambda each: (each.change_high, each.after - each.before))
    return losing[:_WORST_CLASSES]


def _class_line(each: ClassAccuracy, words: RepairWords) -> Line:
    was, now = round(100 * each.before, 1), round(100 * each.after, 1)
    name = (
        each.class_name.removeprefix("class ")
        if words.part_quality == "overlap"
        else each.class_name
    )
    is_tie = each.change_low <= 0 <= each.change_high
    return Line(
        f"{words.part.capitalize()} {name}",
        _as_title(words.part_quality),
        f"{each.images:,}",
        f"{was:.1f}%",
        f"{now:.1f}%",
        f"{now - was:+z.1f}",
        f"{100 * each.change_low:+.1f} to {100 * each.change_high:+.1f}",
        "",
        None if is_tie else now > was,
    )


def _as_title(words: str) -> str:
    return words[0].upper() + words[1:]


def _tried(attempt: Attempt) -> Tried:
    outcome = "kept" if attempt.lost_because is None else attempt.lost_because
    if attempt.flips is None or attempt.accuracy_loss is None:
        return Tried(attempt.words, "", "", "", outcome)
    accuracy = f"{-100 * attempt.accuracy_loss:+z.1f}"
    worst = _worst_cost(attempt)
    cost = f"{attempt.cost:.1f}x" + (f", at worst {worst:g}x" if worst else "")
    outcome += f"; saved as {attempt.file}" * bool(attempt.file)
    return Tried(attempt.words, f"{attempt.flips:.1%}", accuracy, cost, outcome)


def _worst_cost(attempt: Attempt) -> float | None:
    """Returns None if every image costs the same."""
    worst = round(attempt.worst_cost or 0, 1)
    return worst if worst > round(attempt.cost or 1, 1) else None


def _footnotes(before: Sequence[Row], rows: Sequence[Row], record: RepairRecord) -> list[str]:
    notes = [f"The {record.images['test']:,} test images took no part in this repair."]
    notes += filter(None, [record.provenance])
    if groups := record.groups:
        notes.append(
            f"They are in {groups['test']:,} groups, which the intervals and tests count. Training "
            f"had {groups['training']:,} other groups, and validation {groups['validation']:,}."
        )
    if len(record.classes) > _MOST_CLASSES:
        losing = sum(each.after < each.before for each in record.classes)
        shown = f", and the worst {min(losing, _WORST_CLASSES)} are shown" * (
            losing > _WORST_CLASSES
        )
        quality, parts = (
            _as_title(record.words.part_quality),
            "tags" if record.task == "tags" else "classes",
        )
        notes.append(f"{quality} fell in {losing:,} of the {len(record.classes):,} {parts}{shown}.")
    classifies = record.task == "classes"
    if record.words.quality == "agreement":
        notes.append(f"Agreement is {_ON_AGREEMENT[record.task]}.")
    elif record.task == "tags":
        notes.append(
            "Accuracy is how often all the tags are right. A tag's IoU is that of the images that "
            "get it and those that should."
        )
    if classifies and select(before, metric="accuracy"):
        by_image = "; by image, each counts as often as the data has it"
        by_image *= bool(select(before, metric="accuracy_by_image"))
        notes.append(f"Each class counts alike{by_image}.")
        notes.append("Prediction changes are counted on the images that the original gets right.")
    notes += [f"All draws together are {row.draws} for each image." for row in before if row.draws]
    if select(before, transform="mixed"):
        notes.append("As in an audit, stable and fragile go by the single transforms.")
    floors = [
        f"{row.floor:.1%} for the {row.model} model"
        for row in select(rows, transform="pooled")
        if row.floor and is_main(row)
    ]
    if floors:
        notes.append(
            f"Over all draws, interpolation alone gives {' and '.join(floors)}. A repair must also "
            "gain beyond that floor."
        )
    if record.standing and record.kept:
        notes += [
            "The repaired model's own audit counts the images that it gets right."
        ] * classifies
        notes.append("A change compares the two models image by image, with its 95% interval.")
    return notes

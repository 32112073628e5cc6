"""How figures and verdicts are put into sentences, so that each share says of what."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from tfinv.data.grouping import in_groups
from tfinv.results.metrics import METRICS, metric_named
from tfinv.results.record import Doubt, WeakClasses
from tfinv.results.results import Results
from tfinv.results.row import Row, distinct, overall, select
from tfinv.results.verdicts import Verdict, excess, fragile_from
from tfinv.transforms.table import WORDS, words_of

_MOST_REASONS = 2


@dataclass(frozen=True)
class Wording:
    """Words a figure among `rows`. In an audit, each model was measured on its own images."""

    rows: Sequence[Row]
    is_audit: bool = False
    weak_classes: Mapping[str, WeakClasses] = field(default_factory=dict)

    @classmethod
    def of(cls, results: Results) -> Self:
        return cls(results.figures, results.record.kind == "audit", results.record.weak_classes)

    @property
    def who_is_right(self) -> str:
        """Completes "the images", for a metric over those that are right untransformed."""
        if not any(row.task.classifies for row in select(self.rows, metric="accuracy")):
            return ""
        is_own = self.is_audit or len(distinct(overall(self.rows), "model")) == 1
        return f" that {'it' if is_own else 'every model'} gets right"

    def of_images(self, row: Row) -> str:
        return f"{share(row)} of {self._images(row)}"

    def changes(self, row: Row) -> str:
        phrase = metric_named(row.metric, row.output).phrase
        what = phrase.format(share=share(row), images=self._images(row))
        return f"{what} when they are {done(row)}{_above_the_floor(row)}"

    def all_changes(self, first: Row, *rest: Row) -> str:
        """Like `changes`, for one model under several transforms."""
        on = "on " * first.task.classifies
        return self.changes(first) + "".join(
            f", and {on}{share(row)} when they are {done(row)}{_above_the_floor(row)}"
            for row in rest
        )

    def _images(self, row: Row) -> str:
        which = self.who_is_right if METRICS[row.metric].over == "shared" else ""
        alike = ", each class counting alike," * bool(row.weighting)
        images = f"{row.n:,} images{which}{in_groups(row.groups)}"
        has_some = row.task.moves_with_image  # an image may have nothing to count
        return f"{'the ' if which else '' if has_some else 'all '}{images}{alike}"

    def weakest_classes(self, model: str, owner: str = "Its") -> list[str]:
        """Returns the sentences that name them, if the data show any."""
        if (weak := self.weak_classes.get(model)) is None:
            return []
        counts = (f"{c.class_name} ({c.changed:,} of {c.images:,})" for c in weak.classes)
        subject = "weakest class is" if len(weak.classes) == 1 else "weakest classes are"
        right = " right" * bool(self.who_is_right)
        return [
            f"{owner} {subject} {listed(counts)}. That counts the{right} images that change under "
            f"any judged transform. The other classes have {weak.other_changed:,} of "
            f"{weak.other_images:,}, and chance does not explain that gap among "
            f"{weak.compared:,} classes."
        ]


def share(row: Row) -> str:
    low = percent(row.ci_low, row).removesuffix("%")
    return f"{percent(row.value, row)} ({low} to {percent(row.ci_high, row)})"


def digits_of(row: Row) -> int:
    """Returns the decimals of its percentages. Small objects make every share of pixels small."""
    if row.line is None or not (size := max(row.value, fragile_from(row))):
        return 1
    for_the_line = -2 - math.floor(math.log10(fragile_from(row) or size))  # one digit, at least
    return min(max(-1 - math.floor(math.log10(size)), for_the_line, 1), 5)


def percent(value: float, row: Row) -> str:
    return f"{value:.{digits_of(row)}%}"


def _above_the_floor(row: Row) -> str:
    return f", where interpolation alone gives {percent(row.floor, row)}" if row.floor else ""


def on_groups(rows: Iterable[Row]) -> list[str]:
    """Returns the sentence that says how many groups the intervals count, if they count any."""
    count = max((row.groups or 0 for row in rows), default=0)
    return [f"Intervals and tests count groups, of which these images have {count:,}."] * bool(
        count
    )


def accuracy_before(worst: Row, rows: Sequence[Row]) -> float | None:
    """Returns the untransformed accuracy on the very images of a worst case, if it is known."""
    if worst.untransformed is not None:
        return worst.untransformed
    same = select(overall(rows), model=worst.model, transform="none", metric="accuracy", n=worst.n)
    return same[0].value if same else None  # earlier releases did not store it


def on_worst_cases(rows: Sequence[Row]) -> list[str]:
    """Returns the sentences that say what the worst cases tried, and on which images."""
    worst = select(overall(rows), metric="worst_accuracy")
    grids = [row.grid for row in worst if row.grid and row.transform != "joint"]
    tried = listed(["the random draws", *dict.fromkeys(grids)], len(WORDS))
    notes = [f"The worst cases try {tried}."] * bool(grids)
    joint = distinct(select(worst, transform="joint"), "grid")
    notes += [f"Together means {grid}." for grid in joint if grid]
    plain = {row.model: row.n for row in select(overall(rows), transform="none")}
    fewer = {row.model: row for row in worst if row.n < plain.get(row.model, 0)}
    starts = [
        f"{model} gets {row.untransformed:.1%} of those {row.n:,}"
        for model, row in fewer.items()
        if row.untransformed is not None
    ]
    if fewer:
        notes.append("The worst case is over fewer images than the accuracy.")
    if starts:
        notes[-1] += f" Untransformed, {listed(starts, len(starts))} right."
    return notes


def done(row: Row) -> str:
    return words_of(row.transform).done.format(row.range)


def listed(items: Iterable[str], most: int = 4) -> str:
    """Returns "a, b and c", or "a, b, c and 5 more"."""
    items = list(items)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def verdict_in_words(name: str, audit: Results) -> str:
    """Returns the verdict on the one model of an audit, with its reason, and calls it `name`."""
    ((model, verdict),) = audit.verdicts.items()
    if verdict.doubt:
        return _of_doubted(name, verdict.doubt)
    wording = Wording(audit.figures, is_audit=True, weak_classes=audit.record.weak_classes)
    _, words = _of_judged({name: verdict}, wording)
    return " ".join([words, *wording.weakest_classes(model)])


def fragility(found: Mapping[str, Verdict], wording: Wording) -> tuple[str, str] | None:
    """Returns the model that most needs attention, and all the verdicts in sentences.

    A model with no verdict comes first, since nothing can be done until that is mended.
    """
    doubts = [(name, verdict.doubt) for name, verdict in found.items() if verdict.doubt]
    doubted = [name for name, _ in doubts]
    sentences = [_of_doubted(name, doubt) for name, doubt in doubts[:_MOST_REASONS]]
    if more := doubted[_MOST_REASONS:]:
        sentences.append(f"There is no verdict on {listed(more)} either.")
    if judged := {name: verdict for name, verdict in found.items() if not verdict.doubt}:
        weakest, words = _of_judged(judged, wording, "other " * bool(doubted))
        sentences.append(words)
        with_weak = [name for name in judged if name in wording.weak_classes]
        for name in sorted(with_weak, key=lambda name: name != weakest)[:_MOST_REASONS]:
            sentences += wording.weakest_classes(name, "Its" if len(found) == 1 else f"{name}'s")
        return (*doubted, weakest)[0], " ".join(sentences)
    return (doubted[0], " ".join(sentences)) if doubted else None


def severity(row: Row) -> float:
    """Returns a main metric above its floor, in times its line, so that tasks can be compared."""
    return excess(row) / max(fragile_from(row) - (row.floor or 0), 1e-9)


def _of_judged(judged: Mapping[str, Verdict], wording: Wording, other: str = "") -> tuple[str, str]:
    name = max(
        judged,
        key=lambda model: (judged[model].word == "fragile", severity(judged[model].weakest[0])),
    )
    worst, *others = judged[name].weakest
    fragile = [model for model, verdict in judged.items() if verdict.word == "fragile"]
    everyone = f"Both {other}models" if len(judged) == 2 else f"All {len(judged)} {other}models"
    if not fragile:
        is_sure = all(verdict.is_sure for verdict in judged.values())
        who = f"{name} is" if len(judged) == 1 else f"{everyone} are"
        doubt = "stable" if is_sure else "probably stable, though more images would tell"
        it = "it" if len(judged) == 1 else name
        return name, f"{who} {doubt}: at the weakest point, {it} {wording.changes(worst)}."
    stands_out = others and all(worst.ci_low > row.ci_high for row in others)
    ending = ", more than under any other change." if stands_out else "."
    if not judged[name].is_sure:
        line = fragile_from(worst)
        at = percent(line, worst) if worst.task.moves_with_image else f"{100 * line:.3g}%"
        ending += f" The line is at {at}, so more images could move it below."
    if len(judged) == 1:
        return name, f"{name} is fragile: it {wording.changes(worst)}{ending}"
    some = f"{len(fragile)} of the {len(judged)} {other}models"
    who = everyone if len(fragile) == len(judged) else some
    verb = "are" if fragile[1:] else "is"
    return name, f"{who} {verb} fragile: {name} {wording.changes(worst)}{ending}"


def _of_doubted(name: str, doubt: Doubt) -> str:
    return f"{name} gets no verdict. {doubt.finding}"

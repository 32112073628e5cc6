"""What a CI job reads of an audit: requirements that are met, and figures that got no worse."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tfinv.results.metrics import METRICS
from tfinv.results.paired import Gap, difference_row, holm, paired_gap, per_image
from tfinv.results.requirements import Requirement
from tfinv.results.row import Row, at_curve_ends, overall

_CHANCE_OF_A_FALSE_ALARM = 0.05


@dataclass(frozen=True)
class Check:
    """`kind` is `"requirement"` or `"baseline"`, and `detail` a sentence with the figures."""

    kind: str
    model: str
    name: str
    passed: bool
    detail: str


class Figures(NamedTuple):
    """One model's rows, and the arrays that hold its figure for each image."""

    rows: Sequence[Row]
    arrays: Mapping[str, NDArray[Any]]


class Pair(NamedTuple):
    """One figure of two models, and their gap on the same images."""

    ours: Row
    theirs: Row
    gap: Gap

    @property
    def p_of_no_worse(self) -> float:
        is_higher_better = METRICS[self.ours.metric].better == "higher"
        return self.gap.p_below() if is_higher_better else self.gap.p_above()

    def difference_row(self, against: str) -> Row:
        return difference_row(self.ours, self.theirs.changed(model=against), self.gap)


def paired(ours: Figures, theirs: Figures) -> Iterator[Pair]:
    """Yields each figure at the end of a curve that can be compared image by image."""
    ends = {(row.transform, row.metric): row for row in at_curve_ends(overall(theirs.rows))}
    for row in at_curve_ends(overall(ours.rows)):
        other = ends.get((row.transform, row.metric))
        if other and METRICS[row.metric].is_compared:
            first, second = per_image(ours.arrays, row), per_image(theirs.arrays, other)
            if first and second:
                yield Pair(row, other, paired_gap(first[0], second[0], first[1], second[1]))


def differences(models: Sequence[Figures]) -> Iterator[Row]:
    for first, second in itertools.combinations(models, 2):
        for pair in paired(first, second):
            if pair.ours.condition == pair.theirs.condition:
                yield pair.difference_row(pair.theirs.model)


def of_requirement(rows: Sequence[Row], requirement: Requirement) -> Iterator[Check]:
    for row in requirement.rows(rows):
        name, is_met = f"{requirement.text} ({row.condition})", requirement.is_met_by(row)
        yield Check("requirement", row.model, name, is_met, requirement.verdict_on(row))


def against_baseline(pairs: Sequence[Pair]) -> Iterator[Check]:
    """A figure regresses if it is worse beyond chance, after Holm's correction for their number."""
    judged = [pair for pair in pairs if not pair.ours.apart]
    p_values = holm([pair.p_of_no_worse for pair in judged])
    for (now, was, gap), p_value in zip(judged, p_values, strict=True):
        is_worse = p_value <= _CHANCE_OF_A_FALSE_ALARM
        name = f"{METRICS[now.metric].title} ({now.condition})"
        change, low, high = (100 * min(max(x, -1), 1) for x in (gap.value, *gap.interval))
        detail = (
            f"{now.model} {'regressed' if is_worse else 'shows no regression'}: {name} was "
            f"{was.value:.1%} and is {now.value:.1%}. On the same {gap.images:,} images the change "
            f"is {change:+.1f} points ({low:+.1f} to {high:+.1f})."
        )
        yield Check("baseline", now.model, name, not is_worse, detail)

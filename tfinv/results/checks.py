"""What a CI job reads of an audit: requirements that are met, and figures that got no worse."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfinv.results.metrics import METRICS
from tfinv.results.paired import (
    Gap,
    Mask,
    difference_row,
    holm,
    paired_gap,
    paired_means,
    per_image,
    weights_name,
)
from tfinv.results.requirements import Requirement
from tfinv.results.row import Row, at_curve_ends, overall
from tfinv.results.verdicts import Verdict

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
    """One figure of two models. `means` and `gap` are over the same images, ours first."""

    ours: Row
    theirs: Row
    gap: Gap
    means: tuple[float, float]

    @property
    def p_of_no_worse(self) -> float:
        is_higher_better = METRICS[self.ours.metric].better == "higher"
        return self.gap.p_below() if is_higher_better else self.gap.p_above()

    def difference_row(self, against: str) -> Row:
        return difference_row(self.ours, self.theirs.changed(model=against), self.gap)


def paired(ours: Figures, theirs: Figures, on_their_images: bool = False) -> Iterator[Pair]:
    """Yields each figure at the end of a curve that can be compared image by image.

    PTop1 counts the images that both models get right, or else those that the second one does.
    """
    ends = {(row.transform, row.metric): row for row in at_curve_ends(overall(theirs.rows))}
    for row in at_curve_ends(overall(ours.rows)):
        other = ends.get((row.transform, row.metric))
        if other and METRICS[row.metric].is_compared:
            first, second = per_image(ours.arrays, row), per_image(theirs.arrays, other)
            if first and second:
                mask = None if on_their_images else first[1]
                if (weights := ours.arrays.get(weights_name(row))) is not None:
                    mask = _weighed(weights, mask, second[1])
                sides = (first[0], second[0], mask, second[1])
                yield Pair(row, other, paired_gap(*sides), paired_means(*sides))


def _weighed(weights: NDArray[Any], ours: Mask, theirs: Mask) -> NDArray[Any]:
    """Returns our mask times the weights, scaled so that they add up to the images that count."""
    own, other = (np.ones_like(weights) if mask is None else mask for mask in (ours, theirs))
    counted = own.mean(axis=0) * other.mean(axis=0)
    return np.asarray(own * weights * counted.sum() / max(weights[0] @ counted, 1e-12))


def differences(models: Sequence[Figures]) -> Iterator[Row]:
    for first, second in itertools.combinations(models, 2):
        for pair in paired(first, second):
            if pair.ours.condition == pair.theirs.condition:
                yield pair.difference_row(pair.theirs.model)


def of_requirement(
    rows: Sequence[Row], requirement: Requirement, verdicts: Mapping[str, Verdict]
) -> Iterator[Check]:
    """A model with no verdict meets no requirement, whatever its figures."""
    doubts = {model: verdict.doubt for model, verdict in verdicts.items() if verdict.doubt}
    for model, doubt in doubts.items():
        detail = f"{model} has no verdict, so it cannot meet {requirement.text}. {doubt.finding}"
        yield Check("requirement", model, requirement.text, False, detail)
    judged = [row for row in rows if row.model not in doubts]
    for row in requirement.figure.pick(judged) if doubts else requirement.rows(judged):
        name, is_met = f"{requirement.text} ({row.condition})", requirement.is_met_by(row)
        yield Check("requirement", row.model, name, is_met, requirement.verdict_on(row))


def incomparable(model: str, verdict: Verdict | None, baseline: Verdict | None) -> Check | None:
    """Returns the check that fails if the model or its baseline has no verdict."""
    for who, each in ((model, verdict), (f"The baseline of {model}", baseline)):
        if each and each.doubt:
            detail = f"{who} has no verdict, so the two cannot be compared. {each.doubt.finding}"
            return Check("baseline", model, "Both have a verdict", False, detail)
    return None


def are_worse(pairs: Sequence[Pair]) -> list[bool]:
    """Tells which figures are worse beyond chance, after Holm's correction for their number."""
    return [p <= _CHANCE_OF_A_FALSE_ALARM for p in holm([pair.p_of_no_worse for pair in pairs])]


def against_baseline(pairs: Sequence[Pair]) -> Iterator[Check]:
    judged = [pair for pair in pairs if not pair.ours.apart]
    for (row, _, gap, (now, was)), is_worse in zip(judged, are_worse(judged), strict=True):
        name = f"{METRICS[row.metric].title} ({row.condition})"
        change, low, high = (100 * min(max(x, -1), 1) for x in (gap.value, *gap.interval))
        detail = (
            f"{row.model} {'regressed' if is_worse else 'shows no regression'}: {name} was "
            f"{was:.1%} and is {now:.1%} on the same {gap.images:,} images, a change of "
            f"{change:+.1f} points ({low:+.1f} to {high:+.1f})."
        )
        yield Check("baseline", row.model, name, not is_worse, detail)

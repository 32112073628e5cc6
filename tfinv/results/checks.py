"""Compares the results of two models image by image: two of one audit, or one and its baseline."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfinv.data.grouping import in_groups
from tfinv.results.metrics import METRICS, metric_named
from tfinv.results.paired import Gap, Mask, difference_row, holm, paired_gap, paired_means
from tfinv.results.per_image import Array, CurvePoint
from tfinv.results.record import Check
from tfinv.results.results import Results
from tfinv.results.row import Row, at_curve_ends, overall
from tfinv.results.verdicts import Verdict

_CHANCE_OF_A_FALSE_ALARM = 0.05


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


def paired(ours: Results, theirs: Results, on_their_images: bool = False) -> Iterator[Pair]:
    """Yields each figure at the end of a curve that can be compared image by image.

    Each side holds one model. PTop1 counts the images that both get right or, `on_their_images`,
    those that the second one does.
    """
    ends = {(row.transform, row.metric): row for row in at_curve_ends(overall(theirs.figures))}
    for row in at_curve_ends(overall(ours.figures)):
        other = ends.get((row.transform, row.metric))
        if not other or not METRICS[row.metric].is_compared:
            continue
        first = values_of(ours, row)
        second = values_of(theirs, other)
        if first is None or second is None or first.shape[1] != second.shape[1]:
            continue
        our_mask = None if on_their_images else counted_images(ours, row)
        their_mask = counted_images(theirs, other)
        if (weights := ours.per_image(CurvePoint.of(row)).weights.get(row.metric)) is not None:
            our_mask = _weighed(weights[None], our_mask, their_mask)
        sides = (first, second, our_mask, their_mask)
        groups = ours.per_image(CurvePoint.of(row)).groups.get(row.metric)
        if groups is None:
            groups = theirs.per_image(CurvePoint.of(other)).groups.get(row.metric)
        is_count = metric_named(row.metric, row.output).is_count
        gap = paired_gap(*sides, is_share=is_count, groups=groups)
        yield Pair(row, other, gap, paired_means(*sides))


def values_of(results: Results, row: Row) -> Array | None:
    """Returns the `(seeds, images)` values behind a figure, if they were kept."""
    return results.per_image(CurvePoint.of(row)).values.get(row.metric)


def counted_images(results: Results, row: Row) -> Mask:
    """Returns the images that each seed gets right, or None if the figure counts them all."""
    if METRICS[row.metric].over == "all":
        return None
    point = CurvePoint.of(row)
    is_right = results.per_image(point.untransformed).values.get("accuracy")
    positions = results.per_image(point).positions
    return is_right if is_right is None or positions is None else is_right[:, positions]


def _weighed(weights: Array, ours: Mask, theirs: Mask) -> Array:
    """Returns our mask times the weights, scaled so that they add up to the images that count."""
    own, other = (np.ones_like(weights) if mask is None else mask for mask in (ours, theirs))
    counted = own.mean(axis=0) * other.mean(axis=0)
    return np.asarray(own * weights * counted.sum() / max(weights[0] @ counted, 1e-12))


def differences(models: Sequence[Results]) -> Iterator[Row]:
    """Yields the gap between each two models that were measured on the same images."""
    for first, second in itertools.combinations(models, 2):
        for pair in paired(first, second):
            is_alike = pair.ours.task.name == pair.theirs.task.name
            if is_alike and pair.ours.condition == pair.theirs.condition:
                yield pair.difference_row(pair.theirs.model)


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
        name = f"{metric_named(row.metric, row.output).title} ({row.condition})"
        change, low, high = (100 * min(max(x, -1), 1) for x in (gap.value, *gap.interval))
        detail = (
            f"{row.model} {'regressed' if is_worse else 'shows no regression'}: {name} was "
            f"{was:.1%} and is {now:.1%} on the same {gap.images:,} images{in_groups(gap.groups)}, "
            f"a change of {change:+.1f} points ({low:+.1f} to {high:+.1f})."
        )
        yield Check("baseline", row.model, name, not is_worse, detail)

"""The paired test: how far apart two models are on the same images, and how sure that is."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.clusters import Clusters
from tfinv.results.row import Row
from tfinv.statistics import ImageGroups

Mask: TypeAlias = NDArray[Any] | None


@dataclass(frozen=True)
class Gap:
    """The first model's figure less the second's.

    Attributes:
        error: Its standard error, over images and seeds together. Infinite if no image counts.
        freedom: The degrees of freedom of Student's t.
        images: How many images count, for an average pair of seeds.
        groups: How many groups those are in, if they have any.
    """

    value: float
    error: float
    freedom: float
    images: int
    groups: int | None = None

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        half_width = self.error * float(scipy.special.stdtrit(self.freedom, 0.975))
        return self.value - half_width, self.value + half_width

    @property
    def p_value(self) -> float:
        """Two-sided, against no gap."""
        return min(2 * min(self.p_above(), self.p_below()), 1.0)

    def p_above(self, level: float = 0) -> float:
        """Returns a one-sided p-value: a small one shows that the gap is above `level`."""
        return self._tail(self.value - level)

    def p_below(self, level: float = 0) -> float:
        return self._tail(level - self.value)

    def _tail(self, excess: float) -> float:
        if not self.error:
            return float(excess <= 0)
        return float(scipy.special.stdtr(self.freedom, -excess / self.error))


def paired_gap(
    first: NDArray[Any],
    second: NDArray[Any],
    first_right: Mask = None,
    second_right: Mask = None,
    *,
    is_share: bool = True,
    groups: ImageGroups = None,
) -> Gap:
    """Compares two models image by image. With one seed a side it speaks of those two alone.

    Args:
        first: `(seeds, images)` values of a metric.
        second: Likewise, of the same images under the same transforms. The seeds may be others.
        first_right: Which images each seed gets right untransformed. With these masks, each pair
            of seeds is compared on the images that both get right, so more seeds lose no images.
        second_right: Likewise. One of the two may instead be a weight for each image.
        is_share: Whether the values count events, of which a sample may hold few or none.
        groups: With these, the error allows for the images of a group being alike.
    """
    ours, our_weights = _weighted(first, first_right)
    theirs, their_weights = _weighted(second, second_right)
    our_weight = our_weights.mean(axis=0)
    their_weight = their_weights.mean(axis=0)
    counted = float(our_weight @ their_weight)
    images = len(our_weight)
    if not counted or images < 2:
        value = float(ours.mean() - theirs.mean()) if counted else 0.0
        return Gap(value, math.inf, 1, round(counted))
    our_mean = ours.mean(axis=0)
    their_mean = theirs.mean(axis=0)
    differences = our_mean * their_weight - their_mean * our_weight
    gap = float(differences.sum()) / counted

    # How much each seed's prediction on each image moves the gap. Both have the same column means.
    residuals = [
        (ours * their_weight - our_weights * (their_mean + gap * their_weight)) * images / counted,
        (their_weights * (our_mean - gap * our_weight) - theirs * our_weight) * images / counted,
    ]
    by_images = float(residuals[0].mean(axis=0).var(ddof=1)) / images
    effect, own_freedom, group_count = 1.0, images - 1.0, None
    if groups is not None:
        weights = our_weight * their_weight
        clusters = Clusters(groups, weights)
        own_freedom, group_count = clusters.freedom, clusters.count
        if group_count < 2:
            return Gap(gap, math.inf, 1, round(counted), group_count)
        # Where the models seldom differ, their own values show how alike a group's images are.
        both = (our_mean * their_weight + their_mean * our_weight) / np.where(weights, weights, 1)
        by_image = differences / np.where(weights, weights, 1)
        effect = clusters.design_effect(by_image, prior=clusters.design_effect(both))
    by_images *= effect
    if is_share:  # Agresti and Min's half an image each way, so that no event still leaves doubt
        by_images += _typical_square(differences) * effect**2 / counted**2
    variance = by_images
    spread = by_images**2 / own_freedom
    for side in residuals:
        if (seeds := len(side)) > 1:
            by_seeds = float(side.mean(axis=1).var(ddof=1)) / seeds
            excess = max(by_seeds - _noise(side), 0)  # `by_images` has that noise already
            variance += excess
            spread += excess * by_seeds / (seeds - 1)  # seeds that add nothing cost no freedom
    freedom = max(variance**2 / spread, 1) if spread else own_freedom  # Satterthwaite's
    return Gap(gap, math.sqrt(variance), freedom, round(counted), group_count)


def paired_means(
    first: NDArray[Any], second: NDArray[Any], first_right: Mask, second_right: Mask
) -> tuple[float, float]:
    """Returns the two figures over the images that `paired_gap` counts. It is their difference."""
    ours, our_weight = (each.mean(axis=0) for each in _weighted(first, first_right))
    theirs, their_weight = (each.mean(axis=0) for each in _weighted(second, second_right))
    counted = float(our_weight @ their_weight) or 1
    return float(ours @ their_weight) / counted, float(theirs @ our_weight) / counted


def difference_row(ours: Row, theirs: Row, gap: Gap) -> Row:
    """Returns the row that states the gap between the models of two rows."""
    low, high = gap.interval
    errors_over_seeds = [row.se for row in (ours, theirs) if row.se is not None]
    return ours.changed(
        metric=f"{ours.metric}_difference",
        value=gap.value,
        ci_low=max(low, -1.0),
        ci_high=min(high, 1.0),
        n=gap.images,
        se=math.hypot(*errors_over_seeds) if errors_over_seeds else None,
        differs=gap.p_value < 0.05,
        against=theirs.model,
        **({"groups": gap.groups} if gap.groups else {}),
        **({} if ours.untransformed is None else {"untransformed": None}),  # it is of one model
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrects p-values for their number (Holm 1979), so that each may be read as if alone."""
    count = len(p_values)
    order = sorted(range(count), key=p_values.__getitem__)
    raised = ((count - rank) * p_values[index] for rank, index in enumerate(order))
    by_index = dict(zip(order, itertools.accumulate(raised, max), strict=True))
    return [min(by_index[index], 1.0) for index in range(count)]


def _weighted(values: NDArray[Any], right: Mask) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    weights = np.ones(values.shape) if right is None else right.astype(np.float64)
    return weights * values, weights


def _typical_square(differences: NDArray[np.float64]) -> float:
    """Returns the mean square of those that are not 0, and of one more that is 1.

    That is 1 for two single models. In a mean over seeds and draws, one event weighs far less.
    """
    return float(1 + differences @ differences) / (1 + int(np.count_nonzero(differences)))


def _noise(residuals: NDArray[np.float64]) -> float:
    """Returns the variance of their mean that is neither the seeds' own nor the images' own."""
    seeds, images = residuals.shape
    rest = residuals - residuals.mean(axis=0)
    rest -= rest.mean(axis=1, keepdims=True)
    return float((rest**2).sum() / ((seeds - 1) * (images - 1) * seeds * images))

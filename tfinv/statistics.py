"""The metrics' arithmetic, and their uncertainty over images, groups of images and seeds."""

import functools
import math
from statistics import NormalDist
from typing import Any, Protocol, TypeAlias

import numpy as np
import scipy  # it loads `scipy.special` on first use, which keeps `--help` quick
from numpy.typing import NDArray

from tfinv.clusters import Clusters

Weights: TypeAlias = NDArray[np.float64] | None
ImageGroups: TypeAlias = NDArray[Any] | None
"""A name or a number for each image, which those of one slide, patient or video share."""

Z_95 = NormalDist().inv_cdf(0.975)
_LEAST_GAIN_OVER_CHANCE = 0.1  # as a part of the way from chance to every image right


class Interval(Protocol):
    """Returns the 95% interval of the mean of one value an image."""

    def __call__(
        self, values: NDArray[np.float64], *, groups: ImageGroups = None
    ) -> tuple[float, float]: ...


def cosine_similarity(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Returns one cosine a row. A zero vector scores 1 against itself and 0 against any other."""
    first = first.astype(np.float64)
    second = second.astype(np.float64)
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    cosine = np.sum(first * second, axis=-1) / np.where(lengths > 0, lengths, 1)
    return np.where((first == second).all(axis=-1), 1.0, cosine.clip(-1, 1))


def class_weights(labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """Returns a weight an image, with a mean of 1, under which every class counts alike."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.asarray(len(labels) / (len(counts) * counts[classes]))


def mean_over_classes(values: NDArray[Any], labels: NDArray[np.int64]) -> float:
    return float(np.average(values, weights=class_weights(labels)))


def chance_of(predictions: NDArray[np.int64], labels: NDArray[np.int64], outputs: int) -> float:
    """Returns the mean accuracy over the classes that these predictions would have, if shuffled."""
    classes = np.unique(labels)
    if len(classes) == 1:  # shuffling would change nothing
        return 1 / outputs
    return max(mean_over_classes(np.isin(predictions, classes), labels) / len(classes), 1 / outputs)


def beats_chance(predictions: NDArray[np.int64], labels: NDArray[np.int64], outputs: int) -> bool:
    chance = chance_of(predictions, labels, outputs)
    weights = class_weights(labels)
    margin = min(_LEAST_GAIN_OVER_CHANCE * (1 - chance), chance)
    is_notable = np.average(predictions == labels, weights=weights) >= chance + margin
    return bool(is_notable and wilson_interval(predictions == labels, weights)[0] > chance)


def sign_test(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    """Returns an exact one-sided p-value: a small one shows that `first` is true more often."""
    wins = int((first & ~second).sum())
    losses = int((second & ~first).sum())
    return float(scipy.special.bdtr(losses, wins + losses, 0.5))


def wilson_interval(
    values: NDArray[Any], weights: Weights = None, groups: ImageGroups = None
) -> tuple[float, float]:
    """Returns the 95% interval of a share. Unlike the normal one, it has a width at 0 and 1."""
    count = len(values) if weights is None else weights.sum() ** 2 / (weights @ weights)  # Kish's
    if groups is not None:
        if math.isinf(widening := Clusters(groups, weights).widening(values)):
            return 0.0, 1.0
        count /= widening**2
    return wilson_bounds(float(np.average(values, weights=weights)), float(count))


def wilson_bounds(share: float, count: float) -> tuple[float, float]:
    """Returns the 95% interval of a share of so many independent cases."""
    weight = Z_95**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(min(centre - half_width, share), 0.0), min(max(centre + half_width, share), 1.0)


def normal_interval(
    values: NDArray[np.float64],
    least: float = -math.inf,
    most: float = math.inf,
    groups: ImageGroups = None,
) -> tuple[float, float]:
    """Returns the normal 95% interval of a mean, within its bounds. One value gives it ±1."""
    mean = float(values.mean())
    half_width = Z_95 * standard_error(values) if len(values) > 1 else 1
    if groups is not None:
        widening = Clusters(groups).widening(values)
        half_width = 1 if math.isinf(widening) else half_width * widening
    return min(max(mean - half_width, least), mean), max(min(mean + half_width, most), mean)


signed_interval = functools.partial(normal_interval, least=-1.0, most=1.0)
unit_interval = functools.partial(normal_interval, least=0.0, most=1.0)


def student_interval(
    values: NDArray[np.float64],
    least: float = -math.inf,
    most: float = math.inf,
    groups: ImageGroups = None,
) -> tuple[float, float]:
    """Like `normal_interval`, for a mean over what may be only a few images."""
    mean = float(values.mean())
    low, high = normal_interval(values, groups=groups)
    if groups is None and len(values) > 1:  # the widening by groups has Student's t already
        factor = float(scipy.special.stdtrit(len(values) - 1, 0.975)) / Z_95
        low, high = (mean + factor * (end - mean) for end in (low, high))
    return min(max(low, least), mean), max(min(high, most), mean)


mean_share_interval = functools.partial(student_interval, least=0.0, most=1.0)


def linearised(shares: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.float64]:
    """Returns `(..., images)` values whose mean is the pooled share, with that ratio's own error.

    So an interval or a paired test of them counts images, though each has many pixels or boxes.
    """
    weights = counts / np.maximum(counts.mean(axis=-1, keepdims=True), 1e-12)
    pooled = (weights * shares).mean(axis=-1, keepdims=True)
    return np.asarray(pooled + weights * (shares - pooled), np.float64)


def interval_over_seeds(shares: NDArray[np.float64]) -> tuple[float, float]:
    """Returns Student's 95% interval of the seeds' mean. One seed has no spread to show."""
    mean = float(shares.mean())
    count = len(shares)
    half_width = (
        float(scipy.special.stdtrit(count - 1, 0.975)) * standard_error(shares) if count > 1 else 0
    )
    return max(mean - half_width, 0.0), min(mean + half_width, 1.0)


def standard_error(values: NDArray[np.float64]) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values)))


def summarise(
    values: NDArray[Any], interval: Interval, weights: Weights = None, groups: ImageGroups = None
) -> dict[str, Any]:
    """Returns a row's figures from `(seeds, images)` values. Only a share takes weights."""
    seeds, count = values.shape
    by_image = values.mean(axis=0, dtype=np.float64)
    by_seed = np.average(values.astype(np.float64), axis=1, weights=weights)
    if weights is not None:
        interval = functools.partial(wilson_interval, weights=weights)
    low, high = interval(by_image, groups=groups)
    return {
        "value": float(np.average(by_image, weights=weights)),
        "ci_low": low,
        "ci_high": high,
        "n": count,
        "se": standard_error(by_seed) if seeds > 1 else None,
        "seeds": seeds,
    } | ({} if groups is None else {"groups": len(np.unique(groups))})


def groups_at(groups: ImageGroups, index: NDArray[Any]) -> ImageGroups:
    return None if groups is None else groups[index]

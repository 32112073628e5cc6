"""The metrics' arithmetic, and their uncertainty over images and over seeds."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

Interval: TypeAlias = Callable[[NDArray[np.float64]], tuple[float, float]]

Z_95 = float(special.ndtri(0.975))


def probabilities(scores: NDArray[Any], kind: str | None) -> NDArray[np.float64]:
    """Returns the softmax of logits, and any other scores divided by their sum."""
    values = scores.astype(np.float64)
    if kind == "logits":
        values = np.exp(values - values.max(axis=-1, keepdims=True))
    values = values + np.finfo(np.float64).tiny  # a blank image can give a CapsNet all zeros
    return np.asarray(values / values.sum(axis=-1, keepdims=True))


def cosine_similarity(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Returns one cosine a row. A zero vector scores 1 against itself and 0 against any other."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    cosine = np.sum(first * second, axis=-1) / np.where(lengths > 0, lengths, 1)
    return np.where((first == second).all(axis=-1), 1.0, cosine.clip(-1, 1))


def wilson_interval(values: NDArray[np.float64]) -> tuple[float, float]:
    """Returns the 95% interval of a share. Unlike the normal one, it has a width at 0 and 1."""
    share, weight = float(values.mean()), Z_95**2 / len(values)
    centre = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0)


def normal_interval(
    values: NDArray[np.float64], least: float = -math.inf, most: float = math.inf
) -> tuple[float, float]:
    """Returns the normal 95% interval of a mean, within its bounds. One value gives it ±1."""
    mean = float(values.mean())
    reach = Z_95 * standard_error(values) if len(values) > 1 else 1
    return min(max(mean - reach, least), mean), max(min(mean + reach, most), mean)


signed_interval = functools.partial(normal_interval, least=-1.0, most=1.0)
unit_interval = functools.partial(normal_interval, least=0.0, most=1.0)


def interval_over_seeds(shares: NDArray[np.float64]) -> tuple[float, float]:
    """Returns Student's 95% interval of the seeds' mean. One seed has no spread to show."""
    mean, count = float(shares.mean()), len(shares)
    reach = float(special.stdtrit(count - 1, 0.975)) * standard_error(shares) if count > 1 else 0
    return max(mean - reach, 0.0), min(mean + reach, 1.0)


def standard_error(values: NDArray[np.float64]) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values)))


def summarise(values: NDArray[Any], interval: Interval) -> dict[str, Any]:
    """Returns a row's figures from `(seeds, images)` values."""
    seeds, count = values.shape
    by_image = values.mean(axis=0, dtype=np.float64)
    low, high = interval(by_image)
    return {
        "value": float(by_image.mean()),
        "ci_low": low,
        "ci_high": high,
        "n": count,
        "se": standard_error(values.mean(axis=1, dtype=np.float64)) if seeds > 1 else None,
        "seeds": seeds,
    }

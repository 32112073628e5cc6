"""Whether a repair is proved, which the terminal, the page, the advice and the exit code read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.repair.class_losses import ClassLosses
from tfinv.results.paired import Gap
from tfinv.results.repair_words import RepairWords
from tfinv.spelling import spell
from tfinv.tasks.task import FEWEST_IMAGES

_CHANCE_OF_A_FALSE_GAIN = 0.025  # so that the table's 95% interval tells the same
# A few hundred images cannot show that a loss is under one point, but they can rule out three.
_GROSS_LOSS_IN_LIMITS = 3
_LEAST_GROSS_LOSS = 0.01
_CHANCE_OF_A_MISSED_LOSS = 0.04  # the test is approximate, and must stay under 5%
_POWER = 0.8
_MOST_IMAGES_TO_ASK_FOR = 100_000


@dataclass(frozen=True)
class Decision:
    """Whether a repair is proved, which it is if there is no reason against it.

    Attributes:
        reasons: In sentences.
        more_images: How many more test images would probably settle them. None if none would.
    """

    reasons: tuple[str, ...] = ()
    more_images: int | None = None

    @property
    def proved(self) -> bool:
        return not self.reasons


@dataclass(frozen=True)
class RepairEvidence:
    """What the test found. Each gap is the repaired model's figure less the original's.

    Attributes:
        changes: In the task's main metric, such as the share of prediction changes, over all draws.
        original_changes: That share of the original.
        accuracy: In the task's quality. Without labels, the original's outputs stand for them.
        harmed: Each transform under which more predictions change than before, beyond chance.
        classes: What each class loses.
        beyond_the_floor: Like `changes`, less what interpolation alone changes in each model.
        fewest_images: The task's.
    """

    images: int
    changes: Gap
    original_changes: float
    accuracy: Gap
    has_labels: bool = True
    harmed: Sequence[str] = ()
    classes: ClassLosses = field(default_factory=ClassLosses)
    beyond_the_floor: Gap | None = None
    fewest_images: int = FEWEST_IMAGES
    words: RepairWords = field(default_factory=RepairWords)


def credited_labels(
    labels: NDArray[np.int64], predictions: NDArray[np.int64], favoured: Sequence[int] | None
) -> NDArray[np.int64]:
    """Returns the labels to score a repair by, given the original's predictions.

    A model that has learned to prefer the `favoured` classes gains, on their images, wherever the
    original picked another. That is no accuracy, so those images get a label that is never right.
    """
    if favoured is None:
        return labels
    return np.where(np.isin(predictions, favoured) | (predictions == labels), labels, -1)


def credited_predictions(
    labels: NDArray[np.int64] | None,
    earlier: NDArray[np.int64],
    predictions: NDArray[np.int64],
    favoured: Sequence[int] | None,
) -> NDArray[np.int64]:
    """Returns a repair's predictions, with no class wherever `credited_labels` gives no credit."""
    if labels is None:
        return predictions
    return np.where(credited_labels(labels, earlier, favoured) < 0, -1, predictions)


def decide(evidence: RepairEvidence, max_accuracy_loss: float) -> Decision:
    """`max_accuracy_loss` is in points."""
    fewest, words = evidence.fewest_images, evidence.words
    if (counted := evidence.changes.images) < fewest:
        enough = evidence.images * 4 * fewest / max(counted, 1)
        reason = f"The test rests on {counted:,} images, and {fewest} are the least."
        return Decision((reason,), _rounded_up(enough - evidence.images))
    against = [*_against_the_gain(evidence), *_against_the_accuracy(evidence, max_accuracy_loss)]
    if fault := evidence.classes.fault(max_accuracy_loss):
        against.append((f"It {fault}.", 0))
    for how in evidence.harmed:
        against.append((f"It {words.verb} more {words.things} when images are {how}.", 0))
    reasons, factors = zip(*against, strict=True) if against else ((), (0,))
    if min(factors) <= 1:
        return Decision(tuple(reasons))
    return Decision(tuple(reasons), _rounded_up(evidence.images * (max(factors) - 1)))


def _against_the_gain(evidence: RepairEvidence) -> list[tuple[str, float]]:
    """Returns each reason, with how many times the images it would take to settle it."""
    gap, beyond, words = evidence.changes, evidence.beyond_the_floor, evidence.words
    level = _CHANCE_OF_A_FALSE_GAIN
    if gap.p_below() < level:
        if beyond is None or beyond.p_below() < level:
            return []
        reason = "Its gain may be only in what interpolation alone changes, as a blur's would be."
        return [(reason, _factor(beyond, -beyond.value, level) * (beyond.value < 0))]
    if gap.value < 0:
        return [(f"Its fewer {words.changes} may be chance.", _factor(gap, -gap.value, level))]
    could_hide_a_gain = gap.p_above(-evidence.original_changes / 2) >= level
    factor = _factor(gap, evidence.original_changes / 2, level) * could_hide_a_gain
    return [(f"It {words.verb} no fewer {words.things} than the original.", factor)]


def _against_the_accuracy(evidence: RepairEvidence, points: float) -> list[tuple[str, float]]:
    gap, quality = evidence.accuracy, evidence.words.quality
    level = _CHANCE_OF_A_MISSED_LOSS
    limit = points / 100
    loss = round(-gap.value, 9)
    gross = max(_GROSS_LOSS_IN_LIMITS * limit, _LEAST_GROSS_LOSS)
    if loss <= limit:
        if gap.p_above(-gross) < level:
            return []
        test = f"A test on {gap.groups:,} groups" if gap.groups else "The test"
        reason = f"{test} cannot rule out a loss of {100 * gross:g} points of {quality}."
        return [(reason, _factor(gap, gross - loss, level))]
    allowed = spell("max_accuracy_loss", f"{points:g}%") + " allows"
    reason = f"It loses {100 * loss:.1f} points of {quality}, more than {allowed}."
    if not evidence.has_labels and quality == "accuracy":
        reason = (
            f"It gives {loss:.1%} of the untransformed images another prediction, and without "
            f"labels that may be a larger loss of accuracy than {allowed}."
        )
    return [(reason, _factor(gap, loss - limit, level) * (gap.p_below(-limit) >= level))]


def _factor(gap: Gap, distance: float, level: float) -> float:
    """An error shrinks with the square root of the number of images."""
    errors = float(scipy.special.ndtri(1 - level) + scipy.special.ndtri(_POWER))
    return (errors * gap.error / max(distance, 1e-9)) ** 2


def _rounded_up(count: float) -> int:
    count = min(max(count, 10), _MOST_IMAGES_TO_ASK_FOR)
    step: int = max(10, 10 ** (int(math.log10(count)) - 1))
    return step * math.ceil(count / step)

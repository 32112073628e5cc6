"""What a repair does to the accuracy of each class, which a mean over the classes can hide."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.data.text import some
from tfinv.results.paired import paired_gap
from tfinv.results.record import ClassAccuracy
from tfinv.results.repair_words import RepairWords
from tfinv.spelling import spell
from tfinv.statistics import groups_at, linearised
from tfinv.tasks.task import Task, Values

LIMITS_FOR_A_CLASS = 2
"""One class may lose this many times what the mean over the classes may."""

_CHANCE_OF_A_FALSE_ALARM = 0.05
_CHANCE_OF_A_FALSE_DOUBT = 0.2
_RARE_BELOW = 0.5  # of the images that an average class has
_SIZES_OF_A_CHANGE = 50  # the exact test takes whole numbers


class ClassLoss(NamedTuple):
    """One class whose untransformed images the two models answer differently.

    Attributes:
        loss: The share of its images that the repair loses, less those that it gains.
        excused: How much of that only ends a bias, as fewer other images are mistaken for it.
        p_value: The chance of so large a loss, if losses and gains were equally likely.
        least_p_value: What that would be if every change in it were a loss.
    """

    name: str
    loss: float
    excused: float
    p_value: float
    least_p_value: float


class Part(NamedTuple):
    """A tag or a class of masks, on each image. Both arrays have a row before, and one after."""

    name: str
    overlaps: NDArray[np.float64]
    unions: NDArray[np.float64]

    @classmethod
    def all_of(cls, task: Task, before: Values, after: Values) -> Iterator["Part"]:
        """Yields those that any image has, from two results of `Task.quality`."""
        for key in (key for key in before if "/" in key and not key.endswith(" count")):
            overlaps, unions = (
                np.array([before[name], after[name]], np.float64) for name in (key, f"{key} count")
            )
            if unions.any():
                yield cls(task.part_name(int(key.partition("/")[2])), overlaps, unions)

    @property
    def pooled(self) -> list[float]:
        """A model that rightly never gives it has an IoU of 1."""
        pairs = zip(self.overlaps, self.unions, strict=True)
        return [
            float(np.average(each, weights=sizes)) if sizes.any() else 1 for each, sizes in pairs
        ]

    def change(self, data: ImageSet) -> ClassAccuracy:
        own = np.flatnonzero(self.unions.any(axis=0))
        by_image = linearised(self.overlaps[:, own], self.unions[:, own])
        before, after = np.where(self.unions.sum(axis=1)[:, None], by_image, 1)[:, None]
        gap = paired_gap(after, before, is_share=False, groups=groups_at(data.groups, own))
        low, high = np.clip(gap.interval, -1, 1).tolist()
        return ClassAccuracy(
            self.name, len(own), float(before.mean()), float(after.mean()), low, high
        )


@dataclass(frozen=True)
class ClassLosses:
    """The classes that a repair changes. Each method takes `max_accuracy_loss`, in points."""

    classes: Sequence[ClassLoss] = ()
    has_labels: bool = True
    words: RepairWords = field(default_factory=RepairWords)

    @classmethod
    def of(
        cls, data: ImageSet, before: NDArray[np.int64], after: NDArray[np.int64]
    ) -> "ClassLosses":
        """Compares two models' predictions.

        Without labels, a class loses as far as it is predicted less often than before.
        """
        labels = data.labels
        groups = np.arange(len(data)) if data.groups is None else data.groups
        group_of = np.unique(groups, return_inverse=True)[1]
        excused = {} if labels is None else _ended_biases(data, before, after)
        classes = []
        for label in np.unique(before if labels is None else labels).tolist():
            is_own = before == label if labels is None else labels == label
            lost = (before == label) * 1 - (after == label)
            by_group = np.bincount(group_of, lost if labels is None else lost * is_own)
            if len(changes := by_group[by_group != 0].astype(np.int64)):
                loss = float(changes.sum() / is_own.sum())
                p_values = _sign_flip_test(changes), 0.5 ** len(changes)
                classes.append(
                    ClassLoss(_name(data, label), loss, excused.get(label, 0), *p_values)
                )
        return cls(classes, labels is not None)

    @classmethod
    def of_parts(
        cls, parts: Iterable["Part"], data: ImageSet, has_labels: bool, words: RepairWords
    ) -> "ClassLosses":
        """Compares the IoU of each tag, or of each class of masks, pooled over the images."""
        groups = np.arange(len(data)) if data.groups is None else data.groups
        group_of = np.unique(groups, return_inverse=True)[1]
        classes = []
        for part in parts:
            before, after = part.pooled
            # These add up to the loss of the pooled IoU, times the later union.
            earlier, later = part.unions * (part.overlaps - before)
            lost = np.bincount(group_of, earlier - later).round(9)
            if lost.any():
                sizes = np.round(_SIZES_OF_A_CHANGE * lost / np.abs(lost).max()).astype(np.int64)
                changes = sizes[sizes != 0]
                p_values = _sign_flip_test(changes), 0.5 ** len(changes)
                classes.append(ClassLoss(part.name, before - after, 0, *p_values))
        return cls(classes, has_labels, words)

    def harmed(self, points: float) -> list[ClassLoss]:
        """Returns the classes that lose more than they may, and not by chance; the worst first."""
        found = self._beyond(points, _CHANCE_OF_A_FALSE_ALARM)
        return [each for each in found if round(each.loss - each.excused - _limit(points), 9) > 0]

    def excess(self, points: float) -> float:
        """Returns how much more than it may the worst class probably loses, as a share, or 0.

        Nothing is excused here, so that a candidate which needs no excuse ranks higher.
        """
        doubted = self._beyond(points, _CHANCE_OF_A_FALSE_DOUBT)
        return doubted[0].loss - _limit(points) if doubted else 0

    def fault(self, points: float) -> str | None:
        """Names the harmed classes, in words that follow "it"."""
        if not (harmed := self.harmed(points)):
            return None
        worst, *others = harmed
        part, quality = self.words.part, self.words.part_quality
        against = " with the original" * (not self.has_labels)
        what = (
            f"loses {100 * worst.loss:.1f} points of {quality}{against} on the {part} {worst.name}"
        )
        if not self.has_labels and quality == "accuracy":
            what = f"predicts the class {worst.name} {worst.loss:.1%} less often"
        more = f", and harms {some([each.name for each in others], 3)} too" if others else ""
        return (
            f"{what}, where {spell('max_accuracy_loss', f'{points:g}%')} allows a {part} "
            f"{100 * _limit(points):g}%{more}"
        )

    def _beyond(self, points: float, level: float) -> list[ClassLoss]:
        level /= _tests_that_count([each.least_p_value for each in self.classes], level)
        over = (each for each in self.classes if round(each.loss - _limit(points), 9) > 0)
        return sorted((each for each in over if each.p_value <= level), key=lambda each: -each.loss)


def class_accuracies(
    data: ImageSet, before: NDArray[np.int64], after: NDArray[np.int64]
) -> Iterator[ClassAccuracy]:
    """Yields each class's accuracy under two models' predictions. Without labels there is none."""
    for label in () if data.labels is None else np.unique(data.labels).tolist():
        own = np.flatnonzero(data.labels == label)
        was_right, is_right = before[None, own] == label, after[None, own] == label
        gap = paired_gap(is_right, was_right, groups=groups_at(data.groups, own))
        low, high = np.clip(gap.interval, -1, 1).tolist()
        shares = float(was_right.mean()), float(is_right.mean())
        yield ClassAccuracy(_name(data, label), len(own), *shares, low, high)


def _ended_biases(
    data: ImageSet, before: NDArray[np.int64], after: NDArray[np.int64]
) -> dict[int, float]:
    """Returns for each class what the others gain, in all, by no longer being mistaken for it.

    A model that gives a class too often is right on most of it, and any better model loses some
    of those. A rare class is left out: a bias towards it may be just what its user wants.
    """
    labels = data.known_labels
    classes, class_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    in_the_data = np.array(data.class_counts)[classes] if data.class_counts else sizes
    gains = ((after == labels) * 1.0 - (before == labels)) / sizes[class_of]
    return {
        label: max(
            float(gains[(labels != label) & ((before == label) | (after == label))].sum()), 0
        )
        for label in classes[in_the_data >= _RARE_BELOW * in_the_data.mean()].tolist()
    }


def _limit(points: float) -> float:
    return LIMITS_FOR_A_CLASS * points / 100


def _name(data: ImageSet, label: int) -> str:
    return data.class_names[label] if label < len(data.class_names) else str(label)


def _sign_flip_test(changes: NDArray[np.int64]) -> float:
    """Returns the exact chance of so large a sum, if each change were as likely to be its opposite.

    For single images that is McNemar's exact test.
    """
    chances = np.ones(1)  # of each total of the changes that come out positive
    for size, count in zip(*np.unique(np.abs(changes), return_counts=True), strict=True):
        at_most = scipy.special.bdtr(np.arange(count + 1), count, 0.5)
        of_size = np.zeros(size * count + 1)
        of_size[::size] = np.diff(at_most, prepend=0)
        chances = np.convolve(chances, of_size)
    return float(chances[changes[changes > 0].sum() :].sum())


def _tests_that_count(least_p_values: Sequence[float], level: float) -> int:
    """Returns Bonferroni's divisor without the tests that could not reach it (Tarone's method).

    So a thousand classes with a change or two each take no power from one that has many.
    """
    least = np.array(least_p_values)
    return next(k for k in itertools.count(1) if (least <= level / k).sum() <= k)

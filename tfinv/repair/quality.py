"""What a repair loses on untransformed images: by the labels, or else by the original's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.repair.class_losses import ClassLosses, Part, class_accuracies
from tfinv.repair.decision import credited_labels, credited_predictions
from tfinv.results.paired import Gap, paired_gap
from tfinv.results.record import ClassAccuracy
from tfinv.results.repair_words import RepairWords, repair_words
from tfinv.statistics import Weights, cosine_similarity
from tfinv.tasks.classification import Classification
from tfinv.tasks.embeddings import Embeddings
from tfinv.tasks.task import Task, Values, by_image

Favoured: TypeAlias = Sequence[int] | None
"""The classes that a repair was tuned on, if those are not all."""


@dataclass(frozen=True)
class Quality:
    """Holds repairs to the original by `Task.quality`. Each is an evaluator of the same images."""

    original: Evaluator

    @staticmethod
    def of(original: Evaluator) -> "Quality":
        is_classifier = isinstance(original.tasks[0], Classification)
        return ClassifierQuality(original) if is_classifier else Quality(original)

    @property
    def task(self) -> Task:
        return self.original.tasks[0]

    @property
    def has_labels(self) -> bool:
        return self.original.comparison.labels_of(0) is not None

    @property
    def words(self) -> RepairWords:
        return repair_words(self.task.name, self.has_labels)

    def loss(self, repaired: Evaluator, favoured: Favoured, weights: Weights) -> Gap:
        """Returns the best estimate, to rank candidates by. It is negative for a gain."""
        return self._gap(*self._both(repaired, self.has_labels))

    def agreement(self, repaired: Evaluator) -> Gap:
        """Returns the share in which the two agree, less 1. That bounds any loss."""
        before, after = self._both(repaired, by_labels=False)
        return self._gap(after, before)

    def classes(self, repaired: Evaluator, favoured: Favoured) -> ClassLosses:
        parts = Part.all_of(self.task, *self._both(repaired, self.has_labels))
        return ClassLosses.of_parts(parts, self.original.data, self.has_labels, self.words)

    def table(self, repaired: Evaluator, favoured: Favoured) -> tuple[ClassAccuracy, ...]:
        """Returns each class before and after. Without labels there is none."""
        parts = Part.all_of(self.task, *self._both(repaired, True)) if self.has_labels else ()
        return tuple(part.change(self.original.data) for part in parts)

    def account(self, repaired: Evaluator) -> str:
        """Words the agreement, where no row of the results tells what has become of the outputs."""
        if self.has_labels:
            return ""
        _, after = self._both(repaired, by_labels=False)
        share = f"{by_image(after, 'quality').mean():.1%}"
        if self.task.moves_with_image:
            return f"Its untransformed masks have a mean IoU of {share} with the original's."
        if not isinstance(self.task, Embeddings):
            return f"Of the untransformed images, {share} keep the original's tags."
        cosine = cosine_similarity(self.original.clean[0], repaired.clean[0]).mean()
        return (
            f"Of the untransformed images, {share} find the original's vector of themselves and "
            "keep their nearest neighbour near. Rebuild any index with the repair: its vectors "
            f"have a mean cosine of {cosine:.3f} with the original's, and its gain is tested only "
            "among its own."
        )

    def _both(self, repaired: Evaluator, by_labels: bool) -> tuple[Values, Values]:
        (before,), (after,) = self.original.clean, repaired.clean
        truth = self.original.comparison.labels_of(0) if by_labels else self.task.decode(before)
        assert truth is not None
        return self.task.quality(before, truth), self.task.quality(after, truth)

    def _gap(self, first: Values, second: Values) -> Gap:
        sides = (by_image(each, "quality")[None] for each in (first, second))
        is_share = "quality count" not in first
        return paired_gap(*sides, is_share=is_share, groups=self.original.data.groups)


class ClassifierQuality(Quality):
    """A classifier gains nothing by preferring the classes that it was tuned on."""

    def loss(self, repaired: Evaluator, favoured: Favoured, weights: Weights) -> Gap:
        """Without labels, it takes the original's probabilities as the chances of being right."""
        data = self.original.data
        earlier, later = self.original.predictions[0], repaired.predictions[0]
        if (labels := data.labels) is not None:
            is_right = later == credited_labels(labels, earlier, favoured)
            losses = (earlier == labels) * 1.0 - is_right
        else:
            task = self.original.scorer.models[0].classification
            chances, images = task.probabilities(self.original.clean[0]), np.arange(len(later))
            losses = chances[images, earlier] - chances[images, later]
        by_class = None if weights is None else weights[None]
        return paired_gap(losses[None], np.zeros((1, len(losses))), by_class, groups=data.groups)

    def agreement(self, repaired: Evaluator) -> Gap:
        agrees = repaired.predictions == self.original.predictions
        return paired_gap(agrees, np.ones_like(agrees), groups=self.original.data.groups)

    def classes(self, repaired: Evaluator, favoured: Favoured) -> ClassLosses:
        return ClassLosses.of(self.original.data, *self._predictions(repaired, favoured))

    def table(self, repaired: Evaluator, favoured: Favoured) -> tuple[ClassAccuracy, ...]:
        return tuple(class_accuracies(self.original.data, *self._predictions(repaired, favoured)))

    def account(self, repaired: Evaluator) -> str:
        return ""

    def _predictions(self, repaired: Evaluator, favoured: Favoured) -> list[NDArray[np.int64]]:
        earlier, labels = self.original.predictions[0], self.original.data.labels
        return [earlier, credited_predictions(labels, earlier, repaired.predictions[0], favoured)]

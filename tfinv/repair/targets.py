"""What fine-tuning teaches: the labels or, where they would not do, the original's own answers."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.loading.model import Model
from tfinv.results.statistics import probabilities

_IMAGES_FOR_THE_DOUBT, _MOST_DOUBT = 128, 0.2


@dataclass(frozen=True)
class Targets:
    original: Model
    training: ImageSet
    classes: int

    @property
    def are_labels(self) -> bool:
        """Labels of only some classes would teach a model to forget the others."""
        labels = self.training.labels
        return labels is not None and len(np.unique(labels)) == self.classes

    @functools.cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """`(images, classes)`. The original teaches with its answer to the unmoved image."""
        if self.are_labels:
            doubt = self._label_smoothing()
            return (1 - doubt) * self._one_hot(self.training.known_labels) + doubt / self.classes
        scores = self.original.score_all(self.training.images)
        if self.original.output == "lengths":  # the margin loss takes one class
            return self._one_hot(scores.argmax(axis=1))
        return probabilities(scores, self.original.output).astype("f")

    def _label_smoothing(self) -> float:
        """Returns the label smoothing that keeps the model as sure of itself as it was."""
        if self.original.output == "lengths":
            return 0
        scores = self.original.score_all(self.training.sample(_IMAGES_FOR_THE_DOUBT).images)
        usual = float(np.median(probabilities(scores, self.original.output).max(axis=1)))
        return min((1 - usual) / (1 - 1 / self.classes), _MOST_DOUBT)

    def _one_hot(self, classes: NDArray[np.int64]) -> NDArray[np.float32]:
        return np.asarray(classes[:, None] == np.arange(self.classes), np.float32)

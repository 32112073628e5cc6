"""What fine-tuning teaches: the labels, or else the original's own outputs on unmoved images."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.loading.model import Model

_IMAGES_FOR_THE_SMOOTHING = 128
_MOST_SMOOTHING = 0.2


@dataclass(frozen=True)
class Targets:
    """They take passes of the original, so each is worked out once, and only if it is needed."""

    original: Model
    training: ImageSet

    @property
    def are_labels(self) -> bool:
        """Labels of only some classes would teach a model to forget the others."""
        labels = self.training.labels
        return labels is not None and len(np.unique(labels)) == self.original.class_count

    @functools.cached_property
    def values(self) -> NDArray[np.int64] | NDArray[np.float32]:
        """A class for each image, or a row of probabilities."""
        if self.are_labels:
            return self.training.known_labels
        scores = self.original.score_all(self.training.images)
        if self.original.output == "lengths":  # the margin loss takes one class
            return self.original.task.decode(scores)
        return self.original.classification.probabilities(scores).astype(np.float32)

    @functools.cached_property
    def label_smoothing(self) -> float:
        """The amount that keeps the model as sure of itself as it was."""
        if not self.are_labels or self.original.output == "lengths":
            return 0
        scores = self.original.score_all(self.training.sample(_IMAGES_FOR_THE_SMOOTHING).images)
        confidence = float(
            np.median(self.original.classification.probabilities(scores).max(axis=1))
        )
        return min((1 - confidence) / (1 - 1 / self.original.class_count), _MOST_SMOOTHING)

    def work_out(self) -> None:
        """Makes the passes now, so that no training's time pays for them."""
        _ = self.values, self.label_smoothing

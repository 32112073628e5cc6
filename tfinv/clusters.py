"""How much less a mean is known when its images come in groups that are alike."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

_WEIGHT_OF_THE_PRIOR = 0.5  # in groups


class Clusters:
    """The groups of some images, for a cluster-robust variance of a mean over those images.

    Args:
        groups: A name or a number for each image.
        weights: How much each image counts in the mean. It may be 0.

    Attributes:
        count: The number of groups that have any weight.
        freedom: The degrees of freedom of Student's t. Groups of unequal weight give fewer.
    """

    def __init__(self, groups: NDArray[Any], weights: NDArray[np.float64] | None = None) -> None:
        weights = np.ones(len(groups)) if weights is None else weights
        self._counted = weights > 0
        self._group_of = np.unique(groups[self._counted], return_inverse=True)[1]
        self._of_images = weights[self._counted] / weights.sum()
        self._of_groups = np.bincount(self._group_of, self._of_images)
        self.count = len(self._of_groups)
        self.freedom = max(1 / float(self._of_groups @ self._of_groups) - 1, 1)

    def design_effect(self, values: NDArray[Any], prior: float | None = None) -> float:
        """Returns the variance of the mean over what it would be if the images were independent.

        That is at least 1, and the size of a group if its images are all alike. A rare event
        shows it only in the few groups where it occurs, so the estimate leans on `prior`, which
        by default is that the images are all alike.
        """
        if prior is None:
            prior = float(self._of_groups @ self._of_groups / (self._of_images @ self._of_images))
        values = values[self._counted].astype(np.float64)
        levels, counts = np.unique(values.round(9), return_counts=True)
        telling = len(np.unique(self._group_of[values.round(9) != levels[counts.argmax()]]))
        if not telling:
            return prior
        residuals = self._of_images * (values - self._of_images @ values)
        # A heavy group pulls the mean towards itself, which hides a part of its residual.
        by_groups = np.bincount(self._group_of, residuals) ** 2 / (1 - self._of_groups)
        by_images = residuals**2 / (1 - self._of_images)
        seen = max(float(by_groups.sum() / by_images.sum()), 1)
        return (telling * seen + _WEIGHT_OF_THE_PRIOR * prior) / (telling + _WEIGHT_OF_THE_PRIOR)

    def widening(self, values: NDArray[Any]) -> float:
        """Returns how many times as wide a normal 95% interval must be. One group tells nothing."""
        if self.count < 2:
            return math.inf
        student = scipy.special.stdtrit(self.freedom, 0.975) / scipy.special.ndtri(0.975)
        return math.sqrt(self.design_effect(values)) * float(student)

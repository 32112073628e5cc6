"""How much each image counts in an audit's accuracy and PTop1."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfinv.data.image_set import ImageSet
from tfinv.statistics import Weights, class_weights

_NOTABLE_UNEVENNESS = 1.5  # the commonest class's images over the rarest's


@dataclass(frozen=True)
class Weighting:
    """An audit spreads its sample over the classes, but a rare one may not fill its part.

    Attributes:
        by_class: For the mean over the classes. None if the sample is as even as can be.
        by_image: For the data's own mix of classes. None if that is about even.
    """

    by_class: Weights = None
    by_image: Weights = None

    @classmethod
    def of(cls, data: ImageSet) -> Self:
        if (labels := data.labels) is None:
            return cls()
        by_class = class_weights(labels)
        sizes = np.array(data.class_counts or np.bincount(labels))[labels]
        return cls(
            by_class if np.ptp(np.unique(labels, return_counts=True)[1]) > 1 else None,
            by_class * sizes if sizes.max() > _NOTABLE_UNEVENNESS * sizes.min() else None,
        )

"""The classes whose predictions change more often than the others', beyond chance."""

import numpy as np
import scipy

from tfinv.clusters import Clusters
from tfinv.results.images import ModelImages
from tfinv.results.paired import holm
from tfinv.results.record import ClassChanges, WeakClasses

_CHANCE_OF_A_FALSE_FINDING = 0.05  # for all the classes together


def class_changes(images: ModelImages) -> list[ClassChanges]:
    """Counts, in each class, the right images that some judged transform changes."""
    classes = images.classes[images.is_counted]
    is_changed = images.is_changed_by(images.judged)[images.is_counted]
    return [
        ClassChanges(
            str(images.named(each)),
            int((classes == each).sum()),
            int(is_changed[classes == each].sum()),
        )
        for each in np.unique(classes)
    ]


def weak_classes(images: ModelImages) -> WeakClasses | None:
    """Tests each class against the rest by Fisher's exact test, with Holm's correction.

    Images that come in groups count for as many independent ones as they are worth.
    """
    counts = class_changes(images)
    if len(counts) < 2:
        return None
    effect = 1.0
    if images.groups is not None:
        clusters = Clusters(images.groups[images.is_counted])
        if clusters.count < 2:
            return None
        effect = clusters.design_effect(images.is_changed_by(images.judged)[images.is_counted])
    changed = [round(each.changed / effect) for each in counts]
    sizes = [round(each.images / effect) for each in counts]
    p_values = [
        _chance_of_as_many(own, size, sum(changed), sum(sizes))
        for own, size in zip(changed, sizes, strict=True)
    ]
    tested = zip(counts, holm(p_values), strict=True)
    if not (weak := [each for each, p in tested if p <= _CHANCE_OF_A_FALSE_FINDING]):
        return None
    others = [each for each in counts if each not in weak]
    return WeakClasses(
        sorted(weak, key=lambda each: -each.changed / each.images),
        compared=len(counts),
        other_images=sum(each.images for each in others),
        other_changed=sum(each.changed for each in others),
    )


def _chance_of_as_many(own: int, size: int, changed: int, total: int) -> float:
    """Returns the hypergeometric tail: `size` of all the images hold `own` or more changed ones.

    scipy.stats has it too, but is slow to import.
    """

    def log_choices(n: int, k: np.ndarray | int) -> np.ndarray:
        return np.asarray(-np.log1p(n) - scipy.special.betaln(n - k + 1, k + 1))

    counts = np.arange(own, min(size, changed) + 1)
    ways = log_choices(changed, counts) + log_choices(total - changed, size - counts)
    return float(np.exp(ways - log_choices(total, size)).sum())

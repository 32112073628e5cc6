"""Which images a report lists by name. There are few enough to keep its page small."""

import numpy as np
from numpy.typing import NDArray

from tfinv.results.images import ModelImages
from tfinv.results.record import Record

MOST_OF_A_SHORT_LIST = 48
_MOST_CHANGED = 600  # of all models together


def changed_positions(images: ModelImages, models: int) -> NDArray[np.int64]:
    """Returns the right images that changed: first those that most judged transforms change.

    Of masks and boxes, those with the largest share are first.
    """
    counts = sum(images.is_changed_by([each]) * 1 for each in images.judged) + np.zeros(len(images))
    positions = np.flatnonzero(images.is_changed_by(images.outcomes) & images.is_counted)
    if images.classifies:
        order = np.lexsort((-images.details["confidence"][0, positions], -counts[positions]))
    else:
        order = np.lexsort((-counts[positions], -images.largest_share[positions]))
    return positions[order][: _MOST_CHANGED // models]


def doubted_positions(images: ModelImages, models: int) -> NDArray[np.int64]:
    """Returns the images whose label is in doubt, the surest first."""
    if not len(positions := np.flatnonzero(images.is_label_in_doubt)):
        return positions
    order = np.argsort(-images.details["confidence"][0, positions], kind="stable")
    return positions[order][: max(2 * MOST_OF_A_SHORT_LIST // models, 1)]


def listed_positions(images: ModelImages, record: Record, models: int) -> NDArray[np.int64]:
    """Returns all of a model's that are in some list, in a report of so many models."""
    differing = [
        image.position
        for each in record.disagreements
        if each.model == images.model
        for image in each.differing[:MOST_OF_A_SHORT_LIST]
    ]
    lists = changed_positions(images, models), doubted_positions(images, models), differing
    return np.unique(np.concatenate(lists)).astype(np.int64)

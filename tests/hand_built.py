"""Images and models so simple that their true figures can be worked out."""

import numpy as np

COUNT = 4000
SAMPLING_ERROR = 0.03  # about four standard errors of a share of COUNT images


def dots(row, column, side=21, count=COUNT):
    images = np.zeros((count, side, side), "float32")
    images[:, row, column] = 1
    return images


def watcher(region, side=21):
    """Returns a model with logits (1, -1) if there is ink in the region, and (-1, 1) if not."""
    mask = np.zeros((side, side, 1))
    mask[region] = 1
    return lambda batch: np.where((batch * mask).any(axis=(1, 2, 3))[:, None], [1, -1], [-1, 1])

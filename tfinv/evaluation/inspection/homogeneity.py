"""The local homogeneity of a data set, before and after a dense pool or a blur."""

import numpy as np

from tfinv.data.image_set import ImageSet
from tfinv.evaluation.inspection.theory import dense_blur, dense_max_pool, local_homogeneity
from tfinv.results.metrics import metric_named
from tfinv.results.row import Row
from tfinv.statistics import summarise

WINDOWS = (2, 3, 4, 5, 6, 7, 8)
MOST_IMAGES = 256
_FILTERS = {
    "unfiltered": (dense_max_pool, 1),
    "max pool 2": (dense_max_pool, 2),
    "max pool 3": (dense_max_pool, 3),
    "max pool 5": (dense_max_pool, 5),
    "blur 5": (dense_blur, 5),
}


def homogeneity_rows(data: ImageSet) -> list[Row]:
    """Returns rows in which `model` is the data, `range` the window and `layer` the filter."""
    sample, side = data.sample(MOST_IMAGES), min(data.image_shape[:2])
    rows = []
    for name, (apply, size) in _FILTERS.items():
        windows = [window for window in WINDOWS if window <= side - size + 1]
        parts = []
        for start in range(0, len(sample) if windows else 0, 16):
            filtered = apply(sample.images[start : start + 16], size)
            parts.append([local_homogeneity(filtered, window) for window in windows])
        for index, window in enumerate(windows):
            values = np.concatenate([part[index] for part in parts])[None]
            rows.append(
                Row(
                    model=data.name,
                    transform="inspect",
                    range=window,
                    metric="local_homogeneity",
                    canvas=list(data.image_shape[:2]),
                    output=None,
                    layer=name,
                    **summarise(values, metric_named("local_homogeneity").interval),
                )
            )
    return rows

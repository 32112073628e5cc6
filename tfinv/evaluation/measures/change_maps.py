"""Where in the frame masks change, summed over the images, so that borders and seams show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.scoring.evaluator import Tallies
from tfinv.matching.comparison import SeedGroup

_MOST_CELLS = 64  # along a side; finer cells would hold too few changes to show a pattern
_SELDOM = 0.2  # of the most that a cell has counted; below it, chance would draw a bright rim


class ChangeMaps:
    """Adds up the tallies of the rounds, for some of the transforms."""

    def __init__(self, groups: Sequence[SeedGroup], transforms: Sequence[str]) -> None:
        self._groups = groups
        self._transforms = transforms
        self._sums: dict[str, dict[str, NDArray[np.int64]]] = {}

    def add(self, tallies: Tallies) -> None:
        for group in self._groups:
            for (index, transform), tally in tallies.items():
                if group.index.start <= index < group.index.stop and transform in self._transforms:
                    own = self._sums.setdefault(group.name, {})
                    own[transform] = own.get(transform, 0) + _in_cells(tally)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Returns the share of each cell's pixels that changed. NaN is one that seldom counted."""
        arrays: dict[str, NDArray[Any]] = {}
        for model, own in self._sums.items():
            names = [name for name in self._transforms if name in own]
            changed, counted = np.stack([own[name] for name in names], axis=1)
            is_known = counted > _SELDOM * counted.max(axis=(1, 2), keepdims=True)
            shares = changed / np.where(is_known, counted, np.nan)
            arrays[f"change_maps/{model}"] = shares.astype(np.float32)
            arrays[f"change_transforms/{model}"] = np.array(names)
        return arrays


def _in_cells(tally: NDArray[np.int64]) -> NDArray[np.int64]:
    side = -(-max(tally.shape[1:]) // _MOST_CELLS)
    for axis in (1, 2):
        tally = np.add.reduceat(tally, np.arange(0, tally.shape[axis], side), axis)
    return tally

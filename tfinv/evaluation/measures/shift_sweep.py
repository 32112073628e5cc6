"""How many pixels of a mask change at each whole-pixel shift, which shows a network's stride."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.splits import sample_positions
from tfinv.evaluation.scoring.evaluator import Evaluator, Trial
from tfinv.matching.comparison import Comparison

_IMAGES = 4
_LARGEST_SHIFT = 33  # so that a dip at the common stride of 32 has two sides


def sweep_size(comparison: Comparison, margin: int) -> tuple[int, int]:
    """Returns the number of images, and of shifts. A cropped edge has only its `margin` to show."""
    shifts = min(_LARGEST_SHIFT, min(comparison.canvas) // 2 + 1, margin or _LARGEST_SHIFT)
    return min(_IMAGES, len(comparison.data)), shifts


def shift_sweeps(evaluator: Evaluator) -> dict[str, NDArray[Any]]:
    """Returns each image's share at 1, 2, 3... px right and down, so both axes' strides count."""
    count, largest = sweep_size(evaluator.comparison, evaluator.scorer.margin)
    has_objects = evaluator.untransformed["line"].any(axis=0)
    among = np.flatnonzero(has_objects | ~has_objects.any())
    chosen = among[sample_positions(len(among), count)]
    positions, shifts = map(np.ravel, np.meshgrid(chosen, 1 + np.arange(largest), indexing="ij"))
    shares = evaluator.values(Trial(positions, {"translate": np.c_[shifts, shifts]}))["changed"]
    shares = shares.reshape(-1, len(chosen), largest).astype(np.float32)
    return {
        f"shift_sweep/{group.name}": shares[group.index].mean(axis=0)
        for group in evaluator.comparison.groups
    }

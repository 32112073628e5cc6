"""How far the class probabilities move at each shift (after Kauderer-Abrams)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.splits import sample_positions
from tfinv.evaluation.scoring.evaluator import Evaluator, Trial
from tfinv.matching.comparison import Comparison
from tfinv.statistics import Z_95

_PIXELS = 32 * 40 * 40
_IMAGES = (4, 32)
# The map has neighbouring pixels, since a coarser grid would alias the pattern of the strides.
_LARGEST_SHIFT = 10


def few_images(canvas: tuple[int, int]) -> int:
    """Returns how many images a costly view uses: fewer, the larger they are."""
    return int(np.clip(_PIXELS // np.prod(canvas), *_IMAGES))


def map_size(comparison: Comparison, largest_shift: float) -> tuple[int, int]:
    """Returns the number of images, and of shifts along each axis."""
    count = min(few_images(model.preprocessing.canvas) for model in comparison.models)
    return min(count, len(comparison.data)), 2 * min(int(largest_shift), _LARGEST_SHIFT) + 1


def map_trial(evaluator: Evaluator, largest_shift: float) -> Trial:
    count, side = map_size(evaluator.comparison, largest_shift)
    shifts, shared = np.arange(side) - side // 2, np.flatnonzero(evaluator.is_shared)
    chosen = shared[sample_positions(len(shared), count)]
    positions, down, right = map(np.ravel, np.meshgrid(chosen, shifts, shifts, indexing="ij"))
    return Trial(positions, {"translate": np.stack([right, down], axis=1)})


def sensitivity_maps(evaluator: Evaluator, largest_shift: float) -> dict[str, NDArray[Any]]:
    """Returns, at each `(dy, dx)`, the mean over images and the half-width of its 95% interval."""
    _, side = map_size(evaluator.comparison, largest_shift)
    distance = evaluator.values(map_trial(evaluator, largest_shift))["distance"]
    count = distance.shape[1] // side**2
    arrays = {"sensitivity_images": np.array(count)}
    for group in evaluator.comparison.groups:
        maps = distance[group.index].mean(axis=0).reshape(count, side, side)
        spread = maps.std(axis=0, ddof=1) if count > 1 else np.ones_like(maps[0])
        figures = [maps.mean(axis=0), Z_95 * spread / np.sqrt(count)]
        arrays[f"sensitivity/{group.name}"] = np.array(figures, np.float32)
    return arrays

"""Measures that try a whole grid of transforms on each image, and so use a sample of the images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import sample_positions
from tfinv.measure.bench import Bench
from tfinv.measure.comparison import Row
from tfinv.measure.statistics import Z_95, probabilities
from tfinv.measure.steps import Step
from tfinv.transforms import warp_matrices

WORST_CASE_IMAGES = 1000
_MAP_PIXELS = 32 * 40 * 40
_MAP_IMAGES = (4, 32)
_MAP_REACH = 10


def worst_case_rows(bench: Bench, step: Step) -> list[Row]:
    """Returns the share of images that are right under every transform of a grid (Engstrom)."""
    positions = sample_positions(len(bench.data), WORST_CASE_IMAGES)
    labels = bench.data.known_labels[positions]
    is_right = bench.clean_top[:, positions] == labels
    for matrix in warp_matrices(**step.grid(bench.plan.grid)):
        # An image that every model has already failed on needs no more tries.
        alive = np.flatnonzero(is_right.any(axis=0))
        matrices = np.repeat(matrix[None], len(alive), axis=0)
        top = bench.top_classes(positions[alive], matrices, f"{step.transform} worst case")
        is_right[:, alive] &= top == labels[alive]
        bench.advance((len(positions) - len(alive)) * len(top), "")
    return bench.rows(step, "worst_accuracy", is_right)


def map_shifts(largest: int) -> NDArray[np.int64]:
    """Returns neighbouring pixels, since a coarser grid would alias the pattern of the strides."""
    reach = min(largest, _MAP_REACH)
    return np.arange(-reach, reach + 1)


def map_image_count(bench: Bench) -> int:
    pixels = max(np.prod(classifier.preprocessing.canvas) for classifier in bench.classifiers)
    return min(int(np.clip(_MAP_PIXELS // pixels, *_MAP_IMAGES)), len(bench.data))


def sensitivity_maps(bench: Bench) -> dict[str, NDArray[Any]]:
    """Returns, at each `(dy, dx)`, how far the class probabilities move: 0 not at all, 1 wholly.

    `sensitivity/NAME` stacks the mean over images and the half-width of its 95% interval.
    """
    shifts = map_shifts(bench.plan.largest_shift)
    shared = np.flatnonzero(bench.is_shared)
    chosen = shared[sample_positions(len(shared), map_image_count(bench))]
    positions, dy, dx = (
        axis.ravel() for axis in np.meshgrid(chosen, shifts, shifts, indexing="ij")
    )
    distance = np.empty((len(bench.classifiers), len(positions)))
    for index, batch, after in bench.scores(positions, warp_matrices(dx, dy), "sensitivity map"):
        kind = bench.classifiers[index].output
        before = probabilities(bench.clean[index][positions[batch]], kind)
        distance[index, batch] = np.abs(probabilities(after, kind) - before).sum(axis=1) / 2

    arrays = {"sensitivity_images": np.array(len(chosen))}
    for group, seeds in bench.by_group():
        maps = distance[seeds].mean(axis=0).reshape(len(chosen), len(shifts), len(shifts))
        spread = maps.std(axis=0, ddof=1) if len(chosen) > 1 else np.ones_like(maps[0])
        reach = Z_95 * spread / np.sqrt(len(chosen))
        arrays[f"sensitivity/{group.name}"] = np.stack([maps.mean(axis=0), reach]).astype(
            np.float32
        )
    return arrays

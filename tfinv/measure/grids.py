"""Measures that try a whole grid of transforms on each image, and so use a sample of the images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import sample_positions
from tfinv.measure.bench import Bench
from tfinv.measure.comparison import Row
from tfinv.measure.reactions import Reactor, Trial
from tfinv.measure.statistics import Z_95
from tfinv.measure.steps import Step

WORST_CASE_IMAGES = 1000
_MAP_PIXELS = 32 * 40 * 40
_MAP_IMAGES = (4, 32)
_MAP_REACH = 10


def grid_trials(bench: Bench, step: Step) -> list[Trial]:
    """Returns the worst case's images under each transform of its grid."""
    positions, grid = (
        sample_positions(len(bench.data), WORST_CASE_IMAGES),
        step.grid(bench.plan.grid),
    )
    return [
        (
            positions,
            {name: np.full(len(positions), value) for name, value in zip(grid, point, strict=True)},
        )
        for point in zip(*grid.values(), strict=True)
    ]


def worst_case_rows(reactor: Reactor, step: Step) -> list[Row]:
    """Returns the share of images that are right under every transform of a grid (Engstrom)."""
    bench = reactor.bench
    positions = sample_positions(len(bench.data), WORST_CASE_IMAGES)
    labels = bench.data.known_labels[positions]
    is_right = bench.clean_top[:, positions] == labels
    for _, amounts in grid_trials(bench, step):
        # An image that every model has already failed on needs no more tries.
        alive = np.flatnonzero(is_right.any(axis=0))
        trial = (positions[alive], {name: values[alive] for name, values in amounts.items()})
        is_right[:, alive] &= (
            reactor.react(trial, f"{step.transform} worst case").top == labels[alive]
        )
        bench.advance((len(positions) - len(alive)) * len(is_right), "")
    return bench.rows(step, "worst_accuracy", is_right)


def map_shifts(largest: int) -> NDArray[np.int64]:
    """Returns neighbouring pixels, since a coarser grid would alias the pattern of the strides."""
    reach = min(largest, _MAP_REACH)
    return np.arange(-reach, reach + 1)


def map_image_count(bench: Bench) -> int:
    pixels = max(np.prod(classifier.preprocessing.canvas) for classifier in bench.classifiers)
    return min(int(np.clip(_MAP_PIXELS // pixels, *_MAP_IMAGES)), len(bench.data))


def map_trial(bench: Bench) -> Trial:
    shifts, shared = map_shifts(bench.plan.largest_shift), np.flatnonzero(bench.is_shared)
    chosen = shared[sample_positions(len(shared), map_image_count(bench))]
    positions, dy, dx = (
        axis.ravel() for axis in np.meshgrid(chosen, shifts, shifts, indexing="ij")
    )
    return positions, {"dy": dy, "dx": dx}


def sensitivity_maps(reactor: Reactor) -> dict[str, NDArray[Any]]:
    """Returns, at each `(dy, dx)`, how far the class probabilities move: 0 not at all, 1 wholly.

    `sensitivity/NAME` stacks the mean over images and the half-width of its 95% interval.
    """
    bench = reactor.bench
    side = len(map_shifts(bench.plan.largest_shift))
    distance = reactor.react(map_trial(bench), "sensitivity map").distance
    count = distance.shape[1] // side**2
    arrays = {"sensitivity_images": np.array(count)}
    for group, seeds in bench.by_group():
        maps = distance[seeds].mean(axis=0).reshape(count, side, side)
        spread = maps.std(axis=0, ddof=1) if count > 1 else np.ones_like(maps[0])
        figures = [maps.mean(axis=0), Z_95 * spread / np.sqrt(count)]
        arrays[f"sensitivity/{group.name}"] = np.array(figures, np.float32)
    return arrays

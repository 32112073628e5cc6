"""Chapter 4 of Mouton as arithmetic. The thesis names these measures; the formulas are ours."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.loading.model import batch_size
from tfinv.results.metrics import metric_named
from tfinv.results.row import Row
from tfinv.statistics import summarise

WINDOWS = (2, 3, 4, 5, 6, 7, 8)
MOST_IMAGES = 256


def signal_match(
    before: NDArray[Any],
    after: NDArray[Any],
    shift: tuple[int, int],
    strides: tuple[float, float],
    border: float = 0,
    search: bool = False,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the signal similarity and the signal movement of each pair of feature maps.

    Similarity is the correlation of the two maps where they overlap, each channel less its mean,
    at the alignment that makes it highest. Movement is that alignment, `(dy, dx)` in the map's own
    pixels. The alignments tried are none, and the whole pixels on either side of `shift / strides`.

    Args:
        before: `(count, height, width, channels)` maps of the images.
        after: The same, for the images moved by `shift`.
        shift: `(dy, dx)`, in input pixels.
        strides: The maps' total stride along each axis.
        border: The share of each side to leave out at both edges, where the padding shows.
        search: Also try the peaks of the cross-correlation, for maps that may move any distance.
    """
    choices = [
        sorted(
            {m for m in (0, math.floor(d / s), math.ceil(d / s)) if not m or abs(m) < side - 1},
            key=abs,
        )
        for d, s, side in zip(shift, strides, before.shape[1:3], strict=True)
    ]
    moves = list(itertools.product(*choices))
    if search:
        moves += sorted(_correlation_peaks(before, after) - set(moves))
    old, new = (np.ascontiguousarray(np.moveaxis(maps, 3, 1)) for maps in (before, after))
    similarity = np.stack([_correlation(old, new, move, border) for move in moves])
    best = similarity.round(6).argmax(axis=0)  # of equals, the least movement
    return similarity[best, np.arange(len(before))], np.array(moves, np.float64)[best]


def _correlation_peaks(before: NDArray[Any], after: NDArray[Any]) -> set[tuple[int, ...]]:
    """Returns each pair's likeliest movement, if it leaves two thirds of each side to compare."""
    size = np.array(before.shape[1:3])
    old, new = (np.fft.rfft2(maps, axes=(1, 2)) for maps in (before, after))
    surface = np.fft.irfft2((new * old.conj()).sum(axis=-1), size.tolist(), axes=(1, 2))
    peaks = np.stack(np.divmod(surface.reshape(len(surface), -1).argmax(axis=1), size[1]), axis=1)
    moves = (peaks + size // 2) % size - size // 2
    return set(map(tuple, moves[(3 * np.abs(moves) <= size).all(axis=1)].tolist()))


def _correlation(
    before: NDArray[Any], after: NDArray[Any], move: tuple[int, ...], border: float
) -> NDArray[np.float64]:
    """Takes maps with channels first, in which NumPy can work along whole rows."""
    old, new = [], []
    for offset, side in zip(move, before.shape[2:], strict=True):
        trim = min(int(border * side), max((side - abs(offset) - 2) // 2, 0))
        start, stop = max(-offset, 0) + trim, side - max(offset, 0) - trim
        old.append(slice(start, stop))
        new.append(slice(start + offset, stop + offset))
    first, second = (_as_rows(maps[:, :, *part]) for maps, part in ((before, old), (after, new)))
    is_equal = (first == second).all(axis=(1, 2))
    for rows in (first, second):
        rows -= rows.mean(axis=2, keepdims=True)
    product, first_energy, second_energy = (
        np.vecdot(*factors).sum(axis=1)
        for factors in ((first, second), (first, first), (second, second))
    )
    norm = np.sqrt(first_energy * second_energy)
    return np.where(is_equal, 1.0, (product / np.where(norm > 0, norm, 1)).clip(-1, 1))


def _as_rows(maps: NDArray[Any]) -> NDArray[np.float64]:
    return maps.astype(np.float64).reshape(*maps.shape[:2], -1)


def local_homogeneity(images: NDArray[Any], window: int) -> NDArray[np.float64]:
    """Returns, for each image, 1 less the share of its variance that lies within its windows.

    The windows tile the image, as those of a stride of `window` do. It is 1 if each is constant.
    """
    count, height, width, channels = images.shape
    down, across = min(window, height), min(window, width)
    rows, columns = height // down, width // across
    kept = images[:, : rows * down, : columns * across].astype(np.float64)
    within = kept.reshape(count, rows, down, columns, across, channels).var(axis=(2, 4))
    total = kept.var(axis=(1, 2)).mean(axis=1)
    return np.asarray(1 - within.mean(axis=(1, 2, 3)) / np.where(total > 0, total, 1))


def dense_max_pool(images: NDArray[Any], size: int) -> NDArray[Any]:
    for axis in (1, 2):
        images = sliding_window_view(images, size, axis).max(axis=-1)
    return images


def dense_blur(images: NDArray[Any], size: int) -> NDArray[Any]:
    kernel = np.array([math.comb(size - 1, tap) for tap in range(size)]) / 2 ** (size - 1)
    for axis in (1, 2):
        images = sliding_window_view(images, size, axis) @ kernel
    return images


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
    step = min(16, batch_size((data.image_shape[0], data.image_shape[1])))
    rows = []
    for name, (apply, size) in _FILTERS.items():
        windows = [window for window in WINDOWS if window <= side - size + 1]
        parts = []
        for start in range(0, len(sample) if windows else 0, step):
            filtered = apply(sample.images[start : start + step], size)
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

"""Shared convolutions: the features of many crops of one image, from one pass over it.

Unpadded layers give a crop the features that they give the whole image there. A stride of s keeps
that only for one offset in s, so each strided layer runs once for each phase.
"""

import itertools
import math
import weakref
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import as_graph, least_batch
from tfinv.evaluation.scoring.shifts import windows_of
from tfinv.graph.layer_kinds import CONVOLUTIONS
from tfinv.graph.prefix import Cut, cut_after_prefix
from tfinv.graph.taps import can_tap

_VALUES_A_BATCH = 2**21
_MOST_VALUES_AN_IMAGE = 2**28
_cache: "weakref.WeakKeyDictionary[keras.Model, SharedPass | None]" = weakref.WeakKeyDictionary()


def shared_pass(model: keras.Model | None) -> "SharedPass | None":
    """Returns None for a model that does not open with an unpadded convolution."""
    if not can_tap(model):
        return None
    if model not in _cache:
        cut = cut_after_prefix(model)
        has_gain = any(isinstance(layer, CONVOLUTIONS) for layer in cut.prefix)
        _cache[model] = SharedPass(cut) if has_gain else None
    return _cache[model]


class SharedPass:
    """Runs a model's prefix once an image, and only its head once a crop."""

    def __init__(self, cut: Cut) -> None:
        prefix = self._prefix = cut.prefix
        self._strides = [_strides_of(layer) for layer in prefix]
        self._features = as_graph(lambda images: _in_all_phases(prefix, images))
        self._head = as_graph(cut.head or ops.copy)

    def cost_in_crops(self, image_shape: tuple[int, ...], crop_shape: tuple[int, ...]) -> float:
        """Returns for how many crops the prefix could run directly at the cost of sharing it."""
        shared = self._trace(self._extended(image_shape), in_phases=True)
        if max(math.prod(shape) for shape, _ in shared) > _MOST_VALUES_AN_IMAGE:
            return math.inf
        return sum(work for _, work in shared) / sum(work for _, work in self._trace(crop_shape))

    def answers(
        self,
        images: NDArray[Any],
        crop_shape: tuple[int, ...],
        image: NDArray[np.int64],
        corner: NDArray[np.int64],
    ) -> Iterator[tuple[NDArray[np.int64], Any]]:
        """Yields positions among the crops, and the model's outputs for those.

        Crop `n` is of `images[image[n]]`, with its top and left at `corner[n]`.
        """
        extended = self._extended(images.shape[1:])
        largest = max(math.prod(shape) for shape, _ in self._trace(extended, in_phases=True))
        window = self._trace(crop_shape)[-1][0]
        images_at_once = max(_VALUES_A_BATCH // largest, least_batch())
        crops_at_once = min(max(_VALUES_A_BATCH // math.prod(window), 1), 2048)
        phase, corner = self._phases(corner)
        spare = [(0, 0), *((0, more) for more in np.subtract(extended, images.shape[1:]))]
        for start in range(0, len(images), images_at_once):
            part = np.pad(images[start : start + images_at_once], spare)
            part = part.repeat(least_batch(), axis=0) if len(part) == 1 else part
            features = ops.convert_to_numpy(self._features(ops.convert_to_tensor(part)))
            windows = windows_of(features, window[1:3])
            wanted = np.flatnonzero((image >= start) & (image < start + images_at_once))
            for crops in np.array_split(wanted, math.ceil(len(wanted) / crops_at_once)):
                maps = phase[crops] * len(part) + image[crops] - start
                answer = self._head(ops.convert_to_tensor(windows[maps, *corner[crops].T]))
                yield crops, keras.tree.map_structure(ops.convert_to_numpy, answer)

    def _extended(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Adds the rows and columns that let every phase of every stride have one size."""
        down, across = np.prod(self._strides, axis=0).tolist()
        return shape[0] + down - 1, shape[1] + across - 1, shape[2]

    def _phases(self, corner: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the phase of each crop, as `_in_all_phases` orders them, and its corner there."""
        phase, count = np.zeros(len(corner), np.int64), 1
        for down, across in self._strides:
            corner, rest = np.divmod(corner, (down, across))
            phase += (rest[:, 0] * across + rest[:, 1]) * count
            count *= down * across
        return phase, corner

    def _trace(self, shape: tuple[int, ...], in_phases: bool = False) -> list[tuple[Any, int]]:
        """Returns, for one image, each layer's output shape and its multiplications."""
        steps, shape = [], (1, *shape)
        for layer, (down, across) in zip(self._prefix, self._strides, strict=True):
            if in_phases:
                maps, height, width, channels = shape
                shape = (maps * down * across, height - down + 1, width - across + 1, channels)
            shape = tuple(layer.compute_output_shape(shape)) if hasattr(layer, "strides") else shape
            weights = layer.count_params() if isinstance(layer, CONVOLUTIONS) else shape[3]
            steps.append((shape, math.prod(shape[:3]) * weights))
        return steps


def _strides_of(layer: Any) -> tuple[int, int]:
    down, across = getattr(layer, "strides", (1, 1))
    return down, across


def _in_all_phases(prefix: list[Any], x: Any) -> Any:
    """Applies the layers, and before each stride stacks its phases along the batch axis."""
    for layer in prefix:
        down, across = _strides_of(layer)
        if down * across > 1:
            phases = itertools.product(range(down), range(across))
            x = ops.concatenate(
                [
                    x[:, y : y + 1 - down or None, left : left + 1 - across or None]
                    for y, left in phases
                ]
            )
        x = layer(x, training=False) if isinstance(layer, keras.Layer) else layer(x)
    return x

"""How each model's answer to an image reacts to a transform. Each is computed once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.measure.bench import Bench
from tfinv.measure.statistics import cosine_similarity, probabilities
from tfinv.ranges import LARGEST_SHIFT
from tfinv.transforms import warp_matrices

Trial: TypeAlias = tuple[NDArray[np.int64], Mapping[str, NDArray[Any]]]
"""Positions of images, and the arguments of `warp_matrices` for each."""

_SPAN = 2 * LARGEST_SHIFT + 1


class Reactions(NamedTuple):
    """Arrays `(models, trials)`.

    Attributes:
        top: The class after the transform.
        cosine: Of the scores before and after.
        change: Of the probability of the class that was on top.
        distance: The total variation distance between the probabilities.
    """

    top: NDArray[np.int64]
    cosine: NDArray[np.float64]
    change: NDArray[np.float64]
    distance: NDArray[np.float64]


class Reactor:
    """Remembers shifts, which repeat among curves, grids and maps. Angles and scales do not."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        everyone = np.arange(len(bench.data))
        self._keys = _keys((everyone, {"dy": np.zeros(1), "dx": np.zeros(1)}))
        unmoved = np.zeros(bench.clean_top.shape)
        self._known = np.stack([bench.clean_top, unmoved + 1, unmoved, unmoved])

    def react(self, trial: Trial, status: str) -> Reactions:
        positions, amounts = trial
        if amounts.keys() == {"dx", "dy"}:
            self.learn_shifts([trial], status)
            values = self._known[..., np.searchsorted(self._keys, _keys(trial))]
        else:
            scores = self.bench.scores(positions, warp_matrices(**amounts), status)
            values = self._compared(positions, scores)
        return Reactions(values[0].astype(np.int64), *values[1:])

    def learn_shifts(self, trials: Sequence[Trial], status: str) -> None:
        """Computes the new ones together, so that an image's shifts can share its convolutions."""
        keys = np.unique(np.concatenate([_keys(trial) for trial in trials]))
        places = np.searchsorted(self._keys, keys)
        is_new = self._keys[np.minimum(places, len(self._keys) - 1)] != keys
        if not is_new.any():
            return
        positions, *moves = np.unravel_index(keys[is_new], (len(self.bench.data), _SPAN, _SPAN))
        shifts = np.stack(moves, axis=1) - LARGEST_SHIFT
        values = self._compared(positions, self.bench.shifted_scores(positions, shifts, status))
        self._keys = np.insert(self._keys, places[is_new], keys[is_new])
        self._known = np.insert(self._known, places[is_new], values, axis=-1)

    def _compared(
        self, positions: NDArray[np.int64], scores: Iterable[tuple[int, Any, NDArray[np.float32]]]
    ) -> NDArray[np.float64]:
        bench = self.bench
        values = np.empty((len(Reactions._fields), len(bench.classifiers), len(positions)))
        for index, part, after in scores:
            before, kind = bench.clean[index][positions[part]], bench.classifiers[index].output
            difference = np.abs(probabilities(after, kind) - probabilities(before, kind))
            values[:, index, part] = Reactions(
                top=after.argmax(axis=1),
                cosine=cosine_similarity(before, after),
                change=difference[np.arange(len(after)), before.argmax(axis=1)],
                distance=difference.sum(axis=1) / 2,
            )
        return values


def _keys(trial: Trial) -> NDArray[np.int64]:
    positions, amounts = trial
    down, right = (amounts[axis].astype(np.int64) + LARGEST_SHIFT for axis in ("dy", "dx"))
    return (positions * _SPAN + down) * _SPAN + right

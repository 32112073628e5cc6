"""Compares each model's answer to a transformed image with its answer to the image itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.evaluation.scorer import Positions, Scorer, Scores
from tfinv.results.metrics import METRICS, Answers
from tfinv.results.statistics import Weights
from tfinv.transforms.ranges import LARGEST_SHIFT
from tfinv.transforms.table import Amounts

Values: TypeAlias = dict[str, NDArray[Any]]
"""By metric, `(models, images)` values. It also has `top`, the class after the transform, and
`distance`, the total variation distance between the probabilities."""

_SPAN = 2 * LARGEST_SHIFT + 1


class Trial(NamedTuple):
    """Images, and the transform that each gets."""

    positions: Positions
    amounts: Amounts


class Evaluator:
    """Scores the untransformed images at once. Arrays have one row a model.

    It remembers whole-pixel shifts, mirrors and quarter turns, which repeat in grids and maps.

    Attributes:
        clean: Each model's untransformed scores.
        clean_top: The untransformed top classes.
        is_shared: The images that every model gets right untransformed; without labels, all.
        weights: How much each image counts in accuracy and PTop1, unless all count alike.
    """

    def __init__(self, scorer: Scorer, weights: Weights = None) -> None:
        self.weights = weights
        self.scorer, self.comparison, self.data = scorer, scorer.comparison, scorer.data
        everyone, labels = np.arange(len(self.data)), self.data.labels
        self._formulas = {
            "top": lambda answers: answers.after.argmax(axis=1),
            "distance": lambda answers: answers.probability_change.sum(axis=1) / 2,
        } | {
            name: metric.per_image
            for name, metric in METRICS.items()
            if metric.per_image and (labels is not None or not metric.needs_labels)
        }
        parts: list[list[NDArray[np.float32]]] = [[] for _ in scorer.classifiers]
        for index, _, scores in scorer.scores(everyone, {}, "untransformed"):
            self._require_known_labels(scores, scorer.classifiers[index].name)
            parts[index].append(scores)
        self.clean = [np.concatenate(batches) for batches in parts]
        self.clean_top = np.stack([scores.argmax(axis=1) for scores in self.clean])
        self.is_shared: NDArray[np.bool_] = (
            np.ones(len(everyone), bool) if labels is None else (self.clean_top == labels).all(0)
        )
        unmoved = ((index, everyone, scores) for index, scores in enumerate(self.clean))
        self._keys = _keys(Trial(everyone, {"translate": np.zeros((len(everyone), 2))}))
        self._known = self._compared(everyone, unmoved)
        self._views: dict[str, NDArray[np.float64]] = {}

    def values(self, trial: Trial, status: str, among: NDArray[np.bool_] | None = None) -> Values:
        """`among` marks the values that are needed. The others may be NaN."""
        if trial.amounts.keys() == {"translate"}:
            self.learn_shifts([trial], status)
            values = self._known[..., np.searchsorted(self._keys, _keys(trial))]
        elif trial.amounts.keys() in ({"flip"}, {"turns"}):
            values = self._of_views(trial, status)
        else:
            values = self._compared(trial.positions, self.scorer.scores(*trial, status, among))
        return dict(zip(self._formulas, values, strict=True))

    def learn_shifts(self, trials: Sequence[Trial], status: str) -> None:
        """Computes the new ones together, so that an image's shifts can share its convolutions."""
        keys = np.unique(np.concatenate([_keys(trial) for trial in trials]))
        places = np.searchsorted(self._keys, keys)
        is_new = self._keys[np.minimum(places, len(self._keys) - 1)] != keys
        if not is_new.any():
            return
        positions, *moves = np.unravel_index(keys[is_new], (len(self.data), _SPAN, _SPAN))
        shifts = np.stack(moves, axis=1) - LARGEST_SHIFT
        values = self._compared(positions, self.scorer.shifted_scores(positions, shifts, status))
        self._keys = np.insert(self._keys, places[is_new], keys[is_new])
        self._known = np.insert(self._known, places[is_new], values, axis=-1)

    def _of_views(self, trial: Trial, status: str) -> NDArray[np.float64]:
        ((name, amounts),) = trial.amounts.items()
        if name not in self._views:
            self._views[name] = np.full((*self._known.shape[:2], len(self.data), 4), np.nan)
        known, views = self._views[name], amounts.astype(np.int64)
        is_new = np.isnan(known[0, 0, trial.positions, views])
        positions = trial.positions[is_new]
        scores = self.scorer.scores(positions, {name: amounts[is_new]}, status)
        known[:, :, positions, views[is_new]] = self._compared(positions, scores)
        return known[:, :, trial.positions, views]

    def _compared(self, positions: Positions, scores: Scores) -> NDArray[np.float64]:
        values = np.full((len(self._formulas), len(self.clean), len(positions)), np.nan)
        for index, places, after in scores:
            images, output = positions[places], self.scorer.classifiers[index].output
            labels = None if self.data.labels is None else self.data.labels[images]
            answers = Answers(self.clean[index][images], after, output, labels)
            values[:, index, places] = [formula(answers) for formula in self._formulas.values()]
        return values

    def _require_known_labels(self, scores: NDArray[np.float32], name: str) -> None:
        if self.data.labels is not None and (highest := self.data.labels.max()) >= scores.shape[1]:
            raise InputError(
                f"{name} has {scores.shape[1]} outputs, but {self.data.name} has labels up to "
                f"{highest}. Use the data that it was trained for."
            )


def _keys(trial: Trial) -> NDArray[np.int64]:
    right, down = trial.amounts["translate"].astype(np.int64).T + LARGEST_SHIFT
    return np.asarray((trial.positions * _SPAN + right) * _SPAN + down)

"""Compares each model's output for a transformed image with its output for the image itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.errors import InputError
from tfinv.evaluation.scoring.scorer import Positions, Scorer, Scores
from tfinv.loading.model import batch_slices
from tfinv.results.step_values import Cohort
from tfinv.statistics import Weights
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import BeforeAndAfter, Outputs, Values
from tfinv.transforms.files import RESIZERS, Resizers
from tfinv.transforms.frames import is_resampled
from tfinv.transforms.geometric import LARGEST_SHIFT, Symmetry
from tfinv.transforms.steps import Step
from tfinv.transforms.table import TRANSFORMS, matrices_of
from tfinv.transforms.transform import Amounts

Tallies: TypeAlias = dict[tuple[int, str], NDArray[np.int64]]

_FLOOR = ["floor", "floor count"]
_SPAN = 2 * LARGEST_SHIFT + 1
_MOST_VIEWS = 1 + len(RESIZERS)


class Trial(NamedTuple):
    """Images, and the transform that each gets."""

    positions: Positions
    amounts: Amounts

    @staticmethod
    def sampled(step: Step, count: int, seed: int, repeat: int = 0) -> "Trial":
        """Returns a draw for all images. Only the first is compared with the image itself."""
        numbers = step.random_numbers(count, seed, repeat)
        return Trial(np.arange(count), step.sample(numbers, must_change=not repeat))


class KnownShifts(NamedTuple):
    """What an evaluator remembers: a sorted key for each image and shift, and their values."""

    keys: NDArray[np.int64]
    values: NDArray[np.float64]


class Evaluator:
    """Scores the untransformed images at once, unless it is given those outputs.

    Arrays have one row a model. It remembers whole-pixel shifts, mirrors, quarter turns and
    resizers, which repeat in grids and maps.

    Attributes:
        clean: Each model's untransformed outputs.
        untransformed: Their values, such as `accuracy` and `prediction`.
        is_shared: The images that every model gets right untransformed; without labels, all.
        weights: How much each image counts in accuracy and PTop1, unless all count alike.
        positions: Where its images stand among those of the evaluator that it was taken from.
        tallies: Of masks, by model and transform: `BeforeAndAfter.tally` of all that it has scored.
    """

    def __init__(
        self, scorer: Scorer, weights: Weights = None, clean: Sequence[Outputs] | None = None
    ) -> None:
        self.scorer = scorer
        self.weights = weights
        self.positions: Positions | None = None
        self.comparison = scorer.comparison
        self.data = scorer.data
        self.tasks = scorer.tasks
        self.tallies: Tallies = {}
        self.clean = list(clean or clean_outputs(scorer))

        everyone = np.arange(len(self.data))
        unmoved = Trial(everyone, {"translate": np.zeros((len(everyone), 2))})
        outputs = (
            (index, everyone[batch], clean[batch])
            for index, clean in enumerate(self.clean)
            for batch in batch_slices(len(everyone), self.comparison.canvas)
        )
        self._names = list(self._compare(0, everyone[:1], self.clean[0][:1]))
        self._names += _FLOOR * self.tasks[0].moves_with_image
        self._shift_keys = _shift_keys(unmoved)
        self._of_shifts = self._compared(unmoved, outputs)
        self.tallies.clear()
        self._of_views: dict[str, NDArray[np.float64]] = {}

        self.untransformed = self.values(unmoved)
        self.is_shared = self.right_by_all(np.s_[:])

    @property
    def predictions(self) -> NDArray[np.int64]:
        """Those of the untransformed images."""
        return self.untransformed["prediction"].astype(np.int64)

    @property
    def cohort(self) -> Cohort:
        data, known = self.data, self.untransformed
        predictions = self.predictions[0] if "prediction" in known else None
        return Cohort(
            self.comparison.groups,
            known["accuracy"] == 1 if "accuracy" in known else None,
            self.is_shared,
            predictions if data.labels is None else data.labels,
            data.class_names,
            data.groups,
            self.weights,
            self.positions,
            self.tasks[0],
        )

    def of_images(self, positions: Positions, weights: Weights) -> "Evaluator":
        """Returns one for only these images, which runs no model."""
        clean = [each[positions] for each in self.clean]
        evaluator = Evaluator(self.scorer.of_images(positions), weights, clean)
        evaluator.is_shared = self.is_shared[positions]
        evaluator.positions = positions
        return evaluator

    def right_by_all(self, models: slice | NDArray[np.int64]) -> NDArray[np.bool_]:
        """Returns which images all these models get right untransformed. Without labels, all."""
        if not isinstance(self.tasks[0], Classification) or "accuracy" not in self.untransformed:
            return np.ones(len(self.data), bool)
        return np.asarray(self.untransformed["accuracy"][models].all(axis=0))

    def values(self, trial: Trial, among: NDArray[np.bool_] | None = None) -> Values:
        """`among` marks the values that are needed. The others may be NaN."""
        name, *others = trial.amounts
        if name == "translate" and not others:
            self.learn_shifts([trial])
            values = self._of_shifts[..., np.searchsorted(self._shift_keys, _shift_keys(trial))]
        elif name == "resizer" and (trial.amounts[name] == Resizers.EVERY).all() and not others:
            return self._of_the_worst_resizer(trial.positions)
        elif isinstance(TRANSFORMS.get(name), Symmetry | Resizers) and not others:
            values = self._of_view(name, trial.positions, trial.amounts[name].astype(np.int64))
        else:
            values = self._compared(trial, self.scorer.scores(*trial, among))
        return dict(zip(self._names, values, strict=True))

    def learn_shifts(self, trials: Sequence[Trial]) -> None:
        """Computes the new ones together, so that an image's shifts can share its convolutions."""
        known = self._shift_keys
        keys = np.unique(np.concatenate([_shift_keys(trial) for trial in trials]))
        places = np.searchsorted(known, keys)
        is_new = known[np.minimum(places, len(known) - 1)] != keys
        if not is_new.any():
            return
        positions, *moves = np.unravel_index(keys[is_new], (len(self.data), _SPAN, _SPAN))
        shifts = np.stack(moves, axis=1) - LARGEST_SHIFT
        new = Trial(positions, {"translate": shifts.astype(float)})
        values = self._compared(new, self.scorer.shifted_scores(positions, shifts))
        self._shift_keys = np.insert(known, places[is_new], keys[is_new])
        self._of_shifts = np.insert(self._of_shifts, places[is_new], values, axis=-1)

    def known_shifts(self, positions: Positions) -> KnownShifts:
        """Returns them for an evaluator that has this one's images at these positions."""
        images, shifts = np.divmod(self._shift_keys, _SPAN**2)
        return KnownShifts(positions[images] * _SPAN**2 + shifts, self._of_shifts)

    def recall(self, known: Sequence[KnownShifts]) -> None:
        keys = np.concatenate([self._shift_keys, *(each.keys for each in known)])
        values = np.concatenate([self._of_shifts, *(each.values for each in known)], axis=-1)
        self._shift_keys, places = np.unique(keys, return_index=True)
        self._of_shifts = values[..., places]

    def _of_view(self, name: str, positions: Positions, views: Positions) -> NDArray[np.float64]:
        if name not in self._of_views:
            shape = (len(self._names), len(self.clean), len(self.data), _MOST_VIEWS)
            self._of_views[name] = np.full(shape, np.nan)
            self._of_views[name][..., 0] = list(self.untransformed.values())
        if name == "resizer":
            views = self.scorer.distinct_resizers[views]
        known = self._of_views[name]
        is_new = np.isnan(known[0, 0, positions, views])
        new = Trial(positions[is_new], {name: views[is_new].astype(float)})
        values = self._compared(new, self.scorer.scores(*new))
        known[:, :, new.positions, views[is_new]] = values
        return known[:, :, positions, views]

    def _of_the_worst_resizer(self, positions: Positions) -> Values:
        """Takes, for each model and image, one that changes the output if any does.

        It adds that one's number as `view`, and each one's own values, such as `opencv.ptop1`.
        An image is right only under all of them, so that none is less accurate than the whole.
        """
        views = (np.full(len(positions), 1 + number) for number in range(len(RESIZERS)))
        each = np.stack([self._of_view("resizer", positions, view) for view in views], axis=-1)
        by_name = dict(zip(self._names, each, strict=True))
        harm = 2 * by_name[self.tasks[0].main_metric] - by_name.get("accuracy", 0)
        worst = harm.argmax(axis=-1, keepdims=True)
        found = {"view": 1.0 + worst[..., 0]}
        for name, values in by_name.items():
            found[name] = np.take_along_axis(values, worst, axis=-1)[..., 0]
            found |= {f"{way.name}.{name}": values[..., n] for n, way in enumerate(RESIZERS)}
        if "accuracy" in found:
            found["accuracy"] = by_name["accuracy"].min(axis=-1)
        return found

    def _compared(self, trial: Trial, scores: Scores) -> NDArray[np.float64]:
        """Returns `(name, model, image)` values."""
        values = np.full((len(self._names), len(self.clean), len(trial.positions)), np.nan)
        matrices = matrices_of(trial.amounts) if self.tasks[0].moves_with_image else None
        for index, places, outputs in scores:
            own = None if matrices is None else matrices[places]
            tally = self._tally(index, trial.amounts)
            compared = self._compare(index, trial.positions[places], outputs, own, tally)
            values[: len(compared), index, places] = list(compared.values())
        if self.tasks[0].moves_with_image:
            values[-len(_FLOOR) :] = self._floor(trial, matrices)
        return values

    def _tally(self, index: int, amounts: Amounts) -> NDArray[np.int64] | None:
        if not (task := self.tasks[index]).has_pixels:
            return None
        transform = "mixed" if len(amounts) > 1 else next(iter(amounts))
        empty = np.zeros((2, *task.frame.canvas), np.int64)
        return self.tallies.setdefault((index, transform), empty)

    def _floor(self, trial: Trial, matrices: NDArray[Any] | None) -> NDArray[np.float64]:
        """Returns what interpolation alone changes, which takes a further pass of each image."""
        floor = np.zeros((len(_FLOOR), len(self.clean), len(trial.positions)))
        if matrices is not None and is_resampled(matrices, self.comparison.canvas).any():
            for index, places, outputs in self.scorer.round_trip_scores(*trial):
                before = self.clean[index][trial.positions[places]]
                batch = BeforeAndAfter(before, outputs, None, region=matrices[places])
                floor[:, index, places] = list(self.tasks[index].floor(batch).values())
        return floor

    def _compare(
        self,
        index: int,
        images: Positions,
        after: Outputs,
        matrices: NDArray[Any] | None = None,
        tally: NDArray[np.int64] | None = None,
    ) -> Values:
        labels = self.comparison.labels_of(index)
        before, own = self.clean[index][images], None if labels is None else labels[images]
        return self.tasks[index].compare(BeforeAndAfter(before, after, own, matrices, tally=tally))


def clean_outputs(scorer: Scorer) -> list[Outputs]:
    """Returns each model's outputs for the untransformed images."""
    parts: list[list[Outputs]] = [[] for _ in scorer.models]
    for index, _, outputs in scorer.scores(np.arange(len(scorer.data)), {}):
        if isinstance(scorer.models[index].task, Classification):
            _require_known_labels(scorer.data, outputs.shape[1], scorer.models[index].name)
        parts[index].append(scorer.tasks[index].kept(outputs))
    return [np.concatenate(batches) for batches in parts]


def _require_known_labels(data: ImageSet, outputs: int, name: str) -> None:
    if data.labels is not None and (highest := data.labels.max()) >= outputs:
        raise InputError(
            f"{name} has {outputs} outputs, but {data.name} has labels up to {highest}. Use the "
            "data that it was trained for."
        )


def _shift_keys(trial: Trial) -> NDArray[np.int64]:
    """Returns one number for each image and shift."""
    right, down = trial.amounts["translate"].astype(np.int64).T + LARGEST_SHIFT
    return np.asarray((trial.positions * _SPAN + right) * _SPAN + down)

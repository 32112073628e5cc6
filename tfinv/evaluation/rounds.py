"""A round: a few images go through the whole plan. So work can end after any round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.plan import Plan, PlannedDraw
from tfinv.evaluation.scoring.evaluator import Evaluator, KnownShifts
from tfinv.evaluation.scoring.scorer import Positions
from tfinv.loading.model import batch_size
from tfinv.tasks.task import Outputs, Values

_FIRST_ROUND = 16
_FEWEST_ROUNDS = 16  # Ctrl-C loses the one under way
_MOST_BATCHES = 8


@dataclass(frozen=True)
class Round:
    """What the models did on some images.

    Attributes:
        positions: Where those stand in the whole sample.
        clean: Each model's untransformed outputs.
        survivors: For each worst case, whether each model was right under all of it. Only the
            images that were searched count.
        shifts: All that it has scored, if the sensitivity map will need them.
    """

    positions: Positions
    clean: Sequence[Outputs]
    values: Mapping[PlannedDraw, Values]
    survivors: Mapping[str, NDArray[np.bool_]]
    shifts: KnownShifts | None = None

    @classmethod
    def measure(cls, plan: Plan, positions: Positions, evaluator: Evaluator) -> Self:
        """`evaluator` has only the images at these positions."""
        searched = np.flatnonzero(plan.is_searched[positions])
        if "translate" in plan.curves:
            _learn_shifts_together(plan, positions, searched, evaluator)
        values = {
            draw: _values(evaluator, draw, positions)
            for curve in plan.curves.values()
            for draw in curve
        }
        # A worst case counts every transform that was tried within its range, the draws too.
        is_right: dict[str, NDArray[np.bool_]] = {}
        for name, curve in plan.curves.items() if plan.searches else ():
            tried = [evaluator.untransformed, *(values[draw] for draw in curve.counted)]
            is_right[name] = np.logical_and.reduce([each["accuracy"] for each in tried])
        for name, search in plan.searches.items():  # the joint one is last
            if name == "joint":
                is_right[name] = is_right["translate"] & is_right["rotate"]
            is_right[name][:, searched] = search.run(
                evaluator, searched, is_right[name][:, searched]
            )
        survivors = {name: is_right[name] for name in plan.searches}
        shifts = evaluator.known_shifts(positions) if plan.map_passes else None
        return cls(positions, evaluator.clean, values, survivors, shifts)

    @classmethod
    def joined(cls, rounds: Sequence[Self], positions: Positions) -> Self:
        """Returns what the rounds have of these images, as one."""
        every = np.concatenate([each.positions for each in rounds])
        order = np.argsort(every)
        places = order[np.searchsorted(every, positions, sorter=order)]

        def gathered(parts: Sequence[NDArray[Any]], axis: int) -> NDArray[Any]:
            return np.concatenate(parts, axis).take(places, axis)

        first = rounds[0]
        clean = [gathered(parts, 0) for parts in zip(*(each.clean for each in rounds), strict=True)]
        values = {
            draw: {
                name: gathered([each.values[draw][name] for each in rounds], 1) for name in names
            }
            for draw, names in first.values.items()
        }
        survivors = {
            name: gathered([each.survivors[name] for each in rounds], 1) for name in first.survivors
        }
        return cls(positions, clean, values, survivors)


def round_size(finished: int, count: int, canvas: tuple[int, int]) -> int:
    """Returns how many of `count` images go next: few at first, and then whole batches.

    It goes by counts and not by the clock, since the last digits of a score depend on its batch.
    """
    batch = batch_size(canvas)
    most = int(np.clip(count // _FEWEST_ROUNDS, batch, _MOST_BATCHES * batch))
    size = int(np.clip(finished // 2, min(_FIRST_ROUND, batch), most))
    return size if size < batch else size - size % batch


def _values(evaluator: Evaluator, draw: PlannedDraw, positions: Positions) -> Values:
    """An image that does not get the draw has NaN."""
    values, trial = {}, draw.trial(positions)
    for name, drawn in evaluator.values(trial).items():
        values[name] = np.full((len(drawn), len(positions)), np.nan)
        values[name][:, trial.positions] = drawn
    return values


def _learn_shifts_together(
    plan: Plan, positions: Positions, searched: Positions, evaluator: Evaluator
) -> None:
    """Without sharing there is nothing to gain, and a search does better by stopping early."""
    if evaluator.scorer.shares_convolutions:
        trials = [draw.trial(positions) for draw in plan.curves["translate"]]
        if search := plan.searches.get("translate"):
            trials += search.trials(searched)
        evaluator.learn_shifts(trials)

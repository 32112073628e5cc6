"""The share of images that are right under every transform that is tried (Engstrom et al.)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.scoring.evaluator import Evaluator, Trial
from tfinv.evaluation.scoring.scorer import Positions
from tfinv.transforms.steps import Step
from tfinv.transforms.table import TRANSFORMS, pixels_moved
from tfinv.transforms.transform import Amounts

_TYPICAL_CANVAS = (40, 40)


@dataclass(frozen=True)
class GridSearch:
    """A grid of transforms within a step's range. `words` describes it."""

    step: Step
    points: Sequence[Amounts]
    words: str

    @staticmethod
    def along(end: Step, points: int) -> "GridSearch":
        ((part, max_magnitude),) = end.parts.items()
        amounts = part.grid(max_magnitude, points)
        words = part.words.grid.format(max_magnitude, count=len(amounts))
        return GridSearch(end, _largest_first([{part.name: x} for x in amounts]), words)

    @staticmethod
    def joint(shift: Step, rotation: Step, shifts: int, angles: int) -> "GridSearch":
        ((translate, _),) = shift.parts.items()
        moves = translate.grid(shift.range, shifts)
        grid = itertools.product(moves, np.linspace(-rotation.range, rotation.range, angles))
        return GridSearch(
            Step("joint", 1, {**shift.parts, **rotation.parts}),
            _largest_first([{"translate": move, "rotate": angle} for move, angle in grid]),
            f"{len(moves)} shifts to {shift.range} px at each of {angles} angles to "
            f"{rotation.range}°",
        )

    def trials(self, positions: Positions) -> list[Trial]:
        return [_trial(point, positions) for point in self.points]

    def run(
        self, evaluator: Evaluator, positions: Positions, is_right: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Takes and returns which of these images each model has not failed on so far."""
        is_right = is_right.copy()
        for point in self.points:
            evaluator.scorer.advance(int((~is_right).sum()), "")  # these have left the search
            if (alive := is_right.any(axis=0)).any():
                trial = _trial(point, positions[alive])
                values = evaluator.values(trial, among=is_right[:, alive])
                is_right[:, alive] &= values["accuracy"] == 1
        return is_right


def _trial(point: Amounts, positions: Positions) -> Trial:
    amounts = {name: np.repeat([amount], len(positions), axis=0) for name, amount in point.items()}
    return Trial(positions, amounts)


def _largest_first(points: Sequence[Amounts]) -> list[Amounts]:
    """Drops the identity. An image that fails at all mostly fails at once in this order."""
    amounts = {name: np.array([point[name] for point in points]) for name in points[0]}
    order = np.argsort(-pixels_moved(amounts, _TYPICAL_CANVAS, norm=1), kind="stable")
    return [points[index] for index in order if not _is_identity(points[index])]


def _is_identity(point: Amounts) -> bool:
    return all(np.allclose(amount, TRANSFORMS[name].identity) for name, amount in point.items())

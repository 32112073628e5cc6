"""Exact predictions from a scorer that rounds: close calls are scored again.

A prediction can change only if rounding moves its margin over the runner-up by more than that
margin. How far rounding moves it belongs to the model, so it is measured: on every pass that is
scored again, and on a steady sample of the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.engines.engine import Precision
from tfinv.loading.adapters.adapter import Batch
from tfinv.loading.model import Scoring
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Outputs


class _Policy(NamedTuple):
    """How closely a scorer is watched.

    Attributes:
        calibration_passes: No margin is trusted until so many narrower ones have been scored
            again. Errors are then known where they matter, even if most scores are saturated.
        period: One pass in so many is scored again whatever its margin. It divides no batch.
        tolerance: A margin that is further off shows a fault, and no rounding.
    """

    calibration_passes: int
    period: int
    tolerance: float


_POLICIES = {"float32": _Policy(4, 199, 1e-2), "mixed_bfloat16": _Policy(64, 47, math.inf)}
_HEADROOM = 2  # a margin is trusted from this many times the largest error so far
_PASSES_TO_SETTLE = 1000
_LARGEST_SHARE_RESCORED = 0.7  # beyond it, the fast pass saves nothing


class Rescoring:
    """Gives the scores of `fast`, and those of `exact` wherever the prediction might differ.

    Attributes:
        error: The most by which a margin was seen to be off. Infinite if `fast` proved wrong.
        passes: How many images it has scored.
        rescored: How many of them `exact` scored.
    """

    def __init__(
        self, fast: Scoring, exact: Scoring, task: Classification, precision: Precision
    ) -> None:
        self.error = 0.0
        self.passes = 0
        self.rescored = 0
        self._fast = fast
        self._exact = exact
        self._task = task
        self._policy = _POLICIES[precision]
        self._narrowest_rescored = np.full(self._policy.calibration_passes, np.inf)
        self._narrowest_trusted = math.inf

    def __call__(self, batch: Batch) -> Outputs:
        numbers = self.passes + np.arange(len(batch))
        scores = None if self._is_given_up else self._fast_scores(batch)
        self.passes += len(batch)
        if scores is None:
            self.rescored += len(batch)
            return self._exact(batch)
        margins = self._task.margins(scores, self._task.decode(scores))
        is_trusted = np.ones(len(batch), bool)
        is_due = (numbers % self._policy.period == 0) | (margins <= self._bound)
        while is_due.any():  # an error among these may widen the bound
            scores[is_due] = self._rescore(batch[is_due], scores[is_due], margins[is_due])
            is_trusted &= ~is_due
            is_due = is_trusted & (margins <= self._bound)
        self._narrowest_trusted = margins[is_trusted].min(initial=self._narrowest_trusted)
        return scores

    def pop_narrowest_trusted(self) -> float:
        """Returns the narrowest margin that was not scored again since the last call."""
        narrowest = self._narrowest_trusted
        self._narrowest_trusted = math.inf
        return narrowest

    @property
    def _bound(self) -> float:
        return max(_HEADROOM * self.error, float(self._narrowest_rescored[-1]))

    @property
    def _is_given_up(self) -> bool:
        most = _LARGEST_SHARE_RESCORED * max(self.passes, _PASSES_TO_SETTLE)
        return self.error == math.inf or self.rescored > most

    def _fast_scores(self, batch: Batch) -> Outputs | None:
        try:
            return np.array(self._fast(batch))
        except Exception:  # an overflow, say. If the model is at fault, `exact` will tell
            return None

    def _rescore(self, batch: Batch, scores: Outputs, margins: NDArray[np.float64]) -> Outputs:
        exact = self._exact(batch)
        error = np.abs(self._task.margins(exact, self._task.decode(scores)) - margins).max()
        self.error = max(self.error, float(error)) if error <= self._policy.tolerance else math.inf
        self.rescored += len(batch)
        self._narrowest_rescored = np.sort(np.r_[self._narrowest_rescored, margins])[
            : len(self._narrowest_rescored)
        ]
        return exact


@dataclass(frozen=True)
class Trust:
    """The margins that some work took on trust. A larger error, seen later, makes it void."""

    narrowest: Sequence[tuple[Rescoring, float]]

    @classmethod
    def collect(cls, rescorers: Sequence[Rescoring]) -> Self:
        """Covers all that these have scored since the last call, and starts them afresh."""
        return cls([(scorer, scorer.pop_narrowest_trusted()) for scorer in rescorers])

    @property
    def holds(self) -> bool:
        return all(margin >= scorer.error for scorer, margin in self.narrowest)

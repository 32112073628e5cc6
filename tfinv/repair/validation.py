"""How a candidate does on the validation images, which alone decide what is kept."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import full_float32
from tfinv.classifiers.classifier import Classifier
from tfinv.classifiers.comparison import Comparison
from tfinv.data.image_set import ImageSet
from tfinv.measure.evaluator import Evaluator
from tfinv.measure.protocol import drawn_trial
from tfinv.measure.scorer import Scorer
from tfinv.progress import Progress
from tfinv.repair.clock import now
from tfinv.repair.request import RepairPlan
from tfinv.results.paired import paired_gap
from tfinv.results.statistics import probabilities
from tfinv.transforms.kinds import KINDS
from tfinv.transforms.steps import Step

ByImage: TypeAlias = NDArray[np.float64]

_DRAWS = 2
PASSES_AN_IMAGE = 1 + _DRAWS
_CHANCE_OF_A_FALSE_GAIN = 0.05
_FEWEST_FLIPS_TO_JUDGE_BY = 30


@dataclass(frozen=True)
class Standing:
    """A model against the original.

    Attributes:
        flips: The share of moved images that get another answer than the image itself.
        accuracy_loss: On untransformed images, as a share. Negative for a gain.
        is_real_gain: Whether it is steadier than the original by more than chance.
    """

    flips: float
    accuracy_loss: float
    is_real_gain: bool


class Validation:
    """Shows every model the same images under the same transforms.

    Attributes:
        seconds: How long that took for the original.
    """

    def __init__(
        self, original: Classifier, data: ImageSet, plan: RepairPlan, progress: Progress
    ) -> None:
        self.data, self.plan, self.progress = data, plan, progress
        self._original, started = original, now()
        self._evaluator, self._flips, self._similarity = self._measure(original)
        self.seconds = now() - started

    @property
    def original_flips(self) -> float:
        return float(self._flips.mean())

    @property
    def original_accuracy(self) -> float | None:
        return None if self.data.labels is None else float(self._evaluator.is_shared.mean())

    def flips_within_a_pixel(self) -> float:
        """Returns how often the original's answer changes under the smallest shifts."""
        step = Step("translate", 1, {KINDS["translate"]: 1})
        trial = drawn_trial(step, len(self.data), self.plan.seed)
        return float(self._evaluator.values(trial, "")["ptop1"].mean())

    def standing_of(self, classifier: Classifier) -> Standing:
        evaluator, flips, similarity = self._measure(classifier)
        loss = self._accuracy_loss(evaluator.clean_top[0])
        return Standing(float(flips.mean()), loss, self._is_real_gain(flips, similarity))

    def _is_real_gain(self, flips: ByImage, similarity: ByImage) -> bool:
        """A model rarely flips on images that it was trained on. Its scores still move there."""
        more_flips = paired_gap(flips, self._flips)
        if more_flips.p_below() < _CHANCE_OF_A_FALSE_GAIN:
            return True
        if self._flips.sum() * _DRAWS >= _FEWEST_FLIPS_TO_JUDGE_BY:
            return False
        more_similar = paired_gap(similarity, self._similarity, is_share=False)
        return more_similar.p_above() < _CHANCE_OF_A_FALSE_GAIN <= more_flips.p_above()

    def _measure(self, classifier: Classifier) -> tuple[Evaluator, ByImage, ByImage]:
        """Also returns each image's share of flips, and the cosine similarity of its scores."""
        comparison, count = Comparison.of_one(classifier, self.data), len(self.data)
        step = self.plan.whole_range(comparison.canvas)
        with full_float32(), self.progress.task("Validating", count * PASSES_AN_IMAGE) as advance:
            evaluator = Evaluator(Scorer(comparison, self.plan, advance))
            # The seed after the plan's, so that the test's own draws are new to the choice.
            trials = [drawn_trial(step, count, self.plan.seed + 1, n) for n in range(_DRAWS)]
            draws = [evaluator.values(trial, "") for trial in trials]
        flips, similarity = (np.mean([d[name] for d in draws], axis=0) for name in ("ptop1", "mcs"))
        return evaluator, flips, similarity

    def _accuracy_loss(self, answers: NDArray[np.int64]) -> float:
        """Without labels, it takes the original's probabilities as the chances of being right."""
        earlier = self._evaluator.clean_top[0]
        if (labels := self.data.labels) is not None:
            return float((earlier == labels).sum() - (answers == labels).sum()) / len(labels)
        chances = probabilities(self._evaluator.clean[0], self._original.output)
        images = np.arange(len(answers))
        return float(np.mean(chances[images, earlier] - chances[images, answers]))

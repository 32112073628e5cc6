"""How a candidate does on the validation images, which alone decide what is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import full_float32
from tfinv.clock import now
from tfinv.data.image_set import ImageSet
from tfinv.engines.choosing import EngineChoice, choose_engine
from tfinv.engines.rescoring import Trust
from tfinv.evaluation.scoring.evaluator import Evaluator, Trial
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.model import Model
from tfinv.matching.comparison import Comparison
from tfinv.progress import Progress
from tfinv.repair.class_losses import ClassLosses
from tfinv.repair.decision import credited_labels, credited_predictions
from tfinv.repair.draws import DRAWS, trials
from tfinv.repair.request import ProofProtocol
from tfinv.results.paired import Gap, paired_gap
from tfinv.statistics import class_weights
from tfinv.transforms.steps import Step
from tfinv.transforms.table import TRANSFORMS

ByImage: TypeAlias = NDArray[np.float64]

PASSES_AN_IMAGE = 1 + DRAWS
_CHANCE_OF_A_FALSE_GAIN = 0.05


@dataclass(frozen=True)
class ValidationMetrics:
    """A model against the original.

    Attributes:
        changes: The share of moved images that get another prediction than the image itself.
        accuracy_loss: On untransformed images, as a share. Negative for a gain.
        gain: Its changes less the original's.
        classes: What each class loses.
    """

    changes: float
    accuracy_loss: Gap
    gain: Gap
    classes: ClassLosses

    @property
    def is_real_gain(self) -> bool:
        """Whether it changes fewer predictions than the original by more than chance."""
        return self.gain.p_below() < _CHANCE_OF_A_FALSE_GAIN


class Validation:
    """Shows every model the same images under the same transforms.

    Attributes:
        seconds: How long that took for the original, or would have in float32.
        choosing: The seconds that choosing its engine took before that.
    """

    def __init__(
        self, original: Model, data: ImageSet, protocol: ProofProtocol, progress: Progress
    ) -> None:
        self.data, self.protocol, self.progress = data, protocol, progress
        self._weights = np.ones(len(data)) if data.labels is None else class_weights(data.labels)
        self._original, started = original, now()
        engine = self._engine_for(original)
        self.choosing = now() - started
        self._evaluator, self._changes = self._measure(engine)
        self.seconds = (now() - started - self.choosing) * engine.slowdown_in_float32

    @property
    def original_changes(self) -> float:
        return float(np.average(self._changes[0], weights=self._weights))

    def changes_within_a_pixel(self) -> float:
        """Returns how often the original's prediction changes under the smallest shifts."""
        step = Step("translate", 1, {TRANSFORMS["translate"]: 1})
        trial = Trial.sampled(step, len(self.data), self.protocol.seed)
        return float(self._evaluator.values(trial)["ptop1"].mean())

    def metrics_of(self, model: Model, favoured: Sequence[int] | None) -> ValidationMetrics:
        """`favoured` are the classes that it was tuned on, if those are not all."""
        evaluator, changes = self._measure(self._engine_for(model))
        losses = self._losses(evaluator.predictions[0], favoured)
        weights = self._weights[None]
        data = self.data
        loss = paired_gap(losses[None], np.zeros((1, len(losses))), weights, groups=data.groups)
        gain = paired_gap(changes, self._changes, weights, groups=data.groups)
        earlier = self._evaluator.predictions[0]
        later = credited_predictions(data.labels, earlier, evaluator.predictions[0], favoured)
        classes = ClassLosses.of(data, earlier, later)
        return ValidationMetrics(
            float(np.average(changes[0], weights=self._weights)), loss, gain, classes
        )

    def _engine_for(self, model: Model) -> EngineChoice:
        passes = len(self.data) * PASSES_AN_IMAGE
        return choose_engine(model, self.data.images, passes, self.protocol.for_repairs)

    def _measure(self, engine: EngineChoice) -> tuple[Evaluator, ByImage]:
        """Also returns each image's share of changes."""
        count = len(self.data)
        drawn = trials(self.protocol, engine.model.preprocessing.canvas, count)
        with full_float32(), self.progress.task("Validating", count * PASSES_AN_IMAGE) as advance:
            scorer = Scorer(Comparison.of_one(engine.model, self.data), self.protocol, advance)
            while True:
                evaluator = Evaluator(scorer)
                draws = [evaluator.values(trial)["ptop1"] for trial in drawn]
                if Trust.collect(engine.rescorers).holds:
                    return evaluator, np.mean(draws, axis=0)

    def _losses(self, predictions: NDArray[np.int64], favoured: Sequence[int] | None) -> ByImage:
        """Without labels, it takes the original's probabilities as the chances of being right."""
        earlier = self._evaluator.predictions[0]
        if (labels := self.data.labels) is not None:
            is_right = predictions == credited_labels(labels, earlier, favoured)
            return np.asarray((earlier == labels) * 1.0 - is_right)
        chances = self._original.classification.probabilities(self._evaluator.clean[0])
        images = np.arange(len(predictions))
        return np.asarray(chances[images, earlier] - chances[images, predictions])

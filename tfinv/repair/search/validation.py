"""How a candidate does on the validation images, which alone decide what is kept."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import full_float32
from tfinv.clock import now
from tfinv.data.image_set import ImageSet
from tfinv.engines.choosing import EngineChoice, choose_engine
from tfinv.engines.rescoring import Trust
from tfinv.evaluation.measures.draws import mean_over_draws
from tfinv.evaluation.scoring.evaluator import Evaluator, Trial, clean_outputs
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.model import Model
from tfinv.matching.comparison import Comparison
from tfinv.progress import Progress
from tfinv.repair.class_losses import ClassLosses
from tfinv.repair.draws import DRAWS, trials
from tfinv.repair.quality import Favoured, Quality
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
        changes: Its task's main metric, such as the share of moved images whose class changes.
        accuracy_loss: On untransformed images, as a share. Negative for a gain.
        gain: Its changes less the original's: all of them or those beyond the floor, the less sure.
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


class _Changes(NamedTuple):
    """Each image's, as `(1, images)`."""

    whole: ByImage
    beyond_the_floor: ByImage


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
        self.task, started = original.task, now()
        engine = self._engine_for(original)
        self.choosing = now() - started
        self._evaluator, self._changes = self._measure(engine)
        self.seconds = (now() - started - self.choosing) * engine.slowdown_in_float32
        self.quality = Quality.of(self._evaluator)

    @property
    def original_changes(self) -> float:
        return float(np.average(self._changes.whole[0], weights=self._weights))

    def changes_within_a_pixel(self) -> float:
        """Returns how often the original's prediction changes under the smallest shifts."""
        step = Step("translate", 1, {TRANSFORMS["translate"]: 1})
        trial = Trial.sampled(step, len(self.data), self.protocol.seed)
        return float(self._evaluator.values(trial)[self.task.main_metric].mean())

    def metrics_of(self, model: Model, favoured: Favoured) -> ValidationMetrics:
        evaluator, changes = self._measure(self._engine_for(model))
        weights, groups = self._weights[None], self.data.groups
        is_share = self.task.metrics[self.task.main_metric].is_count
        gains = [
            paired_gap(ours, theirs, weights, is_share=is_share, groups=groups)
            for ours, theirs in zip(changes, self._changes, strict=True)
        ]
        return ValidationMetrics(
            float(np.average(changes.whole[0], weights=self._weights)),
            self.quality.loss(evaluator, favoured, self._weights),
            max(gains, key=Gap.p_below),
            self.quality.classes(evaluator, favoured),
        )

    def _engine_for(self, model: Model) -> EngineChoice:
        passes = len(self.data) * PASSES_AN_IMAGE
        return choose_engine(model, self.data.images, passes, self.protocol.for_repairs)

    def _measure(self, engine: EngineChoice) -> tuple[Evaluator, _Changes]:
        count = len(self.data)
        drawn = trials(self.protocol, engine.model.preprocessing.canvas, count)
        with full_float32(), self.progress.task("Validating", count * PASSES_AN_IMAGE) as advance:
            scorer = Scorer(Comparison.of_one(engine.model, self.data), self.protocol, advance)
            while True:
                clean = clean_outputs(scorer)
                scorer.tasks = [engine.model.task.among(clean[0])]
                evaluator = Evaluator(scorer, clean=clean)
                draws = [evaluator.values(trial) for trial in drawn]
                if Trust.collect(engine.rescorers).holds:
                    whole = mean_over_draws(draws, self.task.main_metric)
                    return evaluator, _Changes(whole, whole - mean_over_draws(draws, "floor"))

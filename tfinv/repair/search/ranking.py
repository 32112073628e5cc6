"""The candidates of a repair: which is the best so far, and why each of the others lost."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tfinv.loading.adapters.wrapped import WrappedAdapter
from tfinv.loading.model import Model
from tfinv.repair.remedies.context import RepairContext
from tfinv.repair.remedies.remedy import Remedy, Stage, in_words
from tfinv.repair.search.validation import Validation, ValidationMetrics
from tfinv.results.record import Attempt
from tfinv.results.repair_words import RepairWords
from tfinv.spelling import spell

_CHANCE_OF_A_FALSE_LOSS = 0.05
_ERRORS_OF_RISK = 1.645
_MOST_ALTERNATIVES = 3


@dataclass(frozen=True)
class Candidate:
    """A model with some remedies applied.

    Attributes:
        slowdown: How many times as long one pass of it takes as one of the original.
        training: How long it was trained, in words.
    """

    model: Model
    remedies: tuple[Remedy, ...] = ()
    slowdown: float = 1
    training: str = ""

    @property
    def words(self) -> str:
        details = filter(None, (self.training, *(remedy.detail for remedy in self.remedies)))
        detail = "; ".join(details)
        return in_words(self.remedies) + (f" ({detail})" if detail else "")

    @property
    def cost(self) -> float:
        """The mean over the images that it has scored so far."""
        adapter = self.model.adapter
        return self.slowdown * (adapter.mean_passes if isinstance(adapter, WrappedAdapter) else 1)

    @property
    def worst_cost(self) -> float:
        adapter = self.model.adapter
        return self.slowdown * (adapter.most_passes if isinstance(adapter, WrappedAdapter) else 1)

    def has(self, stage: Stage) -> bool:
        return any(remedy.stage is stage for remedy in self.remedies)


@dataclass(frozen=True)
class Judged:
    """A candidate, and how it does and what it costs on the validation images."""

    candidate: Candidate
    metrics: ValidationMetrics
    cost: float


@dataclass
class Ranking:
    """The candidates so far.

    Attributes:
        prefers_training: Whether a candidate that training has mended beats any with a remedy
            outermost, which would multiply its cost for a lesser gain.
        judges_losses: Whether a sure loss drops a candidate. Otherwise it only ranks it lower.
        passed_over: Why a remedy or a combination was not judged, by its words.
    """

    context: RepairContext
    validation: Validation
    prefers_training: bool = True
    judges_losses: bool = True
    judged: list[Judged] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)

    def judge(self, candidate: Candidate) -> Judged:
        model = replace(candidate.model, name=candidate.words)
        favoured = self.context.favoured_by(candidate.remedies)
        metrics = self.validation.metrics_of(model, favoured)
        self.judged.append(Judged(candidate, metrics, candidate.cost))
        self.context.progress.say(
            f"{candidate.words}: {metrics.changes:.1%} of {self.words.things_do}, "
            f"{self.words.quality} {-100 * metrics.accuracy_loss.value:+z.1f} points, "
            f"cost {candidate.cost:.1f}x."
        )
        return self.judged[-1]

    @property
    def words(self) -> RepairWords:
        return self.validation.quality.words

    @property
    def best(self) -> Judged | None:
        return next(iter(self.in_order), None)

    @property
    def in_order(self) -> list[Judged]:
        """Those without a fault, and first the one whose predictions change least.

        The test decides, so a gain or a loss that may be chance only ranks a candidate lower.
        """
        is_mended = self.is_mended

        def rank(each: Judged) -> tuple[bool | float, ...]:
            metrics = each.metrics
            is_spare = is_mended and each.candidate.has(Stage.OUTERMOST)
            # Of two that are exactly invariant, the safer wins, or the cheaper if both are safe.
            worst_loss = metrics.accuracy_loss.value + _ERRORS_OF_RISK * metrics.accuracy_loss.error
            risk = max(worst_loss - self._limit, 0)
            return is_spare, *self._doubts(metrics), metrics.changes, risk, each.cost

        return sorted((each for each in self.judged if not self._fault(each)), key=rank)

    @property
    def is_mended(self) -> bool:
        """Whether training has given a clear gain within the limits, and that is to be kept."""
        return self.prefers_training and any(
            each.candidate.has(Stage.WEIGHTS)
            and not each.candidate.has(Stage.OUTERMOST)
            and not (self._fault(each) or any(self._doubts(each.metrics)))
            for each in self.judged
        )

    def alternatives(self) -> list[int]:
        """Returns the places in `judged` of a few that beat all better ones in some respect."""

        def figures(each: Judged) -> tuple[float, ...]:
            loss = max(each.metrics.accuracy_loss.value, self._limit)
            return each.metrics.changes, round(each.cost, 1), loss

        offered = self.in_order[:1]
        for each in self.in_order[1:]:
            if all(min(np.subtract(figures(each), figures(better))) < 0 for better in offered):
                offered.append(each)
        places = {id(each): place for place, each in enumerate(self.judged)}
        return [places[id(each)] for each in offered[1 : 1 + _MOST_ALTERNATIVES]]

    @property
    def kept(self) -> Candidate | None:
        return self.best.candidate if self.best else None

    @property
    def is_settled(self) -> bool:
        """Nothing can beat a model that removes every prediction change, at no loss."""
        best = self.best and self.best.metrics
        return bool(best and best.is_real_gain and not best.changes and not self.excess_loss(best))

    @property
    def has_lossy_gain(self) -> bool:
        """Whether some candidate helps, but loses too much."""
        measured = (each.metrics for each in self.judged)
        return any(each.is_real_gain and self._why_too_lossy(each) for each in measured)

    def excess_loss(self, metrics: ValidationMetrics) -> float:
        """Returns the share of accuracy that it, or one class, loses beyond the limit, or 0."""
        of_a_class = metrics.classes.excess(self.context.limits.max_accuracy_loss)
        return max(round(metrics.accuracy_loss.value - self._limit, 9), of_a_class)

    def attempts(self, files: Mapping[int, str]) -> tuple[Attempt, ...]:
        """`files` are those of the alternatives, by their places."""
        best = self.best
        tried = (
            Attempt(
                each.candidate.words,
                None if each is best else self._fault(each) or self._why_beaten(each),
                each.metrics.changes,
                each.metrics.accuracy_loss.value,
                each.cost,
                each.candidate.worst_cost,
                files.get(place, ""),
            )
            for place, each in enumerate(self.judged)
        )
        return (*tried, *(Attempt(words, why) for words, why in self.passed_over.items()))

    @property
    def _limit(self) -> float:
        return self.context.limits.max_accuracy_loss / 100

    def _doubts(self, metrics: ValidationMetrics) -> tuple[bool, bool]:
        return not metrics.is_real_gain, self.excess_loss(metrics) > 0

    def _why_beaten(self, each: Judged) -> str:
        if self.is_mended and each.candidate.has(Stage.OUTERMOST):
            return "training does well at a lower cost"
        if self.best and each.metrics.changes < self.best.metrics.changes:  # a doubt outweighed it
            is_chance, _ = self._doubts(each.metrics)
            return (
                "its gain may be chance"
                if is_chance
                else f"it may lose too much {self.words.quality}"
            )
        return "another does better"

    def why_too_costly(self, cost: float) -> str | None:
        max_cost = self.context.limits.max_cost
        if round(cost, 1) <= max_cost or cost <= max_cost:  # as the report gives it
            return None
        return f"it would cost {cost:.1f}x, more than {spell('max_cost', max_cost)}"

    def _fault(self, each: Judged) -> str | None:
        if reason := self.why_too_costly(each.cost):
            return reason
        metrics = each.metrics
        if self.judges_losses and (reason := self._why_too_lossy(metrics)):
            return reason
        if metrics.changes >= self.validation.original_changes and metrics.changes:
            return f"it {self.words.verb} no fewer {self.words.things} than the original"
        return None

    def _why_too_lossy(self, metrics: ValidationMetrics) -> str | None:
        loss = metrics.accuracy_loss
        if loss.p_above(self._limit) < _CHANCE_OF_A_FALSE_LOSS:
            points = f"{self.context.limits.max_accuracy_loss:g}%"
            return (
                f"it loses {100 * loss.value:.1f} points of {self.words.quality}, more than "
                f"{spell('max_accuracy_loss', points)} allows"
            )
        if fault := metrics.classes.fault(self.context.limits.max_accuracy_loss):
            return f"it {fault}"
        return None

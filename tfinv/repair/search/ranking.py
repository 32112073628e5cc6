"""The candidates of a repair: which is the best so far, and why each of the others lost."""

from dataclasses import dataclass, field, replace

from tfinv.loading.model import Model
from tfinv.repair.remedies.context import RepairContext
from tfinv.repair.remedies.remedy import Remedy, in_words
from tfinv.repair.search.validation import Validation, ValidationMetrics
from tfinv.results.record import Attempt
from tfinv.spelling import spell

_CHANCE_OF_A_FALSE_LOSS = 0.05


@dataclass(frozen=True)
class Candidate:
    """A model with some remedies applied. `detail` tells it from others with the same."""

    model: Model
    remedies: tuple[Remedy, ...] = ()
    cost: float = 1
    detail: str = ""

    @property
    def words(self) -> str:
        return in_words(self.remedies) + (f" ({self.detail})" if self.detail else "")


@dataclass(frozen=True)
class Judged:
    """A candidate, and how it does on the validation images."""

    candidate: Candidate
    metrics: ValidationMetrics


@dataclass
class Ranking:
    """The candidates so far.

    Attributes:
        passed_over: Why a remedy or a combination was not judged, by its words.
    """

    context: RepairContext
    validation: Validation
    judged: list[Judged] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)

    def judge(self, candidate: Candidate) -> Judged:
        model = replace(candidate.model, name=candidate.words)
        favoured = self.context.favoured_by(candidate.remedies)
        metrics = self.validation.metrics_of(model, favoured)
        self.judged.append(Judged(candidate, metrics))
        self.context.progress.say(
            f"{candidate.words}: {metrics.changes:.1%} of predictions change, accuracy "
            f"{-100 * metrics.accuracy_loss.value:+z.1f} points, cost {candidate.cost:.1f}x."
        )
        return self.judged[-1]

    @property
    def best(self) -> Judged | None:
        """The one whose predictions change least.

        The test decides, so a gain or a loss that may be chance only ranks a candidate lower.
        """

        def rank(each: Judged) -> tuple[bool | float, ...]:
            metrics = each.metrics
            excess = self.excess_loss(metrics)
            doubts = (not metrics.is_real_gain, excess > 0)
            return *doubts, metrics.changes, excess, each.candidate.cost

        sound = (each for each in self.judged if not self._fault(each.metrics))
        return min(sound, key=rank, default=None)

    @property
    def kept(self) -> Candidate | None:
        return self.best.candidate if self.best else None

    @property
    def is_settled(self) -> bool:
        """Nothing can beat a model that removes every prediction change, at no loss."""
        best = self.best and self.best.metrics
        return bool(best and best.is_real_gain and not best.changes and not self.excess_loss(best))

    def excess_loss(self, metrics: ValidationMetrics) -> float:
        """Returns the share of accuracy that it, or one class, loses beyond the limit, or 0."""
        of_a_class = metrics.classes.excess(self.context.limits.max_accuracy_loss)
        return max(round(metrics.accuracy_loss.value - self._limit, 9), of_a_class)

    def attempts(self) -> tuple[Attempt, ...]:
        tried = (
            Attempt(
                each.candidate.words,
                None if each is self.best else self._fault(each.metrics) or "another does better",
                each.metrics.changes,
                each.metrics.accuracy_loss.value,
                each.candidate.cost,
            )
            for each in self.judged
        )
        return (*tried, *(Attempt(words, why) for words, why in self.passed_over.items()))

    @property
    def _limit(self) -> float:
        return self.context.limits.max_accuracy_loss / 100

    def _fault(self, metrics: ValidationMetrics) -> str | None:
        loss = metrics.accuracy_loss
        if loss.p_above(self._limit) < _CHANCE_OF_A_FALSE_LOSS:
            points = f"{self.context.limits.max_accuracy_loss:g}%"
            return (
                f"it loses {100 * loss.value:.1f} points of accuracy, more than "
                f"{spell('max_accuracy_loss', points)} allows"
            )
        if fault := metrics.classes.fault(self.context.limits.max_accuracy_loss):
            return f"it {fault}"
        if metrics.changes >= self.validation.original_changes and metrics.changes:
            return "it changes no fewer predictions than the original"
        return None

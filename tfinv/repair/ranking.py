"""The candidates of a repair: which is the best so far, and why each of the others lost."""

from dataclasses import dataclass, field

import keras

from tfinv.repair.remedy import Case, Remedy, in_words
from tfinv.repair.validation import Standing, Validation
from tfinv.results.record import Attempt
from tfinv.spelling import spell

_CHANCE_OF_A_FALSE_LOSS = 0.05


@dataclass(frozen=True)
class Candidate:
    """A model with some remedies applied. `detail` tells it from others with the same."""

    model: keras.Model
    remedies: tuple[Remedy, ...] = ()
    cost: float = 1
    detail: str = ""

    @property
    def words(self) -> str:
        return in_words(self.remedies) + (f" ({self.detail})" if self.detail else "")


@dataclass(frozen=True)
class Judged:
    candidate: Candidate
    standing: Standing


@dataclass
class Ranking:
    """`passed_over` says, by its words, why a remedy or a combination was not judged."""

    case: Case
    validation: Validation
    judged: list[Judged] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)

    def judge(self, candidate: Candidate) -> Judged:
        classifier = self.case.original.classifier(candidate.model, candidate.words)
        standing = self.validation.standing_of(
            classifier, self.case.favoured_by(candidate.remedies)
        )
        self.judged.append(Judged(candidate, standing))
        self.case.progress.say(
            f"{candidate.words}: {standing.flips:.1%} flip, accuracy "
            f"{-100 * standing.accuracy_loss.value:+z.1f} points, cost {candidate.cost:.1f}x."
        )
        return self.judged[-1]

    @property
    def best(self) -> Judged | None:
        """The one that flips least. The test decides, so a gain or a loss that may be chance only
        ranks a candidate lower."""

        def rank(each: Judged) -> tuple[bool | float, ...]:
            standing = each.standing
            excess = self.excess_loss(standing)
            doubts = (not standing.is_real_gain, excess > 0)
            return *doubts, standing.flips, excess, each.candidate.cost

        sound = (each for each in self.judged if not self._fault(each.standing))
        return min(sound, key=rank, default=None)

    @property
    def is_settled(self) -> bool:
        """Nothing can beat a model that never flips where the original does, at no loss."""
        best = self.best and self.best.standing
        return bool(best and best.is_real_gain and not best.flips and not self.excess_loss(best))

    def excess_loss(self, standing: Standing) -> float:
        """Returns the share of accuracy that it loses beyond the limit, or 0."""
        return max(round(standing.accuracy_loss.value - self._limit, 9), 0)

    def attempts(self) -> tuple[Attempt, ...]:
        tried = (
            Attempt(
                each.candidate.words,
                None if each is self.best else self._fault(each.standing) or "another does better",
                each.standing.flips,
                each.standing.accuracy_loss.value,
                each.candidate.cost,
            )
            for each in self.judged
        )
        return (*tried, *(Attempt(words, why) for words, why in self.passed_over.items()))

    @property
    def _limit(self) -> float:
        return self.case.limits.max_accuracy_loss / 100

    def _fault(self, standing: Standing) -> str | None:
        loss, original = standing.accuracy_loss, self.validation.original_flips
        if loss.p_above(self._limit) < _CHANCE_OF_A_FALSE_LOSS:
            points = f"{self.case.limits.max_accuracy_loss:g}%"
            return (
                f"it loses {100 * loss.value:.1f} points of accuracy, more than "
                f"{spell('max_accuracy_loss', points)} allows"
            )
        if standing.flips >= original and standing.flips:
            return "it flips no less than the original"
        return None

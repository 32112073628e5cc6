"""The candidates of a repair: which is the best so far, and why each of the others lost."""

from dataclasses import dataclass, field

import keras

from tfinv.repair.remedy import Case, Remedy, in_words
from tfinv.repair.validation import Standing, Validation
from tfinv.results.attempts import Attempt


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
        standing = self.validation.standing_of(classifier)
        self.judged.append(Judged(candidate, standing))
        self.case.progress.say(
            f"{candidate.words}: {standing.flips:.1%} flip, accuracy "
            f"{-100 * standing.accuracy_loss:+z.1f} points, cost {candidate.cost:.1f}x."
        )
        return self.judged[-1]

    @property
    def best(self) -> Judged | None:
        """The one that flips least, of those that really help and lose little enough."""
        sound = (each for each in self.judged if not self._fault(each.standing))
        return min(sound, key=lambda each: (each.standing.flips, each.candidate.cost), default=None)

    @property
    def is_settled(self) -> bool:
        """Nothing can beat a model that never flips."""
        return self.best is not None and not self.best.standing.flips

    def excess_loss(self, standing: Standing) -> float:
        """Returns the share of accuracy that it loses beyond the limit, or 0."""
        return max(round(standing.accuracy_loss - self.case.limits.max_accuracy_loss / 100, 9), 0)

    def attempts(self) -> tuple[Attempt, ...]:
        tried = (
            Attempt(
                each.candidate.words,
                None if each is self.best else self._fault(each.standing) or "another does better",
                each.standing.flips,
                each.standing.accuracy_loss,
                each.candidate.cost,
            )
            for each in self.judged
        )
        return (*tried, *(Attempt(words, why) for words, why in self.passed_over.items()))

    def _fault(self, standing: Standing) -> str | None:
        if self.excess_loss(standing):
            return (
                f"it loses {100 * standing.accuracy_loss:.1f} points of accuracy, more than "
                f"`max_accuracy_loss={self.case.limits.max_accuracy_loss:g}`"
            )
        if not standing.is_real_gain:
            is_lower = standing.flips < self.validation.original_flips
            return "its gain may be chance" if is_lower else "it flips no less than the original"
        return None

"""The order in which remedies are tried and combined, and the time that each gets."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tfinv.errors import InputError
from tfinv.progress import duration
from tfinv.repair.antialiasing import Antialiasing
from tfinv.repair.budget import FOR_LEARNING_THE_UPRIGHT_VIEW
from tfinv.repair.centring import Centring
from tfinv.repair.clock import now
from tfinv.repair.fine_tuning import FineTuning
from tfinv.repair.ranking import Candidate, Judged, Ranking
from tfinv.repair.remedy import Case, Remedy, in_words
from tfinv.repair.tuning_loop import blended
from tfinv.repair.views import ChoosingAView, Symmetries
from tfinv.spelling import spell
from tfinv.transforms.table import transforms_in

_SHARE_FOR_A_TRIAL = 0.1
_BLENDS = (0.7, 0.4)
_OVERTIME_FOR_A_BLEND = 0.05  # a share of all the time; better late than with no repair
NO_TIME = "there was no time for it"


class Search:
    """Remedies that need no training come first, and the time that is left goes to fine-tuning.

    Args:
        ranking: Where each candidate is judged.
        remedies: Those that apply.
        seconds_to_prove: From a model's cost to the time that must be left for its test.
        least_tuning: The seconds under which fine-tuning is not worth starting.
    """

    def __init__(
        self,
        ranking: Ranking,
        remedies: Sequence[Remedy],
        seconds_to_prove: Callable[[float], float],
        least_tuning: float,
    ) -> None:
        self._least_tuning = least_tuning
        self.ranking, self.case, self.clock = ranking, ranking.case, ranking.case.clock
        self._remedies, self._seconds_to_prove = remedies, seconds_to_prove
        self._original = Candidate(self.case.original.model)
        self._covered = Symmetries.affordable(self.case.plan, self.case.limits.max_cost)
        # The views that every later candidate ends with, if any help, and the time to add them.
        self._views: Remedy | None = None
        self._seconds_for_views = 0.0

    def run(self) -> None:
        try:
            self._try_views()
            starts = [] if self.ranking.is_settled else self._starts()
            if self._of_kind(FineTuning) and transforms_in(self._to_learn.plan):
                self._try_fine_tuning(starts)
        except KeyboardInterrupt:
            self.clock.stop()

    def _try_views(self) -> None:
        if self._of_kind(ChoosingAView):
            too_costly = (
                f"they cost more than {spell('max_cost', self.case.limits.max_cost)} allows"
            )
            for name, words in (("flip", "Mirrored views"), ("turns", "Turned views")):
                if getattr(self.case.plan, name) and not getattr(self._covered, name):
                    self.ranking.passed_over[words] = too_costly
        # The mean goes first and wins a tie, since it assumes no upright.
        for remedy in reversed(self._of_kind(ChoosingAView)):
            if self.ranking.best and self._spare(self._covered.views) < 0:
                self.ranking.passed_over[in_words([remedy])] = NO_TIME
                continue
            started, seconds = now(), FOR_LEARNING_THE_UPRIGHT_VIEW * self.clock.total
            candidate = self._applied(remedy, self._original, seconds)
            seconds = now() - started
            if self.ranking.judge(candidate) is self.ranking.best:
                self._views, self._seconds_for_views = remedy, seconds

    def _starts(self) -> list[Candidate]:
        """Returns the models that fine-tuning could start from, the most promising first."""
        starts, max_cost = [self._original], self.case.limits.max_cost
        for remedy in self._of_kind(Centring, Antialiasing):
            start = self._applied(remedy, self._original)
            if (cost := self._final_cost(start)) > max_cost:
                reason = f"it would cost {cost:.1f}x, more than {spell('max_cost', max_cost)}"
                self.ranking.passed_over[start.words] = reason
            elif isinstance(remedy, Centring):
                self._finish(start)  # it may need no training
                starts.insert(0, start)
            else:
                starts.append(start)
        return starts

    def _try_fine_tuning(self, starts: Sequence[Candidate]) -> None:
        if self.ranking.is_settled:
            return
        self.case.targets.probabilities  # noqa: B018  (now, so that no trial's time pays for them)
        start, leader = self._after_trials(starts)
        if self.ranking.is_settled or self.clock.is_stopped:
            return
        cost = self._final_cost(start)
        seconds = self._spare(cost) - self._seconds_to_finish(cost)  # leaves time for one blend
        if not (tuned := self._tuned(replace(start, model=leader.model), seconds)):
            return
        standing = self._finish(tuned).standing
        # A model that lost too much accuracy often regains it part of the way back.
        for share in _BLENDS:
            has_time = self._spare(cost) >= -_OVERTIME_FOR_A_BLEND * self.clock.total
            if self.ranking.excess_loss(standing) and has_time and not self.clock.is_stopped:
                model = blended(start.model, tuned.model, share)
                detail = f"{tuned.detail}, {share:.0%} of the change"
                standing = self._finish(replace(tuned, model=model, detail=detail)).standing

    def _after_trials(self, starts: Sequence[Candidate]) -> tuple[Candidate, Candidate]:
        """Tunes each start for the same short time. Returns the best, before and after that."""
        cost = max(map(self._final_cost, starts))
        seconds = _SHARE_FOR_A_TRIAL * self._spare(cost)
        trials = {}
        if len(starts) > 1 and seconds > max(self._seconds_to_finish(cost), self._least_tuning):
            for start in starts:
                is_over = self.clock.is_stopped or self.ranking.is_settled
                if not is_over and (trial := self._tuned(start, seconds)):
                    standing = self._finish(trial).standing
                    trials[standing.flips + self.ranking.excess_loss(standing)] = (start, trial)
        else:
            self.ranking.passed_over |= {s.words: NO_TIME for s in starts[1:] if s.remedies}
        return trials[min(trials)] if trials else (starts[0], starts[0])

    def _tuned(self, start: Candidate, seconds: float) -> Candidate | None:
        (remedy,), started = self._of_kind(FineTuning), now()
        remedies = (*start.remedies, remedy)
        try:
            if seconds < self._least_tuning:
                raise InputError(NO_TIME)
            self.case.progress.say(f"{in_words(remedies)}, for up to {duration(seconds)}.")
            model = remedy.apply(start.model, self._to_learn, seconds)
        except InputError as error:
            self.ranking.passed_over[in_words(remedies)] = str(error)
            return None
        return Candidate(model, remedies, start.cost, f"{now() - started:.0f} s")

    def _applied(self, remedy: Remedy, start: Candidate, seconds: float = 0) -> Candidate:
        model = remedy.apply(start.model, self.case, seconds)
        cost = start.cost * remedy.cost(start.model, model, self.case)
        return Candidate(model, (*start.remedies, remedy), cost, start.detail)

    def _finish(self, candidate: Candidate) -> Judged:
        if self._views:
            candidate = self._applied(self._views, candidate, self._seconds_for_views)
        return self.ranking.judge(candidate)

    @property
    def _to_learn(self) -> Case:
        """The case without the transforms that views make exact."""
        covered = self._covered._asdict() if self._views else {}
        left_out = {name: False for name, is_covered in covered.items() if is_covered}
        return replace(self.case, plan=self.case.plan.model_copy(update=left_out))

    def _of_kind(self, *kinds: type[Remedy]) -> list[Remedy]:
        return [remedy for remedy in self._remedies if isinstance(remedy, kinds)]

    def _final_cost(self, candidate: Candidate) -> float:
        return candidate.cost * (self._covered.views if self._views else 1)

    def _seconds_to_finish(self, cost: float) -> float:
        return self._seconds_for_views + cost * self.ranking.validation.seconds

    def _spare(self, cost: float) -> float:
        """Returns the seconds left over once one more model of this cost is judged and proved."""
        best = self.ranking.best
        proof = self._seconds_to_prove(max(cost, best.candidate.cost if best else 1))
        return self.clock.left - self._seconds_to_finish(cost) - proof

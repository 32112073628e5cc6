"""The order in which remedies are tried and combined, and the time that each gets."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfinv.clock import now
from tfinv.errors import InputError
from tfinv.loading.drop_in.interface import DropIn
from tfinv.loading.model import Model
from tfinv.progress import duration
from tfinv.repair.preparing import Prepared
from tfinv.repair.remedies.context import RepairContext
from tfinv.repair.remedies.remedy import Remedy, Stage, in_words
from tfinv.repair.search.ranking import Candidate, Judged, Ranking
from tfinv.repair.search.validation import Validation
from tfinv.training.fine_tuning import blended

_SHARE_TO_ADAPT = 0.15  # of all the time, for what a remedy that does not train has to learn
_SHARE_FOR_A_TRIAL = 0.1  # of the time that is spare
_SHARE_AFTER_TRAINING = 0.03  # of all the time, to choose what goes around a trained model
_OVERTIME = 0.05  # of all the time; better late than with no repair
_ERRORS_A_DOUBLING = 2  # of its cost: the standard errors by which a start must lead in its trial
_BLENDS = (0.7, 0.4)
NO_TIME = "there was no time for it"


def search(
    prepared: Prepared, context: RepairContext, seconds_to_prove: Callable[[float], float]
) -> Ranking:
    """Tries the job's remedies that apply, until the time is up or none could do better.

    Args:
        seconds_to_prove: From a model's cost to the time that must be left for its test.
    """
    job = prepared.job
    images = prepared.splits.validation
    validation = Validation(context.original, images, context.protocol, job.progress)
    # A segmenter's few training images flatter it in just the view that it has learned them in.
    is_flattered = prepared.splits.chooses_on_seen_images and validation.task.moves_with_image
    judges_losses = not (is_flattered and validation.quality.has_labels)
    ranking = Ranking(context, validation, not job.are_remedies_named, judges_losses)
    usable = []
    for remedy in job.remedies:
        reason = remedy.obstacle(context.traits)
        if not (reason or job.are_remedies_named):
            harm = context.why_not_to_train if remedy.changes_weights else None
            reason = harm or remedy.needless_because(validation)
        if reason:
            ranking.passed_over[in_words([remedy])] = reason
        else:
            usable.append(remedy)
    job.progress.say(
        "On the validation images, under all transforms at once, "
        f"{validation.original_changes:.1%} of {ranking.words.things_do}."
    )
    _StagedSearch(context, ranking, usable, seconds_to_prove, prepared.budget.least_tuning).run()
    return ranking


@dataclass
class _StagedSearch:
    """Tries the remedies stage by stage, and has `ranking` judge each candidate.

    1. Each wrapper, a remedy around the model, is tried. The best ends every later candidate.
    2. Each remedy in front of the model, and each that needs training, gives a start.
    3. The time that is left goes to training, from the start that does best in a short trial.
    4. What is outermost goes around the best so far, within the cost that this leaves.

    Attributes:
        remedies: Those that apply.
        least_training: The seconds under which training is not worth starting.
    """

    context: RepairContext
    ranking: Ranking
    remedies: Sequence[Remedy]
    seconds_to_prove: Callable[[float], float]
    least_training: float
    _wrapper: Remedy | None = None
    _cost_of_wrapper: float = 1.0
    _seconds_to_wrap: float = 0.0

    def run(self) -> None:
        """Ctrl-C stops the clock, and leaves the ranking as far as it got."""
        original = Candidate(self.context.original)
        trainers = self._trainers
        try:
            self._try_wrappers(original)
            starts = [] if self.ranking.is_settled else self._starts(original)
            for index, trainer in enumerate(trainers):
                if not self._is_over and self._context_after(original).to_learn:
                    self._try_training(trainer, starts, share=1 / (len(trainers) - index))
            for remedy in self._of_stage(Stage.OUTERMOST):
                self._try_outermost(remedy, original)
        except KeyboardInterrupt:
            self.context.clock.stop()

    def _try_wrappers(self, original: Candidate) -> None:
        for remedy in self._of_stage(Stage.AROUND):
            if self.ranking.best and self._spare(remedy.expected_passes(self.context.traits)) < 0:
                self.ranking.passed_over[in_words([remedy])] = NO_TIME
                continue
            seconds = 0.0
            started = now()
            for candidate in self._tries(remedy, original, self.context, _SHARE_TO_ADAPT):
                seconds += now() - started
                if (judged := self.ranking.judge(candidate)) is self.ranking.best:
                    self._wrapper = candidate.remedies[-1]
                    self._cost_of_wrapper = judged.cost
                    self._seconds_to_wrap = seconds
                started = now()

    def _try_outermost(self, remedy: Remedy, original: Candidate) -> None:
        ranking = self.ranking
        if self._is_over:
            return
        max_cost = self.context.limits.max_cost
        if ranking.is_mended and self._spare(1) < 0:  # it would only be an alternative
            ranking.passed_over[in_words([remedy])] = NO_TIME
            return
        if not ranking.is_mended:  # it may be kept, and must then be tested in time
            max_cost = self._testable_cost(max_cost)
        starts = [*((each.candidate, each.cost) for each in ranking.in_order), (original, 1.0)]
        for start, cost in starts:
            context = self._context_after(start, with_wrapper=False)
            context = replace(context, traits=replace(context.traits, max_cost=max_cost / cost))
            if not remedy.obstacle(context.traits):
                break
        else:
            ranking.passed_over[in_words([remedy])] = NO_TIME
            return
        share = _SHARE_AFTER_TRAINING if start.has(Stage.WEIGHTS) else _SHARE_TO_ADAPT
        count = len(ranking.judged)
        for candidate in self._tries(remedy, start, context, share):
            ranking.judge(candidate)
        if len(ranking.judged) == count:
            ranking.passed_over[in_words([*start.remedies, remedy])] = "no form of it helps"

    def _tries(
        self, remedy: Remedy, start: Candidate, context: RepairContext, share: float
    ) -> Iterator[Candidate]:
        """Yields the remedy's first form, and more while there is time to judge them."""
        model = context.on_engine(start.model)
        for form, wrapped in remedy.tries(model, context, share * context.clock.total):
            yield self._candidate(form, start, wrapped)
            if self.ranking.best and self._spare(self.ranking.best.cost) < 0:
                return

    def _testable_cost(self, most: float) -> float:
        """Returns the cost of a model that could still be chosen, judged and proved."""
        share = _SHARE_AFTER_TRAINING if self._trainers else _SHARE_TO_ADAPT
        needed = (share - _OVERTIME) * self.context.clock.total
        costs = np.linspace(1, most, 31)
        return max((float(cost) for cost in costs if self._spare(cost) >= needed), default=1)

    def _starts(self, original: Candidate) -> list[Candidate]:
        """Returns the models that training could start from, the most promising first."""
        starts = [original]
        for remedy in self.remedies:
            if remedy.stage in (Stage.AROUND, Stage.OUTERMOST) or remedy.trains:
                continue
            start = self._applied(remedy, original, _SHARE_TO_ADAPT * self.context.clock.total)
            if reason := self.ranking.why_too_costly(self._final_cost(start)):
                self.ranking.passed_over[start.words] = reason
            elif remedy.needs_training:
                starts.append(start)
            else:
                self._finish(start)
                starts.insert(0, start)
        return starts

    def _try_training(self, trainer: Remedy, starts: Sequence[Candidate], share: float) -> None:
        """`share` is this trainer's part of the time that is left."""
        self.context.targets.work_out()
        start, leader = self._after_trials(trainer, starts, share)
        if self._is_over:
            return
        cost = self._final_cost(start)
        seconds = self._spare(cost) - self._seconds_to_finish(cost)  # leaves time for one blend
        seconds -= self._seconds_for_outermost(cost)
        if trained := self._trained(trainer, replace(start, model=leader.model), share * seconds):
            self._finish_with_blends(start, trained)

    def _after_trials(
        self, trainer: Remedy, starts: Sequence[Candidate], share: float
    ) -> tuple[Candidate, Candidate]:
        """Trains each start for the same short time. Returns the best, before and after that."""
        cost = max(map(self._final_cost, starts))
        seconds = share * _SHARE_FOR_A_TRIAL * self._spare(cost)
        trials = {}
        if len(starts) > 1 and seconds > max(self._seconds_to_finish(cost), self.least_training):
            for start in starts:
                if not self._is_over and (trial := self._trained(trainer, start, seconds)):
                    trials[self._harm(self._finish(trial))] = (start, trial)
        else:
            self.ranking.passed_over |= {s.words: NO_TIME for s in starts[1:] if s.remedies}
        return trials[min(trials)] if trials else (starts[0], starts[0])

    def _harm(self, trial: Judged) -> float:
        """A short trial is noisy, and a slower start gets fewer steps, so it must win clearly."""
        metrics = trial.metrics
        doublings = math.log2(trial.candidate.slowdown)
        handicap = _ERRORS_A_DOUBLING * doublings * min(metrics.gain.error, 1)
        return metrics.changes + self.ranking.excess_loss(metrics) + handicap

    def _finish_with_blends(self, start: Candidate, trained: Candidate) -> None:
        """A model that lost too much accuracy often regains it part of the way back."""
        metrics = self._finish(trained).metrics
        overtime = _OVERTIME * self.context.clock.total
        for share in _BLENDS:
            has_time = self._spare(self._final_cost(start)) >= -overtime
            if self.ranking.excess_loss(metrics) and has_time and not self.context.clock.is_stopped:
                model = blended(start.model, trained.model, share)
                training = f"{trained.training}, {share:.0%} of the change"
                metrics = self._finish(replace(trained, model=model, training=training)).metrics

    def _trained(self, trainer: Remedy, start: Candidate, seconds: float) -> Candidate | None:
        words = in_words([*start.remedies, trainer])
        if seconds < self.least_training:
            self.ranking.passed_over[words] = NO_TIME
            return None
        started = now()
        self.context.progress.say(f"{words}, for up to {duration(seconds)}.")
        try:
            trained = self._applied(trainer, start, seconds)
        except InputError as error:
            self.ranking.passed_over[words] = str(error)
            return None
        return replace(trained, training=f"{now() - started:.0f} s")

    def _applied(self, remedy: Remedy, start: Candidate, seconds: float) -> Candidate:
        return self._candidate(
            remedy, start, remedy.apply(start.model, self._context_after(start), seconds)
        )

    def _candidate(self, remedy: Remedy, start: Candidate, model: Model) -> Candidate:
        if (slowdown := remedy.cost(self.context.traits)) is None:
            canvases = self.context.stopwatch.canvases
            plain = (DropIn.of(each, canvases).joined() for each in (start.model, model))
            before, after = self.context.stopwatch.seconds_a_pass(*plain)
            slowdown = max(after / before, 1.0)
        remedies = (*start.remedies, remedy)
        return Candidate(model, remedies, start.slowdown * slowdown, start.training)

    def _finish(self, candidate: Candidate) -> Judged:
        """Adds the best wrapper, if one helps, and judges the result."""
        if self._wrapper or candidate.model.parts[1]:
            candidate = replace(candidate, model=self.context.on_engine(candidate.model))
        if self._wrapper:
            candidate = self._applied(self._wrapper, candidate, self._seconds_to_wrap)
        return self.ranking.judge(candidate)

    def _context_after(self, start: Candidate, with_wrapper: bool = True) -> RepairContext:
        """Returns the context, with the transforms that `start` or the wrapper makes exact."""
        remedies = [*start.remedies, *([self._wrapper] if self._wrapper and with_wrapper else [])]
        exact = (remedy.exact_transforms(self.context.traits) for remedy in remedies)
        return replace(self.context, exact_transforms=frozenset().union(*exact))

    def _of_stage(self, stage: Stage) -> list[Remedy]:
        return [remedy for remedy in self.remedies if remedy.stage is stage]

    @property
    def _trainers(self) -> list[Remedy]:
        return [remedy for remedy in self.remedies if remedy.trains]

    def _seconds_for_outermost(self, cost: float) -> float:
        """Those to leave after training, to choose and judge it and, if named, to prove it."""
        if not self._of_stage(Stage.OUTERMOST):
            return 0
        seconds = _SHARE_AFTER_TRAINING * self.context.clock.total
        if self.ranking.prefers_training:
            return seconds + self._seconds_to_finish(2 * cost) - self._seconds_to_wrap
        return seconds + self._spare(cost) - self._spare(2 * cost)

    @property
    def _is_over(self) -> bool:
        return self.context.clock.is_stopped or self.ranking.is_settled

    def _final_cost(self, candidate: Candidate) -> float:
        return candidate.slowdown * self._cost_of_wrapper

    def _seconds_to_finish(self, cost: float) -> float:
        validation = self.ranking.validation
        return self._seconds_to_wrap + validation.choosing + cost * validation.seconds

    def _spare(self, cost: float) -> float:
        """Returns the seconds left over once one more model of this cost is judged and proved."""
        best = self.ranking.best
        proof = self.seconds_to_prove(max(cost, best.cost if best else 1))
        return self.context.clock.left - self._seconds_to_finish(cost) - proof

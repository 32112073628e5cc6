"""A whole repair: audit, search, audit again, and decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from tfinv.loading.groups import find
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.model import Model
from tfinv.repair.decision import Decision, decide
from tfinv.repair.preparing import Job, prepare
from tfinv.repair.proof import Proof, Test, verdict_of
from tfinv.repair.ranking import Candidate, Ranking
from tfinv.repair.remedy import Case, Remedy, in_words, only_some_classes
from tfinv.repair.search import NO_TIME, Search
from tfinv.repair.splits import audit_sample
from tfinv.repair.targets import Targets
from tfinv.repair.validation import Validation
from tfinv.results.record import AFTER, BEFORE, Check, Record, RepairRecord
from tfinv.results.results import Results
from tfinv.results.row import select
from tfinv.results.verdicts import is_fragile
from tfinv.results.wording import verdict_in_words
from tfinv.spelling import spell

_FEEDING = (
    "Unlike {}, the repaired model takes RGB or grey pixels in 0 to 1, and scales them itself. "
    "Change the code that feeds it."
)
_SCOPE = (
    "The images show only {:,} of its {:,} classes. The others are untested, and have probably "
    "become worse. An image that the original gave to one of those counts as wrong for both models."
)


@dataclass(frozen=True)
class Repair(Model):
    """A repaired model, which `load`, `audit` and `export` take. `tfinv.fix` returns one.

    Attributes:
        remedies: The names of those that were kept. With none, this is the model as it was.
        results: The audits before and after, and in `about["repair"]` all that was tried.
        splits: The names of the images that were trained on, chosen on and tested on.
        path: Its run folder, if it was saved.
    """

    remedies: tuple[str, ...] = ()
    results: Results = field(default_factory=lambda: Results([]))
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    path: Path | None = None

    @property
    def record(self) -> RepairRecord:
        """What was tried, what was kept, and why it is proved or not."""
        assert self.results.record.repair is not None
        return self.results.record.repair

    @property
    def proved(self) -> bool:
        """Whether the test shows fewer changed answers, at a loss of accuracy within the limit."""
        return self.record.proved


class Repairer:
    """Making one prepares the repair, and audits the original."""

    def __init__(self, job: Job) -> None:
        self.job, self.prepared = job, prepare(job)
        original, plan, splits = self.prepared.original, self.prepared.plan, self.prepared.splits
        self.proof = Proof(self.prepared.classifier, splits.test, plan, job.progress)
        self._plain = original.classifier(original.model, BEFORE)
        labels, shown = splits.training.labels, self.proof.before.record.classes[BEFORE].shown
        self.case = Case(
            original=original,
            plan=plan,
            limits=job.limits,
            training=splits.training,
            targets=Targets(self._plain, splits.training, original.classes),
            shown_classes=shown if labels is None else np.unique(labels).tolist(),
            clock=job.clock,
            progress=job.progress,
        )

    def run(self) -> Repair:
        original, before = self.prepared.original, self.proof.before
        self.job.progress.say(self._standing(original.name, before))
        ranking = None if self._is_needless() else self._searched()
        kept = ranking.best.candidate if ranking and ranking.best else None
        classifier = original.classifier(kept.model if kept else original.model, AFTER)
        test = self._tested(classifier, kept) if kept else None

        results = test.results if test else self.proof.untested()
        record = self._record(ranking, kept, test)
        results.record = Record(
            "repair",
            title=f"Repair of {original.name}",
            notes=results.record.notes,
            choices=[self.case.plan.describe(self.case.canvas)],
            partial=bool(kept and not test),
            checks=self._checks(kept, test),
            repair=record,
        )
        own = {each.name: getattr(classifier, each.name) for each in fields(classifier)}
        names = self.prepared.splits.names()
        repair = Repair(**own, remedies=record.remedies, results=results, splits=names)
        return replace(repair, name=f"{original.name}-repaired" if kept else original.name)

    def _is_needless(self) -> bool:
        """One who names a remedy, or a threshold that it misses, wants more than stable."""
        verdict, job = verdict_of(self.proof.before), self.job
        is_enough = all(check.passed for check in self._checks(None, None))
        if verdict.word != "stable" or job.are_remedies_named or not is_enough:
            return False
        if verdict.is_sure:
            return True
        # The test may be a part of an audit's images, and the two must not contradict each other.
        model, plan = self.prepared.classifier, self.case.plan
        whole = audit_sample(find(model, InputSpec()), job.source, plan)
        if len(whole) == len(self.prepared.splits.test):
            return True
        return verdict_of(Proof(model, whole, plan, job.progress).before).word == "stable"

    def _searched(self) -> Ranking:
        job, images = self.job, self.prepared.splits.validation
        ranking = Ranking(self.case, Validation(self._plain, images, self.case.plan, job.progress))
        usable = []
        for remedy in job.remedies:
            if reason := self._against(remedy, ranking.validation):
                ranking.passed_over[in_words([remedy])] = reason
            else:
                usable.append(remedy)
        flips = ranking.validation.original_flips
        job.progress.say(
            f"On the validation images, under all transforms at once, {flips:.1%} flip."
        )
        Search(ranking, usable, self.proof.seconds_for, self.prepared.budget.least_tuning).run()
        return ranking

    def _against(self, remedy: Remedy, validation: Validation) -> str | None:
        if (obstacle := remedy.obstacle(self.case.situation)) or self.job.are_remedies_named:
            return obstacle
        return self._some_classes([remedy]) or remedy.needless_because(validation)

    def _some_classes(self, remedies: Sequence[Remedy]) -> str | None:
        if (favoured := self.case.favoured_by(remedies)) is None:
            return None
        return only_some_classes(len(favoured), self.case.original.classes)

    def _tested(self, repaired: Model, kept: Candidate) -> Test | None:
        hint = " Ctrl-C again skips that." if self.job.clock.is_stopped else ""
        self.job.progress.say(f"Testing the repaired model.{hint}")
        try:
            return self.proof.of(repaired, self.case.favoured_by(kept.remedies))
        except KeyboardInterrupt:
            self.job.clock.stop()
            return None

    def _record(
        self, ranking: Ranking | None, kept: Candidate | None, test: Test | None
    ) -> RepairRecord:
        job, splits, name = self.job, self.prepared.splits, self.prepared.original.name
        if test:
            decision = decide(test.evidence, job.limits.max_accuracy_loss)
            standing = self._standing("The repaired model", test.audit)
        else:
            decision = Decision(("Ctrl-C left it untested." if kept else self._why_none(ranking),))
            standing = "" if kept else self._standing(name, self.proof.before)
        is_fed_otherwise = self.prepared.classifier.input_spec.rescales
        favoured = self.case.favoured_by(kept.remedies) if kept else None
        audits = {BEFORE: self.proof.before} | ({AFTER: test.audit} if test else {})
        return RepairRecord(
            model=name,
            remedies=tuple(remedy.name for remedy in kept.remedies) if kept else (),
            attempts=ranking.attempts() if ranking else (),
            original_flips=ranking.validation.original_flips if ranking else None,
            images={part: len(data) for part, data in splits.parts.items()},
            options=job.limits.model_dump() | self.case.plan.choices(),
            seconds=round(job.clock.spent, 1),
            was_interrupted=job.clock.is_stopped,
            proved=decision.proved,
            needless=ranking is None,
            reasons=decision.reasons,
            more_images=decision.more_images,
            data_needed=splits.data_for(decision.more_images) if decision.more_images else "",
            standing=standing,
            outcomes=_outcomes(test) if test else {},
            feeding=_FEEDING.format(name) if kept and is_fed_otherwise else "",
            provenance=splits.provenance,
            scope=_SCOPE.format(len(favoured), self.case.original.classes) if favoured else "",
            verdict={name: verdict_of(audit).word for name, audit in audits.items()},
        )

    def _why_none(self, ranking: Ranking | None) -> str:
        if ranking is None:
            return (
                f"It {'' if verdict_of(self.proof.before).is_sure else 'probably '}needs no repair."
            )
        if self.job.clock.is_stopped:
            return "Ctrl-C came before any remedy helped."
        if NO_TIME in ranking.passed_over.values():
            more = round(2 * self.job.limits.minutes + 1)
            return f"There was no time for every remedy. Give {spell('minutes', more)} or more."
        if (reason := self._some_classes(self.job.remedies)) in ranking.passed_over.values():
            return (
                f"{'No other remedy helped' if ranking.judged else 'Only fine-tuning applies'}, "
                f"and {reason}. Give images of every class or, if only these matter, pass "
                f"{spell('remedy', 'fine-tune')}."
            )
        return "No remedy helped within the limits." if ranking.judged else "No remedy applies."

    def _checks(self, kept: Candidate | None, test: Test | None) -> list[Check]:
        """Holds the resulting model to the requirements, as a later audit would."""
        texts = [requirement.text for requirement in self.job.requirements]
        if kept and not test:
            untested = "The repaired model is untested, so it cannot meet {}."
            return [Check("requirement", AFTER, t, False, untested.format(t)) for t in texts]
        return (test.audit if test else self.proof.before).checks(texts)

    def _standing(self, name: str, audit: Results) -> str:
        return verdict_in_words(name, audit)


def _outcomes(test: Test) -> dict[str, str]:
    """Words each transform's change, and where that leaves the model."""
    outcomes, rows = {}, select(test.results.figures, model=AFTER)
    for own in verdict_of(test.audit).weakest:
        side_by_side = select(rows, transform=own.transform)
        change = "no proved change"
        for gap in select(side_by_side, metric="ptop1_difference", differs=True):
            change = "better" if gap.value < 0 else "worse"
        standing = "still fragile" if is_fragile(own) else "stable"
        if any(is_fragile(row) != is_fragile(own) for row in select(side_by_side, metric="ptop1")):
            standing += f" ({own.value:.1%} in its own audit)"
        outcomes[own.transform] = f"{change}; {standing}"
    return outcomes

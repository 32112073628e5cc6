"""What a repair found, as the results that its report and its run folder are made from."""

from dataclasses import dataclass

from tfinv.evaluation.driver import record_origin
from tfinv.repair.decision import Decision
from tfinv.repair.delivery import Delivered
from tfinv.repair.preparing import Prepared
from tfinv.repair.proof import Proof, Test, verdict_of
from tfinv.repair.remedies.context import RepairContext
from tfinv.repair.search.ranking import Candidate, Ranking
from tfinv.repair.search.stages import NO_TIME
from tfinv.results.record import AFTER, BEFORE, Check, Record, RepairRecord
from tfinv.results.results import Results
from tfinv.results.row import select
from tfinv.results.verdicts import is_fragile
from tfinv.results.wording import verdict_in_words
from tfinv.spelling import spell

_SCOPE = (
    "The images show only {:,} of its {:,} classes. The others are untested, and have probably "
    "become worse."
)
_NO_CREDIT = " An image that the original gave to one of those counts as wrong for both models."


@dataclass(frozen=True)
class Findings:
    """What each step of a repair gave.

    Attributes:
        ranking: None if the model needed no repair.
        test: None if no remedy helped, or if Ctrl-C cut the test short.
    """

    prepared: Prepared
    context: RepairContext
    proof: Proof
    ranking: Ranking | None
    test: Test | None
    delivered: Delivered

    @property
    def kept(self) -> Candidate | None:
        return self.ranking.kept if self.ranking else None

    def why_untested(self) -> str:
        """Says in a sentence why no repaired model was tested."""
        if self.ranking is None:
            is_sure = verdict_of(self.proof.before).is_sure
            return f"It {'' if is_sure else 'probably '}needs no repair."
        if self.kept:
            return "Ctrl-C left it untested."
        if self.context.clock.is_stopped:
            return "Ctrl-C came before any remedy helped."
        passed_over = self.ranking.passed_over.values()
        if NO_TIME in passed_over:
            more = round(2 * self.context.limits.minutes + 1)
            return f"There was no time for every remedy. Give {spell('minutes', more)} or more."
        is_any_tried = bool(self.ranking.judged)
        if (reason := self.context.why_not_to_train) in passed_over:
            return (
                f"{'No other remedy helped' if is_any_tried else 'Only fine-tuning applies'}, "
                f"and {reason}. Give images of every class or, if only these matter, pass "
                f"{spell('remedy', 'fine-tune')}."
            )
        if self.proof.quality.words.quality == "agreement" and self.ranking.has_lossy_gain:
            labels = "labels, or " * bool(self.proof.quality.task.labelled_metric)
            return (
                "No remedy helped within the limits, as every departure from the original's "
                f"outputs counts as a loss. Give {labels}a higher {spell('max_accuracy_loss')}."
            )
        return "No remedy helped within the limits." if is_any_tried else "No remedy applies."

    def results(self, decision: Decision) -> Results:
        results = self.test.results if self.test else self.proof.untested()
        results.record = Record(
            "repair",
            title=f"Repair of {self.prepared.model.name}",
            notes=results.record.notes,
            choices=[self.context.protocol.describe(self.context.canvas)],
            engines=results.record.engines,
            partial=bool(self.kept and not self.test),
            checks=self._checks(),
            repair=self._record(decision),
        )
        model = self.prepared.job.model
        record_origin(results.record, {model.name: [model]}, self.prepared.splits.test.name)
        return results

    def _record(self, decision: Decision) -> RepairRecord:
        context = self.context
        splits = self.prepared.splits
        name = self.prepared.model.name
        remedies = self.kept.remedies if self.kept else ()
        favoured = context.favoured_by(remedies)
        scope = _SCOPE + _NO_CREDIT * context.traits.classifies
        audits = {BEFORE: self.proof.before} | ({AFTER: self.test.audit} if self.test else {})
        return RepairRecord(
            model=name,
            remedies=tuple(remedy.name for remedy in remedies),
            attempts=self.ranking.attempts(self.delivered.alternatives) if self.ranking else (),
            original_flips=self.ranking.validation.original_changes if self.ranking else None,
            images={part: len(data) for part, data in splits.parts.items()},
            groups=splits.group_counts,
            classes=self.test.classes if self.test else (),
            options=context.limits.model_dump() | context.protocol.choices(),
            seconds=round(context.clock.spent, 1),
            was_interrupted=context.clock.is_stopped,
            proved=decision.proved,
            needless=self.ranking is None,
            reasons=decision.reasons,
            more_images=decision.more_images,
            data_needed=splits.data_for(decision.more_images) if decision.more_images else "",
            standing=self._verdict_in_words(),
            outcomes=_outcomes(self.test) if self.test else {},
            file=self.delivered.file,
            feeding=self.delivered.account,
            provenance=splits.provenance,
            scope=scope.format(len(favoured), context.original.class_count) if favoured else "",
            verdict={model: verdict_of(audit).word for model, audit in audits.items()},
            task=context.original.task.name,
            has_labels=self.proof.quality.has_labels,
            agreement=self.test.agreement if self.test else "",
        )

    def _verdict_in_words(self) -> str:
        """That of the resulting model, if it was audited."""
        if self.test:
            return verdict_in_words("The repaired model", self.test.audit)
        return "" if self.kept else verdict_in_words(self.prepared.model.name, self.proof.before)

    def _checks(self) -> list[Check]:
        """Holds the resulting model to the requirements, as a later audit would."""
        texts = [requirement.text for requirement in self.prepared.job.requirements]
        if self.kept and not self.test:
            untested = "The repaired model is untested, so it cannot meet {}."
            return [Check("requirement", AFTER, t, False, untested.format(t)) for t in texts]
        return (self.test.audit if self.test else self.proof.before).checks(texts)


def _outcomes(test: Test) -> dict[str, str]:
    """Words each transform's change, and where that leaves the model."""
    outcomes = {}
    rows = select(test.results.figures, model=AFTER)
    for own in verdict_of(test.audit).weakest:
        side_by_side = select(rows, transform=own.transform)
        change = "no proved change"
        for gap in select(side_by_side, metric=f"{own.metric}_difference", differs=True):
            change = "better" if gap.value < 0 else "worse"
        verdict = "still fragile" if is_fragile(own) else "stable"
        if any(
            is_fragile(row) != is_fragile(own) for row in select(side_by_side, metric=own.metric)
        ):
            verdict += f" ({own.value:.1%} in its own audit)"
        outcomes[own.transform] = f"{change}; {verdict}"
    return outcomes

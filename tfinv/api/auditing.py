"""Sets up an audit of each model by itself, runs them, and joins their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tfinv.api.baseline import Baseline, digest_of
from tfinv.api.records import add_advice, described
from tfinv.data.dataset import Dataset
from tfinv.data.edges import fitting_edge
from tfinv.evaluation.audit_plan import AuditPlan
from tfinv.loading.groups import Groups
from tfinv.matching.test_set import match
from tfinv.progress import Progress
from tfinv.results import checks
from tfinv.results.record import AuditSetup, Record
from tfinv.results.requirements import Requirement
from tfinv.results.results import Interrupted, Results
from tfinv.results.row import Row

if TYPE_CHECKING:
    from tfinv.evaluation.evaluation import Evaluation


@dataclass(frozen=True)
class _Part:
    """One model's audit, ready to run. `choices` words what was chosen for it, and why."""

    evaluation: "Evaluation"
    plan: AuditPlan
    setup: AuditSetup
    choices: str


@dataclass(frozen=True)
class Audit:
    """`given` holds the options of `AuditPlan` that the caller named."""

    groups: Groups
    given: Mapping[str, object]
    requirements: Sequence[Requirement]
    baseline: Baseline | None
    progress: Progress

    def run(self, sources: Mapping[str, Dataset]) -> Results:
        """Sets up every model before it measures any, so that a fault in the last costs no time."""
        parts = {name: self._set_up(name, source) for name, source in sources.items()}
        finished: list[Results] = []
        try:
            for part in parts.values():
                self.progress.say(part.choices)
                finished.append(part.evaluation.run(self.progress))
        except KeyboardInterrupt as interrupt:
            finished += [interrupt.results] if isinstance(interrupt, Interrupted) else []
            partial = Interrupted(self._joined(finished, parts))
            self._described(partial.results, parts)
            raise partial from None
        results = self._described(self._joined(finished, parts), parts)
        self._add_comparisons(results, parts)
        for name, part in parts.items():
            comparison, plan = part.evaluation.comparison, part.plan
            judged_by = plan.model_copy(update=dict.fromkeys(plan.apart, False))
            given = {**self.given, "skip_bad_files": sources[name].skip_bad_files}
            add_advice(results, self.groups, comparison, sources[name], judged_by, given)
        return results

    def _set_up(self, name: str, source: Dataset) -> _Part:
        earlier = self.baseline.setup_of(name) if self.baseline else None
        given = {**(earlier.choices if earlier else {}), **self.given}
        if earlier:  # a transform that is named now is judged, whatever the baseline did
            given["apart"] = [e for e in AuditPlan.of(earlier.choices).apart if e not in self.given]
        plan = AuditPlan.choose(given)
        self._require_measurable(plan)
        keep_copies = bool(earlier and earlier.keep_copies)
        comparison = match(
            {name: self.groups[name]},
            source,
            plan.image_count,
            self.progress,
            plan.margin,
            ignore_labels=plan.ignore_labels,
            by_class=True,
            keep_copies=keep_copies,
        )

        from tfinv.evaluation.evaluation import Evaluation

        data, canvas = comparison.data, comparison.canvas
        pad = comparison.classifiers[0].preprocessing.pad
        edge, reason = fitting_edge(comparison.images[0], pad)
        oblong = {} if canvas[0] == canvas[1] else {"turns": False}  # a turn would cut off its ends
        plan = AuditPlan.choose(given, edge=edge, limit=plan.image_count, **oblong)
        self._require_measurable(plan, canvas, has_labels=data.labels is not None)
        setup = AuditSetup(plan.choices(), digest_of(data, source), keep_copies)
        if self.baseline:
            self.baseline.require_same(name, setup)
        why = "The choices are the baseline's." if earlier else "" if "edge" in given else reason
        return _Part(
            Evaluation(comparison, plan), plan, setup, f"{why} {plan.describe(canvas)}".strip()
        )

    def _require_measurable(
        self, plan: AuditPlan, canvas: tuple[int, int] | None = None, has_labels: bool = True
    ) -> None:
        for requirement in self.requirements:
            requirement.require_among(plan.figures(canvas), has_labels)

    def _joined(self, finished: Sequence[Results], parts: Mapping[str, _Part]) -> Results:
        records = [each.record for each in finished]
        record = Record(
            "audit",
            passes=sum(each.passes for each in records),
            choices=list(dict.fromkeys(part.choices for part in parts.values())),
            audit={name: part.setup for name, part in parts.items()},
        )
        for each in records:
            record.add_notes(each.notes)
            record.doubts |= each.doubts
            record.classes |= each.classes
        rows = [row for each in finished for row in each.figures]
        arrays = {name: array for each in finished for name, array in each.arrays.items()}
        return Results(rows, arrays, record)

    def _described(self, results: Results, parts: Mapping[str, _Part]) -> Results:
        names = dict.fromkeys(part.evaluation.comparison.data.name for part in parts.values())
        return described(results, self.groups, ", ".join(names))

    def _add_comparisons(self, results: Results, parts: Mapping[str, _Part]) -> None:
        """Adds the differences between models and from the baseline, and the checks."""
        own = {name: results.of_model(name) for name in parts}
        rows: list[Row] = []
        for images in dict.fromkeys(part.setup.images for part in parts.values()):
            rows += checks.differences([own[n] for n in parts if parts[n].setup.images == images])
        done = results.checks([requirement.text for requirement in self.requirements])
        if baseline := self.baseline:
            now = results.verdicts
            then = baseline.results.verdicts
            pairs: list[checks.Pair] = []
            for name in parts:
                earlier = then.get(baseline.counterparts[name])
                if failure := checks.incomparable(name, now.get(name), earlier):
                    done.append(failure)
                else:
                    pairs += checks.paired(own[name], baseline.figures_of(name))
            rows += [pair.difference_row(f"{pair.theirs.model} (baseline)") for pair in pairs]
            done += checks.against_baseline(pairs)
        results.figures += rows
        results.record.checks = done

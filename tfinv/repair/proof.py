"""The same audit before and after, on test images that took no part in the repair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfinv.data.image_set import ImageSet
from tfinv.errors import InputError
from tfinv.evaluation import caveats
from tfinv.evaluation.evaluation import Evaluation
from tfinv.evaluation.evaluator import Evaluator
from tfinv.evaluation.protocol import Draw, weights_of
from tfinv.loading.model import Model
from tfinv.matching.comparison import Comparison
from tfinv.progress import Progress
from tfinv.repair.clock import now
from tfinv.repair.decision import Evidence, credited_labels
from tfinv.repair.request import RepairPlan
from tfinv.results import checks
from tfinv.results.metrics import METRICS
from tfinv.results.paired import Gap, paired_gap
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.record import AFTER, BEFORE, Record
from tfinv.results.results import Results
from tfinv.results.row import Row, at_curve_ends, select
from tfinv.results.statistics import summarise
from tfinv.results.verdicts import Verdict
from tfinv.results.wording import done
from tfinv.transforms.table import TRANSFORMS

_SECONDS_TO_WRITE = 5


class _PooledAudit(Evaluation):
    """An audit that also pools several draws an image, on which the proof rests."""

    plan: RepairPlan

    @property
    def most_passes(self) -> int:
        return super().most_passes + len(self.comparison.data) * self.plan.further_passes

    def _check(self, evaluator: Evaluator) -> None:
        self.answers, self.counted = evaluator.clean_top[0], evaluator.is_shared

    def _measure(self, evaluator: Evaluator) -> None:
        super()._measure(evaluator)
        ends, seeds = [steps[-1] for steps in self.curves.values()], self.plan.further_seeds
        draws = [draw for draw in self.draws if draw.step in ends]
        draws += [Draw.at(evaluator, end, seed) for seed in seeds for end in ends]
        changes = np.mean([draw.values["ptop1"] for draw in draws], axis=0)
        (group,) = self.comparison.groups
        self._arrays |= ImageColumns({"ptop1": changes}).to_arrays(
            CurvePoint(group.name, "pooled", 1)
        )
        if (counted := changes[:, self.counted]).size:
            weights = weights_of(METRICS["ptop1"], evaluator.weights, self.counted)
            row = group.row("pooled", 1, "ptop1", counted, weights, draws=len(draws))
            self._rows.append(row)
            self._keep_weights([row], evaluator.weights)


class _AuditOfTheOriginal(_PooledAudit):
    def _check(self, evaluator: Evaluator) -> None:
        """A model that gets no verdict cannot be repaired. One with few images may be tried."""
        super()._check(evaluator)
        self.doubts = caveats.doubts(evaluator)
        for doubt in self.doubts.values():
            if doubt.cause != "few images":
                raise InputError(doubt.in_full)


@dataclass(frozen=True)
class Test:
    """Both models on the test images.

    Attributes:
        audit: The repaired model's own, as `audit` would give it.
        results: The two side by side, each pair of figures over the same images.
    """

    audit: Results
    results: Results
    evidence: Evidence


class Proof:
    """Audits the original at once. The search is told only how long that took."""

    def __init__(
        self, original: Model, test: ImageSet, plan: RepairPlan, progress: Progress
    ) -> None:
        self.test, self.plan, self.progress = test, plan, progress
        self._original = _AuditOfTheOriginal(Comparison.of_one(original, test, BEFORE), plan)
        started, earlier_passes = now(), original.tally.passes
        self.before = self._original.run(progress, with_forecast=False)
        pace = (now() - started) / (self.before.record.passes - earlier_passes)
        self._seconds_a_cost: float = pace * self._original.most_passes

    def seconds_for(self, cost: float) -> float:
        """Returns how long it will take to audit a repair of this cost, and to write it all."""
        return cost * self._seconds_a_cost + _SECONDS_TO_WRITE

    def untested(self) -> Results:
        """Returns the original's side alone."""
        record = Record("evaluation", notes=list(self.before.record.notes))
        return Results(_shown(self.before), dict(self.before.arrays), record)

    def of(self, repaired: Model, favoured: Sequence[int] | None) -> Test:
        """`favoured` are the classes that it was tuned on, if those are not all."""
        test = self.test
        if test.labels is not None:
            labels = credited_labels(test.labels, self._original.answers, favoured)
            test = replace(test if test.class_counts else test.counted(), labels=labels)
        evaluation = _PooledAudit(Comparison.of_one(repaired, test), self.plan)
        evaluation.weighting = self._original.weighting
        before, after = self.before, evaluation.run(self.progress, with_forecast=False)
        pairs = list(checks.paired(after, before, on_their_images=True))
        results = self.untested()
        rows = [*self._counterparts(after), *(pair.difference_row(BEFORE) for pair in pairs)]
        results.figures += rows
        results.arrays |= after.arrays
        if (pictures := before.arrays.get(f"gallery_images/{BEFORE}")) is not None:
            answers = repaired.score(pictures[:, 1] / np.float32(255)).argmax(axis=1)
            names = map(self._original.comparison.class_name, answers)
            results.arrays[f"gallery_answers/{AFTER}"] = np.array(list(names))
        return Test(after, results, self._evidence(pairs, evaluation))

    def _counterparts(self, after: Results) -> Iterator[Row]:
        """Yields the repaired model's figure for each of the original's, over the same images."""
        own = after.figures
        for row in _shown(self.before):
            metric, renamed = METRICS[row.metric], row.changed(model=AFTER)
            if metric.over == "all":
                yield from select(own, transform=row.transform, range=row.range, metric=row.metric)
            elif (values := checks.values_of(after, renamed)) is not None:
                counted, by_class = self._original.counted, self._original.weighting.by_class
                weights = weights_of(metric, by_class, counted)
                yield renamed.changed(**summarise(values[:, counted], metric.interval, weights))

    def _evidence(self, pairs: Sequence[checks.Pair], repaired: _PooledAudit) -> Evidence:
        by_figure = {(pair.ours.transform, pair.ours.metric): pair for pair in pairs}
        pooled, accuracy = by_figure.get(("pooled", "ptop1")), by_figure.get(("none", "accuracy"))
        agrees = (repaired.answers == self._original.answers)[None]
        changes = [p for p in pairs if p.ours.metric == "ptop1" and p.ours.transform in TRANSFORMS]
        worse = zip(changes, checks.are_worse(changes), strict=True)
        return Evidence(
            images=len(self.test),
            changes=pooled.gap if pooled else Gap(0, np.inf, 1, 0),
            original_changes=pooled.means[1] if pooled else 0,
            accuracy=accuracy.gap if accuracy else paired_gap(agrees, np.ones_like(agrees)),
            has_labels=accuracy is not None,
            harmed=[done(pair.ours) for pair, is_worse in worse if is_worse],
        )


def verdict_of(audit: Results) -> Verdict:
    (verdict,) = audit.verdicts.values()
    return verdict


def _shown(audit: Results) -> list[Row]:
    """Returns the figures that can be given for both models over the same images."""
    ends = at_curve_ends(audit.figures)
    return [
        row
        for row in ends
        if METRICS[row.metric].over == "all" or checks.values_of(audit, row) is not None
    ]

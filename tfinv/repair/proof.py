"""The same audit before and after, on test images that took no part in the repair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfinv.clock import now
from tfinv.data.image_set import ImageSet
from tfinv.engines.choosing import EngineChoice
from tfinv.evaluation import schedule
from tfinv.evaluation.evaluation import Evaluation
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.evaluation.thumbnails import add_thumbnails
from tfinv.loading.model import Model
from tfinv.matching.comparison import Comparison
from tfinv.progress import Progress
from tfinv.repair.decision import RepairEvidence, credited_labels
from tfinv.repair.quality import Favoured, Quality
from tfinv.repair.request import ProofProtocol
from tfinv.results import checks
from tfinv.results.metrics import METRICS
from tfinv.results.paired import Gap, paired_gap
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.record import AFTER, BEFORE, ClassAccuracy, EngineRecord, Record
from tfinv.results.results import Results
from tfinv.results.row import Row, at_curve_ends, overall, select
from tfinv.results.step_values import weights_of
from tfinv.results.verdicts import Verdict
from tfinv.results.wording import done
from tfinv.statistics import groups_at, summarise
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Outputs
from tfinv.transforms.table import is_one_transform

_SECONDS_TO_WRITE = 5


@dataclass(frozen=True)
class Test:
    """Both models on the test images.

    Attributes:
        audit: The repaired model's own, as `audit` would give it.
        results: The two side by side, each pair of figures over the same images.
        outputs: The repaired model's for the untransformed images, as `Task.kept` gives them.
        agreement: As in `RepairRecord`.
    """

    audit: Results
    outputs: Outputs
    results: Results
    evidence: RepairEvidence
    classes: tuple[ClassAccuracy, ...]
    agreement: str


class Proof:
    """Audits the original at once. The search is told only how long that took."""

    def __init__(
        self, original: EngineChoice, test: ImageSet, protocol: ProofProtocol, progress: Progress
    ) -> None:
        self.test = test
        self.protocol = protocol
        self.progress = progress
        comparison = Comparison.of_one(original.model.with_engine(None), test, BEFORE)
        self._original = Evaluation(comparison, protocol, engines=[original])
        started, earlier_passes = now(), original.model.tally.passes
        self.before = schedule.run(self._original, progress, on_doubt="refuse")
        self.quality = Quality.of(self._original.evaluator)
        pace = (now() - started) / (self.before.record.passes - earlier_passes)
        pace *= original.slowdown_in_float32  # a repair that chooses among views must not round
        self._seconds_a_cost: float = pace * self._original.most_passes

    def seconds_for(self, cost: float) -> float:
        """Returns how long it will take to audit a repair of this cost, and to write it all."""
        return cost * self._seconds_a_cost + _SECONDS_TO_WRITE

    def untested(self) -> Results:
        """Returns the original's side alone."""
        record = Record(
            "evaluation",
            notes=list(self.before.record.notes),
            engines=dict(self.before.record.engines),
        )
        results = Results(_shown(self.before), dict(self.before.arrays), record)
        add_thumbnails(results, [self._original])
        return results

    def of(self, repaired: Model, favoured: Favoured) -> Test:
        test = self.test
        if test.labels is not None:
            credited = credited_labels(
                test.labels, self._original.evaluator.predictions[0], favoured
            )
            test = replace(test if test.class_counts else test.counted(), labels=credited)
        comparison = Comparison.of_one(repaired, test)
        evaluation = Evaluation(comparison, self.protocol.for_repairs, self._original.weighting)
        before = self.before
        after = schedule.run(evaluation, self.progress, on_doubt="unchecked")
        pairs = list(checks.paired(after, before, on_their_images=True))
        results = self.untested()
        rows = [*self._counterparts(after), *(pair.difference_row(BEFORE) for pair in pairs)]
        results.figures += rows
        results.arrays |= after.arrays
        if self.test.labels is not None:  # the true ones, and not those that it is credited by
            labels = ImageColumns(details={"label": self.test.labels.astype(np.int32)})
            results.add_per_image(CurvePoint(AFTER), labels)
        add_thumbnails(results, [self._original, evaluation])
        results.record.engines |= after.record.engines
        if repaired.parts[0].engine:  # the original ran within wrappers, which no engine takes
            (original,) = self._original.engines
            results.record.engines[AFTER] = [EngineRecord(original.float32_engine, "float32")]
        pictures = before.arrays.get(f"gallery_images/{BEFORE}")
        if pictures is not None and isinstance(repaired.task, Classification):
            predictions = repaired.task.decode(repaired.score(pictures[:, 1] / np.float32(255)))
            names = map(self._original.comparison.class_name, predictions)
            results.arrays[f"gallery_answers/{AFTER}"] = np.array(list(names))
        own = evaluation.evaluator
        evidence = self._evidence(pairs, after, own, favoured)
        classes = self.quality.table(own, favoured)
        return Test(after, own.clean[0], results, evidence, classes, self.quality.account(own))

    def _counterparts(self, after: Results) -> Iterator[Row]:
        """Yields the repaired model's figure for each of the original's, over the same images."""
        own = overall(after.figures)
        for row in _shown(self.before):
            metric, renamed = METRICS[row.metric], row.changed(model=AFTER)
            if metric.over == "all":
                yield from select(own, transform=row.transform, range=row.range, metric=row.metric)
            elif (values := checks.values_of(after, renamed)) is not None:
                counted = self._original.evaluator.is_shared
                weights = weights_of(metric, self._original.weighting.by_class, counted)
                groups = groups_at(self.test.groups, counted)
                figures = summarise(values[:, counted], metric.interval, weights, groups)
                yield renamed.changed(**figures)

    def _evidence(
        self, pairs: Sequence[checks.Pair], after: Results, repaired: Evaluator, favoured: Favoured
    ) -> RepairEvidence:
        by_figure = {(pair.ours.transform, pair.ours.metric): pair for pair in pairs}
        task = self.quality.task
        main = task.main_metric
        pooled = by_figure.get(("pooled", main))
        accuracy = by_figure.get(("none", task.labelled_metric or ""))
        changes = [p for p in pairs if p.ours.metric == main and is_one_transform(p.ours.transform)]
        worse = zip(changes, checks.are_worse(changes), strict=True)
        return RepairEvidence(
            images=len(self.test),
            changes=pooled.gap if pooled else Gap(0, np.inf, 1, 0),
            original_changes=pooled.means[1] if pooled else 0,
            accuracy=accuracy.gap if accuracy else self.quality.agreement(repaired),
            has_labels=accuracy is not None,
            harmed=[done(pair.ours) for pair, is_worse in worse if is_worse],
            classes=self.quality.classes(repaired, favoured),
            beyond_the_floor=pooled and self._beyond_the_floor(pooled, after),
            fewest_images=task.fewest_images,
            words=self.quality.words,
        )

    def _beyond_the_floor(self, pooled: checks.Pair, after: Results) -> Gap | None:
        if pooled.ours.floor is None:
            return None
        sides = (
            audit.per_image(CurvePoint.of(row))
            for audit, row in ((after, pooled.ours), (self.before, pooled.theirs))
        )
        ours, theirs = (each.values[pooled.ours.metric] - each.details["floor"] for each in sides)
        return paired_gap(ours, theirs, is_share=False, groups=self.test.groups)


def verdict_of(audit: Results) -> Verdict:
    (verdict,) = audit.verdicts.values()
    return verdict


def _shown(audit: Results) -> list[Row]:
    """Returns the figures that can be given for both models over the same images."""
    ends = at_curve_ends(overall(audit.figures))
    return [
        row
        for row in ends
        if METRICS[row.metric].over == "all" or checks.values_of(audit, row) is not None
    ]

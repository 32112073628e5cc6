"""A draw: each image gets one random transform, and the outputs before and after are compared."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.scoring.evaluator import Evaluator, Trial, Values
from tfinv.matching.comparison import SeedGroup
from tfinv.results.metrics import METRICS
from tfinv.results.paired import difference_row, paired_gap
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.row import Row
from tfinv.statistics import ImageGroups, Weights, groups_at
from tfinv.tasks.task import Metric
from tfinv.transforms.files import RESIZERS
from tfinv.transforms.steps import Step
from tfinv.transforms.transform import Amounts, GeometricTransform


def step_row(
    evaluator: Evaluator,
    step: Step,
    group: SeedGroup,
    metric: str,
    values: NDArray[Any],
    weights: Weights = None,
    **more: Any,
) -> Row:
    """Returns a group's row from its seeds' values, and records how the images were sampled."""
    ranges = evaluator.scorer.ranges
    if any(isinstance(part, GeometricTransform) for part in step.parts) or evaluator.scorer.margin:
        interpolation = ranges.interpolation_for(step.parts)
        more |= {"edge": ranges.edge, "interpolation": interpolation}
    return group.row(step.transform, step.range, metric, values, weights, **more)


def weights_of(metric: Metric, weights: Weights, is_shared: NDArray[np.bool_]) -> Weights:
    """Returns those of the images that a metric counts, if it is one that takes weights."""
    if weights is None or not metric.is_compared:
        return None
    return weights if metric.over == "all" else weights[is_shared]


@dataclass(frozen=True)
class Draw:
    """One step's transforms, and what they did to each model on each image."""

    evaluator: Evaluator
    step: Step
    amounts: Amounts
    values: Values

    @staticmethod
    def untransformed(evaluator: Evaluator) -> "Draw":
        known = evaluator.untransformed
        values = {"accuracy": known["accuracy"]} if "accuracy" in known else {}
        return Draw(evaluator, Step("none", 0), {}, values)

    @staticmethod
    def at(evaluator: Evaluator, step: Step, trial: Trial) -> "Draw":
        return Draw(evaluator, step, trial.amounts, evaluator.values(trial))

    def rows(self, among: NDArray[np.bool_] | bool = True, **columns: str) -> Iterator[Row]:
        """Yields each metric's rows, over those of its images that `among` marks."""
        for metric, values, image_groups in self._counted(among):
            weights = self.evaluator.weights if among is True else None
            weights = weights_of(METRICS[metric], weights, self.evaluator.is_shared)
            for group in self.evaluator.comparison.groups:
                own = values[group.index]
                yield self._row(group, metric, own, image_groups, weights=weights, **columns)

    def amounts_of(self, model: int) -> Amounts:
        """Each model has its own worst resizer."""
        return {"resizer": self.values["view"][model]} if "view" in self.values else self.amounts

    def resizer_rows(self) -> Iterator[Row]:
        """Yields the rows of each single resizer, for the draw that has tried them all."""
        for each in RESIZERS if "view" in self.values else ():
            counts = (name for name in self.values if name in METRICS and METRICS[name].is_compared)
            own = {name: self.values[f"{each.name}.{name}"] for name in counts}
            yield from replace(self, values=own).rows(resizer=each.name)

    def consistency_rows(self, other: "Draw") -> Iterator[Row]:
        """Yields how often two independent draws get the same class (Zhang), over all images."""
        agrees = self.values["prediction"] == other.values["prediction"]
        for group in self.evaluator.comparison.groups:
            yield self._row(group, "consistency", agrees[group.index], self.evaluator.data.groups)

    def class_rows(self) -> Iterator[Row]:
        """Without labels, the first model's predictions are the classes."""
        evaluator, labels = self.evaluator, self.evaluator.data.labels
        classes = evaluator.predictions[0] if labels is None else labels
        for label in np.unique(classes).tolist():
            name = evaluator.comparison.class_name(label)
            yield from self.rows(classes == label, class_name=name)

    def misclassified_rows(self) -> Iterator[Row]:
        """Yields each group's rows over the images that all its seeds get wrong untransformed."""
        is_wrong = self.evaluator.untransformed["accuracy"] == 0
        for group in self.evaluator.comparison.groups:
            wrong = is_wrong[group.index].all(axis=0)
            image_groups = groups_at(self.evaluator.data.groups, wrong)
            for metric in filter(self.values.__contains__, METRICS) if wrong.any() else ():
                values = self.values[metric][group.index, wrong]
                yield self._row(group, metric, values, image_groups, subset="misclassified")

    def difference_rows(self) -> Iterator[Row]:
        """Yields, for each pair of groups, the first's figure less the second's, image by image."""
        compared = [each for each in self._counted(True) if METRICS[each[0]].is_compared]
        for first, second in itertools.combinations(self.evaluator.comparison.groups, 2):
            for metric, values, image_groups in compared:
                ours, theirs = values[first.index], values[second.index]
                rows = self._row(first, metric, ours, None), self._row(second, metric, theirs, None)
                yield difference_row(*rows, paired_gap(ours, theirs, groups=image_groups))

    def per_image(self) -> dict[CurvePoint, ImageColumns]:
        """Returns each group's values on all images, for a later paired test."""
        names = [name for name in METRICS if name in self.values and METRICS[name].is_headline]
        return {
            CurvePoint(group.name, self.step.transform, self.step.range): ImageColumns(
                values={name: _compact(name, self.values[name][group.index]) for name in names}
            )
            for group in self.evaluator.comparison.groups
        }

    def _counted(
        self, among: NDArray[np.bool_] | bool
    ) -> Iterator[tuple[str, NDArray[Any], ImageGroups]]:
        """Yields each metric that has images to count, with their values and groups."""
        for name, metric in METRICS.items():
            counted = (self.evaluator.is_shared | (metric.over == "all")) & among
            if name in self.values and counted.any():
                yield (
                    name,
                    self.values[name][:, counted],
                    groups_at(self.evaluator.data.groups, counted),
                )

    def _row(
        self,
        group: SeedGroup,
        metric: str,
        values: NDArray[Any],
        image_groups: ImageGroups,
        **columns: Any,
    ) -> Row:
        return step_row(
            self.evaluator, self.step, group, metric, values, image_groups=image_groups, **columns
        )


def repeated(draws: Sequence[Draw]) -> dict[CurvePoint, ImageColumns]:
    """Returns each group's values under several draws of one step."""
    first = draws[0]
    stacked = {
        name: _compact(name, np.stack([draw.values[name] for draw in draws], axis=1))
        for name in METRICS
        if name in first.values
    }
    return {
        CurvePoint(group.name, first.step.transform, first.step.range): ImageColumns(
            draws={name: values[group.index] for name, values in stacked.items()}
        )
        for group in first.evaluator.comparison.groups
    }


def pooled(draws: Sequence[Draw]) -> tuple[list[Row], dict[CurvePoint, ImageColumns]]:
    """Returns PTop1 over all these draws together, and each image's share of changes."""
    evaluator = draws[0].evaluator
    changes = np.mean([draw.values["ptop1"] for draw in draws], axis=0)
    weights = weights_of(METRICS["ptop1"], evaluator.weights, evaluator.is_shared)
    image_groups = groups_at(evaluator.data.groups, evaluator.is_shared)
    rows, per_image = [], {}
    for group in evaluator.comparison.groups:
        own = changes[group.index]
        per_image[CurvePoint(group.name, "pooled", 1)] = ImageColumns({"ptop1": own})
        if (counted := own[:, evaluator.is_shared]).size:
            rows.append(
                group.row("pooled", 1, "ptop1", counted, weights, image_groups, draws=len(draws))
            )
    return rows, per_image


def _compact(metric: str, values: NDArray[Any]) -> NDArray[Any]:
    """Stores what is true or false of each image as such."""
    return values.astype(bool if METRICS[metric].is_count else np.float32)

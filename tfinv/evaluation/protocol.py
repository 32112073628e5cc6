"""Mouton's protocol: compare each model's output before and after one random transform."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.evaluator import Evaluator, Trial, Values
from tfinv.evaluation.plan import Plan
from tfinv.evaluation.scorer import Scorer
from tfinv.matching.comparison import Comparison, Group
from tfinv.progress import Progress
from tfinv.results.metrics import METRICS, Metric
from tfinv.results.paired import difference_row, paired_gap, per_image_name
from tfinv.results.row import Row
from tfinv.results.statistics import Weights, wilson_interval
from tfinv.transforms.steps import Step
from tfinv.transforms.transform import Amounts


def drawn_trial(step: Step, count: int, seed: int, repeat: int = 0) -> Trial:
    return Trial(
        np.arange(count), step.sample(step.random_numbers(count, seed, repeat), not repeat)
    )


def step_row(
    evaluator: Evaluator,
    step: Step,
    group: Group,
    metric: str,
    values: NDArray[Any],
    weights: Weights = None,
    **more: Any,
) -> Row:
    """Returns a group's row from its seeds' values, and records how the images were sampled."""
    ranges = evaluator.scorer.ranges
    if step.parts or evaluator.scorer.margin:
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
        labels = evaluator.data.labels
        values = {} if labels is None else {"accuracy": evaluator.clean_top == labels}
        return Draw(evaluator, Step("none", 0), {}, values)

    @staticmethod
    def at(evaluator: Evaluator, step: Step, seed: int, repeat: int = 0) -> "Draw":
        trial = drawn_trial(step, len(evaluator.data), seed, repeat)
        values = evaluator.values(trial, f"{step.transform} {step.range:g}")
        return Draw(evaluator, step, trial.amounts, values)

    def rows(self, among: NDArray[np.bool_] | bool = True, **columns: str) -> Iterator[Row]:
        """Yields each metric's rows, over those of its images that `among` marks."""
        for metric, values in self._counted(among):
            weights = self.evaluator.weights if among is True else None
            weights = weights_of(METRICS[metric], weights, self.evaluator.is_shared)
            for group in self.evaluator.comparison.groups:
                yield self._row(group, metric, values[group.index], weights=weights, **columns)

    def consistency_rows(self, other: "Draw") -> Iterator[Row]:
        """Yields how often two independent draws get the same class (Zhang), over all images."""
        agrees = self.values["prediction"] == other.values["prediction"]
        for group in self.evaluator.comparison.groups:
            yield self._row(group, "consistency", agrees[group.index])

    def class_rows(self) -> Iterator[Row]:
        """Without labels, the first model's answers are the classes."""
        evaluator, labels = self.evaluator, self.evaluator.data.labels
        classes = evaluator.clean_top[0] if labels is None else labels
        for label in np.unique(classes).tolist():
            name = evaluator.comparison.class_name(label)
            yield from self.rows(classes == label, class_name=name)

    def misclassified_rows(self) -> Iterator[Row]:
        """Yields each group's rows over the images that all its seeds get wrong untransformed."""
        is_wrong = self.evaluator.clean_top != self.evaluator.data.known_labels
        for group in self.evaluator.comparison.groups:
            wrong = is_wrong[group.index].all(axis=0)
            for metric in filter(self.values.__contains__, METRICS) if wrong.any() else ():
                values = self.values[metric][group.index, wrong]
                yield self._row(group, metric, values, subset="misclassified")

    def difference_rows(self) -> Iterator[Row]:
        """Yields, for each pair of groups, the first's figure less the second's, image by image."""
        compared = [pair for pair in self._counted(True) if METRICS[pair[0]].is_compared]
        for first, second in itertools.combinations(self.evaluator.comparison.groups, 2):
            for metric, values in compared:
                ours, theirs = values[first.index], values[second.index]
                rows = self._row(first, metric, ours), self._row(second, metric, theirs)
                yield difference_row(*rows, paired_gap(ours, theirs))

    def per_image_arrays(self) -> dict[str, NDArray[Any]]:
        """Returns each group's `(seeds, images)` values, on all images, for a later paired test."""
        step, arrays = self.step, {}
        for name, metric in METRICS.items():
            if name in self.values and metric.is_headline:
                values = _compact(name, self.values[name])
                for group in self.evaluator.comparison.groups:
                    key = per_image_name(step.transform, step.range, name, group.name)
                    arrays[key] = values[group.index]
        return arrays

    def _counted(self, among: NDArray[np.bool_] | bool) -> Iterator[tuple[str, NDArray[Any]]]:
        """Yields each metric that has images to count, with its values on those."""
        for name, metric in METRICS.items():
            counted = (self.evaluator.is_shared | (metric.over == "all")) & among
            if name in self.values and counted.any():
                yield name, self.values[name][:, counted]

    def _row(self, group: Group, metric: str, values: NDArray[Any], **columns: Any) -> Row:
        return step_row(self.evaluator, self.step, group, metric, values, **columns)


def repeated_draws(
    comparison: Comparison,
    plan: Plan,
    wanted: Collection[tuple[str, float]],
    draws: int,
    progress: Progress,
) -> dict[tuple[str, float], Values]:
    """Returns `(models, draws, images)` values for each wanted transform and range.

    The first draw is that of the plan's curve, and the others are those of the next seeds.
    """
    every = itertools.chain(*plan.curves(comparison.canvas).values())
    steps = [step for step in every if (step.transform, step.range) in wanted]
    passes = (1 + draws * len(steps)) * len(comparison.data) * len(comparison.classifiers)
    found = {}
    with progress.task("Measuring", passes) as advance:
        evaluator = Evaluator(Scorer(comparison, plan, advance))
        for step in steps:
            each = [Draw.at(evaluator, step, plan.seed + number).values for number in range(draws)]
            found[step.transform, step.range] = {
                name: _compact(name, np.stack([values[name] for values in each], axis=1))
                for name in each[0].keys() & METRICS.keys()
            }
    return found


def _compact(metric: str, values: NDArray[Any]) -> NDArray[Any]:
    """Stores what is true or false of each image as such."""
    return values.astype(bool if METRICS[metric].interval is wilson_interval else np.float32)

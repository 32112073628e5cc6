"""Mouton's protocol: compare each model's output before and after one random transform."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.measure.bench import Bench
from tfinv.measure.comparison import Row
from tfinv.measure.statistics import (
    Interval,
    cosine_similarity,
    paired_difference,
    probabilities,
    signed_interval,
    unit_interval,
    wilson_interval,
)
from tfinv.measure.steps import Step
from tfinv.transforms import warp_matrices

_INTERVALS: dict[str, Interval] = {"mcs": signed_interval, "mean_absolute_change": unit_interval}
_COMPARED = ("accuracy", "ptop1")


@dataclass(frozen=True)
class Outcome:
    """One step's draw, and what it did to each model on each image."""

    step: Step
    amounts: dict[str, NDArray[Any]]
    top: NDArray[np.int64]
    metrics: dict[str, NDArray[Any]]


def untransformed(bench: Bench) -> Outcome:
    metrics = {} if bench.is_right is None else {"accuracy": bench.is_right}
    return Outcome(Step("none", 0), {}, bench.clean_top, metrics)


def take_step(bench: Bench, step: Step) -> Outcome:
    count = len(bench.data)
    amounts = step.draw(count, bench.plan.seed)
    top = np.empty_like(bench.clean_top)
    cosine, change = np.empty(top.shape), np.empty(top.shape)
    status = f"{step.transform} {step.range:g}"
    for index, batch, after in bench.scores(np.arange(count), warp_matrices(**amounts), status):
        before, kind = bench.clean[index][batch], bench.classifiers[index].output
        top[index, batch] = after.argmax(axis=1)
        cosine[index, batch] = cosine_similarity(before, after)
        difference = np.abs(probabilities(after, kind) - probabilities(before, kind))
        change[index, batch] = difference[np.arange(len(after)), before.argmax(axis=1)]
    metrics = {} if bench.data.labels is None else {"accuracy": top == bench.data.labels}
    metrics |= {"ptop1": top != bench.clean_top, "mcs": cosine, "mean_absolute_change": change}
    return Outcome(step, amounts, top, metrics)


def curve_rows(bench: Bench, outcome: Outcome, among: Any = True) -> list[Row]:
    """Returns each metric's rows, over the images that `among` marks."""
    rows = []
    for metric, values in outcome.metrics.items():
        if (counted := _counted(bench, metric) & among).any():
            interval = _INTERVALS.get(metric, wilson_interval)
            rows += bench.rows(outcome.step, metric, values[:, counted], interval)
    return rows


def _counted(bench: Bench, metric: str) -> NDArray[np.bool_]:
    """Accuracy is over all images, and the rest over those that every model gets right."""
    return bench.is_shared | (metric == "accuracy")


def consistency_rows(bench: Bench, outcome: Outcome) -> list[Row]:
    """Returns how often two independent draws get the same class (Zhang), over all images."""
    count = len(bench.data)
    again = warp_matrices(**outcome.step.draw(count, bench.plan.seed, repeat=1))
    second = bench.top_classes(np.arange(count), again, f"{outcome.step.transform} consistency")
    return bench.rows(outcome.step, "consistency", outcome.top == second)


def class_rows(bench: Bench, outcome: Outcome) -> list[Row]:
    """Returns the rows of each class. Without labels, the first model's answers are the classes."""
    classes = bench.clean_top[0] if bench.data.labels is None else bench.data.labels
    return [
        {**row, "class": bench.class_name(label)}
        for label in np.unique(classes).tolist()
        for row in curve_rows(bench, outcome, classes == label)
    ]


def misclassified_rows(bench: Bench, outcome: Outcome) -> list[Row]:
    """Returns each group's rows over the images that all its seeds get wrong untransformed."""
    rows = []
    is_wrong = bench.clean_top != bench.data.known_labels
    for group, seeds in bench.by_group():
        if (wrong := is_wrong[seeds].all(axis=0)).any():
            for metric, values in outcome.metrics.items():
                interval = _INTERVALS.get(metric, wilson_interval)
                row = bench.row(group, outcome.step, metric, values[seeds][:, wrong], interval)
                rows.append({**row, "subset": "misclassified"})
    return rows


def difference_rows(bench: Bench, outcome: Outcome) -> list[Row]:
    """Returns, for each pair of groups, the first's figure less the second's, image by image."""
    rows = []
    for (first, ours), (second, theirs) in itertools.combinations(bench.by_group(), 2):
        for metric in filter(outcome.metrics.__contains__, _COMPARED):
            values = outcome.metrics[metric][:, _counted(bench, metric)]
            row = bench.row(
                first, outcome.step, f"{metric}_difference", values[ours], wilson_interval
            )
            figures = paired_difference(values[ours], values[theirs])
            rows.append({**row, **figures, "against": second.name})
    return rows

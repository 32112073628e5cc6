"""Mouton's protocol: compare each model's output before and after one random transform."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.measure.bench import Bench
from tfinv.measure.comparison import Row
from tfinv.measure.reactions import Reactor, Trial
from tfinv.measure.statistics import (
    Interval,
    paired_difference,
    signed_interval,
    unit_interval,
    wilson_interval,
)
from tfinv.measure.steps import Step

_INTERVALS: dict[str, Interval] = {"mcs": signed_interval, "mean_absolute_change": unit_interval}
_COMPARED = ("accuracy", "ptop1")


@dataclass(frozen=True)
class Outcome:
    """One step's draw, and what it did to each model on each image."""

    step: Step
    amounts: Mapping[str, NDArray[Any]]
    top: NDArray[np.int64]
    metrics: dict[str, NDArray[Any]]


def untransformed(bench: Bench) -> Outcome:
    metrics = {} if bench.is_right is None else {"accuracy": bench.is_right}
    return Outcome(Step("none", 0), {}, bench.clean_top, metrics)


def drawn_trial(bench: Bench, step: Step, repeat: int = 0) -> Trial:
    return np.arange(len(bench.data)), step.draw(len(bench.data), bench.plan.seed, repeat)


def take_step(reactor: Reactor, step: Step) -> Outcome:
    bench, trial = reactor.bench, drawn_trial(reactor.bench, step)
    top, cosine, change, _ = reactor.react(trial, f"{step.transform} {step.range:g}")
    metrics = {} if bench.data.labels is None else {"accuracy": top == bench.data.labels}
    metrics |= {"ptop1": top != bench.clean_top, "mcs": cosine, "mean_absolute_change": change}
    return Outcome(step, trial[1], top, metrics)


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


def consistency_rows(reactor: Reactor, outcome: Outcome) -> list[Row]:
    """Returns how often two independent draws get the same class (Zhang), over all images."""
    bench, step = reactor.bench, outcome.step
    second = reactor.react(drawn_trial(bench, step, repeat=1), f"{step.transform} consistency")
    return bench.rows(step, "consistency", outcome.top == second.top)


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

"""The table of metrics. Measuring, requirements, claims and reports all read it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tfinv.results.statistics import (
    Interval,
    cosine_similarity,
    normal_interval,
    probabilities,
    signed_interval,
    unit_interval,
    wilson_interval,
)


@dataclass(frozen=True)
class Answers:
    """A model's `(images, classes)` scores before and after a transform, of the kind `output`."""

    before: NDArray[np.float32]
    after: NDArray[np.float32]
    output: str | None
    labels: NDArray[np.int64] | None

    @functools.cached_property
    def probability_change(self) -> NDArray[np.float64]:
        before, after = (probabilities(side, self.output) for side in (self.before, self.after))
        return np.abs(after - before)


@dataclass(frozen=True)
class Metric:
    """What is measured, and how it is shown.

    Attributes:
        meaning: Completes the sentence "`title` is ...".
        per_image: Its value for each image under one transform. A metric that takes more than
            one transform has none: `measure/evaluation.py` computes it.
        over: `"all"` the images, or the `"shared"` ones that every model gets right untransformed.
        unchanged: Its value with no transform. None if that is the model's accuracy.
        is_compared: Whether each pair of models gets a row with their difference.
        is_headline: Whether the summary tables show it.
        depends_on_output: Whether logits, probabilities and capsule lengths give unlike values.
    """

    title: str
    meaning: str = ""
    per_image: Callable[[Answers], NDArray[Any]] | None = None
    over: Literal["all", "shared"] = "all"
    interval: Interval = wilson_interval
    better: Literal["higher", "lower"] = "higher"
    unchanged: float | None = None
    needs_labels: bool = False
    is_share: bool = True
    is_compared: bool = False
    is_headline: bool = True
    depends_on_output: bool = False


def _change_in_confidence(answers: Answers) -> NDArray[np.float64]:
    top = answers.before.argmax(axis=1)
    return np.asarray(answers.probability_change[np.arange(len(top)), top])


METRICS: Mapping[str, Metric] = {
    "accuracy": Metric(
        "Accuracy",
        "how often the top class is right",
        lambda answers: answers.after.argmax(axis=1) == answers.labels,
        needs_labels=True,
        is_compared=True,
    ),
    "ptop1": Metric(
        "PTop1",
        "how often the top class changes",
        lambda answers: answers.after.argmax(axis=1) != answers.before.argmax(axis=1),
        over="shared",
        better="lower",
        unchanged=0,
        is_compared=True,
    ),
    "mcs": Metric(
        "MCS",
        "the mean cosine similarity of the scores before and after, where 1 is no change",
        lambda answers: cosine_similarity(answers.before, answers.after),
        over="shared",
        interval=signed_interval,
        unchanged=1,
        is_share=False,
        depends_on_output=True,
    ),
    "mean_absolute_change": Metric(
        "Change in confidence",
        "how far the probability of the top class moves",
        _change_in_confidence,
        over="shared",
        interval=unit_interval,
        better="lower",
        unchanged=0,
        is_headline=False,
    ),
    "consistency": Metric("Consistency", "how often two random transforms get the same answer"),
    "worst_accuracy": Metric(
        "Worst case",
        "the share that is right under every transform tried",
        needs_labels=True,
        is_compared=True,
    ),
    "accuracy_by_image": Metric(
        "Accuracy by image",
        "how often the top class is right, with each class as common as it is in the data",
        needs_labels=True,
        is_headline=False,
    ),
    "error": Metric("Error", "how often the top class is wrong", better="lower", needs_labels=True),
}
"""`error` is never stored: it is read from the rows of `accuracy`."""

_INSPECTION_METRICS = {
    "signal_similarity": Metric("Similarity", interval=signed_interval, is_share=False),
    "signal_movement": Metric("Movement", interval=normal_interval, is_share=False),
    "turn_error": Metric(
        "Turn error",
        interval=functools.partial(normal_interval, least=0.0),
        better="lower",
        is_share=False,
    ),
    "local_homogeneity": Metric("Local homogeneity", interval=unit_interval, is_share=False),
}


def metric_named(name: str) -> Metric:
    """Returns the metric of any row. A difference of two models is shown like their own figures."""
    return {**METRICS, **_INSPECTION_METRICS}[name.removesuffix("_difference")]

"""Every metric: the tasks' own, and those that take several transforms or look at layers.

Requirements, claims and reports all read this table.
"""

import functools
from collections.abc import Mapping

from tfinv.statistics import normal_interval, signed_interval, unit_interval
from tfinv.tasks.classification import Classification
from tfinv.tasks.table import TASKS, task_of
from tfinv.tasks.task import Metric

METRICS: Mapping[str, Metric] = {
    **Classification.metrics,
    **{name: metric for task in TASKS for name, metric in task.metrics.items()},
    "consistency": Metric("Consistency", "how often two random transforms get the same prediction"),
    "worst_accuracy": Metric(
        "Worst-case accuracy",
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
"""`error` is never stored: it is read from the rows of `accuracy`.

Several tasks have `changed` and `accuracy`, each in its own sense, which `metric_named` gives.
"""

_INSPECTION_METRICS = {
    "signal_similarity": Metric("Similarity", interval=signed_interval, is_share=False),
    "signal_movement": Metric("Movement", interval=normal_interval, is_share=False),
    "turn_error": Metric(
        "Rotation error",
        interval=functools.partial(normal_interval, least=0.0),
        better="lower",
        is_share=False,
    ),
    "local_homogeneity": Metric("Local homogeneity", interval=unit_interval, is_share=False),
}


def metric_named(name: str, output: str | None = None) -> Metric:
    """Returns the metric of any row, of a model with this kind of output.

    A difference of two models is shown like their own figures.
    """
    return {**METRICS, **task_of(output).metrics, **_INSPECTION_METRICS}[
        name.removesuffix("_difference")
    ]

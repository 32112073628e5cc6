"""Classification: an output is one score for each class, and the highest is the prediction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

import numpy as np
from numpy.typing import NDArray

from tfinv.statistics import cosine_similarity, signed_interval, unit_interval
from tfinv.tasks.class_scores import (
    OutputKind,
    checked_scores,
    joined_trials,
    output_kind,
    two_class_scores,
)
from tfinv.tasks.task import CLOSE_CALL, BeforeAndAfter, Metric, Outputs, OutputSample, Task


@dataclass(frozen=True)
class Classification(Task):
    """The task of a model that gives each image one class."""

    output: OutputKind | None

    name = "classes"
    classifies = True
    outputs = get_args(OutputKind)
    is_repairable = True
    metrics: ClassVar[Mapping[str, Metric]] = {
        "accuracy": Metric(
            "Accuracy",
            "how often the top class is right",
            lambda task, batch: task.is_right(batch.after, batch.labels),
            needs_labels=True,
            is_compared=True,
        ),
        "ptop1": Metric(
            "PTop1",
            "how often the top class changes",
            lambda task, batch: task.decode(batch.after) != task.decode(batch.before),
            over="shared",
            better="lower",
            unchanged=0,
            fragile_from=0.05,
            is_compared=True,
        ),
        "mcs": Metric(
            "MCS",
            "the mean cosine similarity of the scores before and after, where 1 is no change",
            lambda task, batch: cosine_similarity(batch.before, batch.after),
            over="shared",
            interval=signed_interval,
            unchanged=1,
            is_share=False,
            depends_on_output=True,
        ),
        "mean_absolute_change": Metric(
            "Change in confidence",
            "how far the probability of the top class moves",
            lambda task, batch: task.change_in_confidence(batch),
            over="shared",
            interval=unit_interval,
            better="lower",
            unchanged=0,
            is_headline=False,
        ),
    }

    @classmethod
    def recognise(cls, sample: OutputSample) -> str:
        """Takes any model that no other task has taken, and refuses one that gives no scores."""
        trials = (checked_scores(x, count, sample.model) for count, x in sample.trials)
        scores = joined_trials(*trials, name=sample.model)
        kind = sample.stated or output_kind(scores, sample.head, sample.class_count)
        if sample.is_named and kind in ("sigmoids", "fractions", "values"):
            return "probabilities" if scores.min() >= 0 and scores.max() <= 1 else "logits"
        return kind

    @property
    def as_class_scores(self) -> str | None:
        return self.output

    def read(self, returned: object, count: int, model: str) -> Outputs:
        scores = checked_scores(returned, count, model)
        return two_class_scores(scores, self.output, model) if scores.shape[1] == 1 else scores

    def decode(self, outputs: Outputs) -> NDArray[np.int64]:
        return np.asarray(outputs.argmax(axis=-1))

    def is_right(self, outputs: Outputs, labels: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(self.decode(outputs) == labels)

    def probabilities(self, outputs: Outputs) -> NDArray[np.float64]:
        """Returns sigmoids as they are, the softmax of logits, and other scores over their sum."""
        values = outputs.astype(np.float64)
        if self.output in ("sigmoids", "fractions"):
            return values
        if self.output in ("logits", "values"):  # the latter are never judged, but must stay finite
            values = np.exp(values - values.max(axis=-1, keepdims=True))
        values = values + np.finfo(np.float64).tiny  # a blank image can give a CapsNet all zeros
        return np.asarray(values / values.sum(axis=-1, keepdims=True))

    def margins(self, outputs: Outputs, predictions: NDArray[np.int64]) -> NDArray[np.float64]:
        """Returns by how much each prediction's score leads all others; below 0 if it does not.

        Rounding grows with the scores, so it is a share of the largest. Logits near 0 are sums of
        larger terms, so theirs is a share of at least 1.
        """
        scores = outputs.astype(np.float64)
        least = 1 if self.output in ("logits", "values") else np.finfo(np.float64).tiny
        scale = np.abs(scores).max(axis=1, initial=least)
        predicted = np.arange(len(scores)), predictions
        own = scores[predicted]
        scores[predicted] = -np.inf
        return np.asarray((own - scores.max(axis=1)) / scale)

    def differs(self, outputs: Outputs, promised: Outputs) -> NDArray[np.bool_]:
        return self.margins(outputs, self.decode(promised)) < -CLOSE_CALL

    def compare(self, batch: BeforeAndAfter) -> dict[str, NDArray[Any]]:
        """Adds the `prediction` after the transform, and the total variation `distance`."""
        change = np.abs(self.probabilities(batch.after) - self.probabilities(batch.before))
        more = {"prediction": self.decode(batch.after), "distance": change.sum(axis=1) / 2}
        return super().compare(batch) | more

    def change_in_confidence(self, batch: BeforeAndAfter) -> NDArray[np.float64]:
        top = np.arange(len(batch.before)), self.decode(batch.before)
        return np.asarray(
            np.abs(self.probabilities(batch.after)[top] - self.probabilities(batch.before)[top])
        )

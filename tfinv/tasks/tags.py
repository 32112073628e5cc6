"""Tags: an output is one score for each tag, and an image has all whose score is high enough."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.tasks.class_scores import checked_scores, joined_trials
from tfinv.tasks.task import (
    CLOSE_CALL,
    BeforeAndAfter,
    Metric,
    Outputs,
    OutputSample,
    Task,
    Values,
    of_part,
)


@dataclass(frozen=True)
class Tags(Task):
    """The task of a multi-label model. Its labels are a row of booleans an image."""

    name = "tags"
    counted = "images whose tags change"
    outputs = ("sigmoids", "tag_logits")
    is_repairable = True
    metrics: ClassVar[Mapping[str, Metric]] = {
        "accuracy": Metric(
            "Accuracy",
            "how often all the tags are right",
            needs_labels=True,
            is_compared=True,
        ),
        "changed": Metric(
            "Changed tags",
            "how often the set of tags changes",
            phrase="changes its tags on {share} of {images}",
            better="lower",
            unchanged=0,
            fragile_from=0.1,
            is_compared=True,
        ),
    }

    @classmethod
    def recognise(cls, sample: OutputSample) -> str | None:
        """Unnamed, it takes only logits that a binary loss shows. `output_kind` finds sigmoids."""
        head = sample.head
        if not sample.is_named and (
            sample.stated or not head.is_linear or "binary" not in head.loss
        ):
            return None
        trials = (checked_scores(x, count, sample.model) for count, x in sample.trials)
        scores = joined_trials(*trials, name=sample.model)
        if not sample.is_named:
            return "tag_logits" if scores.shape[1] > 1 else None
        if sample.stated:
            return "tag_logits" if sample.stated == "logits" else "sigmoids"
        is_in_range = scores.min() >= 0 and scores.max() <= 1
        return "sigmoids" if is_in_range and not head.is_linear else "tag_logits"

    @property
    def as_class_scores(self) -> str:
        return "sigmoids" if self.output == "sigmoids" else "values"

    def read(self, returned: object, count: int, model: str) -> Outputs:
        scores = checked_scores(returned, count, model)
        if self.output == "sigmoids" and (scores.min() < 0 or scores.max() > 1 + 1e-3):
            raise InputError(
                f"The scores of {model} are not always probabilities. Pass {spell('task', 'tags')} "
                f"and {spell('scores', 'logits')}."
            )
        return scores

    def probabilities(self, outputs: Outputs) -> NDArray[np.float64]:
        scores = outputs.astype(np.float64)
        return scores if self.output == "sigmoids" else np.asarray(scipy.special.expit(scores))

    def decode(self, outputs: Outputs) -> NDArray[np.bool_]:
        return self.probabilities(outputs) >= self.frame.threshold

    def compare(self, batch: BeforeAndAfter) -> Values:
        """Adds how often each tag wavers, among the images that have it before or after."""
        before, after = self.decode(batch.before), self.decode(batch.after)
        values: Values = {"changed": (before != after).any(axis=1)}
        if batch.labels is not None:
            values["accuracy"] = (after == batch.labels).all(axis=1)
        for tag, (had, has) in enumerate(zip(before.T, after.T, strict=True)):
            values |= of_part("changed", tag, had != has, had | has)
        return values

    def why_constant(self, kept: Outputs) -> str | None:
        _, counts = np.unique(self.decode(kept), axis=0, return_counts=True)
        is_constant = counts.max() >= 0.98 * len(kept)  # a rare tag is still a tag
        return (
            f"gives {counts.max():,} of {len(kept):,} images the same tags" if is_constant else None
        )

    def quality(self, kept: Outputs, truth: NDArray[Any]) -> Values:
        found, truth = self.decode(kept), truth.astype(bool)
        values: Values = {"quality": (found == truth).all(axis=1)}
        for tag, (has, should) in enumerate(zip(found.T, truth.T, strict=True)):
            values |= of_part("quality", tag, has & should, has | should)
        return values

    def differs(self, outputs: Outputs, promised: Outputs) -> NDArray[np.bool_]:
        is_far = np.abs(self.probabilities(outputs) - self.probabilities(promised)) > CLOSE_CALL
        return np.asarray((is_far & (self.decode(outputs) != self.decode(promised))).any(axis=1))

    def describe(self, kept: Outputs) -> list[str]:
        return self.describe_labels(self.decode(kept))

    def describe_labels(self, labels: NDArray[Any]) -> list[str]:
        return ["; ".join(map(self.class_name, np.flatnonzero(row).tolist())) for row in labels]

    def describe_after(self, kept: Outputs, values: Values, originals: Sequence[str]) -> list[str]:
        changes = np.transpose([values[f"changed/{tag}"] for tag in range(kept.shape[1])])
        return self.describe_labels(self.decode(kept) ^ (changes > 0))

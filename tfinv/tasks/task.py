"""What a task is: the meaning of a model's output, and the metrics that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.statistics import Interval, wilson_interval
from tfinv.transforms.transform import Amounts

Outputs: TypeAlias = NDArray[Any]
"""What a model gives for a batch, with one entry an image."""


@dataclass(frozen=True)
class Head:
    """What a model's last layer and its loss say of its output, as far as they can be seen.

    Attributes:
        is_linear: Whether that layer has weights and no activation.
        gives_lengths: Whether it takes the lengths of capsules.
        loss: The name of what the model was trained with, in lower case.
    """

    activation: str | None = None
    is_linear: bool = False
    gives_lengths: bool = False
    loss: str = ""


@dataclass(frozen=True)
class OutputSample:
    """What a model's task is told from.

    Attributes:
        model: Its name, for errors.
        by_batch_size: What it returned for a batch of each size.
        class_count: How many classes its names or the data have, or 0.
        stated: The kind of output that the user named, if any.
    """

    model: str
    by_batch_size: Mapping[int, object]
    head: Head
    class_count: int
    stated: str | None


@dataclass(frozen=True)
class BeforeAndAfter:
    """A batch's outputs without and with a transform, and its labels if it has any."""

    before: Outputs
    after: Outputs
    labels: NDArray[Any] | None


@dataclass(frozen=True)
class Metric:
    """What is measured, and how it is shown.

    Attributes:
        meaning: Completes the sentence "`title` is ...".
        per_image: From its task and a batch to each image's value under one transform. A metric
            that takes several transforms has none, and the evaluation computes it.
        over: `"all"` the images, or the `"shared"` ones that every model gets right untransformed.
        unchanged: Its value with no transform. None if that is the model's accuracy.
        fragile_from: For the main metric of a task: the value from which a model is fragile.
        is_compared: Whether each pair of models gets a row with their difference.
        is_headline: Whether the summary tables show it.
        depends_on_output: Whether logits, probabilities and capsule lengths give unlike values.
    """

    title: str
    meaning: str = ""
    per_image: Callable[[Any, BeforeAndAfter], NDArray[Any]] | None = None
    over: Literal["all", "shared"] = "all"
    interval: Interval = wilson_interval
    better: Literal["higher", "lower"] = "higher"
    unchanged: float | None = None
    fragile_from: float | None = None
    needs_labels: bool = False
    is_share: bool = True
    is_compared: bool = False
    is_headline: bool = True
    depends_on_output: bool = False

    @property
    def is_count(self) -> bool:
        """Whether it is true or false of each image, so that no engine's rounding moves it."""
        return self.interval is wilson_interval


@dataclass(frozen=True)
class Task(ABC):
    """What a model's output means.

    Attributes:
        output: Which of its `outputs` this model gives.
        outputs: The kinds of output that it works on, such as `"logits"`.
        metrics: What is measured of each image under each transform, by name. The one that has a
            `fragile_from` decides the verdict.
    """

    output: str | None

    name: ClassVar[str]
    outputs: ClassVar[tuple[str, ...]]
    metrics: ClassVar[Mapping[str, Metric]]

    @property
    def main_metric(self) -> str:
        """The name of the one that decides the verdict."""
        return next(name for name, each in self.metrics.items() if each.fragile_from is not None)

    @classmethod
    @abstractmethod
    def recognise(cls, sample: OutputSample) -> str | None:
        """Returns the kind of output, or None if the model has another task."""

    def read(self, returned: object, count: int, model: str) -> Outputs:
        """Returns the outputs of `count` images, from what the model of this name returned."""
        return np.asarray(returned, np.float32)

    @abstractmethod
    def decode(self, outputs: Outputs) -> NDArray[Any]:
        """Returns each image's prediction."""

    def is_right(self, outputs: Outputs, labels: NDArray[Any]) -> NDArray[np.bool_]:
        """Scores each image's output against its label."""
        is_equal = np.reshape(self.decode(outputs) == labels, (len(labels), -1))
        return np.asarray(is_equal.all(axis=1))

    def map_back(self, outputs: Outputs, amounts: Amounts) -> Outputs:
        """Undoes the transforms in outputs that move with the image. Most do not move."""
        return outputs

    def compare(self, batch: BeforeAndAfter) -> dict[str, NDArray[Any]]:
        """Returns a number for each image, for each metric that the batch allows."""
        return {
            name: metric.per_image(self, batch)
            for name, metric in self.metrics.items()
            if metric.per_image and (batch.labels is not None or not metric.needs_labels)
        }

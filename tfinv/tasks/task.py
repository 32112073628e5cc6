"""What a task is: the meaning of a model's output, and the metrics that follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.statistics import Interval, linearised, wilson_interval

Outputs: TypeAlias = NDArray[Any]
"""What a model gives for a batch, with one entry an image."""
Values: TypeAlias = dict[str, NDArray[Any]]
"""A number for each image, by name: that of a metric, or one from `counted` or `of_part`."""

FEWEST_IMAGES = 30
"""A share of fewer images gives no verdict and no finding."""
CLOSE_CALL = 0.005
"""Another runtime rounds otherwise, so it may decide a call that is this close the other way."""


def counted(name: str, events: NDArray[Any], count: NDArray[Any]) -> Values:
    """Returns each image's share of so many pixels or boxes. A row weighs the images by those."""
    return {name: events / np.maximum(count, 1), f"{name} count": count}


def of_part(metric: str, part: int, events: NDArray[Any], count: NDArray[Any]) -> Values:
    """Like `counted`, for one class or one size of object."""
    return counted(f"{metric}/{part}", events, count)


def by_image(values: Values, name: str) -> NDArray[np.float64]:
    """Returns those of one name so that their plain mean is the figure, even if it is `counted`."""
    counts = values.get(f"{name} count")
    return values[name].astype(np.float64) if counts is None else linearised(values[name], counts)


@dataclass(frozen=True)
class Frame:
    """What a task must know of its model to read the outputs.

    Attributes:
        layout: That of its input.
        threshold: The probability from which a tag, a box or a sigmoid's pixel counts.
    """

    canvas: tuple[int, int] = (0, 0)
    layout: str = "channels_last"
    threshold: float = 0.5
    class_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Head:
    """What a model's last layer and its loss say of its output, as far as they can be seen.

    Attributes:
        is_linear: Whether that layer has weights and no activation.
        gives_lengths: Whether it takes the lengths of capsules.
        loss: The name of what the model was trained with, in lower case.
        task: The one that its file or its library states, which then counts as named.
    """

    activation: str | None = None
    is_linear: bool = False
    gives_lengths: bool = False
    loss: str = ""
    task: str | None = None


@dataclass(frozen=True)
class OutputSample:
    """What a model's task is told from.

    Attributes:
        model: Its name, for errors.
        trials: For two batches, how many images each had and what it returned.
        class_count: How many classes its names or the data have, or 0.
        stated: The kind of output that the user named, if any.
        is_named: Whether the user or the model named the task that is asked.
    """

    model: str
    trials: Sequence[tuple[int, Any]]
    head: Head
    class_count: int
    stated: str | None
    frame: Frame = field(default_factory=Frame)
    is_named: bool = False


@dataclass(frozen=True)
class BeforeAndAfter:
    """A batch's outputs without and with a transform, and its labels if it has any.

    Attributes:
        before: As `Task.kept` gives them.
        matrices: Those of the transforms, if they move any pixel.
        region: Matrices too. Only what would stay in the frame under them counts.
        tally: `(2, height, width)`. A task that compares pixels adds how often each has changed,
            and how often it has counted.
    """

    before: Outputs
    after: Outputs
    labels: NDArray[Any] | None
    matrices: NDArray[Any] | None = None
    region: NDArray[Any] | None = None
    tally: NDArray[np.int64] | None = None


@dataclass(frozen=True)
class Metric:
    """What is measured, and how it is shown.

    Attributes:
        meaning: Completes the sentence "`title` is ...".
        per_image: From its task and a batch to each image's value under one transform, unless
            the task's `compare` or the evaluation computes it.
        phrase: For a main metric, what a sentence says that the model does.
        over: `"all"` the images, or the `"shared"` ones that every model gets right untransformed.
        unchanged: Its value with no transform. None if that is the model's accuracy.
        fragile_from: For the main metric of a task: the value from which a model is fragile.
        counts_events: Whether it is a share of boxes, each of which is a yes or a no.
        is_compared: Whether each pair of models gets a row with their difference.
        is_headline: Whether the summary tables show it.
        depends_on_output: Whether logits, probabilities and capsule lengths give unlike values.
    """

    title: str
    meaning: str = ""
    per_image: Callable[[Any, BeforeAndAfter], NDArray[Any]] | None = None
    phrase: str = "changes its prediction on {share} of {images}"
    over: Literal["all", "shared"] = "all"
    interval: Interval = wilson_interval
    better: Literal["higher", "lower"] = "higher"
    unchanged: float | None = None
    fragile_from: float | None = None
    needs_labels: bool = False
    is_share: bool = True
    counts_events: bool = False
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
        counted: What its main metric is a share of, and which of those it counts.
        output_names: Those that it picks by itself, of a model that has several outputs.
        reads_all_outputs: Whether it gets all that the model returns, and not one of several.
        moves_with_image: Whether its outputs are mapped back, and so have a floor.
        has_pixels: Whether it has an answer for each pixel, and so a map of where those change.
        needs_originals: Whether an image is compared with all the others, through `among`.
        part_column: The column of a row that names a part of `of_part`.
        usual_images: How many an audit takes unless told, if a pass is too costly for more.
        fewest_images: With fewer, a model gets no verdict.
        is_repairable: Whether `fix` takes it, which needs `quality` and `differs`.
    """

    output: str | None
    frame: Frame = field(default_factory=Frame)

    name: ClassVar[str]
    outputs: ClassVar[tuple[str, ...]]
    metrics: ClassVar[Mapping[str, Metric]]
    counted: ClassVar[str] = "predictions that change"
    output_names: ClassVar[tuple[str, ...]] = ()
    classifies: ClassVar[bool] = False
    reads_all_outputs: ClassVar[bool] = False
    moves_with_image: ClassVar[bool] = False
    has_pixels: ClassVar[bool] = False
    needs_originals: ClassVar[bool] = False
    part_column: ClassVar[str] = "class_name"
    usual_images: ClassVar[int | None] = None
    fewest_images: ClassVar[int] = FEWEST_IMAGES
    is_repairable: ClassVar[bool] = False

    @property
    def unit(self) -> str:
        """What its main metric is a share of."""
        return self.counted.split()[0]

    @property
    def main_metric(self) -> str:
        """The name of the one that decides the verdict."""
        return next(name for name, each in self.metrics.items() if each.fragile_from is not None)

    @property
    def labelled_metric(self) -> str | None:
        """The name of the one that holds its outputs to labels, if it takes any."""
        return next((name for name, each in self.metrics.items() if each.needs_labels), None)

    @property
    def as_class_scores(self) -> str | None:
        """The kind of its output for `predict`, `export` and `train`, if it is a row of scores."""
        return None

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

    def kept(self, outputs: Outputs) -> Outputs:
        """Returns what an evaluation keeps of the untransformed images' outputs."""
        return outputs

    def among(self, originals: Outputs) -> Self:
        """Returns it for a sample whose untransformed images have these outputs."""
        return self

    def compare(self, batch: BeforeAndAfter) -> Values:
        """Returns a number for each image, for each metric that the batch allows."""
        return {
            name: metric.per_image(self, batch)
            for name, metric in self.metrics.items()
            if metric.per_image and (batch.labels is not None or not metric.needs_labels)
        }

    def floor(self, batch: BeforeAndAfter) -> Values:
        """Returns the main metric of a round trip: `after` is of images that went there and back.

        They have been interpolated, and have not moved.
        """
        values = self.compare(batch)
        return {f"floor{end}": values[self.main_metric + end] for end in ("", " count")}

    def overlays(self, batch: BeforeAndAfter) -> dict[str, NDArray[Any]]:
        """Returns what a report lays over the images of a batch, by its kind."""
        return {}

    def why_constant(self, kept: Outputs) -> str | None:
        """Says, in a clause, how these outputs ignore the images, if they do."""
        return None

    # What a repair must keep

    def quality(self, kept: Outputs, truth: NDArray[Any]) -> Values:
        """Returns how well each image's output fits labels, or what `decode` gave another model.

        That is `quality`, from 0 to 1. Each tag or class is a part of it, with its IoU.
        """
        raise NotImplementedError

    def differs(self, outputs: Outputs, promised: Outputs) -> NDArray[np.bool_]:
        """Tells the images whose answer is not the `kept` one, by more than rounding explains."""
        raise NotImplementedError

    # Words for single images, in `images.csv` and the report

    def class_name(self, index: int) -> str:
        names = self.frame.class_names
        return names[index] if 0 <= index < len(names) else str(index)

    def part_name(self, index: int) -> str:
        return self.class_name(index)

    def describe(self, kept: Outputs) -> list[str]:
        return [""] * len(kept)

    def describe_labels(self, labels: NDArray[Any]) -> list[str]:
        return [""] * len(labels)

    def describe_after(self, kept: Outputs, values: Values, originals: Sequence[str]) -> list[str]:
        """`values` are from `compare`, and `originals` names the images of the whole sample."""
        return [""] * len(kept)

"""What a remedy is told: of the model, to say if it applies, and of the repair, to do its work."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.clock import Clock
from tfinv.data.feeding.edges import fitting_edge
from tfinv.data.image_set import ImageSet
from tfinv.data.images.spool import Images
from tfinv.engines.choosing import choose_engine
from tfinv.loading.model import Model, batch_slices
from tfinv.progress import Progress
from tfinv.repair.draws import drawn_canvases
from tfinv.repair.request import ProofProtocol, RepairLimits
from tfinv.tasks.classification import Classification
from tfinv.tasks.masks import Masks
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.transform import Transform

if TYPE_CHECKING:
    from tfinv.repair.budget import Stopwatch
    from tfinv.repair.remedies.remedy import Remedy

_IMAGES_FOR_THE_SMOOTHING = 128
_MOST_SMOOTHING = 0.2
_PASSES_A_VALIDATION_IMAGE = 20  # that a wrapped model gets in all, as a rule


@dataclass(frozen=True)
class ModelTraits:
    """All that decides whether a remedy applies. A measurement knows it too, and so can advise.

    Attributes:
        ranges: The transforms that the model should withstand.
        has_empty_background: Whether its images show one object on black.
        max_cost: How many times as long its inference may take.
        why_no_wrappers: Why it could not be saved with a layer in front or around, in a clause.
        has_scores: False for masks of bare classes, which have neither a mean nor a gradient.
    """

    model: Model
    ranges: Ranges
    has_empty_background: bool
    max_cost: float
    why_no_wrappers: str | None = None
    has_scores: bool = True

    @classmethod
    def of(
        cls, model: Model, ranges: Ranges, images: Images, limits: RepairLimits | None = None
    ) -> Self:
        is_empty = fitting_edge(images, pad=0)[0] == "zeros"
        task = model.task
        has_scores = not isinstance(task, Masks) or task.has_scores(model.score_all(images[:2]))
        max_cost = (limits or RepairLimits().for_task(task, ranges)).max_cost
        return cls(model, ranges, is_empty, max_cost, has_scores=has_scores)

    @property
    def classifies(self) -> bool:
        return isinstance(self.model.task, Classification)

    def asks_for(self, *transforms: str) -> bool:
        return any(transform.name in transforms for transform in self.ranges.asked)


@dataclass(frozen=True)
class Targets:
    """What fine-tuning teaches: the labels, or else the original's own outputs on unmoved images.

    They take passes of the original, so each is worked out once, and only if it is needed.
    """

    original: Model
    training: ImageSet

    @property
    def are_labels(self) -> bool:
        """Labels of only some classes would teach a model to forget the others."""
        labels = self.training.labels
        return labels is not None and len(np.unique(labels)) == self.original.class_count

    @functools.cached_property
    def values(self) -> NDArray[Any]:
        """For each image a class, a row of probabilities, or another task's outputs."""
        if self.are_labels:
            return self.training.known_labels
        if not isinstance(self.original.task, Classification):
            dtype = np.float16 if self.original.map_layout else np.float32
            images = self.training.images
            batches = batch_slices(len(images), self.original.preprocessing.canvas)
            return np.concatenate(
                [self.original.score_all(images[b]).astype(dtype) for b in batches]
            )
        scores = self.original.score_all(self.training.images)
        if self.original.output == "lengths":  # the margin loss takes one class
            return self.original.task.decode(scores)
        return self.original.classification.probabilities(scores).astype(np.float32)

    @functools.cached_property
    def label_smoothing(self) -> float:
        """The amount that keeps the model as sure of itself as it was."""
        if not self.are_labels or self.original.output == "lengths":
            return 0
        scores = self.original.score_all(self.training.sample(_IMAGES_FOR_THE_SMOOTHING).images)
        confidence = float(
            np.median(self.original.classification.probabilities(scores).max(axis=1))
        )
        return min((1 - confidence) / (1 - 1 / self.original.class_count), _MOST_SMOOTHING)

    def work_out(self) -> None:
        """Makes the passes now, so that no training's time pays for them."""
        _ = self.values, self.label_smoothing


@dataclass(frozen=True)
class RepairContext:
    """One repair's model, request and images to learn and choose on. None is a test image.

    Attributes:
        original: A copy of the user's model, on its fastest engine.
        shown_classes: The classes that the images show.
        exact_transforms: Those that other remedies of the same candidate make harmless.
    """

    original: Model
    traits: ModelTraits
    protocol: ProofProtocol
    limits: RepairLimits
    training: ImageSet
    validation: ImageSet
    targets: Targets
    shown_classes: Sequence[int]
    stopwatch: "Stopwatch"
    clock: Clock
    progress: Progress
    exact_transforms: frozenset[str] = frozenset()

    @property
    def canvas(self) -> tuple[int, int]:
        return self.original.preprocessing.canvas

    @property
    def to_learn(self) -> dict[Transform, float]:
        """The transforms that training must teach, each with its largest magnitude."""
        asked = self.protocol.max_magnitudes(self.canvas)
        return {each: end for each, end in asked.items() if each.name not in self.exact_transforms}

    def validation_canvases(self, most: float) -> NDArray[np.float32]:
        """Returns those of at most so many images, as `drawn_canvases` does."""
        return drawn_canvases(self.original, self.validation, self.protocol, most)

    def on_engine(self, model: Model) -> Model:
        """Returns the model with its core on the fastest engine that does not round."""
        core, wrappers = model.parts
        if core.engine:
            return model
        options = self.protocol.for_repairs.model_copy(update={"precision": "float32"})
        passes = _PASSES_A_VALIDATION_IMAGE * len(self.validation)
        fastest = choose_engine(core, self.validation.images, passes, options).in_float32
        return fastest.wrap(*wrappers) if fastest.engine else model

    @property
    def why_not_to_train(self) -> str | None:
        """Says, in a clause, why no weight should change unless the user asks."""
        if self.original.task.needs_originals:  # an embedding has no classes
            return None
        shown = len(self.shown_classes)
        classes = self.original.class_count
        return only_some_classes(shown, classes) if shown < classes else None

    def favoured_by(self, remedies: Sequence["Remedy"]) -> Sequence[int] | None:
        """Returns the classes that these remedies would teach a model to prefer, if any."""
        is_trained = any(remedy.changes_weights for remedy in remedies)
        return self.shown_classes if is_trained and self.why_not_to_train else None


def only_some_classes(shown: int, classes: int) -> str:
    return (
        f"the images show only {shown:,} of the model's {classes:,} classes, so training on them "
        "would harm the others"
    )

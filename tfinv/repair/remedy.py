"""What a remedy is, and what it is told."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from tfinv.data.edges import fitting_edge
from tfinv.data.image_set import Images, ImageSet
from tfinv.progress import Progress
from tfinv.repair.clock import Clock
from tfinv.repair.request import Limits, RepairPlan
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.table import transforms_in

if TYPE_CHECKING:
    import keras

    from tfinv.repair.original import Original
    from tfinv.repair.targets import Targets
    from tfinv.repair.validation import Validation


@dataclass(frozen=True)
class Situation:
    """All that decides whether a remedy applies. A measurement knows it too, and so can advise.

    Attributes:
        model: The Keras model, if it is one.
        why_opaque: Why its weights are out of reach, if they are.
    """

    ranges: Ranges
    has_empty_background: bool
    model: "keras.Model | None"
    why_opaque: str | None
    max_cost: float

    @classmethod
    def of(
        cls,
        ranges: Ranges,
        images: Images,
        model: "keras.Model | None",
        why_opaque: str | None,
        limits: Limits | None = None,
    ) -> Self:
        is_empty = fitting_edge(images, pad=0)[0] == "zeros"
        return cls(ranges, is_empty, model, why_opaque, (limits or Limits()).max_cost)

    def asks_for(self, *transforms: str) -> bool:
        return any(kind.name in transforms for kind in transforms_in(self.ranges))


@dataclass(frozen=True)
class Case:
    """One repair's model, request and training images. No remedy sees any other image."""

    original: "Original"
    plan: RepairPlan
    limits: Limits
    training: ImageSet
    targets: "Targets"
    shown_classes: Sequence[int]
    clock: Clock
    progress: Progress

    @property
    def canvas(self) -> tuple[int, int]:
        return self.original.preprocessing.canvas

    @property
    def situation(self) -> Situation:
        model, why_opaque = self.original.model, self.original.why_opaque
        return Situation.of(self.plan, self.training.images, model, why_opaque, self.limits)

    def favoured_by(self, remedies: Sequence["Remedy"]) -> Sequence[int] | None:
        """Returns the classes that these remedies would teach a model to prefer, if any."""
        is_partial = len(self.shown_classes) < self.original.classes
        is_tuned = any(remedy.changes_weights for remedy in remedies)
        return self.shown_classes if is_partial and is_tuned else None


class Remedy(ABC):
    """One way to make a model less fragile.

    Attributes:
        name: What `--remedy` calls it.
        words: What reports call it.
        changes_weights: Whether it would harm the classes that the images do not show.
    """

    name: str
    words: str
    changes_weights = False

    @abstractmethod
    def obstacle(self, situation: Situation) -> str | None:
        """Says why it does not apply, in a clause. None if it does."""

    def needless_because(self, validation: "Validation") -> str | None:
        """Says why it is not worth the time, unless it is asked for by name."""
        return None

    @abstractmethod
    def apply(self, model: "keras.Model", case: Case, seconds: float) -> "keras.Model":
        """Returns a new model within about `seconds`, and leaves this one as it is."""

    def cost(self, before: "keras.Model", after: "keras.Model", case: Case) -> float:
        """Returns how many times as long it makes inference take."""
        earlier, later = case.original.seconds_a_pass(before, after)
        return max(later / earlier, 1.0)


def only_some_classes(shown: int, classes: int) -> str:
    """Says, in a clause, why no weight is changed unless the user asks."""
    return (
        f"the images show only {shown:,} of the model's {classes:,} classes, so training on them "
        "would harm the others"
    )


def in_words(remedies: Sequence[Remedy]) -> str:
    return ", then ".join(remedy.words for remedy in remedies).capitalize()


def through(layers: Sequence["keras.Layer"], case: Case, name: str) -> "keras.Model":
    """Returns a model that passes canvases through these layers in turn."""
    import keras

    canvases = outputs = keras.Input(case.original.sample.shape[1:])
    for layer in layers:
        outputs = layer(outputs)
    return keras.Model(canvases, outputs, name=name)

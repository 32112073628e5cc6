"""A remedy is one way to make a model less fragile. This is all that the search knows of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING

from tfinv.loading.model import Model
from tfinv.repair.remedies.context import ModelTraits, RepairContext

if TYPE_CHECKING:
    from tfinv.repair.search.validation import Validation


class Stage(Enum):
    """Where a remedy acts, which decides when the search tries it and what it is combined with."""

    IN_FRONT = auto()
    """On the image, before the model sees it. It is tried alone, and with training after it."""
    WEIGHTS = auto()
    """Inside the model. It would harm the classes that the images do not show."""
    AROUND = auto()
    """It calls the model, perhaps several times. The best is added to every later candidate."""
    OUTERMOST = auto()
    """Around the best candidate, at the end. One that training has mended is kept without it."""


class Remedy(ABC):
    """An entry of `REMEDIES`.

    Attributes:
        name: What `--remedy` calls it.
        words: What reports call it.
        detail: What tells this form of it from others that it `tries`.
        stage: Where it acts.
        needs_training: Whether it only does harm until the model has been trained further.
    """

    name: str
    words: str
    detail: str = ""
    stage: Stage
    needs_training = False

    @property
    def changes_weights(self) -> bool:
        return self.stage is Stage.WEIGHTS or self.needs_training

    @property
    def trains(self) -> bool:
        """Whether it leaves finished weights. Such a remedy gets the time that the others leave."""
        return self.stage is Stage.WEIGHTS and not self.needs_training

    @abstractmethod
    def obstacle(self, traits: ModelTraits) -> str | None:
        """Says why it does not apply, in a clause. None if it does."""

    @abstractmethod
    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        """Returns a new model within about `seconds`, and leaves this one as it is."""

    def tries(
        self, model: Model, context: RepairContext, seconds: float
    ) -> Iterator[tuple["Remedy", Model]]:
        """Yields each form of it that is worth judging, with its model. The best hope comes first.

        Only a remedy that calls the model is asked.
        """
        yield self, self.apply(model, context, seconds)

    def needless_because(self, validation: "Validation") -> str | None:
        """Says why it is not worth the time, unless it is asked for by name."""
        return None

    def cost(self, traits: ModelTraits) -> float | None:
        """Returns how many times as long it makes a pass take, or None to have that timed."""
        return None

    def expected_passes(self, traits: ModelTraits) -> float:
        """Those of the model for an image, to plan the time by. The true number is counted."""
        return 1

    def exact_transforms(self, traits: ModelTraits) -> frozenset[str]:
        """Names the transforms that can then change no prediction. Training leaves them out."""
        return frozenset()


def in_words(remedies: Sequence[Remedy]) -> str:
    return ", then ".join(remedy.words for remedy in remedies).capitalize()

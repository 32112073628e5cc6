"""The remedies that change a model's weights: fine-tuning, and anti-aliasing before it."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tfinv.loading.adapters.keras_model import KerasAdapter
from tfinv.loading.model import Model
from tfinv.repair.remedies.context import ModelTraits, RepairContext
from tfinv.repair.remedies.remedy import Remedy, Stage

if TYPE_CHECKING:
    from tfinv.repair.search.validation import Validation

_LEAST_CHANGES_FROM_ALIASING = 0.01


def _why_untrainable(traits: ModelTraits) -> str | None:
    bare = "it returns each pixel's class, and no scores to learn by"
    return traits.model.why_untrainable or (None if traits.has_scores else bare)


class FineTuning(Remedy):
    """Trains the model further on transformed images, for as long as there is time."""

    name = "fine-tune"
    words = "fine-tuning"
    stage = Stage.WEIGHTS

    def obstacle(self, traits: ModelTraits) -> str | None:
        if reason := _why_untrainable(traits):
            return reason
        network = traits.model.keras_model
        return None if network is None or network.weights else "it has no weights"

    def cost(self, traits: ModelTraits) -> float:
        return 1

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        from tfinv.repair.remedies.tuning import tuned

        model = tuned(model, context, seconds)  # on tfinv's pixels, which are now its own
        return replace(model, card=replace(model.card, is_resizing_assumed=False))


class Antialiasing(Remedy):
    """Blurs before each stride, so that a shift by one pixel no longer picks other pixels."""

    name = "antialias"
    words = "anti-aliasing"
    stage = Stage.WEIGHTS
    needs_training = True

    def obstacle(self, traits: ModelTraits) -> str | None:
        if not traits.asks_for("subpixel", "translate"):
            return "no shifts are asked for"
        if reason := _why_untrainable(traits):
            return reason
        if traits.model.keras_model is None:
            return "it is no Keras model"

        from tfinv.graph.antialiasing import would_change

        return None if would_change(traits.model.keras_model) else "it has no stride to blur"

    def needless_because(self, validation: "Validation") -> str | None:
        changes = validation.changes_within_a_pixel()
        is_steady = changes < _LEAST_CHANGES_FROM_ALIASING
        what = validation.quality.words.things_do
        return f"only {changes:.1%} of {what} within one pixel" if is_steady else None

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        from tfinv.graph.antialiasing import antialias

        return model.with_adapter(KerasAdapter(antialias(model.keras_model, verbose=False)))

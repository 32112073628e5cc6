"""The remedy for any Keras model: train it further on moved images, for as long as there is."""

from typing import TYPE_CHECKING

from tfinv.repair.remedy import Case, Remedy, Situation

if TYPE_CHECKING:
    import keras


class FineTuning(Remedy):
    name, words = "fine-tune", "fine-tuning"
    changes_weights = True

    def obstacle(self, situation: Situation) -> str | None:
        has_weights = situation.model is not None and situation.model.weights
        return situation.why_opaque or (None if has_weights else "it has no weights")

    def apply(self, model: "keras.Model", case: Case, seconds: float) -> "keras.Model":
        from tfinv.repair.tuning_loop import tuned

        return tuned(model, case, seconds)

    def cost(self, before: "keras.Model", after: "keras.Model", case: Case) -> float:
        return 1

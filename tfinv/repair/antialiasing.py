"""The remedy for strides that alias: blur before each, after which the model must be tuned."""

from typing import TYPE_CHECKING

from tfinv.repair.remedy import Case, Remedy, Situation

if TYPE_CHECKING:
    import keras

    from tfinv.repair.validation import Validation

_LEAST_FLIPS_FROM_ALIASING = 0.01


class Antialiasing(Remedy):
    name, words = "antialias", "anti-aliasing"
    changes_weights = True

    def obstacle(self, situation: Situation) -> str | None:
        from tfinv.graph.antialiasing import would_change

        if not situation.asks_for("subpixel", "translate"):
            return "no shifts are asked for"
        if situation.why_opaque:
            return situation.why_opaque
        return None if would_change(situation.model) else "it has no stride to blur"

    def needless_because(self, validation: "Validation") -> str | None:
        flips = validation.flips_within_a_pixel()
        is_steady = flips < _LEAST_FLIPS_FROM_ALIASING
        return f"only {flips:.1%} of answers flip within one pixel" if is_steady else None

    def apply(self, model: "keras.Model", case: Case, seconds: float) -> "keras.Model":
        from tfinv.graph.antialiasing import antialias

        return antialias(model, verbose=False)

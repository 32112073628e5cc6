"""The remedies for flips and quarter turns: show the model every view of an image."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tfinv.repair.remedy import Case, Remedy, Situation, through
from tfinv.spelling import spell
from tfinv.transforms.ranges import Ranges

if TYPE_CHECKING:
    import keras

_FEWEST_IMAGES, _MOST_IMAGES = 10, 1000


class Symmetries(NamedTuple):
    """The transforms that a set of views covers."""

    turns: bool
    flip: bool

    @classmethod
    def affordable(cls, ranges: Ranges, max_cost: float) -> Self:
        """Turns come first, since a model learns flips more easily."""
        turns = ranges.turns and max_cost >= 4
        return cls(turns, ranges.flip and max_cost >= (8 if turns else 2))

    @property
    def views(self) -> int:
        return (4 if self.turns else 1) * (2 if self.flip else 1)


class ChoosingAView(Remedy):
    name, words, combine = "views", "choosing a view", "weighted"

    def obstacle(self, situation: Situation) -> str | None:
        if not situation.asks_for("flip", "turns"):
            return "neither flips nor quarter turns are asked for"
        if Symmetries.affordable(situation.ranges, situation.max_cost).views == 1:
            return f"its views cost more than {spell('max_cost', situation.max_cost)}"
        return None

    def apply(self, model: "keras.Model", case: Case, seconds: float) -> "keras.Model":
        from keras import ops

        from tfinv.layers import Canonicalize

        covered = Symmetries.affordable(case.plan, case.limits.max_cost)
        from_logits = case.original.card.output == "logits"
        layer = Canonicalize(
            model, 4 if covered.turns else 1, covered.flip, self.combine, from_logits
        )
        if self.combine != "mean" and len(case.training) >= _FEWEST_IMAGES:
            (pace,) = case.original.seconds_a_pass(model)
            count = int(np.clip(seconds / (pace * covered.views), _FEWEST_IMAGES, _MOST_IMAGES))
            case.progress.say(
                f"Learning the upright view from {min(count, len(case.training)):,} images."
            )
            images = case.training.sample(count).images[:]
            layer.adapt(ops.convert_to_numpy(case.original.preprocessing(images)))
        return through([layer], case, f"{model.name}_views")

    def cost(self, before: "keras.Model", after: "keras.Model", case: Case) -> float:
        """A view counts as one pass. Timed, four would fall on either side of a limit of 4."""
        return Symmetries.affordable(case.plan, case.limits.max_cost).views


class MeanOfViews(ChoosingAView):
    name, words, combine = "mean-of-views", "the mean of the views", "mean"

"""The remedies for mirror images and quarter turns: show the model every view of an image."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from tfinv.loading.model import Model
from tfinv.repair.remedies.context import ModelTraits, RepairContext
from tfinv.repair.remedies.remedy import Remedy, Stage
from tfinv.spelling import spell

if TYPE_CHECKING:
    from tfinv.layers import Canonicalize

_FEWEST_IMAGES = 10
_MOST_IMAGES = 1000


class _Views(NamedTuple):
    """A set of views, by the names of the transforms that it covers."""

    turns: bool
    flip: bool

    @classmethod
    def affordable(cls, traits: ModelTraits) -> Self:
        """Quarter turns come first, since a model learns mirror images more easily."""
        turns = traits.asks_for("turns") and traits.max_cost >= 4
        return cls(turns, traits.asks_for("flip") and traits.max_cost >= (8 if turns else 2))

    @property
    def rotations(self) -> int:
        return 4 if self.turns else 1

    @property
    def passes(self) -> int:
        return self.rotations * (2 if self.flip else 1)


class _ViewRemedy(Remedy):
    """Wraps the model in `Canonicalize`. `combine` is that layer's argument."""

    stage = Stage.AROUND
    combine: str

    def obstacle(self, traits: ModelTraits) -> str | None:
        if not traits.asks_for("flip", "turns"):
            return "neither mirror images nor quarter turns are asked for"
        if self.cost(traits) == 1:
            return f"its views cost more than {spell('max_cost', traits.max_cost)}"
        return None

    def cost(self, traits: ModelTraits) -> float:
        """A view counts as one pass. Timed, four would fall on either side of a limit of 4."""
        return _Views.affordable(traits).passes

    def exact_transforms(self, traits: ModelTraits) -> frozenset[str]:
        views = _Views.affordable(traits)
        return frozenset(name for name, is_covered in views._asdict().items() if is_covered)

    def left_out(self, traits: ModelTraits) -> Mapping[str, str]:
        reason = f"they cost more than {spell('max_cost', traits.max_cost)} allows"
        return {
            words: reason
            for name, words in (("flip", "Mirrored views"), ("turns", "Views at quarter turns"))
            if traits.asks_for(name) and name not in self.exact_transforms(traits)
        }

    def _layer(self, network: object, context: RepairContext) -> "Canonicalize":
        from tfinv.layers import Canonicalize

        views = _Views.affordable(context.traits)
        from_logits = context.original.output == "logits"
        return Canonicalize(network, views.rotations, views.flip, self.combine, from_logits)


class TestTimeAugmentation(_ViewRemedy):
    """Takes the mean of the views' probabilities. It suits images that have no upright."""

    name = "mean-of-views"
    words = "test-time augmentation"
    combine = "mean"

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        return model.wrap("views", around=lambda network: self._layer(network, context))


class Canonicalisation(_ViewRemedy):
    """Learns what an upright image looks like to the model, and trusts the view that does so."""

    name = "views"
    words = "canonicalisation"
    combine = "weighted"

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        def adapted(network: object) -> "Canonicalize":
            layer = self._layer(network, context)
            if len(context.training) >= _FEWEST_IMAGES:
                (pace,) = context.stopwatch.seconds_a_pass(model)
                _learn_upright(layer, context, seconds / (pace * self.cost(context.traits)))
            return layer

        return model.wrap("views", around=adapted)


def _learn_upright(layer: "Canonicalize", context: RepairContext, affordable: float) -> None:
    sample = context.training.sample(int(np.clip(affordable, _FEWEST_IMAGES, _MOST_IMAGES)))
    context.progress.say(f"Learning the upright view from {len(sample):,} images.")
    layer.adapt(context.original.preprocessing(sample.images[:]))

"""The remedies for mirror images and quarter turns: show the model the views of an image."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.clock import now
from tfinv.loading.adapters.wrapped import WrappedAdapter, Wrapper
from tfinv.loading.model import Model, batch_slices
from tfinv.repair.draws import DRAWS
from tfinv.repair.remedies.context import ModelTraits, RepairContext
from tfinv.repair.remedies.means import mean_over
from tfinv.repair.remedies.remedy import Remedy, Stage
from tfinv.spelling import spell
from tfinv.tasks.classification import Classification

if TYPE_CHECKING:
    import keras

    from tfinv.layers import Canonicalize
    from tfinv.repair.search.validation import Validation

_FEWEST_IMAGES = 10
_MOST_IMAGES = 1000
_MOST_VALUES = 2**28  # a gigabyte
_SIDE_FOR_THE_MODEL = 64  # most networks shrink an image 32 times
_SIDE_FOR_THE_LAYOUT = 32
_LARGEST_SHARE_OF_PIXELS = 1 / 4
_LARGEST_SHARE_OF_TIME = 0.6  # beyond it, the model has resized the thumbnail itself
# Of the way from guessing to knowing, a scorer must come so far for the images to have an upright.
_LEAST_SKILL = 0.2
_ROOM_FOR_CHANCE = 0.97  # of the cost, since other images will cost a little more or less
_LEAST_THRESHOLD = 0.002  # a view with less of a claim changes nothing


class _Views(NamedTuple):
    """A set of views, as `Canonicalize` takes it."""

    rotations: int
    mirrors: bool

    @classmethod
    def asked(cls, traits: ModelTraits) -> Self:
        return cls(4 if traits.asks_for("turns") else 1, traits.asks_for("flip"))

    @classmethod
    def made_exact(cls, traits: ModelTraits) -> "_Views":
        """Only a classifier can skip views. Any other gets the turns or the mirror, if not both."""
        asked = cls.asked(traits)
        options = (asked, cls(asked.rotations, False), cls(1, asked.mirrors))
        affordable = (each for each in options if 1 < each.order <= traits.max_cost)
        return asked if traits.classifies else next(affordable, cls(1, False))

    @property
    def order(self) -> int:
        return self.rotations * (1 + self.mirrors)

    def within(self, cost: float) -> "_Views":
        """Returns all of them, or else as many rotations as the cost allows."""
        if self.order <= cost:
            return self
        return _Views(max(n for n in (1, 2, 4) if n <= min(cost, self.rotations)), False)


class _Layer:
    """A `Canonicalize` that has learned, and that can be made again around another network."""

    def __init__(self, model: Model, views: _Views, **arguments: Any) -> None:
        from tfinv.layers import Canonicalize

        self._make: Callable[..., Canonicalize] = functools.partial(
            Canonicalize,
            **views._asdict(),
            from_logits=model.output == "logits",
            keep_level=True,
            data_format="channels_last",
            **arguments,
        )
        self.layer = self._make(model=WrappedAdapter(*model.parts).network)

    def wrapper(self, **changed: Any) -> Wrapper:
        def around(network: "keras.Model") -> "Canonicalize":
            layer = self._make(model=network, **changed)
            layer.build((None, *network.input_shape[1:]))
            learned = {weight.name: weight for weight in self.layer.weights}
            for name in {"scorer", "thumbnail_scorer"} & learned.keys() & vars(layer).keys():
                getattr(layer, name).assign(learned[name])
            return layer

        return Wrapper("views", around=around)


class _ViewRemedy(Remedy):
    """Makes the model exactly invariant, by `Canonicalize` or `AveragedViews`."""

    stage = Stage.AROUND

    def obstacle(self, traits: ModelTraits) -> str | None:
        if not traits.asks_for("flip", "turns"):
            return "neither mirror images nor quarter turns are asked for"
        if _Views.made_exact(traits).order == 1:
            return f"its views cost more than {spell('max_cost', traits.max_cost)}"
        return traits.why_no_wrappers

    def cost(self, traits: ModelTraits) -> float:
        """A view counts as one pass. Timed, four would fall on either side of a limit of 4."""
        return 1

    def expected_passes(self, traits: ModelTraits) -> float:
        return min(_Views.made_exact(traits).order, traits.max_cost)

    def exact_transforms(self, traits: ModelTraits) -> frozenset[str]:
        views = _Views.made_exact(traits)
        return frozenset(["flip"] * views.mirrors + ["turns"] * (views.rotations == 4))


@dataclass(frozen=True)
class TestTimeAugmentation(_ViewRemedy):
    """Takes the mean of the views' outputs. It suits images that have no upright."""

    detail: str = ""

    name = "mean-of-views"
    words = "test-time augmentation"

    def needless_because(self, validation: "Validation") -> str | None:
        if not isinstance(validation.task, Classification):
            return None
        return "canonicalisation takes its place if the images have an upright"

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        if not context.traits.classifies:
            views = _Views.made_exact(context.traits)
            return model.wrap(mean_over(context, "views", views.order, **views._asdict()))
        views = _Views.asked(context.traits).within(context.traits.max_cost)
        if views.order > 1:
            mean = _Layer(model, views, combine="mean").wrapper()
            model = model.wrap(replace(mean, most_passes=views.order))
        return _from_one_view(model, views, context)


@dataclass(frozen=True)
class Canonicalisation(_ViewRemedy):
    """Learns what an upright image looks like to the model, and trusts the views that do so.

    Attributes:
        way: `"full"` runs as many views at full size as the cost allows. `"thumbnail"` runs only
            those that a thumbnail makes likely.
    """

    way: Literal["full", "thumbnail"] = "full"
    detail: str = ""

    name = "views"
    words = "canonicalisation"

    def obstacle(self, traits: ModelTraits) -> str | None:
        if not traits.classifies:
            return f"it rests on class scores, and the model gives {traits.model.task.name}"
        return super().obstacle(traits)

    def tries(
        self, model: Model, context: RepairContext, seconds: float
    ) -> Iterator[tuple[Remedy, Model]]:
        if len(context.training) < _FEWEST_IMAGES:
            yield from TestTimeAugmentation("too few images").tries(model, context, seconds)
            return
        upright = _Upright(model, context, seconds)
        if not upright.exists:
            yield from TestTimeAugmentation("no upright found").tries(model, context, seconds)
            return
        views = _Views.asked(context.traits)
        affordable = views.within(context.traits.max_cost)
        if affordable == views or (affordable.rotations == 4 and not upright.is_judged_by_model):
            form = replace(self, way="full", detail=f"{affordable.order} views")
            yield form, form._of(upright, seconds)
        form = replace(self, way="thumbnail", detail="by a thumbnail")
        yield form, form._of(upright, seconds)

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        return self._of(_Upright(model, context, seconds), seconds)

    def _of(self, upright: "_Upright", seconds: float) -> Model:
        return upright.by_thumbnail(seconds) if self.way == "thumbnail" else upright.in_full()


class _Upright:
    """What the training images teach of the upright view: to the model, and in a thumbnail.

    Attributes:
        exists: Whether the upright view can be told from the others at all.
    """

    def __init__(self, model: Model, context: RepairContext, seconds: float) -> None:
        self._model = model
        self._context = context
        self._views = views = _Views.asked(context.traits)
        (self._pace,) = context.stopwatch.seconds_a_pass(model)
        share = _SIDE_FOR_THE_MODEL**2 / math.prod(context.canvas)
        self.is_judged_by_model = (
            share <= _LARGEST_SHARE_OF_PIXELS
            and 1 + share * views.order <= _ROOM_FOR_CHANCE * context.traits.max_cost
            and self._takes_thumbnails()
        )
        self._cost_of_thumbnails = share * views.order * self.is_judged_by_model
        judging = _by_layout(context)
        if self.is_judged_by_model:
            judging = {"thumbnail": _SIDE_FOR_THE_MODEL, "judge": "model"}
        self._learner = _Layer(model, views, combine="weighted", **judging)

        affordable = seconds / (self._pace * (views.order + self._cost_of_thumbnails))
        self._canvases = _training_canvases(context, affordable)
        context.progress.say(f"Learning the upright view from {len(self._canvases):,} images.")
        guess = 1 / views.order
        skill = (self._learner.layer.adapt(self._canvases) - guess) / (1 - guess)
        self.exists = skill >= _LEAST_SKILL

    def in_full(self) -> Model:
        """A scorer of all the views serves the rotations alone, since it ranks those too."""
        views = self._views.within(self._context.traits.max_cost)
        wrapper = self._learner.wrapper(**views._asdict(), thumbnail=None)
        model = self._model.wrap(replace(wrapper, most_passes=views.order))
        return _from_one_view(model, views, self._context)

    def by_thumbnail(self, seconds: float) -> Model:
        """It aims at half the cost of all the views, or at the limit if that is lower."""
        count = self._views.order
        cost = _ROOM_FOR_CHANCE * min(max(count / 2, 2), self._context.traits.max_cost)
        threshold = 1.0
        if (mean_views := cost - self._cost_of_thumbnails) > 1:
            affordable = seconds / (4 * (1 + DRAWS) * self._pace * cost)
            drawn = self._context.validation_canvases(max(affordable, _FEWEST_IMAGES))
            canvases = np.concatenate([*drawn] * math.ceil(_FEWEST_IMAGES / drawn.shape[1]))
            found = self._learner.layer.threshold_for(canvases, mean_views)
            threshold = max(found, _LEAST_THRESHOLD)
        most = self._cost_of_thumbnails + (count if threshold < 1 else 1)
        wrapper = self._learner.wrapper(threshold=threshold)
        return self._model.wrap(replace(wrapper, most_passes=most, shrinks=self.is_judged_by_model))

    def _takes_thumbnails(self) -> bool:
        """Tells whether the model runs on one, and is quicker for it."""
        if self._context.traits.has_empty_background:  # centring may come, and counts in pixels
            return False
        canvases = self._context.stopwatch.canvases
        small = canvases[:, :_SIDE_FOR_THE_MODEL, :_SIDE_FOR_THE_MODEL]
        try:
            core = self._model.parts[0].at_any_size
            seconds = [min(_seconds(core, each) for _ in range(3)) for each in (small, canvases)]
            has_same_classes = core.score(small).shape[1] == core.class_count
        except Exception:  # a model of one size may raise anything
            return False
        return has_same_classes and seconds[0] <= _LARGEST_SHARE_OF_TIME * seconds[1]


def _seconds(model: Model, canvases: NDArray[np.float32]) -> float:
    started = now()
    model.score(canvases)
    return now() - started


def _from_one_view(model: Model, covered: _Views, context: RepairContext) -> Model:
    """Makes a model invariant to the views that it does not cover, at no further pass.

    The layout of a thumbnail picks one view of the image, the same however the image is turned.
    """
    views = _Views.asked(context.traits)
    if covered == views:
        return model
    picker = _Layer(model, views, combine="mean", threshold=1, **_by_layout(context))
    if len(context.training) >= _FEWEST_IMAGES:
        picker.layer.adapt(_training_canvases(context, _MOST_IMAGES))
    return model.wrap(picker.wrapper())


def _by_layout(context: RepairContext) -> dict[str, Any]:
    return {"thumbnail": max(min(_SIDE_FOR_THE_LAYOUT, *context.canvas), 2), "judge": "layout"}


def _training_canvases(context: RepairContext, affordable: float) -> NDArray[np.float32]:
    preprocessing = context.original.preprocessing
    most = min(affordable, _MOST_VALUES // math.prod(preprocessing.canvas_shape))
    sample = context.training.sample(int(np.clip(most, _FEWEST_IMAGES, _MOST_IMAGES)))
    canvases = np.empty((len(sample), *preprocessing.canvas_shape), np.float32)
    for batch in batch_slices(len(sample), preprocessing.canvas):
        canvases[batch] = preprocessing(sample.images[batch])
    return canvases

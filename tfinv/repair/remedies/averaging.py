"""The remedy for small moves that needs no training: average over a few."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import as_graph
from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.loading.model import Model
from tfinv.repair.draws import DRAWS, score_canvases
from tfinv.repair.remedies.context import ModelTraits, RepairContext
from tfinv.repair.remedies.means import mean_over
from tfinv.repair.remedies.remedy import Remedy, Stage
from tfinv.repair.search.validation import ByImage
from tfinv.spelling import spell

Move: TypeAlias = tuple[float, float, float, float]
"""Degrees, zoom, right and down, as `AveragedMoves` takes them."""
Moves: TypeAlias = tuple[Move, ...]

_LEAST_COST = 1.2
_SHIFTS = ("subpixel", "translate")
_SMALL_MOVES = (*_SHIFTS, "rotate", "upscale", "downscale")
_LARGEST_ANGLE = 30
_ZOOMS = (0.8, 1.3)
_SHARES_UNSURE = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
_FEWEST_IMAGES = 30
_ROOM_FOR_CHANCE = 0.95  # of the cost, since other images will cost a little more or less
_LEAST_GAIN_A_PASS = 0.01  # of the changes that there were
_ERRORS_TO_DEPART = 2  # standard errors by which a choice must beat the usual one, if that helps
_PRICE_OF_A_NEW_ANSWER = 0.3  # for an unmoved image, in changes. It may cost a right one
# The image counts for a third of its moves. That keeps most right answers, and most of the gain.
_MOVES_AN_IMAGE_WEIGHT = 3
# With the image itself, these meet each phase of a stride of 2 once, and along each axis of 4 too.
_PHASES: Moves = ((0, 1, -1, 1), (0, 1, 1, 2), (0, 1, 2, -1))


class _Choice(NamedTuple):
    """The arguments of `AveragedMoves`."""

    moves: Moves
    margin: float
    image_weight: float


@dataclass(frozen=True)
class Averaging(Remedy):
    """Wraps a classifier in `AveragedMoves`, with moves that are chosen on the validation images.

    That rests on class scores. Any other model gets the plain mean of a few fixed moves.
    """

    choice: _Choice | None = None
    detail: str = ""

    name = "average"
    words = "averaging"
    stage = Stage.OUTERMOST

    def obstacle(self, traits: ModelTraits) -> str | None:
        if not traits.asks_for(*_SMALL_MOVES):
            return "no shifts, rotations or sizes are asked for"
        if not traits.has_scores:
            return "it returns each pixel's class, and no scores to average"
        if traits.max_cost < (_LEAST_COST if traits.classifies else 2):
            return f"its moves cost more than {spell('max_cost', traits.max_cost)}"
        return traits.why_no_wrappers

    def cost(self, traits: ModelTraits) -> float:
        return 1

    def expected_passes(self, traits: ModelTraits) -> float:
        return min(traits.max_cost, 4)

    def tries(
        self, model: Model, context: RepairContext, seconds: float
    ) -> Iterator[tuple[Remedy, Model]]:
        """The best within the cost, one that trusts the image more, and one at half the cost."""
        if not context.traits.classifies:
            for kind, fixed in _fixed_moves(context).items():
                plain = replace(self, choice=_Choice(fixed, np.inf, 1), detail=_some(fixed, kind))
                yield plain, plain.apply(model, context, seconds)
            return
        trial = _Trial.of(model, context, seconds)
        if (best := trial.best_within(context.traits.max_cost)) is None:
            return
        cautious = best._replace(image_weight=2 * best.image_weight)
        cheap = trial.best_within((1 + trial.cost_of(best)) / 2)
        forms = {best: "", cautious: ", cautious"}
        if cheap:
            forms.setdefault(cheap, ", sparing")
        for choice, manner in forms.items():
            form = replace(self, choice=choice, detail=_some(choice.moves, "move") + manner)
            yield form, form.apply(model, context, seconds)

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        from tfinv.layers import AveragedMoves

        assert self.choice is not None
        if not context.traits.classifies:  # within any mean of the views, which so stays exact
            moves = self.choice.moves
            mean = mean_over(context, "averaged", 1 + len(moves), rotations=1, moves=moves)
            return model.wrap(mean, innermost=True)
        around = functools.partial(
            AveragedMoves,
            **self.choice._asdict(),
            padding_mode=context.protocol.edge,
            from_logits=model.output == "logits",
            data_format="channels_last",
        )
        return model.wrap(
            Wrapper("averaged", around=around, most_passes=1 + len(self.choice.moves))
        )


@dataclass(frozen=True)
class _Trial:
    """The model's answers for every move that may help, so that choices compare by arithmetic.

    Attributes:
        own: Its probabilities, as `(1 + DRAWS, images, classes)`. The first are of unmoved images.
        sums: For each set of moves, the sum of those after each move.
    """

    own: NDArray[np.float32]
    sums: Mapping[Moves, NDArray[np.float32]]

    @classmethod
    def of(cls, model: Model, context: RepairContext, seconds: float) -> Self:
        from tfinv.layers.averaged_moves import moved

        ranges = {each.name: end for each, end in context.to_learn.items()}
        sets = _sets_of_moves(ranges, is_symmetric=bool(context.exact_transforms))
        moves = list(itertools.chain(*sets))
        (pace,) = context.stopwatch.seconds_a_pass(model)
        affordable = seconds / (pace * (1 + DRAWS) * (1 + len(moves)))
        canvases = context.validation_canvases(max(affordable, _FEWEST_IMAGES))
        context.progress.say(f"Trying {len(moves)} small moves on {canvases.shape[1]:,} images.")

        def probabilities(*one: Move) -> NDArray[np.float32]:
            shown = functools.partial(moved, moves=one, padding_mode=context.protocol.edge)
            scores = score_canvases(model, canvases, as_graph(shown) if one else None)
            return model.classification.probabilities(scores).astype(np.float32)

        sums = {each: np.sum(list(map(probabilities, each)), axis=0) for each in sets}
        return cls(probabilities(), sums)

    @functools.cached_property
    def _leads(self) -> NDArray[np.float32]:
        second, first = np.moveaxis(np.sort(self.own)[..., -2:], -1, 0)
        leads: NDArray[np.float32] = np.log(first) - np.log(np.maximum(second, 1e-30))
        return leads

    def cost_of(self, choice: _Choice) -> float:
        return 1 + len(choice.moves) * float(np.mean(self._leads < choice.margin))

    def best_within(self, max_cost: float) -> _Choice | None:
        """Returns the usual choice unless another clearly beats it, or None if none helps.

        The best of a hundred choices on a few hundred images is mostly the luckiest one.
        """
        allowed = _ROOM_FOR_CHANCE * max_cost
        unaveraged = float(self._changes(self.own).mean())
        price = _LEAST_GAIN_A_PASS * unaveraged
        usual, usual_harms = self._usual(allowed)
        errors = _ERRORS_TO_DEPART if usual_harms.mean() < unaveraged else 0
        values: dict[_Choice | None, float] = {None: unaveraged + price}
        for choice, harms in ((usual, usual_harms), *self._grown(allowed)):
            error = np.std(harms - usual_harms) / np.sqrt(len(harms))
            if choice.margin > 0:
                values[choice] = harms.mean() + price * self.cost_of(choice) + errors * error
        return min(values, key=values.__getitem__)

    def _usual(self, cost: float) -> tuple[_Choice, ByImage]:
        """The moves that zoom, which help most on photos, for as many images as the cost allows."""
        sets = [each for each in self.sums if each[0][1] != 1] or list(self.sums)
        share = np.clip((cost - 1) / sum(map(len, sets)), 0, max(_SHARES_UNSURE))
        return self._tried(sets, float(np.floor(100 * np.quantile(self._leads, share)) / 100))

    def _grown(self, cost: float) -> Iterator[tuple[_Choice, ByImage]]:
        """For each margin, it keeps adding the set of moves that helps most, within the cost."""
        for margin in map(float, np.unique(np.quantile(self._leads, _SHARES_UNSURE).round(2))):
            taken: tuple[Moves, ...] = ()
            while others := [each for each in self.sums if each not in taken]:
                further = {}
                for sets in ((*taken, each) for each in others):
                    choice, harms = self._tried(sets, margin)
                    if self.cost_of(choice) <= cost:
                        further[sets] = harms.mean()
                        yield choice, harms
                if not further:
                    break
                taken = min(further, key=further.__getitem__)

    def _tried(self, sets: Sequence[Moves], margin: float) -> tuple[_Choice, ByImage]:
        """Also returns the harm that is left for each image, in prediction changes."""
        moves = tuple(sorted(itertools.chain(*sets)))
        weight = round(max(len(moves) / _MOVES_AN_IMAGE_WEIGHT, 1), 2)
        is_unsure = self._leads < margin
        mixed = self.own.copy()
        mixed[is_unsure] += sum(self.sums[each][is_unsure] for each in sets) / weight
        is_new = mixed[0].argmax(axis=-1) != self.own[0].argmax(axis=-1)
        harms = self._changes(mixed) + _PRICE_OF_A_NEW_ANSWER * is_new
        return _Choice(moves, margin, weight), harms

    @staticmethod
    def _changes(probabilities: NDArray[np.float32]) -> ByImage:
        predictions = probabilities.argmax(axis=-1)
        changes: ByImage = np.mean(predictions[1:] != predictions[0], axis=0)
        return changes


def _some(moves: Moves, kind: str) -> str:
    return f"{len(moves)} {kind}{'s' * (len(moves) > 1)}"


def _fixed_moves(context: RepairContext) -> dict[str, Moves]:
    """Returns the sets worth judging, within the cost, by what one of their moves is called."""
    ranges = {each.name: end for each, end in context.to_learn.items()}
    most = int(context.traits.max_cost) - 1
    unshifted = {name: end for name, end in ranges.items() if name not in _SHIFTS}
    others: Moves = ()
    for moves in _sets_of_moves(unshifted, is_symmetric=False):
        others += moves if len(others + moves) <= most else ()
    sets = {"shift": _PHASES[:most] if unshifted != ranges else (), "move": others}
    return {kind: moves for kind, moves in sets.items() if moves}


def _sets_of_moves(ranges: Mapping[str, float], is_symmetric: bool) -> list[Moves]:
    """Returns moves within the ranges, in sets that are taken whole, so that no side is favoured.

    Args:
        is_symmetric: Whether mirrors and quarter turns must map each set onto itself, so that a
            model that is invariant to those stays so.
    """
    angle = min(ranges.get("rotate", 0), _LARGEST_ANGLE)
    least = max(ranges.get("downscale", 1), _ZOOMS[0])
    largest = min(ranges.get("upscale", 1), _ZOOMS[1])
    pixels = max(round(ranges["translate"] / 2), 1) if "translate" in ranges else 0
    shift = pixels or 0.5 * ("subpixel" in ranges)
    # A zoom hides the corners that a rotation brings in.
    turned = ((angle / 2, 1), (angle / 2, largest**0.8), (0.85 * angle, largest)) if angle else ()
    sets: list[Sequence[Move]] = [[(way * a, zoom, 0, 0) for way in (1, -1)] for a, zoom in turned]
    sets += [[(0, zoom, 0, 0)] for zoom in (largest, least**0.7) if zoom != 1]
    if shift:
        falling, rising = (
            [(0, 1, way * shift, way * s * shift) for way in (1, -1)] for s in (1, -1)
        )
        sets += [falling + rising] if is_symmetric else [falling, rising]
    return list(dict.fromkeys(tuple(map(tuple, np.round(each, 2).tolist())) for each in sets))

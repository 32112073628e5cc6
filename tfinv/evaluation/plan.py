"""A protocol on given images: which transforms each image gets, and in which order they go."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import labels_or_zeros
from tfinv.data.splits import set_aside, visiting_order
from tfinv.evaluation.measures import sensitivity
from tfinv.evaluation.measures.shift_sweep import sweep_size
from tfinv.evaluation.measures.worst_case import GridSearch
from tfinv.evaluation.protocol import Extra, Protocol
from tfinv.evaluation.scoring.evaluator import Trial
from tfinv.evaluation.scoring.scorer import Positions
from tfinv.matching.comparison import Comparison
from tfinv.tasks.classification import Classification
from tfinv.transforms.files import Resizers
from tfinv.transforms.frames import is_resampled
from tfinv.transforms.steps import Step
from tfinv.transforms.table import matrices_of, take
from tfinv.transforms.transform import Amounts


@dataclass(frozen=True, eq=False)
class PlannedDraw:
    """One random transform, within a step's range, for each image that `is_drawn`."""

    step: Step
    amounts: Amounts
    is_drawn: NDArray[np.bool_]

    def trial(self, positions: Positions) -> Trial:
        """Returns it for an evaluator of only these images."""
        places = np.flatnonzero(self.is_drawn[positions])
        return Trial(places, take(self.amounts, positions[places]))


@dataclass(frozen=True)
class PlannedCurve:
    """The draws of one transform.

    Attributes:
        steps: For each step, the draw that its figures rest on, and then any further ones.
        second: The independent draw at the end that consistency compares the first with.
    """

    steps: Sequence[Sequence[PlannedDraw]]
    second: PlannedDraw | None

    @property
    def counted(self) -> list[PlannedDraw]:
        """Those that the gallery and the worst case look at."""
        return [*(first for first, *_ in self.steps), *filter(None, [self.second])]

    def __iter__(self) -> Iterator[PlannedDraw]:
        for draws in self.steps:
            yield from draws
        yield from filter(None, [self.second])


class Plan:
    """All that is measured, settled before any pass. So no figure depends on the order of work.

    Attributes:
        ends: The last step of each curve.
        is_searched: The images on which the worst case is searched.
        order: The positions of the images, as they take their turns.
    """

    def __init__(
        self,
        comparison: Comparison,
        protocol: Protocol,
        random_numbers: Mapping[str, NDArray[np.float64]] | None = None,
    ) -> None:
        """`random_numbers` are those of an earlier plan, by name, to use in place of new ones."""
        data = comparison.data
        self.comparison = comparison
        self.protocol = protocol
        self.classifies = all(isinstance(each.task, Classification) for each in comparison.models)
        steps = protocol.curves(comparison.canvas)
        self.ends = {name: curve[-1] for name, curve in steps.items()}
        self.largest_shift = self.ends["translate"].range if "translate" in self.ends else 0
        self.random_numbers = {
            name: (random_numbers or {}).get(name, numbers)
            for end in self.ends.values()
            for name, numbers in end.random_numbers(len(data), protocol.seed).items()
        }
        self._labels = labels_or_zeros(data.labels, len(data))
        self.order = visiting_order(self._labels, protocol.balances_classes)
        self.curves = {name: self._curve(curve) for name, curve in steps.items()}
        self.searches = {
            name: GridSearch.along(end, protocol.grid)
            for name, end in self.ends.items()
            if protocol.is_searched(name) and self.classifies and data.labels is not None
        }
        searched_count = protocol.worst_case_images(len(data), self._searched_points)
        self.is_searched = set_aside(len(data), searched_count or len(data))
        if protocol.joint:
            shifts, rotations = self.ends["translate"], self.ends["rotate"]
            self.searches["joint"] = GridSearch.joint(shifts, rotations, *protocol.joint)

    def to_check(self, count: int) -> Positions:
        """Returns so many images for the check before measuring, to which rare classes matter."""
        return np.sort(visiting_order(self._labels, by_class=True)[:count])

    def includes(self, extra: Extra) -> bool:
        """The layer profile and the map need a shift. For masks, the map is a sweep of shifts."""
        if extra in ("layers", "map") and not self.largest_shift:
            return False
        if extra == "map" and self.classifies:
            suits = self.protocol.maps_classifiers
        elif extra == "map":
            suits = self.comparison.task.has_pixels
        else:
            suits = self.classifies or extra in ("layers", "gallery")
        return suits and self.protocol.includes(extra)

    @property
    def most_passes(self) -> int:
        """For each model. Shifts that repeat, and images that leave a search, make it fewer."""
        passes = len(self.order) + self._searched_points * self.is_searched.sum()
        for name, draws in self.protocol.passes_an_image(self.comparison.canvas).items():
            curve = self.curves[name]
            images = np.mean([draw.is_drawn.sum() for draw in curve])
            passes += (draws + bool(curve.second)) * images
        return int(passes) + self._floor_passes + self.map_passes

    @property
    def map_passes(self) -> int:
        if not self.includes("map"):
            return 0
        if not self.classifies:
            margin = self.protocol.crop_margin(self.comparison.canvas)
            images, shifts = sweep_size(self.comparison, margin)
            return images * shifts
        images, side = sensitivity.map_size(self.comparison, self.largest_shift)
        return images * side**2

    @functools.cached_property
    def _floor_passes(self) -> int:
        """A draw of masks or boxes that interpolates takes its images there and back, too."""
        if not self.comparison.task.moves_with_image:
            return 0
        draws = (draw for curve in self.curves.values() for draw in curve)
        return sum(
            int(draw.is_drawn.sum())
            for draw in draws
            if (matrices := matrices_of(draw.amounts)) is not None
            and is_resampled(matrices, self.comparison.canvas).any()
        )

    @property
    def _searched_points(self) -> int:
        return sum(len(search.points) for search in self.searches.values())

    def _curve(self, steps: Sequence[Step]) -> PlannedCurve:
        count, end = len(self.comparison.data), steps[-1]

        def planned(step: Step, amounts: Amounts) -> PlannedDraw:
            images = self.order[: self.protocol.images_for(step, step is end)]
            if "resizer" in amounts and self.comparison.task.moves_with_image:
                amounts = {**amounts, "resizer": Resizers.keeping_the_fit(amounts["resizer"])}
            return PlannedDraw(step, amounts, np.isin(np.arange(count), images))

        def drawn(step: Step, seed: int, repeat: int = 0) -> PlannedDraw:
            return planned(step, Trial.sampled(step, count, seed, repeat).amounts)

        draws = [
            [
                planned(step, step.sample(self.random_numbers)),
                *(drawn(step, seed) for seed in self.protocol.further_seeds(step, step is end)),
            ]
            for step in steps
        ]
        has_second = self.classifies and self.protocol.has_consistency(end.transform)
        second = drawn(end, self.protocol.seed, repeat=1) if has_second else None
        return PlannedCurve(draws, second)

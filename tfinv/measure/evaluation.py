"""A whole evaluation: runs the measures that a plan asks for, in turn."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tfinv.classifiers.comparison import Comparison
from tfinv.errors import InputError
from tfinv.measure import caveats, sensitivity, worst_case
from tfinv.measure.evaluator import Evaluator, Trial
from tfinv.measure.gallery import Gallery
from tfinv.measure.layer_profile import profile_rows
from tfinv.measure.plan import Plan
from tfinv.measure.protocol import Draw, drawn_trial
from tfinv.measure.scorer import Scorer
from tfinv.measure.worst_case import Search
from tfinv.progress import Progress
from tfinv.results.results import Results
from tfinv.results.row import Row
from tfinv.transforms.kinds import KINDS
from tfinv.transforms.steps import Step


class Evaluation:
    def __init__(self, comparison: Comparison, plan: Plan) -> None:
        self.comparison, self.plan, data = comparison, plan, comparison.data
        self.per_image: dict[str, NDArray[np.generic]] = {}
        self.curves = plan.curves(comparison.canvas)
        ends = {name: steps[-1] for name, steps in self.curves.items()}
        self.largest_shift = ends["translate"].range if "translate" in ends else 0
        if data.labels is None and (plan.misclassified or plan.joint):
            name = "joint" if plan.joint else "misclassified"
            raise InputError(f"`{name}` needs labels, and {data.name} has none.")
        if data.labels is None and not ends:
            raise InputError(f"{data.name} has no labels, so name a transform to measure.")
        is_searched = plan.includes("worst") and data.labels is not None
        self.searches = {
            name: Search.along(end, plan.grid)
            for name, end in ends.items()
            if is_searched and name in KINDS
        }
        if plan.joint:
            self.searches["joint"] = Search.joint(ends["translate"], ends["rotate"], *plan.joint)

    @property
    def most_passes(self) -> int:
        """Shifts that repeat, and images that leave a search, make it fewer."""
        plan, count = self.plan, len(self.comparison.data)
        draws = sum(len(steps) + plan.includes("consistency") for steps in self.curves.values())
        points = sum(len(search.points) for search in self.searches.values())
        passes = count * (1 + draws) + points * len(worst_case.sampled(count))
        if plan.includes("map") and self.largest_shift:
            images, side = sensitivity.map_size(self.comparison, self.largest_shift)
            passes += images * side**2
        return passes * len(self.comparison.classifiers)

    def run(self, progress: Progress) -> Results:
        plan = self.plan
        with progress.task("Measuring", self.most_passes) as advance:
            evaluator = Evaluator(Scorer(self.comparison, plan, advance))
            notes, gallery = caveats.warn_of_all(evaluator, plan), Gallery(evaluator)
            has_map = plan.includes("map") and self.largest_shift and evaluator.is_shared.any()
            if self.largest_shift:
                maps = [sensitivity.map_trial(evaluator, self.largest_shift)] if has_map else []
                evaluator.learn_shifts(self._planned_shifts(evaluator) + maps, "translate")
            rows = list(self._rows(evaluator, gallery))
            arrays = gallery.arrays() | self.per_image
            if has_map:
                arrays |= sensitivity.sensitivity_maps(evaluator, self.largest_shift)
            if plan.includes("layers") and self.largest_shift:
                rows += profile_rows(evaluator.scorer)
        order = [group.name for group in self.comparison.groups]
        return Results.of(sorted(rows, key=lambda row: order.index(row.model)), arrays, notes)

    def _planned_shifts(self, evaluator: Evaluator) -> list[Trial]:
        """Returns the shifts that the curve and its worst case will ask for."""
        steps, count, seed = self.curves["translate"], len(evaluator.data), self.plan.seed
        trials = [drawn_trial(step, count, seed) for step in steps]
        if self.plan.includes("consistency"):
            trials.append(drawn_trial(steps[-1], count, seed, repeat=1))
        # Without sharing, the worst case does better by dropping each image at its first failure.
        if "translate" in self.searches and evaluator.scorer.shares_convolutions:
            trials += self.searches["translate"].trials(worst_case.sampled(count))
        return trials

    def _rows(self, evaluator: Evaluator, gallery: Gallery) -> Iterator[Row]:
        clean = Draw.untransformed(evaluator)
        self.per_image |= clean.per_image_arrays()
        yield from (*clean.rows(), *self._breakdowns(clean))
        # A worst case counts every transform that was tried within its range, the draws too.
        survivors: dict[str, NDArray[np.bool_]] = {}
        sample = worst_case.sampled(len(evaluator.data))
        for name, steps in self.curves.items():
            draws = [clean]
            yield from self._curve_rows(evaluator, steps, draws)
            for draw in draws[1:] if self.plan.includes("gallery") else ():
                gallery.consider(draw)
            if self.searches:
                by_draw = [draw.values["accuracy"][:, sample] == 1 for draw in draws]
                survivors[name] = np.logical_and.reduce(by_draw)
            if search := self.searches.get(name):
                survivors[name] = search.run(evaluator, survivors[name])
                yield from search.rows(evaluator, survivors[name])
        if search := self.searches.get("joint"):
            is_right = search.run(evaluator, survivors["translate"] & survivors["rotate"])
            yield from search.rows(evaluator, is_right)

    def _curve_rows(
        self, evaluator: Evaluator, steps: Sequence[Step], draws: list[Draw]
    ) -> Iterator[Row]:
        """Adds each draw that it makes to `draws`."""
        for step in steps:
            draws.append(Draw.at(evaluator, step, self.plan.seed))
            yield from draws[-1].rows()
        end = draws[-1]
        self.per_image |= end.per_image_arrays()
        if self.plan.includes("consistency"):
            draws.append(Draw.at(evaluator, end.step, self.plan.seed, repeat=1))
            yield from end.consistency_rows(draws[-1])
        if self.plan.misclassified:
            yield from end.misclassified_rows()
        yield from self._breakdowns(end)

    def _breakdowns(self, draw: Draw) -> list[Row]:
        return [*(draw.class_rows() if self.plan.per_class else ()), *draw.difference_rows()]

"""From what the models did on the finished images to the rows and arrays of the results."""

import numpy as np

from tfinv.evaluation.audit_protocol import Weighting
from tfinv.evaluation.measures.draws import Draw, pooled, sampling_of
from tfinv.evaluation.measures.gallery import Gallery
from tfinv.evaluation.measures.image_details import draw_details, image_names, untransformed_details
from tfinv.evaluation.plan import Plan, PlannedCurve, PlannedDraw
from tfinv.evaluation.rounds import Round
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.evaluation.scoring.scorer import Positions
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.results import Results
from tfinv.results.step_values import StepRole, StepValues
from tfinv.transforms.table import take


class Tabulation:
    """Adds to results. It runs a model only for the few masks and boxes of the gallery.

    Args:
        finished: All the rounds, joined.
        evaluator: That of the same images.

    Attributes:
        steps: The values of single images behind the rows of each step and worst case.
    """

    def __init__(
        self,
        results: Results,
        plan: Plan,
        finished: Round,
        evaluator: Evaluator,
        weighting: Weighting,
    ) -> None:
        self.steps: list[StepValues] = []
        self._results = results
        self._plan = plan
        self._finished = finished
        self._evaluator = evaluator
        self._weighting = weighting
        self._names = image_names(evaluator.data, finished.positions)
        self._samples: dict[int, Evaluator] = {len(finished.positions): evaluator}

    def add_all(self) -> None:
        plan = self._plan
        self._add_untransformed()
        for name, curve in plan.curves.items():
            self._add_curve(curve)
            if name in plan.searches:
                self._add_worst_case(name)
        if "joint" in plan.searches:
            self._add_worst_case("joint")
        if plan.includes("gallery") and plan.curves:
            self._add_gallery()
        if plan.protocol.pools_draws:
            ends = [self._draw(each) for curve in plan.curves.values() for each in curve.steps[-1]]
            rows, per_image = pooled(ends)
            self._results.figures += rows
            for point, columns in per_image.items():
                self._results.add_per_image(point, columns)

    def _draw(self, planned: PlannedDraw) -> Draw:
        places = self._places(planned)
        amounts = take(planned.amounts, self._finished.positions[places])
        values = {name: each[:, places] for name, each in self._finished.values[planned].items()}
        return Draw(self._evaluator_of(places), planned.step, amounts, values)

    def _places(self, planned: PlannedDraw) -> Positions:
        """Returns where its images stand among the finished ones."""
        return np.flatnonzero(planned.is_drawn[self._finished.positions])

    def _evaluator_of(self, places: Positions) -> Evaluator:
        """Each sample is the start of the plan's order, so its size tells which it is."""
        if len(places) not in self._samples:
            weights = None
            if self._plan.protocol.balances_classes:
                weights = Weighting.of(self._evaluator.data.take(places)).by_class
            self._samples[len(places)] = self._evaluator.of_images(places, weights)
        return self._samples[len(places)]

    def _add_untransformed(self) -> None:
        evaluator = self._evaluator
        clean = Draw.untransformed(evaluator)
        self._add(clean.step_values("end"))
        for group in evaluator.comparison.groups:
            if self._plan.classifies and (weights := self._weighting.by_image) is not None:
                is_right, groups = clean.values["accuracy"][group.index], evaluator.data.groups
                row = group.row("none", 0, "accuracy_by_image", is_right, weights, groups)
                self._results.figures.append(row)
            details = untransformed_details(evaluator, group, self._names)
            self._results.add_per_image(CurvePoint(group.name), ImageColumns(details=details))

    def _add_curve(self, curve: PlannedCurve) -> None:
        for planned in curve.steps:
            first, *further = map(self._draw, planned)
            role: StepRole = "end" if planned is curve.steps[-1] else "step"
            self._add(first.step_values(role, [] if self._plan.protocol.pools_draws else further))
        if curve.second:
            self._add(first.consistency(self._draw(curve.second)))
        for step in first.of_each_resizer():
            self._add(step)
        sample = self._plan.comparison.data
        originals = image_names(sample, np.arange(len(sample)))
        for group in self._evaluator.comparison.groups:
            point = CurvePoint(group.name, first.step.transform, first.step.range)
            self._results.add_per_image(
                point, ImageColumns(details=draw_details(first, group, originals))
            )

    def _add_worst_case(self, name: str) -> None:
        searched = np.flatnonzero(self._plan.is_searched[self._finished.positions])
        by_class = self._weighting.by_class
        cohort = self._evaluator.cohort.take(
            searched, None if by_class is None else by_class[searched]
        )
        search = self._plan.searches[name]
        step = search.step
        values = {"worst_accuracy": self._finished.survivors[name][:, None, searched]}
        columns = {**sampling_of(self._evaluator, step), "grid": search.words}
        self._add(StepValues(cohort, step.transform, step.range, values, columns, "worst case"))

    def _add_gallery(self) -> None:
        plan = self._plan
        gallery = Gallery(self._evaluator, self._names, plan.comparison)
        for name, curve in plan.curves.items():
            for planned in () if plan.protocol.is_apart(name) else curve.counted:
                gallery.consider(self._draw(planned), self._places(planned))
        self._results.arrays |= gallery.examples(list(plan.ends.values())) | gallery.arrays()

    def _add(self, step: StepValues) -> None:
        protocol = self._plan.protocol
        self.steps.append(step)
        step.add_to(self._results, protocol.per_class, protocol.misclassified)

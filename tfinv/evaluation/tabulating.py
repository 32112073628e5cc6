"""From what the models did on the finished images to the rows and arrays of the results."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from tfinv.evaluation.audit_protocol import Weighting
from tfinv.evaluation.measures.draws import Draw, pooled, repeated
from tfinv.evaluation.measures.gallery import Gallery
from tfinv.evaluation.measures.image_details import draw_details, image_names, untransformed_details
from tfinv.evaluation.plan import Plan, PlannedCurve, PlannedDraw
from tfinv.evaluation.rounds import Round
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.evaluation.scoring.scorer import Positions
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.results import Results
from tfinv.results.row import Row, select
from tfinv.statistics import ImageGroups, Weights, groups_at
from tfinv.transforms.table import take


class Tabulation:
    """Adds to results. It runs no model.

    Args:
        finished: All the rounds, joined.
        evaluator: That of the same images.
    """

    def __init__(
        self,
        results: Results,
        plan: Plan,
        finished: Round,
        evaluator: Evaluator,
        weighting: Weighting,
    ) -> None:
        self._results = results
        self._plan = plan
        self._finished = finished
        self._evaluator = evaluator
        self._weighting = weighting
        self._groups = evaluator.data.groups
        self._names = image_names(evaluator.data, finished.positions)
        self._samples = {name: self._sample_of(curve) for name, curve in plan.curves.items()}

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
            self._add(*pooled(ends), self._weighting.by_class, self._groups)

    def _draw(self, planned: PlannedDraw) -> Draw:
        places, evaluator = self._samples[planned.step.transform]
        amounts = take(planned.amounts, self._finished.positions[places])
        values = {name: each[:, places] for name, each in self._finished.values[planned].items()}
        return Draw(evaluator, planned.step, amounts, values)

    def _sample_of(self, curve: PlannedCurve) -> tuple[Positions, Evaluator]:
        """Returns where its images stand among the finished ones, and an evaluator of those."""
        places = np.flatnonzero(curve.is_drawn[self._finished.positions])
        if len(places) == len(self._finished.positions):
            return places, self._evaluator
        weights = Weighting.of(self._evaluator.data.take(places)).by_class
        return places, self._evaluator.of_images(places, weights)

    def _add_untransformed(self) -> None:
        clean = Draw.untransformed(self._evaluator)
        self._results.figures += clean.rows()
        if self._plan.classifies and (weights := self._weighting.by_image) is not None:
            for group in self._evaluator.comparison.groups:
                is_right = clean.values["accuracy"][group.index]
                row = group.row("none", 0, "accuracy_by_image", is_right, weights, self._groups)
                self._results.figures.append(row)
        self._add_end(clean)
        for group in self._evaluator.comparison.groups:
            details = untransformed_details(self._evaluator, group, self._names)
            self._results.add_per_image(CurvePoint(group.name), ImageColumns(details=details))

    def _add_curve(self, curve: PlannedCurve) -> None:
        protocol, figures = self._plan.protocol, self._results.figures
        for planned in curve.steps:
            first, *further = map(self._draw, planned)
            figures += map(partial(self._beside_its_start, first), first.rows())
            if further and not protocol.pools_draws:
                self._add([], repeated([first, *further]))
        if curve.second:
            figures += first.consistency_rows(self._draw(curve.second))
        if protocol.misclassified:
            figures += first.misclassified_rows()
        figures += first.resizer_rows()
        self._add_end(first)
        places, evaluator = self._samples[first.step.transform]
        positions = None if evaluator is self._evaluator else places
        for group in evaluator.comparison.groups:
            point = CurvePoint(group.name, first.step.transform, first.step.range)
            columns = ImageColumns(details=draw_details(first, group), positions=positions)
            self._results.add_per_image(point, columns)

    def _beside_its_start(self, draw: Draw, row: Row) -> Row:
        """Gives an accuracy over only some of the images the untransformed one over the same."""
        if draw.evaluator is self._evaluator or row.metric != "accuracy":
            return row
        (start,) = select(Draw.untransformed(draw.evaluator).rows(), model=row.model)
        return row.changed(untransformed=start.value)

    def _add_end(self, end: Draw) -> None:
        self._add([], end.per_image(), groups=end.evaluator.data.groups)
        self._keep_weights(end.rows(), end.evaluator.weights)
        if self._plan.protocol.per_class:
            self._results.figures += end.class_rows()
        self._results.figures += end.difference_rows()

    def _add_worst_case(self, name: str) -> None:
        searched = np.flatnonzero(self._plan.is_searched[self._finished.positions])
        is_right = self._finished.survivors[name][:, searched]
        by_class = self._weighting.by_class
        weights = None if by_class is None else by_class[searched]
        groups = groups_at(self._groups, searched)
        search = self._plan.searches[name]
        rows = list(search.rows(self._evaluator, searched, is_right, weights, groups))
        per_image = {
            CurvePoint.of(row): ImageColumns(values={row.metric: is_right[group.index]})
            for row, group in zip(rows, self._evaluator.comparison.groups, strict=True)
        }
        self._add(rows, per_image, weights, groups)

    def _add_gallery(self) -> None:
        plan = self._plan
        gallery = Gallery(self._evaluator, self._names)
        for name, curve in plan.curves.items():
            for planned in () if plan.protocol.is_apart(name) else curve.counted:
                gallery.consider(self._draw(planned), self._samples[name][0])
        self._results.arrays |= gallery.examples(list(plan.ends.values())) | gallery.arrays()

    def _add(
        self,
        rows: Sequence[Row],
        per_image: dict[CurvePoint, ImageColumns],
        weights: Weights = None,
        groups: ImageGroups = None,
    ) -> None:
        self._results.figures += rows
        self._keep_weights(rows, weights)
        for point, columns in per_image.items():
            self._results.add_per_image(point, columns)
            if groups is not None:  # as numbers, since a name may be a patient's
                numbers = dict.fromkeys(columns.values, np.unique(groups, return_inverse=True)[1])
                self._results.add_per_image(point, ImageColumns(groups=numbers))

    def _keep_weights(self, rows: Iterable[Row], weights: Weights) -> None:
        """A later paired test needs them."""
        for row in rows:
            if weights is not None and row.weighting:
                columns = ImageColumns(weights={row.metric: weights})
                self._results.add_per_image(CurvePoint.of(row), columns)

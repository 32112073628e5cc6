"""From what the models did on the finished images to the rows and arrays of the results."""

from collections.abc import Iterable, Sequence

import numpy as np

from tfinv.evaluation.audit_protocol import Weighting
from tfinv.evaluation.measures.draws import Draw, pooled, repeated
from tfinv.evaluation.measures.gallery import Gallery
from tfinv.evaluation.plan import Plan, PlannedCurve, PlannedDraw
from tfinv.evaluation.rounds import Round
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.results import Results
from tfinv.results.row import Row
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
        amounts = take(planned.amounts, self._finished.positions)
        return Draw(self._evaluator, planned.step, amounts, self._finished.values[planned])

    def _add_untransformed(self) -> None:
        clean = Draw.untransformed(self._evaluator)
        self._results.figures += clean.rows()
        if self._plan.classifies and (weights := self._weighting.by_image) is not None:
            for group in self._evaluator.comparison.groups:
                is_right = clean.values["accuracy"][group.index]
                row = group.row("none", 0, "accuracy_by_image", is_right, weights, self._groups)
                self._results.figures.append(row)
        self._add_end(clean)

    def _add_curve(self, curve: PlannedCurve) -> None:
        protocol, figures = self._plan.protocol, self._results.figures
        for planned in curve.steps:
            first, *further = map(self._draw, planned)
            figures += first.rows()
            if further and not protocol.pools_draws:
                self._add([], repeated([first, *further]))
        if curve.second:
            figures += first.consistency_rows(self._draw(curve.second))
        if protocol.misclassified:
            figures += first.misclassified_rows()
        self._add_end(first)

    def _add_end(self, end: Draw) -> None:
        self._add([], end.per_image(), groups=self._groups)
        self._keep_weights(end.rows(), self._weighting.by_class)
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
        gallery = Gallery(self._evaluator, self._finished.positions)
        for name, curve in plan.curves.items():
            for planned in () if plan.protocol.is_apart(name) else curve.counted:
                gallery.consider(self._draw(planned))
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

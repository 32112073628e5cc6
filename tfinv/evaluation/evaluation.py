"""A whole evaluation: runs the measures that a plan asks for, in turn."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import full_float32
from tfinv.data.image_set import sample_positions
from tfinv.errors import InputError, warn
from tfinv.evaluation import caveats, sensitivity
from tfinv.evaluation.audit_plan import AuditPlan
from tfinv.evaluation.evaluator import Evaluator, Trial
from tfinv.evaluation.fast_paths import sped_up
from tfinv.evaluation.forecast import forecast
from tfinv.evaluation.gallery import Gallery
from tfinv.evaluation.layer_profile import profile_rows
from tfinv.evaluation.plan import Plan
from tfinv.evaluation.protocol import Draw, drawn_trial
from tfinv.evaluation.scorer import Scorer
from tfinv.evaluation.weighting import Weighting
from tfinv.evaluation.worst_case import Search
from tfinv.matching.comparison import Comparison
from tfinv.progress import Progress
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.record import ClassCoverage, Doubt, Record
from tfinv.results.results import Interrupted, Results
from tfinv.results.row import Row
from tfinv.results.statistics import Weights
from tfinv.spelling import spell
from tfinv.transforms.steps import Step


class Evaluation:
    """Gathers rows, arrays and notes as it goes, so that Ctrl-C can keep what is finished."""

    def __init__(self, comparison: Comparison, plan: Plan) -> None:
        self.comparison, self.plan, data = comparison, plan, comparison.data
        self.curves = plan.curves(comparison.canvas)
        ends = {name: steps[-1] for name, steps in self.curves.items()}
        self.largest_shift = ends["translate"].range if "translate" in ends else 0
        if data.labels is None and (plan.misclassified or plan.joint):
            name = "joint" if plan.joint else "misclassified"
            raise InputError(f"{spell(name)} needs labels, and {data.name} has none.")
        if data.labels is None and not ends:
            raise InputError(f"{data.name} has no labels, so name a transform to measure.")
        self.searches = {
            name: Search.along(end, plan.grid)
            for name, end in ends.items()
            if plan.is_searched(name) and data.labels is not None
        }
        points = sum(len(search.points) for search in self.searches.values())
        self.searched = sample_positions(len(data), plan.worst_case_images(len(data), points))
        if plan.joint:
            self.searches["joint"] = Search.joint(ends["translate"], ends["rotate"], *plan.joint)
        self._rows: list[Row] = []
        self._arrays: dict[str, NDArray[Any]] = {}
        self._notes: list[str] = []
        self.doubts: dict[str, Doubt] = {}
        self.draws: list[Draw] = []
        self.weighting = Weighting.of(data) if isinstance(plan, AuditPlan) else Weighting()
        self._classes: dict[str, dict[str, Any]] = {}

    @property
    def most_passes(self) -> int:
        """Shifts that repeat, and images that leave a search, make it fewer."""
        plan, count = self.plan, len(self.comparison.data)
        draws = sum(len(steps) + plan.includes("consistency") for steps in self.curves.values())
        points = sum(len(search.points) for search in self.searches.values())
        passes = count * (1 + draws) + points * len(self.searched)
        if plan.includes("map") and self.largest_shift:
            images, side = sensitivity.map_size(self.comparison, self.largest_shift)
            passes += images * side**2
        return passes * len(self.comparison.classifiers)

    def run(self, progress: Progress, with_forecast: bool = True) -> Results:
        passes, models = self.most_passes, len(self.comparison.classifiers)
        try:
            with full_float32():
                fast = sped_up(self.comparison, passes // models, self.plan.precision)
                if with_forecast and progress.is_shown:
                    for line in forecast(Scorer(fast, self.plan), passes):
                        progress.say(line)
                with progress.task("Measuring", passes) as advance:
                    evaluator = Evaluator(Scorer(fast, self.plan, advance), self.weighting.by_class)
                    self._check(evaluator)
                    self._measure(evaluator)
        except KeyboardInterrupt:
            raise Interrupted(self._results()) from None
        return self._results()

    def _results(self) -> Results:
        order = [group.name for group in self.comparison.groups]
        rows = sorted(self._rows, key=lambda row: order.index(row.model))
        if self.plan.precision != "float32":  # the layer profile reads the model as it is
            rows = [r if r.layer else r.changed(precision=self.plan.precision) for r in rows]
        marked = (
            row.changed(apart=True) if self.plan.is_apart(row.transform) else row for row in rows
        )
        record = Record(
            "evaluation",
            notes=list(self._notes),
            passes=sum(model.tally.passes for model in self.comparison.classifiers),
            doubts=dict(self.doubts),
            classes={name: ClassCoverage(**each) for name, each in self._classes.items()},
        )
        return Results(list(marked), self._arrays, record)

    def _check(self, evaluator: Evaluator) -> None:
        self.doubts = caveats.doubts(evaluator)
        of_models = [d for d in self.doubts.values() if d.cause not in ("few images", "copies")]
        self._notes += [warn(doubt.in_full) for doubt in of_models]
        # A broken model must not pick the images that a sound one is judged on.
        sound = [group.index for group in self.comparison.groups if group.name not in self.doubts]
        if sound and (labels := evaluator.data.labels) is not None:
            evaluator.is_shared = (evaluator.clean_top[np.r_[*sound]] == labels).all(axis=0)

    def _measure(self, evaluator: Evaluator) -> None:
        self._notes += caveats.warn_of_all(evaluator, self.plan)
        self._classes = caveats.classes_shown(evaluator)
        clean, gallery = Draw.untransformed(evaluator), Gallery(evaluator)
        self._rows += clean.rows()
        for group in self.comparison.groups if self.weighting.by_image is not None else ():
            right, weights = clean.values["accuracy"][group.index], self.weighting.by_image
            self._rows.append(group.row("none", 0, "accuracy_by_image", right, weights))
        self._finish_curve(clean)
        if self.plan.includes("gallery") and self.curves:
            self._arrays |= gallery.examples([steps[-1] for steps in self.curves.values()])
        # A worst case counts every transform that was tried within its range, the draws too.
        survivors: dict[str, NDArray[np.bool_]] = {}
        for name, steps in self.curves.items():
            draws = list(self._draws(evaluator, steps))
            if self.plan.includes("gallery") and not self.plan.is_apart(name):
                for draw in draws:
                    gallery.consider(draw)
                self._arrays |= gallery.arrays()
            if self.searches:
                by_draw = [draw.values["accuracy"][:, self.searched] for draw in (clean, *draws)]
                survivors[name] = np.logical_and.reduce(by_draw)
            if name in self.searches:
                survivors[name] = self._search(evaluator, name, survivors[name])
        if "joint" in self.searches:
            self._search(evaluator, "joint", survivors["translate"] & survivors["rotate"])
        if self._has_map(evaluator):
            self._arrays |= sensitivity.sensitivity_maps(evaluator, self.largest_shift)
        if self.plan.includes("layers") and self.largest_shift:
            self._rows += profile_rows(evaluator.scorer)

    def _draws(self, evaluator: Evaluator, steps: Sequence[Step]) -> Iterator[Draw]:
        """Measures one curve, and yields each draw that it makes."""
        if steps[-1].transform == "translate":
            evaluator.learn_shifts(self._planned_shifts(evaluator), "translate")
        for step in steps:
            yield (draw := Draw.at(evaluator, step, self.plan.seed))
            self._rows += draw.rows()
            self.draws.append(draw)
        if self.plan.includes("consistency"):
            yield (second := Draw.at(evaluator, draw.step, self.plan.seed, repeat=1))
            self._rows += draw.consistency_rows(second)
        if self.plan.misclassified:
            self._rows += draw.misclassified_rows()
        self._finish_curve(draw)

    def _finish_curve(self, end: Draw) -> None:
        self._arrays |= end.per_image_arrays()
        self._keep_weights(end.rows(), self.weighting.by_class)
        self._rows += [*(end.class_rows() if self.plan.per_class else ()), *end.difference_rows()]

    def _search(
        self, evaluator: Evaluator, name: str, is_right: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        is_right = self.searches[name].run(evaluator, self.searched, is_right)
        weights = None if evaluator.weights is None else evaluator.weights[self.searched]
        rows = list(self.searches[name].rows(evaluator, is_right, weights))
        self._keep_weights(rows, weights)
        for row, group in zip(rows, self.comparison.groups, strict=True):
            columns = ImageColumns(values={row.metric: is_right[group.index]})
            self._arrays |= columns.to_arrays(CurvePoint.of(row))
        self._rows += rows
        return is_right

    def _keep_weights(self, rows: Iterable[Row], weights: Weights) -> None:
        """A later paired test needs them."""
        if weights is not None:
            for row in filter(lambda row: row.weighting, rows):
                columns = ImageColumns(weights={row.metric: weights})
                self._arrays |= columns.to_arrays(CurvePoint.of(row))

    def _has_map(self, evaluator: Evaluator) -> bool:
        return bool(self.plan.includes("map") and self.largest_shift and evaluator.is_shared.any())

    def _planned_shifts(self, evaluator: Evaluator) -> list[Trial]:
        """Returns the shifts that the curve, its worst case and the map will ask for."""
        steps, count, seed = self.curves["translate"], len(evaluator.data), self.plan.seed
        trials = [drawn_trial(step, count, seed) for step in steps]
        if self.plan.includes("consistency"):
            trials.append(drawn_trial(steps[-1], count, seed, repeat=1))
        if self._has_map(evaluator):
            trials.append(sensitivity.map_trial(evaluator, self.largest_shift))
        if "translate" in self.searches:
            trials += self.searches["translate"].trials(self.searched)
        # Without sharing there is nothing to gain, and a search does better by stopping early.
        return trials if evaluator.scorer.shares_convolutions else trials[:1]

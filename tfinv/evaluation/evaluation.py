"""One run of a protocol on loaded models: the check, each curve, and then the other measures."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import full_float32
from tfinv.data.splits import sample_positions
from tfinv.errors import InputError, warn
from tfinv.evaluation import caveats
from tfinv.evaluation.audit_protocol import Weighting
from tfinv.evaluation.inspection.shift_profile import profile_rows
from tfinv.evaluation.measures import sensitivity
from tfinv.evaluation.measures.draws import Draw, pooled, repeated
from tfinv.evaluation.measures.gallery import Gallery
from tfinv.evaluation.measures.worst_case import GridSearch
from tfinv.evaluation.protocol import Extra, Protocol
from tfinv.evaluation.scoring.evaluator import Evaluator, Trial
from tfinv.evaluation.scoring.fast_paths import sped_up
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.model import batch_slices
from tfinv.matching.comparison import Comparison
from tfinv.preflight.checking import describe
from tfinv.progress import Progress, duration
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.results import Interrupted, Results
from tfinv.results.row import Row
from tfinv.spelling import spell
from tfinv.statistics import Weights
from tfinv.tasks.classification import Classification
from tfinv.transforms.steps import Step

OnDoubt: TypeAlias = Literal["no verdict", "refuse", "unchecked"]
_MOST_TIMED_IMAGES = 64


class Evaluation:
    """Fills its results as it goes, so that Ctrl-C can keep what is finished.

    Args:
        weighting: How much each image counts, in place of what the labels tell.

    Attributes:
        evaluator: Once it has started, the untransformed outputs and what they tell.
    """

    evaluator: Evaluator

    def __init__(
        self, comparison: Comparison, protocol: Protocol, weighting: Weighting | None = None
    ) -> None:
        data = comparison.data
        self.comparison = comparison
        self.protocol = protocol
        self.curves = protocol.curves(comparison.canvas)
        self.weighting = weighting or (
            Weighting.of(data) if protocol.balances_classes else Weighting()
        )
        self._require_labels_where_needed()
        if protocol.joint or protocol.misclassified or protocol.per_class:
            for model in comparison.models:
                model.require_classifier()
        self._classifies = all(isinstance(each.task, Classification) for each in comparison.models)

        self._ends = {name: steps[-1] for name, steps in self.curves.items()}
        self._largest_shift = self._ends["translate"].range if "translate" in self._ends else 0
        self._searches = {
            name: GridSearch.along(end, protocol.grid)
            for name, end in self._ends.items()
            if protocol.is_searched(name) and self._classifies and data.labels is not None
        }
        searched_count = protocol.worst_case_images(len(data), self._searched_points)
        self._searched = sample_positions(len(data), searched_count)
        if protocol.joint:
            shifts, rotations = self._ends["translate"], self._ends["rotate"]
            self._searches["joint"] = GridSearch.joint(shifts, rotations, *protocol.joint)
        self._random_numbers = {
            name: numbers
            for end in self._ends.values()
            for name, numbers in end.random_numbers(len(data), protocol.seed).items()
        }
        self._results = Results([])

    def replay(self, earlier: Results, model: str) -> None:
        """Gives each image the transforms that it got in an earlier audit of `model`."""
        for name, own in self._random_numbers.items():
            self._random_numbers[name] = earlier.arrays.get(_numbers_name(name, model), own)

    @property
    def most_passes(self) -> int:
        """Shifts that repeat, and images that leave a search, make it fewer."""
        draws = self.protocol.draws_an_image(self.comparison.canvas)
        draws += len(self.curves) * self._includes("consistency")
        passes = len(self.comparison.data) * (1 + draws)
        passes += self._searched_points * len(self._searched)
        if self._includes("map") and self._largest_shift:
            images, side = sensitivity.map_size(self.comparison, self._largest_shift)
            passes += images * side**2
        return passes * len(self.comparison.models)

    def run(self, progress: Progress, on_doubt: OnDoubt = "no verdict") -> Results:
        """`on_doubt` says what becomes of a model that fails the check before measuring."""
        protocol = self.protocol
        passes = self.most_passes
        try:
            with full_float32():
                fast = sped_up(
                    self.comparison, passes // len(self.comparison.models), protocol.precision
                )
                if protocol.forecasts and progress.is_shown:
                    for line in _forecast(Scorer(fast, protocol), passes):
                        progress.say(line)
                with progress.task("Measuring", passes) as advance:
                    scorer = Scorer(fast, protocol, advance)
                    self.evaluator = Evaluator(scorer, self.weighting.by_class)
                    self._check_models(on_doubt)
                    self._measure()
        except KeyboardInterrupt:
            raise Interrupted(self._finished()) from None
        return self._finished()

    def _require_labels_where_needed(self) -> None:
        data, protocol = self.comparison.data, self.protocol
        if data.labels is None and (protocol.misclassified or protocol.joint):
            name = "joint" if protocol.joint else "misclassified"
            raise InputError(f"{spell(name)} needs labels, and {data.name} has none.")
        if data.labels is None and not self.curves:
            raise InputError(f"{data.name} has no labels, so name a transform to measure.")

    def _includes(self, extra: Extra) -> bool:
        """All but the layer profile rest on class scores."""
        return self.protocol.includes(extra) and (self._classifies or extra == "layers")

    @property
    def _searched_points(self) -> int:
        return sum(len(search.points) for search in self._searches.values())

    def _check_models(self, on_doubt: OnDoubt) -> None:
        record, evaluator = self._results.record, self.evaluator
        if not self._classifies:
            return
        if on_doubt != "unchecked":
            record.doubts = caveats.doubts(evaluator)
        for doubt in record.doubts.values():
            if on_doubt == "refuse" and doubt.cause != "few images":
                raise InputError(doubt.in_full)
            if doubt.cause not in ("few images", "copies"):  # those are no fault of the model
                record.add_notes([warn(doubt.in_full)])
        # A broken model must not pick the images that a sound one is judged on.
        groups = self.comparison.groups
        if sound := [group.index for group in groups if group.name not in record.doubts]:
            evaluator.is_shared = evaluator.right_by_all(np.r_[*sound])
        record.add_notes(caveats.warn_of_all(evaluator, self.protocol))
        record.classes = caveats.classes_shown(evaluator)

    def _measure(self) -> None:
        protocol, evaluator, results = self.protocol, self.evaluator, self._results
        clean = self._measure_untransformed()
        gallery = Gallery(evaluator)
        if self._includes("gallery") and self.curves:
            results.arrays |= gallery.examples(list(self._ends.values()))
        at_the_ends: list[Draw] = []
        # A worst case counts every transform that was tried within its range, the draws too.
        survivors: dict[str, NDArray[np.bool_]] = {}
        for name, steps in self.curves.items():
            draws, of_the_end = self._measure_curve(steps)
            at_the_ends += of_the_end
            if self._includes("gallery") and not protocol.is_apart(name):
                for draw in draws:
                    gallery.consider(draw)
                results.arrays |= gallery.arrays()
            if self._searches:
                by_draw = [draw.values["accuracy"][:, self._searched] for draw in (clean, *draws)]
                survivors[name] = np.logical_and.reduce(by_draw)
            if name in self._searches:
                survivors[name] = self._search(name, survivors[name])
        if "joint" in self._searches:
            self._search("joint", survivors["translate"] & survivors["rotate"])
        if self._has_map:
            results.arrays |= sensitivity.sensitivity_maps(evaluator, self._largest_shift)
        if self._includes("layers") and self._largest_shift:
            results.figures += profile_rows(evaluator.scorer)
        if protocol.pools_draws:
            self._add(*pooled(at_the_ends), self.weighting.by_class)

    def _measure_untransformed(self) -> Draw:
        clean = Draw.untransformed(self.evaluator)
        self._results.figures += clean.rows()
        if self._classifies and (weights := self.weighting.by_image) is not None:
            for group in self.comparison.groups:
                is_right = clean.values["accuracy"][group.index]
                row = group.row("none", 0, "accuracy_by_image", is_right, weights)
                self._results.figures.append(row)
        self._finish_curve(clean)
        return clean

    def _measure_curve(self, steps: Sequence[Step]) -> tuple[list[Draw], list[Draw]]:
        """Returns the draws that the curve's figures rest on, and all those of its end."""
        protocol, evaluator, figures = self.protocol, self.evaluator, self._results.figures
        if steps[-1].transform == "translate":
            evaluator.learn_shifts(self._planned_shifts(), "translate")
        draws = []
        for step in steps:
            first = Draw.at(evaluator, step, self._first_trial(step))
            figures += first.rows()
            further = [
                Draw.at(evaluator, step, Trial.sampled(step, len(evaluator.data), seed))
                for seed in protocol.further_seeds(step is steps[-1])
            ]
            if further and not protocol.pools_draws:
                self._add([], repeated([first, *further]))
            draws.append(first)
        if self._includes("consistency"):
            draws.append(Draw.at(evaluator, first.step, self._second_trial(first.step)))
            figures += first.consistency_rows(draws[-1])
        if protocol.misclassified:
            figures += first.misclassified_rows()
        self._finish_curve(first)
        return draws, [first, *further]

    def _finish_curve(self, end: Draw) -> None:
        self._add([], end.per_image())
        self._keep_weights(end.rows(), self.weighting.by_class)
        if self.protocol.per_class:
            self._results.figures += end.class_rows()
        self._results.figures += end.difference_rows()

    def _search(self, name: str, is_right: NDArray[np.bool_]) -> NDArray[np.bool_]:
        search, by_class = self._searches[name], self.weighting.by_class
        is_right = search.run(self.evaluator, self._searched, is_right)
        weights = None if by_class is None else by_class[self._searched]
        rows = list(search.rows(self.evaluator, is_right, weights))
        per_image = {
            CurvePoint.of(row): ImageColumns(values={row.metric: is_right[group.index]})
            for row, group in zip(rows, self.comparison.groups, strict=True)
        }
        self._add(rows, per_image, weights)
        return is_right

    def _add(
        self,
        rows: Sequence[Row],
        per_image: dict[CurvePoint, ImageColumns],
        weights: Weights = None,
    ) -> None:
        self._results.figures += rows
        self._keep_weights(rows, weights)
        for point, columns in per_image.items():
            self._results.add_per_image(point, columns)

    def _keep_weights(self, rows: Iterable[Row], weights: Weights) -> None:
        """A later paired test needs them."""
        for row in rows:
            if weights is not None and row.weighting:
                columns = ImageColumns(weights={row.metric: weights})
                self._results.add_per_image(CurvePoint.of(row), columns)

    def _first_trial(self, step: Step) -> Trial:
        return Trial(np.arange(len(self.comparison.data)), step.sample(self._random_numbers))

    def _second_trial(self, step: Step) -> Trial:
        """Returns the independent draw that consistency compares the first with."""
        return Trial.sampled(step, len(self.comparison.data), self.protocol.seed, repeat=1)

    @property
    def _has_map(self) -> bool:
        is_asked = self._includes("map") and self._largest_shift
        return bool(is_asked and self.evaluator.is_shared.any())

    def _planned_shifts(self) -> list[Trial]:
        """Returns the shifts that the curve, its worst case and the map will ask for."""
        steps = self.curves["translate"]
        trials = list(map(self._first_trial, steps))
        if self._includes("consistency"):
            trials.append(self._second_trial(steps[-1]))
        if self._has_map:
            trials.append(sensitivity.map_trial(self.evaluator, self._largest_shift))
        if "translate" in self._searches:
            trials += self._searches["translate"].trials(self._searched)
        # Without sharing there is nothing to gain, and a search does better by stopping early.
        return trials if self.evaluator.scorer.shares_convolutions else trials[:1]

    def _finished(self) -> Results:
        """Orders the rows by model, and marks how they were measured."""
        protocol, results = self.protocol, self._results
        names = [group.name for group in self.comparison.groups]
        results.figures.sort(key=lambda row: names.index(row.model))
        for index, row in enumerate(results.figures):
            if protocol.precision != "float32" and not row.layer:  # a profile reads the model as is
                row = row.changed(precision=protocol.precision)
            if protocol.is_apart(row.transform):
                row = row.changed(apart=True)
            results.figures[index] = row
        results.record.passes = sum(model.tally.passes for model in self.comparison.models)
        if protocol.is_repeatable:
            for name, numbers in self._random_numbers.items():
                results.arrays |= {_numbers_name(name, model): numbers for model in names}
        return results


def _numbers_name(name: str, model: str) -> str:
    return f"random.{name}/{model}"


def _forecast(scorer: Scorer, passes: int) -> Iterator[str]:
    """Says what the models take, and for how long, from a warm batch of each group's first seed."""
    groups = scorer.comparison.groups
    yield from (describe(replace(group.seeds[0], name=group.name)) for group in groups)
    pace = sum(len(group.seeds) * _seconds_a_pass(scorer, group.index.start) for group in groups)
    seconds = passes * pace / len(scorer.models)
    yield (
        f"Measuring {len(scorer.data):,} images in at most {passes:,} forward passes, which take "
        f"about {duration(max(seconds, 1))}. Ctrl-C keeps what is finished."
    )


def _seconds_a_pass(scorer: Scorer, index: int) -> float:
    model, count = scorer.models[index], min(len(scorer.data), _MOST_TIMED_IMAGES)
    positions = np.arange(next(batch_slices(count, model.preprocessing.canvas)).stop)
    for _ in ("cold", "warm"):
        started = time.perf_counter()
        model.score(scorer.canvases(index, positions, {"rotate": np.zeros(len(positions))}))
    return (time.perf_counter() - started) / len(positions)

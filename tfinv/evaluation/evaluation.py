"""One protocol on loaded models: their engines, the check, the rounds, and then the results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.clock import now
from tfinv.engines.choosing import EngineChoice, choose_engine
from tfinv.engines.rescoring import Trust
from tfinv.errors import InputError, warn
from tfinv.evaluation import caveats
from tfinv.evaluation.audit_protocol import Weighting
from tfinv.evaluation.measures import sensitivity
from tfinv.evaluation.measures.change_maps import ChangeMaps
from tfinv.evaluation.measures.shift_sweep import shift_sweeps
from tfinv.evaluation.plan import Plan
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.rounds import Round, round_size
from tfinv.evaluation.scoring.evaluator import Evaluator, clean_outputs
from tfinv.evaluation.scoring.scorer import Positions, Scorer
from tfinv.evaluation.tabulating import Tabulation
from tfinv.matching.comparison import Comparison
from tfinv.preflight.checking import describe
from tfinv.progress import Advance, Progress, duration
from tfinv.results.metrics import metric_named
from tfinv.results.results import Results
from tfinv.results.row import Row
from tfinv.results.step_values import StepValues
from tfinv.results.weak_classes import weak_classes
from tfinv.spelling import spell
from tfinv.tasks.task import Outputs

OnDoubt: TypeAlias = Literal["no verdict", "refuse", "unchecked"]
_CHECKED_IMAGES = (64, 1000)


class Evaluation:
    """Is started, then measures round by round, and gives results for the images so far.

    `schedule.run` does that in turn.

    Args:
        weighting: How much each image counts, in place of what the labels tell.
        engines: One for each model, if they have been chosen already.

    Attributes:
        evaluator: Once it has results, the untransformed outputs and what they tell.
        steps: Once it has results, the values of single images behind their rows.
        seconds_an_image: What a round takes: first as the engines' pace tells, then as timed.
    """

    evaluator: Evaluator
    steps: list[StepValues]

    def __init__(
        self,
        comparison: Comparison,
        protocol: Protocol,
        weighting: Weighting | None = None,
        engines: Sequence[EngineChoice] = (),
    ) -> None:
        self.comparison = comparison
        self.protocol = protocol
        self.engines = list(engines)
        self.seconds_an_image = 0.0
        self._given_weighting = weighting
        self._require_labels_where_needed()
        if protocol.joint or protocol.misclassified or protocol.per_class:
            for model in comparison.models:
                model.require_classifier()
        self.plan = Plan(comparison, protocol)
        self._results = Results([])
        self._profile: list[Row] = []
        self._rounds: list[tuple[Round, Trust]] = []
        self._map: tuple[Mapping[str, Outputs], Trust] | None = None
        judged = [name for name in self.plan.curves if not protocol.is_apart(name)]
        self._change_maps = ChangeMaps(comparison.groups, judged * protocol.includes("map"))
        self._checked: tuple[Positions, list[Outputs], Trust] | None = None

    def replay(self, earlier: Results, model: str) -> None:
        """Gives each image the transforms that it got in an earlier audit of `model`."""
        stored = {
            name: earlier.arrays.get(_numbers_name(name, model), own)
            for name, own in self.plan.random_numbers.items()
        }
        self.plan = Plan(self.comparison, self.protocol, stored)

    @property
    def most_passes(self) -> int:
        return self.plan.most_passes * len(self.comparison.models)

    @property
    def scorer(self) -> Scorer:
        """That of the images which its results are about."""
        return self.evaluator.scorer

    @property
    def weighting(self) -> Weighting:
        """That of the whole sample."""
        return self._weighting_of(self.comparison)

    @property
    def finished(self) -> int:
        """How many images, from the start of the plan's order, have been through all of it."""
        return int(np.argmin(np.r_[self._is_done(), False]))

    @property
    def is_whole(self) -> bool:
        return self.finished == len(self.plan.order)

    @property
    def lacks_map(self) -> bool:
        return bool(self.plan.map_passes) and not (self._map and self._map[1].holds)

    # Starting

    def start(self, progress: Progress, on_doubt: OnDoubt, seconds: float) -> None:
        """Profiles the models' layers, chooses their engines and checks them.

        Args:
            on_doubt: What becomes of a model that fails the check.
            seconds: The time for the whole measurement, which may be infinite.
        """
        comparison = self.comparison
        forecasts = self.protocol.forecasts and progress.is_shown
        if forecasts:
            for group in comparison.groups:
                progress.say(describe(replace(group.seeds[0], name=group.name)))
        self._profile = self._profile_layers()  # now, so that its memory is free for an engine
        self._choose_engines(seconds, needs_pace=forecasts or seconds < math.inf)
        if forecasts:
            progress.say(self._forecast(seconds))
        fewest, most = _CHECKED_IMAGES
        if self.seconds_an_image:
            most = int(np.clip(seconds / self.seconds_an_image, fewest, most))
        if comparison.task.needs_originals:
            most = len(comparison.data)
        self._check_models(self.plan.to_check(most), progress, on_doubt)

    def _require_labels_where_needed(self) -> None:
        data, protocol = self.comparison.data, self.protocol
        if data.labels is None and (protocol.misclassified or protocol.joint):
            name = "joint" if protocol.joint else "misclassified"
            raise InputError(f"{spell(name)} needs labels, and {data.name} has none.")
        if self.comparison.labels_of(0) is None and not protocol.curves(self.comparison.canvas):
            raise InputError(f"{data.name} has no labels, so name a transform to measure.")

    def _profile_layers(self) -> list[Row]:
        has_layers = any(each.keras_model is not None for each in self.comparison.models)
        if not (has_layers and self.plan.includes("layers")):
            return []

        from tfinv.evaluation.inspection.shift_profile import profile_rows

        return profile_rows(Scorer(self.comparison, self.protocol))

    def _choose_engines(self, seconds: float, needs_pace: bool) -> None:
        comparison, passes = self.comparison, self.plan.most_passes
        if not self.engines:
            for model, images in zip(comparison.models, comparison.images, strict=True):
                choice = choose_engine(
                    model, images, passes, self.protocol, seconds / len(comparison.models)
                )
                self.engines.append(choice.timed(images) if needs_pace else choice)
        pace = sum(choice.pace or 0 for choice in self.engines)
        self.seconds_an_image = pace * (passes - self.plan.map_passes) / len(self.plan.order)
        exact = comparison.with_models([choice.in_float32 for choice in self.engines])
        self._exact = Scorer(exact, self.protocol)
        self._fast = self._exact
        if any(choice.precision != "float32" for choice in self.engines):
            fast = comparison.with_models([choice.model for choice in self.engines])
            self._fast = Scorer(fast, self.protocol)

    def _forecast(self, seconds: float) -> str:
        needed = self.plan.most_passes * sum(choice.pace or 0 for choice in self.engines)
        engines = dict.fromkeys(filter(None, (each.record.in_words for each in self.engines)))
        ending = "Once the first images are done, Ctrl-C gives every figure for those."
        if seconds < needed:
            ending = f"{spell('minutes')} will end it sooner, on fewer images."
        return (
            f"Measuring {len(self.plan.order):,} images in up to about {self.most_passes:,} "
            f"forward passes, which take about {duration(max(needed, 1))}"
            f"{' on ' + ' and '.join(engines) if engines else ''}. {ending}"
        )

    def _check_models(self, positions: Positions, progress: Progress, on_doubt: OnDoubt) -> None:
        record = self._results.record
        with progress.task("Checking", len(positions) * len(self.engines)) as advance:
            scorer = self._exact.of_images(positions, advance)
            clean = clean_outputs(scorer)
            tasks = [task.among(own) for task, own in zip(scorer.tasks, clean, strict=True)]
            scorer.tasks = self._exact.tasks = self._fast.tasks = tasks
            evaluator = Evaluator(scorer, clean=clean)
            self._checked = (positions, evaluator.clean, self._trust())
            if on_doubt != "unchecked":
                record.doubts = caveats.doubts(evaluator)
        for doubt in record.doubts.values():
            if on_doubt == "refuse" and doubt.cause != "few images":
                raise InputError(doubt.in_full)
            if doubt.cause not in ("few images", "copies"):  # those are no fault of the model
                record.add_notes([warn(doubt.in_full)])
        record.add_notes(caveats.warn_of_the_setup(self.comparison, evaluator, self.protocol))

    # Measuring

    def measure_round(self, advance: Advance, most_images: int) -> None:
        """Takes the next images. Any whose rounding has since proved unsafe come first."""
        order, started = self.plan.order, now()
        size = min(round_size(self.finished, len(order), self.comparison.canvas), most_images)
        positions = np.sort(order[~self._is_done()][:size])
        clean = self._clean_outputs(positions, advance)
        evaluator = Evaluator(self._fast.of_images(positions, advance), clean=clean)
        self._rounds.append((Round.measure(self.plan, positions, evaluator), self._trust()))
        self._change_maps.add(evaluator.tallies)
        self._rounds = [(each, trust) for each, trust in self._rounds if trust.holds]
        self.seconds_an_image = (now() - started) / len(positions)

    def measure_map(self, advance: Advance) -> None:
        """Adds the sensitivity map or the sweep of shifts, once all the images are finished."""
        evaluator = self._evaluator_of(self._joined(self.finished), advance)
        if self._fast is self._exact:  # a map would show the rounding of bfloat16
            evaluator.recall([each.shifts for each, _ in self._rounds if each.shifts])
        if self.protocol.maps_any_image:
            evaluator.is_shared = np.ones_like(evaluator.is_shared)
        maps = {}
        if self.comparison.task.has_pixels:
            maps = shift_sweeps(evaluator)
        elif evaluator.is_shared.any():
            maps = sensitivity.sensitivity_maps(evaluator, self.plan.largest_shift)
        self._map = (maps, self._trust())

    def _clean_outputs(self, positions: Positions, advance: Advance) -> list[Outputs]:
        """They are in float32, since every figure rests on them. The check has many already."""
        known, outputs, trust = self._checked or (positions[:0], [], Trust([]))
        is_known = np.isin(positions, known) & trust.holds
        advance(int(is_known.sum()) * len(self.engines), "")
        parts = [[each[np.searchsorted(known, positions[is_known])] for each in outputs]]
        if not is_known.all():
            new = clean_outputs(self._exact.of_images(positions[~is_known], advance))
            parts = [*parts, new] if is_known.any() else [new]
        places = np.argsort(np.r_[positions[is_known], positions[~is_known]])
        return [np.concatenate(each)[places] for each in zip(*parts, strict=True)]

    def _trust(self) -> Trust:
        return Trust.collect([scorer for choice in self.engines for scorer in choice.rescorers])

    def _is_done(self) -> NDArray[np.bool_]:
        """In the plan's order."""
        is_done = np.zeros(len(self.plan.order), bool)
        for each, trust in self._rounds:
            is_done[each.positions] = trust.holds
        return is_done[self.plan.order]

    # The results

    def results(self, count: int) -> Results:
        """Returns them for the first `count` images of the order, which must be finished."""
        plan, groups = self.plan, self.comparison.groups
        finished = self._joined(count)
        self.evaluator = evaluator = self._evaluator_of(finished)
        results, record = self._results, self._results.record
        weighting = self._weighting_of(evaluator.comparison)
        tabulation = Tabulation(results, plan, finished, evaluator, weighting)
        tabulation.add_all()
        self.steps = tabulation.steps
        names = [group.name for group in groups]
        rows = sorted([*results.figures, *self._profile], key=lambda row: names.index(row.model))
        results.figures = list(map(self._marked, rows))
        if self._map and not self.lacks_map:
            results.arrays |= self._map[0]
        results.arrays |= self._change_maps.arrays()
        if plan.classifies:
            record.add_notes(caveats.warn_of_no_shared_image(evaluator, self.protocol))
            record.classes = caveats.classes_shown(evaluator)
            for images in results.model_images:
                if images.model not in record.doubts and (weak := weak_classes(images)):
                    record.weak_classes[images.model] = weak
        record.passes = sum(model.tally.passes for model in self.comparison.models)
        record.engines = {g.name: [each.record for each in self.engines[g.index]] for g in groups}
        if count < len(plan.order):
            results.arrays |= {f"finished_images/{name}": finished.positions for name in names}
        elif self.protocol.is_repeatable:
            for name, numbers in plan.random_numbers.items():
                results.arrays |= {_numbers_name(name, model): numbers for model in names}
        return results

    def _marked(self, row: Row) -> Row:
        """Adds whether it is only shown, and whether bfloat16 has moved its last digits."""
        if self.protocol.is_apart(row.transform):
            row = row.changed(apart=True)
        group = next(group for group in self.comparison.groups if group.name == row.model)
        is_rounded = any(each.precision != "float32" for each in self.engines[group.index])
        if is_rounded and not row.layer and not metric_named(row.metric, row.output).is_count:
            row = row.changed(precision="mixed_bfloat16")
        return row

    def _joined(self, count: int) -> Round:
        rounds = [each for each, trust in self._rounds if trust.holds]
        return Round.joined(rounds, np.sort(self.plan.order[:count]))

    def _evaluator_of(self, finished: Round, advance: Advance | None = None) -> Evaluator:
        scorer = self._exact.of_images(finished.positions, advance)
        evaluator = Evaluator(
            scorer, self._weighting_of(scorer.comparison).by_class, finished.clean
        )
        # A broken model must not pick the images that a sound one is judged on.
        doubts = self._results.record.doubts
        sound = [group.index for group in self.comparison.groups if group.name not in doubts]
        if sound and self.plan.classifies:
            evaluator.is_shared = evaluator.right_by_all(np.r_[*sound])
        return evaluator

    def _weighting_of(self, comparison: Comparison) -> Weighting:
        if self._given_weighting and len(comparison.data) == len(self.comparison.data):
            return self._given_weighting
        return Weighting.of(comparison.data) if self.protocol.balances_classes else Weighting()


def _numbers_name(name: str, model: str) -> str:
    return f"random.{name}/{model}"

"""A whole evaluation: runs the measures that a plan asks for, in turn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError, warn
from tfinv.measure import grids, protocol
from tfinv.measure.bench import Bench
from tfinv.measure.comparison import Row, caveats
from tfinv.measure.gallery import Gallery
from tfinv.measure.layer_profile import profile_rows
from tfinv.measure.reactions import Reactor, Trial
from tfinv.measure.steps import Step
from tfinv.progress import Progress

_LEAST_GAIN_OVER_CHANCE = 0.1


def run_audit(
    bench: Bench, progress: Progress
) -> tuple[list[Row], dict[str, NDArray[Any]], list[str]]:
    """Returns the rows, the arrays and any caveats."""
    plan = bench.plan
    if plan.misclassified and bench.data.labels is None:
        raise InputError(f"--misclassified needs labels, and {bench.data.name} has none.")
    notes = caveats(bench.groups)
    with progress.task("Measuring", _forward_passes(bench)) as bench.advance:
        bench.start()
        notes += _class_count_warnings(bench) + _chance_warnings(bench)
        if plan.steps and not bench.is_shared.any():
            raise _no_shared_image(bench)

        reactor = Reactor(bench)
        if plan.largest_shift:
            reactor.learn_shifts(_planned_shifts(bench), "translate")
        clean, gallery = protocol.untransformed(bench), Gallery(bench)
        rows = protocol.curve_rows(bench, clean) + _breakdowns(bench, clean)
        for step in plan.steps:
            outcome = protocol.take_step(reactor, step)
            rows += protocol.curve_rows(bench, outcome)
            if "gallery" in plan.extras:
                gallery.consider(outcome)
            if step in plan.ends:
                if "consistency" in plan.extras:
                    rows += protocol.consistency_rows(reactor, outcome)
                if step in _worst_case_steps(bench):
                    rows += grids.worst_case_rows(reactor, step)
                if plan.misclassified:
                    rows += protocol.misclassified_rows(bench, outcome)
                rows += _breakdowns(bench, outcome)
        arrays = gallery.arrays()
        if "map" in plan.extras and plan.largest_shift:
            arrays |= grids.sensitivity_maps(reactor)
        if "layers" in plan.extras and plan.largest_shift:
            rows += profile_rows(bench)
    if not rows:
        raise InputError(f"{bench.data.name} has no labels, so name a transform to measure.")
    order = [group.name for group in bench.groups]
    return sorted(rows, key=lambda row: order.index(row["model"])), arrays, notes


def _planned_shifts(bench: Bench) -> list[Trial]:
    """Returns the shifts that the measures will ask for."""
    plan = bench.plan
    steps = [step for step in plan.steps if step.transform == "translate"]
    trials = [protocol.drawn_trial(bench, step) for step in steps]
    if "consistency" in plan.extras:
        trials.append(protocol.drawn_trial(bench, steps[-1], repeat=1))
    if "map" in plan.extras:
        trials.append(grids.map_trial(bench))
    # Without sharing, the worst case does better by dropping each image at its first failure.
    if steps[-1] in _worst_case_steps(bench) and {s.shares for s in bench.shifters} == {True}:
        trials += grids.grid_trials(bench, steps[-1])
    return trials


def _breakdowns(bench: Bench, outcome: protocol.Outcome) -> list[Row]:
    by_class = protocol.class_rows(bench, outcome) if bench.plan.per_class else []
    return by_class + protocol.difference_rows(bench, outcome)


def _worst_case_steps(bench: Bench) -> list[Step]:
    is_wanted = "worst" in bench.plan.extras and bench.data.labels is not None
    return [step for step in bench.plan.ends if is_wanted and step.transform != "mixed"]


def _forward_passes(bench: Bench) -> int:
    plan, count = bench.plan, len(bench.data)
    passes = count * (1 + len(plan.steps) + len(plan.ends) * ("consistency" in plan.extras))
    for step in _worst_case_steps(bench):
        grid_size = len(next(iter(step.grid(plan.grid).values())))
        passes += grid_size * min(count, grids.WORST_CASE_IMAGES)
    if "map" in plan.extras and plan.largest_shift:
        passes += grids.map_image_count(bench) * len(grids.map_shifts(plan.largest_shift)) ** 2
    return passes * len(bench.classifiers)


def _class_count_warnings(bench: Bench) -> list[str]:
    """Named classes are matched to outputs by position, which holds only if there are as many."""
    names, notes = bench.data.class_names, []
    for group, seeds in bench.by_group():
        outputs = bench.clean[seeds.start].shape[1]
        if outputs != len(names) and not all(map(str.isdecimal, names)):
            notes.append(
                f"{group.name} has {outputs:,} outputs and {bench.data.name} has {len(names):,} "
                "classes, which are taken as its first outputs. Name them all with --class-names."
            )
            warn(notes[-1])
    return notes


def _chance_warnings(bench: Bench) -> list[str]:
    """Chance is what guessing scores: always the commonest class, or for one class any output."""
    if bench.is_right is None:
        return []
    commonest = np.bincount(bench.data.known_labels).max() / len(bench.data)
    notes = []
    for group, seeds in bench.by_group():
        chance = commonest if commonest < 1 else 1 / bench.clean[seeds.start].shape[1]
        accuracy = bench.is_right[seeds].mean()
        if accuracy - chance < _LEAST_GAIN_OVER_CHANCE * (1 - chance):
            causes = (
                "Train it longer, and check that this is its kind of data."
                if group.seeds[0].card.source
                else "Check its input range (--input-range 0 255, say), its normalisation "
                "(--mean, --std, --bgr) and the order of its classes (--class-names)."
            )
            notes.append(
                f"The accuracy of {group.name}, {accuracy:.1%}, is at or near chance "
                f"({chance:.1%}), so its figures say little. {causes}"
            )
            warn(notes[-1])
    return notes


def _no_shared_image(bench: Bench) -> InputError:
    right = (bench.clean_top == bench.data.known_labels).sum(axis=1)
    worst = bench.classifiers[int(right.argmin())].name
    return InputError(
        f"No image is classified correctly by every model, so there is nothing to compare: {worst} "
        f"gets {right.min():,} of {len(bench.data):,} right. Train it longer or leave it out, "
        "check that the labels match, or use more images."
    )

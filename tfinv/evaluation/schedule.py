"""Runs evaluations side by side, until their images, the minutes or the user's patience end."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tfinv.backend import full_float32
from tfinv.clock import Clock
from tfinv.evaluation.evaluation import Evaluation, OnDoubt
from tfinv.interrupts import deferred
from tfinv.progress import Advance, Progress
from tfinv.results.results import Interrupted, Results
from tfinv.spelling import spell

_SECONDS_FOR_THE_REPORT = 3


@dataclass(frozen=True)
class Outcome:
    """The results of each evaluation that finished any image."""

    results: list[Results]
    was_interrupted: bool


def run(evaluation: Evaluation, progress: Progress, on_doubt: OnDoubt) -> Results:
    """Runs one evaluation to its end. Ctrl-C raises `Interrupted`."""
    outcome = run_together([evaluation], progress, on_doubt)
    if outcome.was_interrupted:
        raise Interrupted(outcome.results[0] if outcome.results else Results([]))
    return outcome.results[0]


def run_together(
    evaluations: Sequence[Evaluation],
    progress: Progress,
    on_doubt: OnDoubt = "no verdict",
    clock: Clock | None = None,
    wants_all: bool = False,
) -> Outcome:
    """However it ends, models of the same images have figures over the same ones of them.

    With `wants_all`, an evaluation that is cut short gives no results.
    """
    was_interrupted = True
    with suppress(KeyboardInterrupt), full_float32():
        for evaluation in evaluations:
            evaluation.start(progress, on_doubt, _seconds_left(clock) / len(evaluations))
        with progress.task("Measuring", sum(each.most_passes for each in evaluations)) as advance:
            _measure_rounds(evaluations, clock, advance)
            while due := [each for each in evaluations if _is_ready_for_its_map(each, clock)]:
                due[0].measure_map(advance)
                _measure_rounds(evaluations, clock, advance)  # it may have shown an engine wrong
        was_interrupted = False
    results = []
    try:
        with deferred():
            for evaluation in filter(lambda each: each.finished, evaluations):
                if wants_all and (not evaluation.is_whole or evaluation.lacks_map):
                    continue
                count = _common_count(evaluation, evaluations)
                results.append(evaluation.results(count))
                record = results[-1].record
                if count < (planned := len(evaluation.plan.order)):
                    record.out_of_time = not was_interrupted
                    record.add_notes([ending := _end_in_words(count, planned, was_interrupted)])
                    progress.say(ending)
                if evaluation.lacks_map:
                    what = "sensitivity map" if evaluation.plan.classifies else "sweep of shifts"
                    record.add_notes([f"There was no time for the {what}."])
    except KeyboardInterrupt:
        was_interrupted = True
    return Outcome(results, was_interrupted)


def _measure_rounds(
    evaluations: Sequence[Evaluation], clock: Clock | None, advance: Advance
) -> None:
    """The one that is furthest behind goes next. Each gets a round, however late it is."""
    while waiting := [each for each in evaluations if not each.is_whole]:
        behind = min(waiting, key=lambda each: each.finished / len(each.plan.order))
        most_images = len(behind.plan.order)
        if clock and (pace := sum(each.seconds_an_image for each in waiting)):
            most_images = math.floor(_seconds_left(clock) / pace)
        if most_images < 1 and behind.finished:
            return
        status = f"{behind.finished:,} of {len(behind.plan.order):,} images"
        behind.measure_round(_with_status(advance, status), max(most_images, 1))


def _with_status(advance: Advance, status: str) -> Advance:
    return lambda amount, _: advance(amount, status)


def _is_ready_for_its_map(evaluation: Evaluation, clock: Clock | None) -> bool:
    pace = sum(choice.float32_pace or 0 for choice in evaluation.engines)
    has_time = evaluation.plan.map_passes * pace < _seconds_left(clock)
    return evaluation.lacks_map and evaluation.is_whole and has_time


def _seconds_left(clock: Clock | None) -> float:
    if clock is None:
        return math.inf
    return max(clock.left - min(_SECONDS_FOR_THE_REPORT, clock.total / 10), 0)


def _common_count(evaluation: Evaluation, evaluations: Sequence[Evaluation]) -> int:
    alike = (each for each in evaluations if len(each.plan.order) == len(evaluation.plan.order))
    return min(each.finished for each in alike if each.finished)


def _end_in_words(count: int, planned: int, was_interrupted: bool) -> str:
    cause = "An interruption" if was_interrupted else spell("minutes")
    return (
        f"{cause} ended the measurement after {count:,} of {planned:,} images, so the intervals "
        "are wider."
    )

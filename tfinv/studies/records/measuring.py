"""Measures a trained run, and makes its record."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfinv.backend import processor
from tfinv.clock import Clock, OutOfTimeError, now
from tfinv.data.splits import sample_positions
from tfinv.errors import TfinvWarning
from tfinv.evaluation.evaluation import Evaluation
from tfinv.evaluation.schedule import run_together
from tfinv.loading.groups import Groups, find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.comparison import Comparison
from tfinv.matching.test_set import with_margin
from tfinv.progress import Progress
from tfinv.results.metrics import METRICS
from tfinv.results.per_image import Array
from tfinv.results.results import Results, is_picture
from tfinv.results.step_values import StepValues, compact
from tfinv.runs.run import Run, training_seconds
from tfinv.studies.jobs import Measurement
from tfinv.studies.records.protocol import RunProtocol
from tfinv.studies.records.record import (
    Measuring,
    RecordedStep,
    RecordHeader,
    RunRecord,
    Training,
    step_array,
)
from tfinv.versions import library_versions


def measure(
    folder: Path, name: str, measurement: Measurement, progress: Progress, clock: Clock | None
) -> RunRecord:
    """`name` is what its warnings call the run.

    Raises:
        OutOfTimeError: If the clock runs out first.
    """
    started, run, protocol = now(), Run.read(folder), measurement.protocol
    assert run.outcome
    groups = find_groups({name: folder}, InputSpec())
    test = measurement.test
    model = groups[name][0].load().fitted_to(test.images, test.name, len(test.class_names))
    comparison = Comparison.of_one(model, test, name)
    evaluation, results = _evaluated(comparison, protocol, progress, clock)
    arrays = {
        kind: array
        for kind, array in _by_kind(results).items()
        if kind.startswith("sensitivity") or is_picture(f"{kind}/")
    }
    layer_rows = [row for row in results.figures if row.layer]
    of_digits = protocol.gti and set(run.class_names) <= set("0123456789")
    if protocol.gti:
        arrays |= _by_kind(_gti(groups if of_digits else comparison, progress))
    if protocol.inspect:
        inspected = _inspected(comparison)
        arrays |= _by_kind(inspected)
        profiled = {row.metric for row in layer_rows}
        layer_rows += [row for row in inspected.figures if row.metric not in profiled]
        results.record.add_notes(inspected.record.notes)
    steps = [_kept(step, protocol) for step in evaluation.steps]
    header = RecordHeader(
        settings=measurement.settings,
        protocol=protocol.as_recorded(),
        data=measurement.data,
        training=Training(
            run.outcome, run.settings.recipe.precision, training_seconds(folder), run.versions
        ),
        measuring=Measuring(processor("model name"), round(now() - started, 1), library_versions()),
        canvas=model.preprocessing.canvas,
        output=model.output,
        class_names=test.class_names or run.class_names,
        steps=[
            RecordedStep(step.transform, step.range, step.role, {**step.columns}, [*step.values])
            for step in steps
        ],
        layer_rows=layer_rows,
        gti_of_digits=of_digits,
        doubt=results.record.doubts.get(name),
        notes=results.record.notes,
    )
    return RunRecord(header, arrays | dict(_arrays_of(steps)))


def _evaluated(
    comparison: Comparison, protocol: RunProtocol, progress: Progress, clock: Clock | None
) -> tuple[Evaluation, Results]:
    test, (model,) = comparison.data, comparison.models
    if test.decoder and (margin := protocol.crop_margin(comparison.canvas)):
        larger = test.decoded_as(with_margin(model.file_form(), test.images, margin), progress)
        comparison = replace(comparison, images=[larger.images])
    evaluation = Evaluation(comparison, protocol.fitted_to(comparison)[0])
    outcome = run_together([evaluation], progress, clock=clock, wants_all=True)
    if outcome.was_interrupted:
        raise KeyboardInterrupt
    if not outcome.results:
        raise OutOfTimeError
    return evaluation, outcome.results[0]


def _gti(subject: Groups | Comparison, progress: Progress) -> Results:
    """Of other data it takes each class's first image, since every run must get the same."""
    from tfinv.evaluation.measures.gti import gti_of_data, gti_of_digits

    with warnings.catch_warnings(action="ignore", category=TfinvWarning):  # given for all seeds
        if not isinstance(subject, Comparison):
            return gti_of_digits(subject, progress)
        firsts = np.unique(subject.data.known_labels, return_index=True)[1]
        return gti_of_data(subject.take(np.sort(firsts)), progress)


def _inspected(comparison: Comparison) -> Results:
    from tfinv.api.options import InspectOptions
    from tfinv.evaluation.inspection.inspecting import inspect_models
    from tfinv.evaluation.inspection.theory import MOST_IMAGES

    sample = comparison.take(sample_positions(len(comparison.data), MOST_IMAGES))
    return inspect_models(sample, InspectOptions().rotate)


def _by_kind(results: Results) -> dict[str, Array]:
    return {name.partition("/")[0]: array for name, array in results.arrays.items()}


def _kept(step: StepValues, protocol: RunProtocol) -> StepValues:
    values = {name: each for name, each in step.values.items() if protocol.keeps(name)}
    return replace(step, values=values)


def _arrays_of(steps: Sequence[StepValues]) -> Iterator[tuple[str, Array]]:
    """The first step is that of the untransformed images, and has them all."""
    everyone = steps[0].cohort
    if everyone.classes is not None:
        yield "classes", everyone.classes.astype(np.min_scalar_type(everyone.classes.max()))
    if everyone.image_groups is not None:  # as numbers, since a name may be a patient's
        yield "groups", np.unique(everyone.image_groups, return_inverse=True)[1]
    for number, step in enumerate(steps):
        for metric, (values,) in step.values.items():
            yield step_array(number, metric), compact(METRICS[metric], values)
        if step.cohort.positions is not None:
            is_drawn = np.isin(np.arange(len(everyone.is_shared)), step.cohort.positions)
            yield step_array(number, "is_drawn"), is_drawn

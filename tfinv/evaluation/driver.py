"""The driver of a measurement: it loads the models and their images, and runs a protocol on them.

`set_up` does all that can fail on bad input, for every model, before `measure` spends any time.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from tfinv.backend import prefer_onednn
from tfinv.clock import Clock
from tfinv.data.dataset import Data, Dataset
from tfinv.data.grouping import GroupBy
from tfinv.errors import TfinvWarning
from tfinv.evaluation.baseline import Baseline
from tfinv.evaluation.evaluation import Evaluation
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.schedule import run_together
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.evaluation.thumbnails import add_thumbnails
from tfinv.evaluation.versions import add_disagreements
from tfinv.loading.groups import Groups, members
from tfinv.matching.comparison import Comparison
from tfinv.matching.test_set import choose_source, match
from tfinv.progress import SILENT, Progress
from tfinv.results import checks
from tfinv.results.record import AuditSetup, Record, Resizing
from tfinv.results.requirements import Requirement
from tfinv.results.results import Interrupted, Results, finishing
from tfinv.results.row import distinct
from tfinv.versions import library_versions


@dataclass(frozen=True)
class Part:
    """Models that are measured together, ready to run.

    Attributes:
        choices: What was chosen for their images, and why, in words.
        resizing: How each model's images were resized, if other resizers matter to the report.
        setup: In an audit, which has a part for each model: what a later one needs to repeat it.
    """

    groups: Groups
    dataset: Dataset
    evaluation: Evaluation
    choices: str
    resizing: dict[str, Resizing]
    setup: AuditSetup | None


def set_up(
    protocol: Protocol,
    groups: Groups,
    data: Data | None,
    progress: Progress,
    skip_bad_files: bool = False,
    group_by: GroupBy | None = None,
    requirements: Sequence[Requirement] = (),
    baseline: Baseline | None = None,
) -> list[Part]:
    """Loads the models, reads their test images, and fits the protocol to those.

    With no `data`, the models are measured on the test split of what they were trained on.
    """
    prefer_onednn()
    one_by_one = [{name: seeds} for name, seeds in groups.items()]
    together = one_by_one if protocol.is_repeatable else [groups]
    shared = None if data is None else Dataset.parse(data, skip_bad_files)
    datasets = [choose_source(models, shared, skip_bad_files, group_by) for models in together]
    return [
        _part(protocol, models, dataset, progress, requirements, baseline)
        for models, dataset in zip(together, datasets, strict=True)
    ]


def measure(parts: Sequence[Part], progress: Progress, clock: Clock | None = None) -> Results:
    """Runs the parts and joins their results, which `clock` may cut short.

    Ctrl-C raises `Interrupted`, with the results for the images so far.
    """
    for choices in filter(None, (part.choices for part in parts)):
        progress.say(choices)
    outcome = run_together([part.evaluation for part in parts], progress, clock=clock)
    results = _joined(outcome.results, parts)
    measured = distinct(results.figures, "model")
    setups = {name: setup for name, setup in results.record.audit.items() if name in measured}
    with finishing(results):
        for images in dict.fromkeys(setup.images for setup in setups.values()):
            alike = [results.of_model(name) for name in setups if setups[name].images == images]
            results.figures += checks.differences(alike)
        if setups:
            scorers = {
                name: p.evaluation.scorer
                for p in parts
                if p.evaluation.finished
                for name in p.groups
            }
            add_disagreements(results, {} if outcome.was_interrupted else scorers)
    if outcome.was_interrupted:
        add_thumbnails(results, [part.evaluation for part in parts])
        raise Interrupted(results)
    return results


def record_origin(record: Record, groups: Groups, data: str) -> None:
    """Notes the measured data, where the models come from, and the libraries' versions."""
    trained_on = (model.card.data_name for model in members(groups))
    record.data = data
    record.trained_on = list(dict.fromkeys(filter(None, trained_on)))
    record.versions = library_versions()
    revisions = {name: seeds[0].card.revision for name, seeds in groups.items()}
    record.revisions = {name: revision for name, revision in revisions.items() if revision}


def _resizing_of(comparison: Comparison, protocol: Protocol) -> dict[str, Resizing]:
    """Takes a protocol that is not fitted yet, and so may still have resizers that it will drop."""
    if not protocol.has("resizer"):
        return {}
    left_out = protocol.why_no_resizers(comparison) or ""
    forms = Scorer(comparison).forms
    resizing = {}
    for group in comparison.groups:
        card, given = group.seeds[0].card, group.seeds[0].input_spec
        came_resized = bool(card.source and not card.source.resizes)  # as arrays do
        resizing[group.name] = Resizing(
            forms[group.index.start],
            is_assumed=card.is_resizing_assumed or came_resized,
            is_stretch_assumed=bool(given.resized_by and not given.resize),
            left_out=left_out,
        )
    return resizing


def _part(
    protocol: Protocol,
    groups: Groups,
    dataset: Dataset,
    progress: Progress,
    requirements: Sequence[Requirement],
    baseline: Baseline | None,
) -> Part:
    name = next(iter(groups))
    keep_copies = False
    if baseline:
        earlier = baseline.setup_of(name)
        protocol = baseline.protocol.repeating(earlier.choices)
        keep_copies = earlier.keep_copies
    for requirement in requirements:
        requirement.require_among(protocol.figures())

    def matched(protocol: Protocol, progress: Progress) -> Comparison:
        return match(
            groups,
            dataset,
            protocol.image_count,
            progress,
            protocol.crop_margin,
            ignore_labels=protocol.ignore_labels,
            by_class=protocol.balances_classes,
            keep_copies=keep_copies,
        )

    comparison = matched(protocol, progress)
    protocol = protocol.for_task(comparison.task)
    if len(comparison.data) > (protocol.image_count or math.inf):
        progress.say(f"It gives {comparison.task.name}, so {protocol.image_count} images will do.")
        with warnings.catch_warnings(action="ignore", category=TfinvWarning):  # given just now
            comparison = matched(protocol, SILENT)
    protocol = protocol.for_requirements(requirements)
    resizing = _resizing_of(comparison, protocol)
    protocol, choices = protocol.fitted_to(comparison)
    has_labels = comparison.labels_of(0) is not None
    model = comparison.models[0]
    planned = protocol.figures(comparison.canvas, model.task)
    for requirement in requirements:
        requirement.require_among(planned, has_labels)
    given = model.input_spec.filled_from(groups[name][0].input_spec)
    setup = None
    if protocol.is_repeatable:
        images = dataset.hash_of(comparison.data)
        # A model that records its own preprocessing ignores the options.
        named = (
            given.resize if given.resize == model.preprocessing.resize else None,
            model.input_spec.resized_by,
        )
        setup = AuditSetup(protocol.choices(), images, keep_copies, *named)
    if baseline and setup:
        baseline.require_same_resizing(name, given, model.preprocessing.form)
        baseline.require_same(name, setup)
        choices = f"The choices are the baseline's. {choices}"
    evaluation = Evaluation(comparison, protocol)
    if baseline:
        evaluation.replay(baseline.results, baseline.counterparts[name])
    return Part(groups, dataset, evaluation, choices, resizing, setup)


def _joined(finished: Sequence[Results], parts: Sequence[Part]) -> Results:
    setups = {name: part.setup for part in parts for name in part.groups if part.setup}
    record = Record(
        "audit" if setups else "evaluation",
        choices=list(dict.fromkeys(part.choices for part in parts if part.choices)),
        resizing={name: each for part in parts for name, each in part.resizing.items()},
        audit=setups,
    )
    groups = {name: seeds for part in parts for name, seeds in part.groups.items()}
    data_names = dict.fromkeys(part.evaluation.comparison.data.name for part in parts)
    record_origin(record, groups, ", ".join(data_names))
    results = Results([], {}, record)
    for each in finished:
        results.figures += each.figures
        results.arrays |= each.arrays
        record.passes += each.record.passes
        record.engines |= each.record.engines
        record.out_of_time |= each.record.out_of_time
        record.doubts |= each.record.doubts
        record.classes |= each.record.classes
        record.weak_classes |= each.record.weak_classes
        record.add_notes(each.record.notes)
    return results

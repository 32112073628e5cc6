"""What comes before a repair: load the model, look at the data, and share out the minutes."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from tfinv.clock import now
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet, labels_or_zeros
from tfinv.engines.choosing import EngineChoice, choose_engine
from tfinv.errors import InputError, TfinvWarning
from tfinv.loading.adapters.table import any_savable_model
from tfinv.loading.drop_in.interface import DropIn
from tfinv.loading.finding import find
from tfinv.loading.model import Model
from tfinv.matching.comparison import Comparison
from tfinv.preflight.checking import describe
from tfinv.repair.budget import RepairBudget, Stopwatch
from tfinv.repair.job import RepairJob
from tfinv.repair.proof import Proof, verdict_of
from tfinv.repair.remedies import REMEDIES
from tfinv.repair.remedies.context import ModelTraits, RepairContext, Targets
from tfinv.repair.remedies.remedy import Remedy, Stage
from tfinv.repair.request import ProofProtocol
from tfinv.repair.splits import RepairSplits, read_split
from tfinv.results.record import BEFORE
from tfinv.results.repair_words import repair_words
from tfinv.results.results import Results
from tfinv.results.row import distinct
from tfinv.runs.card import Card
from tfinv.spelling import spell
from tfinv.tasks.classification import Classification
from tfinv.tasks.table import task_named
from tfinv.tasks.task import Task

_IMAGES_FOR_A_FIRST_LOOK = 64
_MOST_IMAGES_OF_A_DATASET = 20_000


@dataclass(frozen=True)
class Prepared:
    """A repair that is ready to start.

    Attributes:
        model: The user's model, as an audit runs it.
        engine: The same on its fastest engine.
        original: The copy of it that remedies get, with the card that a repair of it will have.
        why_no_wrappers: As in `ModelTraits`.
    """

    job: RepairJob
    dataset: Dataset
    model: Model
    engine: EngineChoice
    original: Model
    why_no_wrappers: str | None
    protocol: ProofProtocol
    budget: RepairBudget
    splits: RepairSplits
    stopwatch: Stopwatch

    def context(self, audit: Results) -> RepairContext:
        """Without labels, the original's `audit` tells which classes the images show."""
        training = self.splits.training
        shown = _shown_classes(self.original, audit)
        traits = ModelTraits.of(self.original, self.protocol, training.images, self.job.limits)
        return RepairContext(
            original=self.original,
            traits=replace(traits, why_no_wrappers=self.why_no_wrappers),
            protocol=self.protocol,
            limits=self.job.limits,
            training=training,
            validation=self.splits.validation,
            targets=Targets(self.original, training),
            shown_classes=shown if training.labels is None else np.unique(training.labels).tolist(),
            stopwatch=self.stopwatch,
            clock=self.job.clock,
            progress=self.job.progress,
        )


def prepare(job: RepairJob, dataset: Dataset) -> Prepared:
    """Looks at a few images and times the model, to learn how many the minutes allow."""
    if stated := job.model.input_spec.task:
        _require_repairable(job.model.name, task_named(stated))
    protocol = job.protocol.for_requirements(job.requirements)
    model, look, decoding = _first_look(job, dataset, protocol)
    task = model.task
    _require_repairable(model.name, type(task))
    protocol = protocol.for_task(task)
    job = replace(job, limits=job.limits.for_task(task, protocol))
    job.progress.say(describe(model))
    if task.name in ("tags", "masks"):  # so that the repair's file is read as it was proved
        model = replace(model, card=replace(model.card, threshold=task.frame.threshold))
    original = model.copy()
    stopwatch = Stopwatch.of(model, look)
    canvas = model.preprocessing.canvas
    has_labels = Comparison.of_one(model, look).labels_of(0) is not None
    _require_possible(job, protocol, task, has_labels)
    traits = ModelTraits.of(original, protocol, look.images, job.limits)
    if job.out:
        traits = replace(traits, why_no_wrappers=_why_no_wrappers(original, stopwatch))
    usable = [remedy for remedy in job.remedies if not _obstacle(job, remedy, traits)]

    (pace,) = stopwatch.seconds_a_pass(original)
    cost, trains = _expectation(traits, look)
    size = math.prod(original.map_layout.shape) if original.map_layout else 1
    budget = RepairBudget(
        protocol, canvas, job.clock.left, pace, decoding, cost, trains, task, size
    )
    needs_tuning = bool(usable) and all(remedy.changes_weights for remedy in usable)
    engine = choose_engine(model, look.images, budget.passes_of_the_test, protocol)
    budget = budget.on_engine(engine, job.clock.left)
    budget.require_enough(job.limits.minutes, needs_tuning)

    splits = RepairSplits.read(find(model), dataset, budget, look)
    protocol = protocol.model_copy(update={"searched_images": budget.searched_images})
    protocol, choices = protocol.fitted_to(Comparison.of_one(model, splits.test))
    job.progress.say(choices)
    quality = repair_words(task.name, has_labels).quality
    job.progress.say(
        f"Learning from {len(splits.training):,} images, choosing on {len(splits.validation):,} "
        f"and testing on {len(splits.test):,}. The limit on the loss of {quality}, in points, is "
        f"{job.limits.max_accuracy_loss:g}. Ctrl-C keeps the best so far."
    )
    card = _card(original, splits, dataset)
    original = replace(original, card=card, engine=engine.in_float32.engine)
    why = traits.why_no_wrappers
    return Prepared(job, dataset, model, engine, original, why, protocol, budget, splits, stopwatch)


def _require_repairable(name: str, task: type[Task]) -> None:
    if not task.is_repairable:
        raise InputError(
            f"{name} gives {task.name}, which are only measured: no remedy is known to make such a "
            "model invariant. An audit shows where it is fragile."
        )


def is_needless(prepared: Prepared, audit: Results) -> bool:
    """Tells whether the original's audit leaves nothing to repair.

    One who names a remedy, or a threshold that the model misses, wants more than stable.
    """
    job = prepared.job
    verdict = verdict_of(audit)
    checks = audit.checks([requirement.text for requirement in job.requirements])
    is_enough = all(check.passed for check in checks)
    if verdict.word != "stable" or job.are_remedies_named or not is_enough:
        return False
    if verdict.is_sure:
        return True
    # The test may be a part of an audit's images, and the two must not contradict each other.
    protocol = prepared.protocol
    limit = protocol.audited_images
    model = find(prepared.model)
    whole = read_split(model, prepared.dataset, protocol, "test", limit, whole=None).data
    if len(whole) == len(prepared.splits.test):
        return True
    whole_audit = Proof(prepared.engine, whole, protocol, job.progress).before
    return verdict_of(whole_audit).word == "stable"


def _shown_classes(original: Model, audit: Results) -> list[int]:
    """A tag, or a class of masks, is shown if the audit has a row of it."""
    if coverage := audit.record.classes.get(BEFORE):
        return coverage.shown
    shown = set(distinct(audit.figures, "class_name"))
    return [n for n in range(original.class_count) if original.task.part_name(n) in shown]


def _why_no_wrappers(original: Model, stopwatch: Stopwatch) -> str | None:
    """Refuses at once a model of which no repair could be saved."""
    reason = original.why_unsavable
    if not reason:
        reason = original.adapter.why_no_wrappers(DropIn.of(original, stopwatch.canvases))
        if not (reason and original.why_untrainable):
            return reason and f"it could not be saved, as {reason}"
    raise InputError(
        f"A repair of {original.name} cannot be saved, as {reason}. Give {any_savable_model()}. In "
        "Python, `tfinv.fix` with no folder repairs any model, and returns it as an object."
    )


def _expectation(traits: ModelTraits, look: ImageSet) -> tuple[float, bool]:
    """Returns the cost of the repaired model, and whether it will be trained.

    It goes by the whole table, so that naming a remedy changes no test image.
    """
    usable = [remedy for remedy in REMEDIES.values() if not remedy.obstacle(traits)]
    exact = {name for remedy in usable for name in remedy.exact_transforms(traits)}
    shown = np.count_nonzero(look.class_counts or np.bincount(labels_or_zeros(look.labels, 1)))
    trains = (
        any(remedy.trains for remedy in usable)
        and any(transform.name not in exact for transform in traits.ranges.asked)
        and (
            not traits.classifies
            or traits.model.class_count <= (shown if look.labels is not None else len(look))
        )
    )
    counted = (each for each in usable if not (trains and each.stage is Stage.OUTERMOST))
    return max((remedy.expected_passes(traits) for remedy in counted), default=1), bool(trains)


def _first_look(
    job: RepairJob, dataset: Dataset, protocol: ProofProtocol
) -> tuple[Model, ImageSet, float]:
    """Returns the fitted model, some training images, and the seconds that reading one took."""
    # A dataset is read once, so its first reading must take all that the repair will use.
    limit = _MOST_IMAGES_OF_A_DATASET if dataset.is_in_memory else _IMAGES_FOR_A_FIRST_LOOK
    comparison = read_split(job.model, dataset, protocol, "train", limit, progress=job.progress)
    (model,) = comparison.models
    started = now()
    if dataset.has_files:
        with warnings.catch_warnings(action="ignore", category=TfinvWarning):  # given just now
            read_split(find(model), dataset, protocol, "train", limit)
    look = comparison.data.sample(_IMAGES_FOR_A_FIRST_LOOK)
    return model, look, (now() - started) / len(look)


def _obstacle(job: RepairJob, remedy: Remedy, traits: ModelTraits) -> str | None:
    reason = remedy.obstacle(traits)
    if reason and job.are_remedies_named:
        raise InputError(f"{spell('remedy', remedy.name)} does not apply, as {reason}.")
    return reason


def _require_possible(
    job: RepairJob, protocol: ProofProtocol, task: Task, has_labels: bool
) -> None:
    canvas = task.frame.canvas
    if protocol.joint and not isinstance(task, Classification):
        raise InputError(f"{spell('joint')} is for classifiers, and not for {task.name}.")
    if protocol.has("turns") and canvas[0] != canvas[1]:
        raise InputError(
            f"A quarter turn cuts the ends off a canvas of {canvas[0]}x{canvas[1]}. Leave out "
            f"{spell('turns')}, or give a square {spell('image_size')}."
        )
    for requirement in job.requirements:
        requirement.require_among(protocol.figures(canvas, task), has_labels)


def _card(original: Model, splits: RepairSplits, dataset: Dataset) -> Card:
    """The repaired model reads files like the original, and remembers the data of its repair."""
    classes = original.class_count
    test = splits.test
    names = test.class_names if len(test.class_names) == classes else map(str, range(classes))
    is_classifier = isinstance(original.task, Classification)
    return replace(
        original.card,
        class_names=original.card.class_names or (tuple(names) if is_classifier else None),
        source=dataset,
        data_name=test.name,
        sample_hashes=splits.training.sample_hashes,
        preset=None,
        configuration=None,
        seed=None,
        test_accuracy=None,
    )

"""What comes before a repair: load the model, look at the data, and share out the minutes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tfinv.data.dataset import Dataset
from tfinv.data.edges import fitting_edge
from tfinv.data.image_set import ImageSet
from tfinv.errors import InputError, TfinvWarning
from tfinv.loading.groups import LazyModel, find
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.model import Model
from tfinv.matching.comparison import Comparison
from tfinv.matching.test_set import match
from tfinv.preflight.checking import describe
from tfinv.progress import SILENT, Progress
from tfinv.repair.budget import Budget
from tfinv.repair.clock import Clock, now
from tfinv.repair.original import Original
from tfinv.repair.remedy import Remedy, Situation
from tfinv.repair.request import Limits, RepairPlan
from tfinv.repair.splits import Splits
from tfinv.repair.views import Symmetries
from tfinv.results.requirements import Requirement
from tfinv.runs.card import Card
from tfinv.spelling import spell

_IMAGES_FOR_A_FIRST_LOOK = 64
_MOST_IMAGES_OF_A_DATASET = 20_000


@dataclass(frozen=True)
class Job:
    """What `tfinv.fix` was asked. `given` holds the options of `RepairPlan` that were named."""

    model: LazyModel
    source: Dataset
    given: Mapping[str, object]
    limits: Limits
    remedies: Sequence[Remedy]
    are_remedies_named: bool
    requirements: Sequence[Requirement]
    must_be_saved: bool
    clock: Clock
    progress: Progress


@dataclass(frozen=True)
class Prepared:
    """`classifier` is the user's model as an audit runs it, and `original` as remedies take it."""

    classifier: Model
    original: Original
    plan: RepairPlan
    budget: Budget
    splits: Splits


def prepare(job: Job) -> Prepared:
    """Looks at a few images and times the model, to learn how many the minutes allow."""
    classifier, look, decoding = _first_look(job)
    job.progress.say(describe(classifier))
    original = Original.of(classifier, look)
    if original.why_opaque and job.must_be_saved:
        raise InputError(
            f"A repair of {original.name} cannot be saved, as {original.why_opaque}. Give a "
            "Keras model. In Python, `tfinv.fix` with no folder repairs any model by its views."
        )
    canvas, plan = classifier.preprocessing.canvas, RepairPlan.choose(job.given)
    _require_possible(job, plan, canvas, has_labels=look.labels is not None)
    situation = Situation.of(plan, look.images, original.model, original.why_opaque, job.limits)
    usable = [remedy for remedy in job.remedies if not _obstacle(job, remedy, situation)]

    (pace,) = original.seconds_a_pass(original.model)
    views = Symmetries.affordable(plan, job.limits.max_cost).views
    budget = Budget(plan, canvas, job.clock.left, pace, decoding, views)
    needs_tuning = all(remedy.changes_weights for remedy in usable)
    budget.require_enough(job.limits.minutes, needs_tuning and bool(usable))

    splits = Splits.read(find(classifier, InputSpec()), job.source, budget, look)
    edge, reason = fitting_edge(splits.test.images, classifier.preprocessing.pad)
    plan = RepairPlan.choose(job.given, edge=edge, searched_images=budget.searched_images)
    job.progress.say(f"{'' if 'edge' in job.given else reason} {plan.describe(canvas)}".strip())
    job.progress.say(
        f"Training on {len(splits.training):,} images, choosing on {len(splits.validation):,} and "
        f"testing on {len(splits.test):,}. The limit on the loss of accuracy, in points, is "
        f"{job.limits.max_accuracy_loss:g}. Ctrl-C keeps the best so far."
    )
    card = _card(original, splits, job.source)
    return Prepared(classifier, replace(original, card=card), plan, budget, splits)


def _first_look(job: Job) -> tuple[Model, ImageSet, float]:
    """Returns the fitted model, some training images, and the seconds that reading one took."""
    # A dataset is read once, so its first reading must take all that the repair will use.
    limit = _MOST_IMAGES_OF_A_DATASET if job.source.kind == "memory" else _IMAGES_FOR_A_FIRST_LOOK

    def read(model: LazyModel, progress: Progress) -> Comparison:
        return match(
            {model.name: [model]},
            job.source,
            limit,
            progress,
            ignore_labels=bool(job.given.get("ignore_labels")),
            split="train",
            whole=False,
        )

    comparison = read(job.model, job.progress)
    (classifier,), started = comparison.classifiers, now()
    if job.source.has_files:
        with warnings.catch_warnings(action="ignore", category=TfinvWarning):  # given just now
            read(find(classifier, InputSpec()), SILENT)
    look = comparison.data.sample(_IMAGES_FOR_A_FIRST_LOOK)
    return classifier, look, (now() - started) / len(look)


def _obstacle(job: Job, remedy: Remedy, situation: Situation) -> str | None:
    reason = remedy.obstacle(situation)
    if reason and job.are_remedies_named:
        raise InputError(f"{spell('remedy', remedy.name)} does not apply, as {reason}.")
    return reason


def _require_possible(
    job: Job, plan: RepairPlan, canvas: tuple[int, int], has_labels: bool
) -> None:
    if plan.turns and canvas[0] != canvas[1]:
        raise InputError(
            f"A quarter turn cuts the ends off a canvas of {canvas[0]}x{canvas[1]}. Leave out "
            f"{spell('turns')}, or give a square {spell('image_size')}."
        )
    for requirement in job.requirements:
        requirement.require_among(plan.figures(canvas), has_labels)


def _card(original: Original, splits: Splits, source: Dataset) -> Card:
    """The repaired model reads files like the original, and remembers the data of its repair."""
    classes, test = original.classes, splits.test
    names = test.class_names if len(test.class_names) == classes else map(str, range(classes))
    return replace(
        original.card,
        class_names=original.card.class_names or tuple(names),
        source=source,
        data_name=test.name,
        marks=splits.training.marks,
        **dict.fromkeys(("preset", "configuration", "seed", "test_accuracy")),
    )

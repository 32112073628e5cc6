"""A whole repair: load, split, audit, search, and audit again."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

from tfinv.classifiers.classifier import Classifier
from tfinv.classifiers.comparison import Comparison
from tfinv.classifiers.groups import LazyModel, find
from tfinv.classifiers.input_spec import InputSpec
from tfinv.classifiers.matching_data import match
from tfinv.data.edges import fitting_edge
from tfinv.data.image_set import ImageSet
from tfinv.data.sources import Source
from tfinv.errors import InputError, TfinvWarning, warn
from tfinv.progress import SILENT, Progress
from tfinv.repair.budget import Budget
from tfinv.repair.clock import Clock, now
from tfinv.repair.original import Original
from tfinv.repair.proof import Proof
from tfinv.repair.ranking import Ranking
from tfinv.repair.remedy import Case, Remedy, in_words
from tfinv.repair.request import Limits, RepairPlan
from tfinv.repair.search import Search
from tfinv.repair.splits import Splits
from tfinv.repair.targets import Targets
from tfinv.repair.validation import Validation
from tfinv.repair.views import Symmetries
from tfinv.results import checks
from tfinv.results.attempts import AFTER, BEFORE, RepairRecord
from tfinv.results.requirements import Requirement
from tfinv.results.results import Results
from tfinv.results.row import select
from tfinv.runs.card import Card

_IMAGES_FOR_A_FIRST_LOOK = 64
_SIGN_OF_MEMORISED_IMAGES = 0.05  # by how much more accurate it is on validation than on test


@dataclass(frozen=True)
class Repair(Classifier):
    """A repaired model, which `load`, `audit` and `export` take. `tfinv.fix` returns one.

    Attributes:
        remedies: The names of those that were kept. With none, this is the model as it was.
        results: The audits before and after, and in `about["repair"]` all that was tried.
        splits: The names of the images that were trained on, chosen on and tested on.
        path: Its run folder, if it was saved.
    """

    remedies: tuple[str, ...] = ()
    results: Results = field(default_factory=lambda: Results([]))
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    path: Path | None = None


@dataclass(frozen=True)
class Job:
    """What `tfinv.fix` was asked. `given` holds the options of `RepairPlan` that were named."""

    model: LazyModel
    source: Source
    given: Mapping[str, object]
    limits: Limits
    remedies: Sequence[Remedy]
    are_remedies_named: bool
    requirements: Sequence[Requirement]
    must_be_saved: bool
    clock: Clock
    progress: Progress

    def run(self) -> Repair:
        original, plan, splits = self._prepare()
        before = original.classifier(original.model, BEFORE)
        targets = Targets(before, splits.training, original.classes)
        case = Case(
            original, plan, self.limits, splits.training, targets, self.clock, self.progress
        )
        validation = Validation(before, splits.validation, plan, self.progress)
        ranking = Ranking(case, validation)
        usable = self._usable_remedies(ranking)
        proof = Proof(original.classifier(original.model, BEFORE), splits.test, plan, self.progress)
        self.progress.say(
            f"The original: {validation.original_flips:.1%} of moved validation images flip."
        )
        if validation.original_flips:
            Search(ranking, usable, proof.seconds_for).run()

        kept = ranking.best.candidate if ranking.best else None
        classifier = original.classifier(kept.model if kept else original.model, AFTER)
        results = self._proved(proof, classifier) if kept else proof.before
        record = RepairRecord(
            model=original.name,
            remedies=tuple(remedy.name for remedy in kept.remedies) if kept else (),
            attempts=ranking.attempts(),
            original_flips=validation.original_flips,
            images={part: len(data) for part, data in vars(splits).items()},
            options=self.limits.model_dump() | plan.choices(),
            seconds=round(self.clock.spent, 1),
            was_interrupted=self.clock.is_stopped,
        )
        results.about |= {"title": f"Repair of {original.name}", "repair": asdict(record)}
        results.about["choices"] = [plan.describe(case.canvas)]
        results.about["notes"] += self._caveats(results, case, validation)
        results.about.pop("passes", None)  # it would count the test's alone
        own = {each.name: getattr(classifier, each.name) for each in fields(classifier)}
        name = f"{original.name}-repaired" if kept else original.name
        repair = Repair(**own, remedies=record.remedies, results=results, splits=splits.names())
        return replace(repair, name=name)

    def _prepare(self) -> tuple[Original, RepairPlan, Splits]:
        """Looks at a few images and times the model, to learn how many the minutes allow."""
        classifier, sample, decoding = self._first_look()
        original = Original.of(classifier, sample)
        if original.why_opaque and self.must_be_saved:
            raise InputError(
                f"A repair of {original.name} cannot be saved, as {original.why_opaque}. Give a "
                "Keras model. In Python, `tfinv.fix` with no folder repairs any model by its views."
            )
        canvas = classifier.preprocessing.canvas
        edge, reason = fitting_edge(sample.images, classifier.preprocessing.pad)
        plan = RepairPlan.choose(self.given, edge=edge)
        self._require_possible(plan, canvas, has_labels=sample.labels is not None)
        (pace,) = original.seconds_a_pass(original.model)
        views = Symmetries.affordable(plan, self.limits.max_cost).views
        budget = Budget(plan, canvas, self.clock.left, pace, decoding, views)
        budget.require_enough(self.limits.minutes)

        splits = Splits.read(find(classifier, InputSpec()), self.source, budget)
        self.progress.say(
            f"{'' if 'edge' in self.given else reason} {plan.describe(canvas)}".strip()
        )
        self.progress.say(
            f"Training on {len(splits.training):,} images, choosing on {len(splits.validation):,} "
            f"and testing on {len(splits.test):,}. Ctrl-C keeps the best so far."
        )
        original = replace(original, card=self._card(original, splits))
        return original, plan.model_copy(update={"searched_images": budget.searched_images}), splits

    def _first_look(self) -> tuple[Classifier, ImageSet, float]:
        """Returns the fitted model, some training images, and the seconds that reading one took."""
        ignore_labels = bool(self.given.get("ignore_labels"))

        def read(model: LazyModel, progress: Progress) -> Comparison:
            return match(
                {model.name: [model]},
                self.source,
                _IMAGES_FOR_A_FIRST_LOOK,
                progress,
                ignore_labels=ignore_labels,
                split="train",
                whole=False,
            )

        comparison = read(self.model, self.progress)
        (classifier,), started = comparison.classifiers, now()
        if self.source.has_files:
            with warnings.catch_warnings(action="ignore", category=TfinvWarning):  # given just now
                read(find(classifier, InputSpec()), SILENT)
        return classifier, comparison.data, (now() - started) / len(comparison.data)

    def _usable_remedies(self, ranking: Ranking) -> list[Remedy]:
        usable = []
        for remedy in self.remedies:
            reason = remedy.obstacle(ranking.case.situation)
            if reason and self.are_remedies_named:
                raise InputError(f"`remedy={remedy.name!r}` does not apply, as {reason}.")
            if not self.are_remedies_named:
                reason = reason or remedy.needless_because(ranking.validation)
            if reason:
                ranking.passed_over[in_words([remedy])] = reason
            else:
                usable.append(remedy)
        return usable

    def _require_possible(
        self, plan: RepairPlan, canvas: tuple[int, int], has_labels: bool
    ) -> None:
        if plan.turns and canvas[0] != canvas[1]:
            raise InputError(
                f"A quarter turn cuts the ends off a canvas of {canvas[0]}x{canvas[1]}. Leave out "
                "`turns`, or give a square `image_size`."
            )
        for requirement in self.requirements:
            requirement.require_among(plan.figures(canvas), has_labels)

    def _card(self, original: Original, splits: Splits) -> Card:
        """The repaired model is fed like the original, and remembers the data of its repair."""
        classes, test = original.classes, splits.test
        names = test.class_names if len(test.class_names) == classes else map(str, range(classes))
        return replace(
            original.card,
            class_names=original.card.class_names or tuple(names),
            source=self.source,
            data_name=test.name,
            marks=splits.training.marks,
            **dict.fromkeys(("preset", "configuration", "seed", "test_accuracy")),
        )

    def _proved(self, proof: Proof, repaired: Classifier) -> Results:
        hint = " Ctrl-C again skips that." if self.clock.is_stopped else ""
        self.progress.say(f"Testing the repaired model.{hint}")
        try:
            results = proof.of(repaired)
        except KeyboardInterrupt:
            self.clock.stop()
            proof.before.about["partial"] = True
            proof.before.about["notes"].append("The repaired model was kept, but not tested.")
            return proof.before
        rows = select(results.table(), model=AFTER)
        verdicts = [
            check for each in self.requirements for check in checks.of_requirement(rows, each)
        ]
        results.about["checks"] = list(map(asdict, verdicts))
        return results

    def _caveats(self, results: Results, case: Case, validation: Validation) -> list[str]:
        notes, untransformed = [], select(results.table(), transform="none")
        for row in select(untransformed, metric="accuracy_difference"):
            if -100 * row.value > self.limits.max_accuracy_loss + 1e-9:
                notes.append(
                    f"On the test images the repair loses {-100 * row.value:.1f} points of "
                    "accuracy, which is beyond the limit that it kept on the validation images."
                )
        for row in select(untransformed, model=BEFORE, metric="accuracy"):
            if (validation.original_accuracy or 0) - row.ci_high > _SIGN_OF_MEMORISED_IMAGES:
                notes.append(
                    f"The original gets {validation.original_accuracy:.0%} of the validation "
                    f"images right and {row.value:.0%} of the test images, so it was probably "
                    "trained on the former. A validation split of new images would choose better."
                )
        if case.training.labels is None:
            notes.append("Without labels, the loss of accuracy is only an estimate.")
        elif not case.targets.are_labels:
            notes.append("The images show only some of the model's classes. No other was tested.")
        return list(map(warn, notes))

"""What to run after a measurement. It reads the table of remedies, so it fits each model."""

import math
import os
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple, cast

from tfinv.data.dataset import Dataset
from tfinv.data.grouping import GIVEN_GROUPS
from tfinv.data.images.spool import Images
from tfinv.evaluation.audit_protocol import PHOTO_RANGES, AuditProtocol
from tfinv.evaluation.protocol import Protocol
from tfinv.files import PathLike
from tfinv.loading.finding import LazyModel
from tfinv.loading.hub.client import HubRepository, is_hub_name
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.model import Model
from tfinv.repair.remedies import REMEDIES
from tfinv.repair.remedies.context import ModelTraits, only_some_classes
from tfinv.results.record import AFTER, Advice, Doubt, RepairRecord
from tfinv.results.verdicts import Verdict, is_fragile
from tfinv.results.wording import done, listed
from tfinv.runs.run import MODEL_FILE
from tfinv.spelling import as_flag, quoted, spell
from tfinv.tasks.boxes import Boxes
from tfinv.transforms.files import Resizers
from tfinv.transforms.ranges import TRANSFORM_OPTIONS
from tfinv.transforms.table import TRANSFORMS, WORDS
from tfinv.transforms.transform import FileTransform, PixelTransform

_IN_MEMORY = object()
_MOST_IMAGES_TO_GATHER = 10_000  # a gain that needs more to show is too small to pursue
_LEEWAY = 1.5  # the test images may show a larger loss than the validation images did
_ON_BOXES = (
    "tfinv only measures boxes, and has no repair for a detector. If you change its training or "
    "its threshold, measure it again on the same images."
)
_ON_RESIZING = (
    "If you can, make production resize as training did, which needs no repair. The report says "
    "how. If not:"
)


class Subject(NamedTuple):
    """A model that was measured, its images, how many of its classes those show, and if evenly.

    Only a classifier has the last three.
    """

    model: Model
    images: Images
    shown_classes: int = 0
    classes: int = 0
    is_uneven: bool = False


class Adviser:
    """Writes commands about one model, with the user's own paths and options.

    Args:
        given: The arguments of the measurement, as the user gave them.
    """

    def __init__(
        self, model: LazyModel, dataset: Dataset | None, given: Mapping[str, object]
    ) -> None:
        self.model = model
        self.dataset = dataset
        self.given = given

    def after_measuring(
        self, verb: str, verdict: Verdict, protocol: Protocol, subject: Subject
    ) -> Advice:
        """`verb` is the command that measured, and `protocol` has the judged transforms."""
        if doubt := verdict.doubt:
            return self._to_settle(verb, doubt)
        if verdict.word == "fragile":
            advice = self._to_repair(protocol, subject, verdict)
            if verdict.weakest[0].transform == Resizers.name:
                return Advice(f"{_ON_RESIZING} {advice.words}", advice.command)
            return advice
        if not verdict.is_sure:
            more = (
                f"To be sure, measure it on more images: raise {spell('limit')}, or add some to "
                "the data."
            )
            return Advice(f"It probably needs no repair. {more}")
        if subject.is_uneven and not isinstance(protocol, AuditProtocol):
            return self.to_run("audit", "A rare class may be fragile all the same, so audit it.")
        if subject.model.keras_model is None or not subject.model.task.classifies:
            return Advice("It needs no repair.")
        return self.to_run("export", "It needs no repair, and can be exported as it is.")

    def to_run(self, verb: str, words: str, **options: object) -> Advice:
        """The command is for the shell or, if it needs what exists only in Python, a call."""
        arguments = self._arguments(verb) | options
        has_list = isinstance(arguments.get("class_names"), list | tuple)
        needs_python = has_list or not _are_calls(arguments.get("transforms", ()))
        if self._path is None or arguments.get("data") is _IN_MEMORY or needs_python:
            return Advice(words, self._call(verb, arguments))
        arguments |= {"out": self._new_run()} if verb == "fix" else {}
        flags = (as_flag(name, value) for name, value in arguments.items())
        return Advice(words, " ".join(["tfinv", verb, quoted(self._path), *flags]))

    def _to_settle(self, verb: str, doubt: Doubt) -> Advice:
        """Repeats the user's command, with the options that fit in the place of its own."""
        if doubt.cause != "wrongly fed":
            return Advice(doubt.remedy)
        replaced = ("input_range", "mean", "std", "bgr")
        kept = {name: value for name, value in self.given.items() if name not in replaced}
        measuring = {name: kept.get(name) for name in AuditProtocol.model_fields}
        options = {name: value for name, value in measuring.items() if value is not None}
        options = {k: v for k, v in options.items() if v is not False or k in TRANSFORM_OPTIONS}
        adviser = Adviser(self.model, self.dataset, kept)
        return adviser.to_run(verb, doubt.remedy, **{**options, **doubt.options})

    def _to_repair(self, protocol: Protocol, subject: Subject, verdict: Verdict) -> Advice:
        if isinstance(task := subject.model.task, Boxes):
            return Advice(_ON_BOXES)
        traits = ModelTraits.of(subject.model, protocol, subject.images)
        remedies = [each for each in REMEDIES.values() if not each.obstacle(traits)]
        if not remedies and task.has_pixels:  # it may be such a model, but give bare classes
            return Advice(
                "No remedy applies to it as it is. Run tfinv fix on a Keras model or a PyTorch "
                "module of it that returns each pixel's scores."
            )
        if not remedies:
            return Advice(
                "These changes need fine-tuning, so run tfinv fix on the Keras model or the "
                "PyTorch module that it was made from."
            )
        if subject.shown_classes < subject.classes:
            remedies = [each for each in remedies if not each.changes_weights]
        if not remedies:
            reason = only_some_classes(subject.shown_classes, subject.classes)
            return Advice(
                f"These changes need fine-tuning, but {reason}. Run tfinv fix on images "
                "of every class, or make a model of these classes with tfinv train and repair that."
            )
        named = protocol.model_dump(include=set(TRANSFORM_OPTIONS), exclude_defaults=True)
        options = {} if named == PHOTO_RANGES else named
        usual = AuditProtocol.choose(options).for_task(task)
        options |= self._of_the_sample(protocol, usual.image_count)
        if protocol.transforms:
            options["transforms"] = self.given["transforms"]
        kept = "what helps most" if len(remedies) > 1 else "that if it helps"
        tried = listed((each.words for each in remedies), most=9)
        words = f"Repair it. This tries {tried}, and keeps {kept}."
        if not any(each.changes_weights for each in remedies) and (left := _not_moves(verdict)):
            words += f" Only fine-tuning would help where images are {listed(left)}."
        if why := subject.model.why_unsavable:  # the command always saves
            words += (
                f" The repair is only a Python object, as {why}. For a file, repair the Keras, "
                "PyTorch, ONNX or TensorFlow model that it was made from."
            )
            return Advice(words, self._call("fix", self._arguments("fix") | options))
        return self.to_run("fix", words, **options)

    def _of_the_sample(self, protocol: Protocol, default_count: int) -> dict[str, object]:
        """Returns what a repair needs to test on the images and the draws of this audit."""
        if not isinstance(protocol, AuditProtocol):
            return {}
        options = {name: self.given.get(name) for name in ("interpolation", "seed")}
        options["edge"] = None if protocol.edge == "crop" else self.given.get("edge")
        options["limit"] = None if protocol.image_count == default_count else protocol.image_count
        return {name: value for name, value in options.items() if value is not None}

    def _arguments(self, verb: str) -> dict[str, object]:
        feeding = {name: self.given.get(name) for name in InputSpec.model_fields}
        reading = {name: self.given.get(name) for name in ("ignore_labels", "skip_bad_files")}
        if dataset := self.dataset:
            is_path = Path(dataset.location).is_absolute()
            location = _short(dataset.location) if is_path else dataset.location
            reading = {"data": _IN_MEMORY if dataset.is_in_memory else location, **reading}
            reading |= {"group_by": dataset.group_by, **dataset.table.given}
            if root := dataset.table.image_root:
                reading["image_root"] = _short(root)
        arguments = feeding if verb == "export" else reading | feeding
        return {
            name: value
            for name, value in arguments.items()
            if value is not None and value is not False
        }

    def _call(self, verb: str, arguments: Mapping[str, object]) -> str:
        shown = [repr(self._path) if self._path else "model"]
        for name, value in arguments.items():
            value = os.fspath(value) if isinstance(value, Path) else value
            text = "groups" if value is GIVEN_GROUPS else repr(value)
            text = name if name == "transforms" and not _are_calls(value) else text
            shown.append("images, labels" if value is _IN_MEMORY else f"{name}={text}")
        return f"tfinv.{verb}({', '.join(shown)})"

    @property
    def _path(self) -> str | None:
        if self.model.path is None:
            return self.model.call
        path = self.model.run_folder or self.model.path
        return str(HubRepository(path)) if is_hub_name(path) else _short(path)

    def _new_run(self) -> str:
        stem = re.sub(r"[^\w.-]+", "-", self.model.name).strip("-.") + "-fixed"
        names = (Path("runs", f"{stem}-{n}" if n > 1 else stem) for n in count(1))
        return str(next(name for name in names if not name.exists()))


def after_repair(record: RepairRecord, folder: Path | None, is_file_at_fault: bool) -> Advice:
    """`folder` holds the repaired model, if one was saved."""
    if is_file_at_fault:
        other = f" Another {spell('remedy')} may give a file that passes its check."
        return Advice("Do not deploy it." + other * (not record.was_interrupted))
    if record.needless:
        words = (
            f"To lower its figures all the same, name a {spell('remedy')}, or a threshold with "
            f"{spell('require')}."
        )
        return Advice(words)
    if not record.proved and (points := _departure(record)):
        words = "Do not deploy it yet. " if record.remedies else ""
        wider = spell("max_accuracy_loss", f"{math.ceil(_LEEWAY * points)}%")
        return Advice(
            f"{words}The best remedy departs from the original's outputs by {points:.1f} points of "
            "agreement, which need not be for the worse. If you can accept that, repeat the "
            f"repair with {wider}."
        )
    if record.more_images and record.more_images <= _MOST_IMAGES_TO_GATHER:
        limit = record.images["test"] + record.more_images
        again = f"Repeat the repair with {spell('limit', limit)}, which takes {record.data_needed}."
        again += " The new images must be of new groups." * bool(record.groups)
        return Advice(f"Do not deploy it yet. {again}")
    if not record.proved:
        words = "Do not deploy it. " if record.remedies else ""
        is_tried = any(attempt.flips is not None for attempt in record.attempts)
        hint = "More training images, more minutes or wider limits may let a remedy win."
        return Advice((words + hint * (is_tried and not record.was_interrupted)).strip())
    if folder is None:
        return Advice()
    use = f"Use {_short(folder / record.file)} in place of the original"
    can_export = record.file == MODEL_FILE and record.task in ("classes", "tags")
    words = f"{use}{', or export it to serve it' * can_export}."
    if record.verdict.get(AFTER) != "stable":
        words = f"It is better, but still fragile. {words}"
    if record.scope:
        words = f"{use} only if it will see no other class than those of these images."
    return Advice(words, f"tfinv export {quoted(_short(folder))}" if can_export else "")


def _departure(record: RepairRecord) -> float | None:
    """Returns the points of agreement that the best remedy lost, if the limit allows fewer."""
    if record.words.quality != "agreement":
        return None
    original = record.original_flips or 0
    helpful = [each for each in record.attempts if each.flips is not None and each.flips < original]
    best = record.kept or min(helpful, key=lambda each: each.flips or 0, default=None)
    points = 100 * (best.accuracy_loss or 0) if best else 0
    return points if points > cast(float, record.options["max_accuracy_loss"]) else None


def _not_moves(verdict: Verdict) -> list[str]:
    """Returns, in words, the transforms of files and pixels under which a model is fragile."""
    return [
        done(row)
        for row in filter(is_fragile, verdict.weakest)
        if row.transform not in WORDS
        or isinstance(TRANSFORMS.get(row.transform), FileTransform | PixelTransform)
    ]


def _are_calls(transforms: object) -> bool:
    """Tells whether the user's transforms are all FILE.py:FUNCTION, which a command can name."""
    given = transforms if isinstance(transforms, list | tuple) else [transforms]
    return all(isinstance(each, str) for each in given)


def _short(path: PathLike) -> str:
    """Returns a path from the working directory, if it lies below that."""
    full = Path(path).absolute()
    here = Path.cwd()
    text = str(full.relative_to(here)) if full.is_relative_to(here) else str(full)
    return f"./{text}" if text.startswith(("-", "~")) or text == "digits" else text

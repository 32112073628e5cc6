"""Keeps the images that a model was trained on out of its measurement."""

import contextlib
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet
from tfinv.data.marks import Marks, are_early, count_marked
from tfinv.errors import InputError, warn
from tfinv.loading.groups import LazyModel
from tfinv.runs.card import Card
from tfinv.runs.run import RECORD_FILE, Run
from tfinv.spelling import spell


def was_trained_on(card: Card, source: Dataset) -> bool:
    """Knows data on disk by its content, since folders are moved, copied and renamed."""
    own = card.source
    if own is None or source.kind == "memory" or own.has_files != source.has_files:
        return False
    if source.kind in ("tfds", "digits"):
        return (own.kind, own.location) == (source.kind, source.location)
    if own.kind in ("tfds", "digits", "memory"):
        return False
    marks = _marks_of(card)
    if marks is None:
        return PureWindowsPath(own.location).name == PureWindowsPath(source.location).name
    return source.holds_out_for(marks, own.location)


def held_out_marks(model: LazyModel, source: Dataset) -> Marks:
    """Returns what tells the images that a model held out of its data, which may have changed.

    Earlier releases did not record that, so it is worked out where it can be. With no marks, the
    model is measured on the usual tenth.
    """
    marks = model.card.marks
    if not are_early(marks):
        return marks or ()
    if source.kind in ("tfds", "digits") or source.has_test_split():
        return ()
    run = _run_of(model)
    if source.has_files:
        return _recovered_files(run, source) if run and marks else ()
    recovered = _recovered_arrays(model.card, run, source)
    if recovered is None:
        raise InputError(
            f"{source.location} has changed since {model.name} was trained on it, and its record "
            "does not tell which of the images it has seen. Restore the file, train again, or "
            f"give {spell('data')} another file, of images that it has not seen."
        )
    return recovered


def warn_of_training_images(
    models: Sequence[LazyModel], source: Dataset, data: ImageSet, choices: dict[str, Any]
) -> None:
    """Finds them in data that was renamed file by file, or split anew."""
    for marks, name in {model.card.marks: model.name for model in models}.items():
        example = ""
        if marks and source.has_files:
            found = source.marked_test_files(marks, **choices)
            is_flattered, example = bool(found), "".join(f", such as {file}" for file in found[:1])
        else:
            is_on_disk = source.kind in ("idx", "npz")
            is_flattered = bool(marks and is_on_disk and count_marked(marks, data.digests()))
        if is_flattered:
            warn(
                f"{name} was trained on some of the test images{example}, which flatters its "
                f"figures. Give {spell('data')} that it has not seen."
            )


def _marks_of(card: Card) -> Marks | None:
    """The first release stored no marks, but its data may still be where it was."""
    if card.marks is None and card.source:
        return card.source.training_marks()
    return card.marks


def _run_of(model: LazyModel) -> Run | None:
    with contextlib.suppress(InputError):  # a repair has no record of a training
        return Run.read(model.run_folder) if model.run_folder else None
    return None


def _recovered_arrays(card: Card, run: Run | None, source: Dataset) -> Marks | None:
    marks = _marks_of(card)
    # Marks that were taken just now hold only if their data is as the run knew it.
    marked = source if marks is None or card.source is None else card.source
    if run and card.marks is None and not _has_training_images(run, marked):
        return None
    if marks is None:
        return ()
    return source.arrays().recovered(marks[0]) if marks else None  # it had a test split then


def _has_training_images(run: Run, source: Dataset) -> bool:
    with contextlib.suppress(InputError):
        train = source.read("train", limit=run.settings.limit, classes=run.settings.classes)
        return run.fingerprint.startswith(train.fingerprint())
    return False


def _recovered_files(run: Run, source: Dataset) -> Marks:
    settings = run.settings
    if settings.source.skip_bad_files:  # its marks then depend on which files could be read
        return ()
    written = (run.path / RECORD_FILE).stat().st_mtime
    choices = {"limit": settings.limit, "classes": settings.classes}
    recovered = source.recovered_files(run.marks or (), written, **choices)
    if recovered is None:
        warn(
            f"{run.data_name} has changed since {run.path.name} was trained on it, so a few of "
            f"the test images may be training images. Train again, or give {spell('data')} that "
            "it has not seen."
        )
    return recovered or ()

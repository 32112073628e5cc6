"""Keeps the images that a model was trained on out of its measurement."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from tfinv.classifiers.groups import LazyModel
from tfinv.data.sources import Source
from tfinv.errors import warn
from tfinv.runs.card import Card


def was_trained_on(card: Card, source: Source) -> bool:
    """Knows data on disk by its content, since folders are moved, copied and renamed."""
    own = card.source
    if own is None or source.kind == "memory" or own.has_files != source.has_files:
        return False
    if source.kind in ("tfds", "digits"):
        return (own.kind, own.location) == (source.kind, source.location)
    if own.kind in ("tfds", "digits", "memory"):
        return False
    # The first release stored no marks, but its data may still be where it was.
    marks = own.training_marks() if card.marks is None else card.marks
    if marks is None:
        return PureWindowsPath(own.location).name == PureWindowsPath(source.location).name
    return source.holds_out_for(marks, own.location)


def warn_of_training_images(models: Sequence[LazyModel], source: Source, whole: bool) -> None:
    """Finds them in data that was renamed file by file, or split anew."""
    for marks, name in {model.card.marks: model.name for model in models}.items():
        if marks and (found := source.marked_test_files(marks, whole)):
            warn(
                f"{name} was trained on some of the test images, such as {found[0]}, which "
                "flatters its figures. Give `data` that it has not seen."
            )

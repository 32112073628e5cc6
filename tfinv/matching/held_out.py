"""Keeps the images that a model was trained on out of its measurement."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

from tfinv.data.dataset import Dataset
from tfinv.data.identity import SAMPLE_SIZE, SampleHashes, are_partial
from tfinv.data.image_set import ImageSet, Selection
from tfinv.data.readers.files.folder import FolderReader
from tfinv.data.readers.listing import ListingReader
from tfinv.errors import InputError, warn
from tfinv.loading.finding import LazyModel
from tfinv.runs.card import Card
from tfinv.runs.run import Run
from tfinv.spelling import spell, spell_all

_PLAIN_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation", "dev")


def was_trained_on(card: Card, dataset: Dataset) -> bool:
    """Knows data on disk by its content, since folders are moved, copied and renamed."""
    own = card.source
    if own is None or dataset.is_in_memory:
        return False
    reader = _comparable_reader(own, dataset)
    if reader is None:
        return (own.kind, own.location) == (dataset.kind, dataset.location)
    hashes = _hashes_of(card)
    if hashes is None:
        return PureWindowsPath(own.location).name == PureWindowsPath(dataset.location).name
    return reader.is_known_by(hashes, own.location)


def with_table_as_in_training(models: Sequence[LazyModel], dataset: Dataset) -> Dataset:
    """Gives a run's own table the run's columns, wherever it lies now, unless it has others."""
    found = {}
    for card in (model.card for model in models):
        if card.source and card.source.table.given and dataset.reader.has_columns:
            with contextlib.suppress(InputError):  # another table, with other columns
                read = dataset.with_table(dataset.table.over(card.source.table))
                if was_trained_on(card, read):
                    found[read.table] = read
    if len(found) > 1:
        raise InputError(
            f"The models read {dataset.reader.name} with "
            f"{', and with '.join(spell_all(table.given) for table in found)}. Pass the options "
            "for this measurement."
        )
    return next(iter(found.values()), dataset)


def grouped_as_in_training(models: Sequence[LazyModel], dataset: Dataset) -> Dataset:
    """Gives a run's own data the run's groups, wherever it lies now, unless it has others."""
    if dataset.group_by is None and dataset.reader.finds_groups:
        for card in (model.card for model in models):
            grouped = dataset.grouped_by(card.source.group_by if card.source else None)
            if grouped.group_by and was_trained_on(card, grouped):
                return grouped
    return dataset


def held_out_hashes(model: LazyModel, dataset: Dataset) -> SampleHashes:
    """Returns what tells the images that a model held out of its data, which may have changed.

    If its hashes do not tell, it is measured on the usual split, after a check of that.
    """
    hashes = model.card.sample_hashes or ()
    if are_partial(hashes):
        _check_usual_split(model, dataset)
    return hashes


def warn_of_training_images(
    models: Sequence[LazyModel], dataset: Dataset, test: ImageSet, selection: Selection
) -> None:
    """Finds them in data that was renamed file by file, or split anew."""
    for model in {model.card.sample_hashes: model for model in models}.values():
        hashes = model.card.sample_hashes
        if hashes and (found := dataset.reader.trained_test_images(hashes, test, selection)):
            warn(
                f"{model.name} was trained on some of the test images, such as {found[0]}, which "
                f"flatters its figures. Give {spell('data')} that it has not seen."
            )
        elif selection.whole and _may_be_its_data(model.card, dataset):
            _warn_of_unknown_images(model, dataset)


def _comparable_reader(own: Dataset, dataset: Dataset) -> ListingReader | None:
    """Returns the data's reader if both lie on disk, and both as files or both as arrays."""
    reader = dataset.reader
    are_alike = own.reader.is_on_disk and reader.is_on_disk and own.has_files == dataset.has_files
    return reader if are_alike and isinstance(reader, ListingReader) else None


def _hashes_of(card: Card) -> SampleHashes | None:
    """A card may have none, while its data is still where it was."""
    if card.sample_hashes is None and card.source:
        with contextlib.suppress(InputError):
            return replace(card.source).read("train", Selection(SAMPLE_SIZE)).sample_hashes
    return card.sample_hashes


def _may_be_its_data(card: Card, dataset: Dataset) -> bool:
    """Tells unsplit data that the card is too thin to know again, once it has moved and changed."""
    reader = card.source and _comparable_reader(card.source, dataset)
    if not reader or "test" in reader.splits:
        return False
    hashes = _hashes_of(card)
    return hashes is None or (bool(hashes) and are_partial(hashes) and not dataset.has_files)


def _check_usual_split(model: LazyModel, dataset: Dataset) -> None:
    """A change to a folder moves few images between its splits, and one to an array moves most."""
    card = model.card
    reader = card.source and _comparable_reader(card.source, dataset)
    if not reader:
        return
    if "test" in reader.splits and (card.sample_hashes is not None or _is_plainly_split(reader)):
        return
    is_the_same = _is_split_as_in_training(model, dataset, reader)
    if is_the_same is False and not dataset.has_files:
        raise InputError(
            f"{dataset.location} has changed since {model.name} was trained on it, and its record "
            "does not tell which of the images it has seen. Restore the file, train again, or "
            f"give {spell('data')} another file, of images that it has not seen."
        )
    if not is_the_same:
        _warn_of_unknown_images(model, dataset)


def _is_plainly_split(reader: ListingReader) -> bool:
    """A run without any hashes took a folder such as `eval` or `cat/test` for no test split."""
    if not isinstance(reader, FolderReader):
        return True
    title = reader.index.title(reader.splits["test"])
    return title.lower() in _PLAIN_TEST_FOLDERS and (reader.path / title).is_dir()


def _is_split_as_in_training(
    model: LazyModel, dataset: Dataset, reader: ListingReader
) -> bool | None:
    """Returns None if there is nothing to tell by."""
    run = _run_of(model)
    selection = Selection(run.settings.limit, run.settings.classes) if run else Selection()
    with contextlib.suppress(InputError):  # such as a class that is gone
        if model.card.sample_hashes is not None:
            return reader.is_split_as(model.card.sample_hashes, selection)
        if run is None or dataset.has_files:  # decoding all its files would take too long
            return None
        return run.fingerprint.startswith(dataset.read("train", selection).fingerprint())
    return False


def _run_of(model: LazyModel) -> Run | None:
    with contextlib.suppress(InputError):  # a repair has no record of a training
        return Run.read(model.run_folder) if model.run_folder else None
    return None


def _warn_of_unknown_images(model: LazyModel, dataset: Dataset) -> None:
    warn(
        f"The record of {model.name} does not tell which images of {dataset.reader.name} it has "
        "seen, so some of the test images may be training images. Train again, or give "
        f"{spell('data')} that it has not seen."
    )

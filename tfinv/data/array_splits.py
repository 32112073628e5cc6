"""The splits of data that is held in arrays: `.npz` and IDX files, and what Python hands over."""

import itertools
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tfinv.data.copies import EARLIER_SPLITS, report_copies
from tfinv.data.image_set import ImageSet, Selection, Split, sample_positions
from tfinv.data.marks import (
    MARKED_IMAGES,
    Marks,
    held_out_mark,
    image_marks,
    is_among,
    split_marks,
    unseen_by,
)
from tfinv.errors import InputError, warn

# The search for an array's earlier length shuffles each candidate, so it tries fewer long ones.
_MOST_LENGTHS, _MOST_ROWS_SHUFFLED = 2_000, 50_000_000


@dataclass(frozen=True)
class ArraySplits:
    """A source of arrays.

    Attributes:
        splits: Those that it has. With no test split, a fixed tenth of `train` serves as one.
        read_whole: Reads one of them as it is stored.
    """

    splits: Collection[Split]
    read_whole: Callable[[Split], ImageSet]

    def read(self, split: Split, selection: Selection) -> ImageSet:
        if "test" in self.splits:
            data = self.read_whole(split)
            earlier = [] if selection.keep_copies else self._digests_before(split, selection)
            return _without_copies(data, earlier, split, selection)
        everything = self.read_whole("train")
        if selection.whole:
            return everything
        train, test = _parted(everything, selection, is_told=split == "test")
        if split == "train":
            return train
        earlier = [] if selection.keep_copies else [train.digests()]
        return _without_copies(test, earlier, split, selection)

    def read_marked(self, selection: Selection, early_rules: bool) -> ImageSet:
        """Reads the training split, with the marks by which a run knows it again."""
        held_out = np.zeros(0, np.uint64)
        if "test" in self.splits or selection.whole:
            train = self.read_whole("train")
        else:
            train, test = _parted(self.read_whole("train"), selection, is_told=False)
            held_out = test.digests()
        if early_rules:
            marks = () if "test" in self.splits else (train.sample(MARKED_IMAGES).fingerprint(),)
            return replace(train, marks=marks)
        digests = train.digests()
        return replace(train, marks=(*image_marks(digests), *split_marks(digests, held_out)))

    def holds(self, marks: Marks) -> bool:
        """Tells whether it has no test split, and has images that a run with these marks knew."""
        return "test" not in self.splits and is_among(marks, self.read_whole("train").digests())

    def recovered(self, early_mark: str) -> Marks | None:
        """Finds what a run held out whose mark is one digest of 24 training images.

        It tries the lengths that the array may have had before rows were added or removed at its
        end. Returns no marks if nothing has changed, and None if no length fits.
        """
        everything = self.read_whole("train")
        count = len(everything)
        if everything.labels is None:
            return None
        nearest = (count + sign * step for step in range(1, count) for sign in (-1, 1))
        tries = min(_MOST_LENGTHS, _MOST_ROWS_SHUFFLED // count)
        for length in (count, *itertools.islice(nearest, tries)):
            is_test = _tenth(length)
            train = np.flatnonzero(~is_test)
            marked = train[sample_positions(len(train), MARKED_IMAGES)]
            if (
                marked.max(initial=0) >= count
                or everything.take(marked).fingerprint() != early_mark
            ):
                continue
            if length == count:
                return ()
            # Beyond the last marked row, nothing shows that the rows are where they were.
            digests = everything.digests()
            held_out = digests[np.flatnonzero(is_test[: marked.max(initial=0)])]
            return (held_out_mark(np.setdiff1d(held_out, digests[train[train < count]])),)
        return None

    def _digests_before(self, split: Split, selection: Selection) -> list[NDArray[np.uint64]]:
        try:
            return [self.read_whole(s).digests() for s in EARLIER_SPLITS[split] if s in self.splits]
        except InputError as error:  # measuring needs no more than the test split
            if not selection.is_repeat:
                warn(f"The {split} images could not be checked for copies of others. {error}")
            return []


def _tenth(count: int) -> NDArray[np.bool_]:
    is_test = np.zeros(count, bool)
    is_test[sample_positions(count, math.ceil(count / 10))] = True
    return is_test


def _parted(everything: ImageSet, selection: Selection, is_told: bool) -> tuple[ImageSet, ImageSet]:
    is_test = _tenth(len(everything))
    if selection.trained:
        warns = is_told and not selection.is_repeat
        is_test = unseen_by(
            selection.trained, everything.digests(), is_test, everything.name, warns
        )
    return _part(everything, ~is_test), _part(everything, is_test)


def _without_copies(
    data: ImageSet, earlier: list[NDArray[np.uint64]], split: Split, selection: Selection
) -> ImageSet:
    if not earlier:
        return data
    is_copy = np.isin(data.digests(), np.concatenate(earlier))
    if report_copies(data.name, split, selection, int(is_copy.sum()), len(data)):
        return replace(data, is_all_copies=True)
    return _part(data, ~is_copy) if is_copy.any() else data


def _part(data: ImageSet, is_kept: NDArray[np.bool_]) -> ImageSet:
    part = data.take(np.flatnonzero(is_kept))
    return part.counted() if data.class_counts else part

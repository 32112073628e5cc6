"""Splits, checks and samples data whose images can be listed before they are decoded."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.identity import Ids, SampleHashes, hashes_of_split, held_out_by
from tfinv.data.image_set import ImageSet, Selection, labels_or_zeros, require_classes
from tfinv.data.readers.reader import Reader, no_images
from tfinv.data.splits import (
    EARLIER_SPLITS,
    ONE_IN,
    GroupNames,
    Mask,
    Positions,
    Split,
    sample_each_class,
    sample_positions,
    serving,
    set_aside_groups,
    too_few_groups,
)
from tfinv.data.text import some
from tfinv.errors import InputError, warn
from tfinv.progress import Progress
from tfinv.spelling import spell


@dataclass(frozen=True)
class Copies:
    """Which images of a split are in an earlier split too, and for files some that are alike."""

    is_copy: Mask
    examples: Sequence[str] = ()

    def report(self, name: str, split: Split, selection: Selection) -> bool:
        """Warns of them, and tells whether the split has nothing else.

        Then they stay, so that a training can go on, but no model is judged on them.
        """
        count = int(self.is_copy.sum())
        total = len(self.is_copy)
        where = _before(split)
        examples = f" ({some(self.examples, 2)})" if self.examples else ""
        are_all = count == total > 0
        if are_all and not selection.is_repeat:
            warn(
                f"Each of the {total:,} {split} image(s) of {name} is also in {where}{examples}, "
                f"so figures on them say nothing of new images. Give {split} images that are no "
                "copies."
            )
        elif count and not selection.is_repeat:
            warn(
                f"Left out {count:,} of the {total:,} {split} images of {name}, which are also in "
                f"{where}{examples}."
            )
        return are_all


@dataclass(frozen=True)
class Listing(ABC):
    """The images of a split, in order, with all that is needed to choose among them.

    Attributes:
        positions: Where each image stands among those that the reader listed.
    """

    positions: Positions

    @property
    @abstractmethod
    def class_names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def labels(self) -> NDArray[np.int64] | None: ...

    @property
    @abstractmethod
    def groups(self) -> GroupNames | None: ...

    @property
    @abstractmethod
    def ids(self) -> Ids: ...

    @abstractmethod
    def tenth(self) -> Mask:
        """Picks the images to test on, if the data has no test split and no groups."""

    @abstractmethod
    def copies_in(self, earlier: Sequence[Self]) -> Copies: ...

    @abstractmethod
    def decode(self, index: Positions, selection: Selection, progress: Progress) -> ImageSet:
        """Returns some of the images, with the class counts of all."""

    @abstractmethod
    def sample_hashes(self, read: ImageSet) -> SampleHashes:
        """Hashes a few images of a training split, of which `read` was decoded."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, index: Positions | Mask) -> Self:
        return replace(self, positions=self.positions[index])

    def sample(self, selection: Selection) -> Positions:
        """Picks images of the classes and the groups that are asked for, up to the limit."""
        labels = labels_or_zeros(self.labels, len(self))
        index = np.arange(len(self))
        if selection.classes:
            require_classes(selection.classes, self.class_names)
            index = index[np.isin(labels, list(map(self.class_names.index, selection.classes)))]
        if (groups := self.groups) is not None:
            index = index[~np.isin(groups[index], list(selection.without_groups))]
            if share := selection.share_of_groups:
                is_picked = set_aside_groups(groups[index], labels[index], share)
                if not is_picked.any():
                    raise too_few_groups(groups[index], "for a repair")
                index = index[is_picked]
        if selection.by_class:
            return index[sample_each_class(labels[index], selection.limit)]
        return index[sample_positions(len(index), selection.limit)]


class ListingReader(Reader):
    """A reader that lists its stored splits. With no test split, a tenth serves as one."""

    is_on_disk = True

    @abstractmethod
    def stored_splits(self) -> Collection[Split]:
        """Data with no splits has only `"train"`. If it has none, it is always read whole."""

    @abstractmethod
    def listing(self, stored: Split) -> Listing: ...

    @abstractmethod
    def is_known_by(self, hashes: SampleHashes, location: str) -> bool:
        """Tells whether this is the data of a run that got these hashes from `location`."""

    @abstractmethod
    def is_split_as(self, hashes: SampleHashes, selection: Selection) -> bool:
        """Tells whether the training split is still the one that gave these partial hashes."""

    @functools.cached_property
    def splits(self) -> dict[Split, Split]:
        return serving(self.stored_splits())

    def has_validation_split(self) -> bool:
        return "validation" in self.splits

    def read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        if split == "train":
            return self._read_training(selection, progress)
        listing, is_all_copies = self.usable(split, selection)
        data = self._decode(listing, split, selection, progress)
        return replace(data, is_all_copies=is_all_copies)

    def usable(self, split: Split, selection: Selection) -> tuple[Listing, bool]:
        """Returns a split before any limit, less the images and groups of an earlier split.

        Also tells whether it has nothing but copies, in which case they stay.
        """
        if not self._holds_out(selection):
            own = self._stored(split)
            is_checked = "test" in self.splits and not selection.keep_copies
            earlier = self._earlier(split, selection) if is_checked else []
            own = self._without_groups_of(earlier, own, split, selection)
        else:
            train, test = self._divided(
                selection, warns=split == "test" and not selection.is_repeat
            )
            own = train if split == "train" else test
            earlier = [] if split == "train" or selection.keep_copies else [train]
        if not earlier:
            return own, False
        copies = own.copies_in(earlier)
        if copies.report(self.name, split, selection):
            return own, True
        return own.take(~copies.is_copy), False

    def _without_groups_of(
        self, earlier: Sequence[Listing], own: Listing, split: Split, selection: Selection
    ) -> Listing:
        """The later split gives way, since a model may have been trained on the earlier one."""
        if not earlier or (groups := own.groups) is None:
            return own
        is_shared = np.any([np.isin(groups, np.asarray(each.groups)) for each in earlier], axis=0)
        shared = some(np.unique(groups[is_shared]).tolist(), 3)
        if is_shared.all():
            raise InputError(
                f"Every {split} image of {self.name} has a group that is also in {_before(split)} "
                f"({shared}), so none is left. Give the data without splits, and tfinv holds out "
                "whole groups. If the splits only number their groups alike, make "
                f"{spell('group_by')} tell them apart."
            )
        if is_shared.any() and not selection.is_repeat:
            warn(
                f"Left out {is_shared.sum():,} of the {len(own):,} {split} images of {self.name}, "
                f"whose groups are also in {_before(split)} ({shared})."
            )
        return own.take(~is_shared)

    def _read_training(self, selection: Selection, progress: Progress) -> ImageSet:
        test = None
        if self._holds_out(selection):
            train, test = self._divided(selection, warns=False)
        else:
            train = self._stored("train")
        data = self._decode(train, "train", selection, progress)
        if not self.is_on_disk:
            return data
        ids = train.ids
        held_out = ids[:0] if test is None else test.ids[~test.copies_in([train]).is_copy]
        hashes = train.sample_hashes(data) + hashes_of_split(ids, held_out)
        return replace(data, sample_hashes=hashes)

    def _decode(
        self, listing: Listing, split: Split, selection: Selection, progress: Progress
    ) -> ImageSet:
        index = listing.sample(selection)
        if not len(index):
            raise no_images(self.name, split)
        return listing.decode(index, selection, progress)

    def _holds_out(self, selection: Selection) -> bool:
        return list(self.splits) == ["train"] and not selection.whole

    def _stored(self, split: Split) -> Listing:
        is_unsplit = list(self.splits) == ["train"]
        return self.listing("train" if is_unsplit else self.splits.get(split, split))

    def _earlier(self, split: Split, selection: Selection) -> list[Listing]:
        try:
            return [self._stored(other) for other in EARLIER_SPLITS[split] if other in self.splits]
        except InputError as error:  # measuring needs no more than the test split
            if not selection.is_repeat:
                warn(f"The {split} images could not be checked for copies of others. {error}")
            return []

    def _divided(self, selection: Selection, warns: bool) -> tuple[Listing, Listing]:
        """Returns the training and test images of data that has no splits."""
        everything = self.listing("train")
        groups = everything.groups
        usual = [everything.tenth()]
        if groups is not None:
            labels = labels_or_zeros(everything.labels, len(everything))
            usual.append(set_aside_groups(groups, labels, 1 / ONE_IN))
        is_test = usual[-1]
        if selection.trained:
            ids = everything.ids
            is_test = np.all([held_out_by(each, ids, usual) for each in selection.trained], 0)
            if not any(np.array_equal(is_test, each) for each in usual):
                self._report_change(int(is_test.sum()), warns)
            elif warns and not np.array_equal(is_test, usual[-1]):
                warn(
                    "The model's run held out single images and not whole groups, which flatters "
                    f"its figures. Train it again with {spell('group_by', self.group_by)}."
                )
        elif groups is not None and not is_test.any():
            raise too_few_groups(groups, f"for testing on {self.name}")
        elif (
            groups is not None and warns and (lacking := np.setdiff1d(labels, labels[is_test])).size
        ):
            names = some([everything.class_names[label] for label in lacking])
            warn(f"{self.name} has classes with too few groups to test on any: {names}.")
        return everything.take(~is_test), everything.take(is_test)

    def _report_change(self, unseen: int, warns: bool) -> None:
        what = f"{self.name}{' or its grouping' * bool(self.group_by)}"
        changed = f"{what} has changed since the model was trained on it"
        if not unseen:
            raise InputError(
                f"{changed}, and has no image left that is known to have been held out. Restore "
                f"it, train again, or give {spell('data')} only images that the model has not seen."
            )
        if warns:
            warn(
                f"{changed}, so the test set is the {unseen:,} image(s) that are known to have "
                f"been held out then. To measure on new images, give them alone as {spell('data')}."
            )


def _before(split: Split) -> str:
    return "the training or validation split" if split == "test" else "the training split"

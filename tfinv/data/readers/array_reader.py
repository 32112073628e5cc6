"""What the readers of arrays share: `.npz` and IDX files, and what Python hands over."""

import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data import identity
from tfinv.data.grouping import count_groups
from tfinv.data.identity import Ids, SampleHashes
from tfinv.data.image_set import Contents, ImageSet, Selection, count_classes
from tfinv.data.readers.listing import Copies, Listing, ListingReader
from tfinv.data.splits import GroupNames, Mask, Positions, Split, sample_positions, tenth
from tfinv.progress import Progress


class ArrayReader(ListingReader):
    """A reader of images that are stored as arrays. A subclass only loads them."""

    @abstractmethod
    def load(self, stored: Split) -> ImageSet:
        """Returns all of a stored split, by way of `with_contents`."""

    def with_contents(self, data: ImageSet, labels: Mapping[str, Sized] | None = None) -> ImageSet:
        """Notes what the whole data set holds, from the labels of each of its stored splits."""
        counts = {"": len(data)}
        if labels and "test" in self.splits:
            counts = {split: len(values) for split, values in labels.items()}
        test_split = self.splits.get("test")
        groups = None if test_split else count_groups(data.groups)  # only one split is loaded
        task = data.annotations.task if data.annotations else None
        return replace(data, contents=Contents(counts, data.class_names, test_split, groups, task))

    def listing(self, stored: Split) -> "ArrayListing":
        data = self.load(stored)
        return ArrayListing(np.arange(len(data)), data)

    def is_known_by(self, hashes: SampleHashes, location: str) -> bool:
        if list(self.splits) != ["train"]:  # nothing is held out of it
            return False
        if identity.are_partial(hashes):
            return location == self.location or self.is_split_as(hashes, Selection())
        return identity.knows_pixels(hashes, self.listing("train").ids)

    def is_split_as(self, hashes: SampleHashes, selection: Selection) -> bool:
        data = self.load("train")
        train = np.flatnonzero(~tenth(len(data)))
        sample = data.take(train[sample_positions(len(train), identity.SAMPLE_SIZE)])
        return data.labels is not None and sample.fingerprint() in hashes

    def trained_test_images(
        self, hashes: SampleHashes, test: ImageSet, selection: Selection
    ) -> list[str]:
        if not self.is_on_disk or test.positions is None:
            return []
        is_sampled = identity.are_sampled_pixels(hashes, test.pixel_ids())
        return [f"image {position}" for position in test.positions[is_sampled]]


@dataclass(frozen=True)
class ArrayListing(Listing):
    """Some rows of a stored split. No pixel is copied until it is decoded."""

    stored: ImageSet

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.stored.class_names

    @property
    def labels(self) -> NDArray[np.int64] | None:
        return None if self.stored.labels is None else self.stored.labels[self.positions]

    @property
    def groups(self) -> GroupNames | None:
        return None if self.stored.groups is None else self.stored.groups[self.positions]

    @functools.cached_property
    def ids(self) -> Ids:
        return identity.pixel_ids(self.stored.images, self.positions)

    def tenth(self) -> Mask:
        return tenth(len(self))

    def copies_in(self, earlier: Sequence[Self]) -> Copies:
        return Copies(np.isin(self.ids, np.concatenate([other.ids for other in earlier])))

    def decode(self, index: Positions, selection: Selection, progress: Progress) -> ImageSet:
        data = replace(self.stored, positions=np.arange(len(self.stored)))
        if data.class_counts and self.labels is not None and len(self) < len(data):
            data = replace(data, class_counts=count_classes(self.labels, len(self.class_names)))
        return data if len(index) == len(data) else data.take(self.positions[index])

    def sample_hashes(self, read: ImageSet) -> SampleHashes:
        return identity.hashes_of_pixels(self.ids)

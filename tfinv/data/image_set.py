"""What is asked of a reader, and what every reader returns."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.data.annotations.label_set import Annotations
from tfinv.data.grouping import count_groups, in_groups
from tfinv.data.identity import Ids, SampleHashes, pixel_fingerprint, pixel_ids
from tfinv.data.images.image_form import ImageForm, PixelRange
from tfinv.data.images.spool import Images, subset
from tfinv.data.splits import (
    GroupNames,
    Mask,
    Positions,
    sample_each_class,
    sample_positions,
    set_aside,
    set_aside_groups,
)
from tfinv.data.text import some
from tfinv.errors import InputError, unknown
from tfinv.progress import SILENT, Progress

Decoder: TypeAlias = Callable[[Positions, ImageForm, Progress], tuple[Images, PixelRange | None]]
"""Decodes the images at these positions, and tells what stood for black and white."""

LARGEST_ARRAY_BYTES = 16 * 2**30
# The fields of `ImageSet` that have an entry for each image, beside the images themselves.
_COLUMNS = ("labels", "files", "positions", "groups", "annotations")


@dataclass(frozen=True)
class Selection:
    """What to read of a split.

    Attributes:
        limit: At most this many images.
        classes: Only images of these classes.
        form: For readers that decode images one by one: what to bring them to at once. The others
            leave that to `Preprocessing`.
        whole: Of data that has no test split, read all and not a tenth.
        by_class: Spread the `limit` evenly over the classes.
        ignore_labels: Return no labels, and do not check them.
        known_classes: Those of the model. They settle which folders are the classes.
        keep_copies: Leave in the test and validation images that are also in an earlier split.
        trained: The sample hashes of the models that were trained on this data. If it has no test
            split and has changed since, only images that they all held out are tested on.
        announce: Say what the data holds and what is wrong with that, before a file is decoded.
        is_repeat: The split has been read before, so what is left out of it is not said again.
        without_groups: No image of these groups.
        share_of_groups: Of data that has groups, only whole groups with about this share of each
            class. Both act before the `limit`.
        task: That of the model, whose labels are read. None if it is not known yet.
    """

    limit: int | None = None
    classes: Sequence[str] | None = None
    form: ImageForm = field(default_factory=ImageForm)
    whole: bool = False
    by_class: bool = False
    ignore_labels: bool = False
    known_classes: Sequence[str] = ()
    keep_copies: bool = False
    trained: Sequence[SampleHashes] = ()
    announce: bool = False
    is_repeat: bool = False
    without_groups: Collection[str] = ()
    share_of_groups: float | None = None
    task: str | None = "classes"


@dataclass(frozen=True)
class Contents:
    """The whole of a data set, whichever part of it is read.

    Attributes:
        counts: The images in each split, under the data's own name for it. Data that has no
            splits has the one name `""`.
        class_names: Empty if there are no labels.
        test_split: The split that serves as the test set, if one does.
        groups: How many there are, if the images have groups.
        annotations: Words for its tags, masks or boxes, if those were read.
    """

    counts: Mapping[str, int]
    class_names: tuple[str, ...]
    test_split: str | None = None
    groups: int | None = None
    annotations: str | None = None

    def describe(self, name: str) -> str:
        classes = self.annotations or "no labels"
        if count := len(self.class_names):
            classes = f"{count:,} class{'es' * (count > 1)} ({some(self.class_names)})"
        splits = ", ".join(f"{count:,} in {split}" for split, count in self.counts.items() if split)
        total = sum(self.counts.values())
        images = f"{total:,} images{in_groups(self.groups)}"
        return f"{name} has {classes} and {images}: {splits or 'no splits'}."


@dataclass(frozen=True)
class ImageSet:
    """One decoded split of a data set.

    Attributes:
        images: `(count, height, width, channels)`, uint8 or float32 in [0, 1].
        labels: One index into `class_names` an image, or None if the images have no labels.
        class_names: The names of all classes, including any that this split lacks.
        name: What to call the data in messages and reports.
        files: Each image's file name, if it has one.
        contents: The whole data set that it was read from.
        pixel_range: What stood for black and white, if it has files of more than 8 bits.
        sample_hashes: Of a training split on disk: what a run knows it again by.
        class_counts: For each of `class_names`, its images in the whole split, before any limit.
            None without labels, and for a dataset that was too long to be read to its end.
        is_all_copies: Whether every image of the split is in an earlier split too.
        positions: Where each image stands among those that the reader listed.
        decoder: What `decoded_as` calls. Images that came as arrays have none.
        groups: Each image's slide, patient or video, if the data has groups.
        annotations: The true tags, masks or boxes, which the images have in place of `labels`.
    """

    images: Images
    labels: NDArray[np.int64] | None
    class_names: tuple[str, ...]
    name: str
    files: NDArray[Any] | None = None
    contents: Contents = field(default_factory=lambda: Contents({}, ()))
    pixel_range: PixelRange | None = None
    sample_hashes: SampleHashes | None = None
    class_counts: tuple[int, ...] | None = None
    is_all_copies: bool = False
    positions: Positions | None = None
    decoder: Decoder | None = None
    groups: GroupNames | None = None
    annotations: Annotations | None = None

    def __len__(self) -> int:
        return len(self.images)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.images.shape
        return height, width, channels

    @property
    def size_in_words(self) -> str:
        return f"{len(self):,} images{in_groups(count_groups(self.groups))}"

    @property
    def known_labels(self) -> NDArray[np.int64]:
        if self.labels is None:
            raise InputError(
                f"{self.name} has no labels. Put the images in one folder a class, or list them "
                "with their labels in a CSV."
            )
        return self.labels

    def describe_as_test_set(self, whole: bool) -> str:
        """Says where these test images come from."""
        if self.contents.test_split:
            return f"{self.size_in_words} of {self.contents.test_split}"
        if not whole:
            return f"{self.size_in_words} of the tenth that is held out"
        return "all " * (len(self) == sum(self.contents.counts.values())) + self.size_in_words

    def counted(self) -> Self:
        """Returns these images as a whole split, which `class_counts` describes."""
        if self.labels is None:
            return self
        return replace(self, class_counts=count_classes(self.labels, len(self.class_names)))

    def decoded_as(self, form: ImageForm, progress: Progress = SILENT) -> Self:
        """Decodes the same images again, in another form. Arrays stay as they are."""
        if self.decoder is None or self.positions is None:
            return self
        images, pixel_range = self.decoder(self.positions, form, progress)
        return replace(self, images=images, pixel_range=pixel_range)

    def in_memory(self) -> Self:
        """Returns a copy that can be sent to another machine, which does not have its files."""
        return replace(self, images=self.images[:], decoder=None)

    def take(self, index: NDArray[Any]) -> Self:
        images = subset(self.images, index)
        columns = {name: getattr(self, name) for name in _COLUMNS}
        taken = {name: column[index] for name, column in columns.items() if column is not None}
        return replace(self, images=images, **taken)

    def divide(self, is_second: Mask) -> tuple[Self, Self]:
        return self.take(np.flatnonzero(~is_second)), self.take(np.flatnonzero(is_second))

    def sample(self, limit: int | None, by_class: bool = False) -> Self:
        if limit is None or limit >= len(self):
            return self
        if by_class and self.labels is not None:
            return self.take(sample_each_class(self.labels, limit))
        return self.take(sample_positions(len(self), limit))

    def hold_out(self, count: int) -> tuple[Self, Self]:
        """Returns the rest, and `count` images picked independently of any run's seed.

        Groups stay whole, so they give only about as many, and too few groups give none.
        """
        if self.groups is None:
            return self.divide(set_aside(len(self), count))
        labels = labels_or_zeros(self.labels, len(self))
        return self.divide(set_aside_groups(self.groups, labels, count / len(self)))

    def with_classes(self, names: Sequence[str]) -> Self:
        """Keeps the images of the named classes, and numbers the classes in that order."""
        position = {name: index for index, name in enumerate(names)}
        labels = np.array([position.get(name, -1) for name in self.class_names])[self.known_labels]
        count_of = dict(zip(self.class_names, self.class_counts or (), strict=False))
        counts = self.class_counts and tuple(count_of.get(name, 0) for name in names)
        relabelled = replace(self, labels=labels, class_names=tuple(names), class_counts=counts)
        return relabelled if (labels >= 0).all() else relabelled.take(labels >= 0)

    def without_classes(self) -> Self:
        return replace(self, labels=None, class_names=(), class_counts=None)

    def renamed(self, names: Sequence[str]) -> Self:
        """Keeps the labels, and gives the classes these names in turn."""
        counts = self.class_counts and (*self.class_counts, *[0] * len(names))[: len(names)]
        return replace(self, class_names=tuple(names), class_counts=counts)

    def pixel_ids(self) -> Ids:
        """Returns a number for each image, which its copies share."""
        return pixel_ids(self.images, np.arange(len(self)))

    def fingerprint(self) -> str:
        """Returns a hash that changes when any pixel or label does."""
        return pixel_fingerprint(self.images, self.known_labels)


def require_classes(names: Sequence[str], class_names: Sequence[str]) -> None:
    for name in names:
        if name not in class_names:
            raise unknown("class", name, class_names)


def labels_or_zeros(labels: NDArray[np.int64] | None, count: int) -> NDArray[np.int64]:
    """Images without labels count as one class."""
    return np.zeros(count, np.int64) if labels is None else labels


def count_classes(labels: ArrayLike, classes: int) -> tuple[int, ...]:
    return tuple(np.bincount(np.asarray(labels, np.int64), minlength=classes).tolist())


def check_array_size(what: str, shape: Sequence[int], item_size: int) -> None:
    size = math.prod(shape) * item_size
    if size > LARGEST_ARRAY_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.0f} GiB of memory, and the limit is "
            f"{LARGEST_ARRAY_BYTES // 2**30} GiB. Use fewer or smaller images."
        )


def describe_shape(shape: Sequence[int | None]) -> str:
    return "x".join("?" if side is None else str(side) for side in shape)

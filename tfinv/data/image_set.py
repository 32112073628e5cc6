"""What is asked of a reader, and what every reader returns."""

import hashlib
import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.data.contents import Contents
from tfinv.data.image_form import ImageForm, PixelRange
from tfinv.data.spool import Spool
from tfinv.errors import InputError, unknown

Split: TypeAlias = Literal["train", "validation", "test"]
Images: TypeAlias = NDArray[Any] | Spool

LARGEST_ARRAY_BYTES = 16 * 2**30
_VALUES_A_BATCH = 2**20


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
        trained: The marks of the models that were trained on this data. If it has no test split
            and has changed since, only images that they all held out are tested on.
        is_repeat: The split has been read before, so what is left out of it is not said again.
    """

    limit: int | None = None
    classes: Sequence[str] | None = None
    form: ImageForm = field(default_factory=ImageForm)
    whole: bool = False
    by_class: bool = False
    ignore_labels: bool = False
    known_classes: Sequence[str] = ()
    keep_copies: bool = False
    trained: Sequence[tuple[str, ...]] = ()
    is_repeat: bool = False


@dataclass(frozen=True)
class ImageSet:
    """One split of a data set.

    Attributes:
        images: `(count, height, width, channels)`, uint8 or float32 in [0, 1].
        labels: One index into `class_names` an image, or None if the images have no labels.
        class_names: The names of all classes, including any that this split lacks.
        name: What to call the data in messages and reports.
        files: Each image's file name, if it has one.
        contents: The whole source that it was read from.
        pixel_range: What stood for black and white, if it has files of more than 8 bits.
        marks: Of a training split on disk: what `Dataset.holds_out_for` knows it again by.
        class_counts: For each of `class_names`, its images in the whole split, before any limit.
            None without labels, and for a dataset that was too long to be read to its end.
        is_all_copies: Whether every image of the split is in an earlier split too.
    """

    images: Images
    labels: NDArray[np.int64] | None
    class_names: tuple[str, ...]
    name: str
    files: NDArray[Any] | None = None
    contents: Contents = field(default_factory=lambda: Contents({}, ()))
    pixel_range: PixelRange | None = None
    marks: tuple[str, ...] | None = None
    class_counts: tuple[int, ...] | None = None
    is_all_copies: bool = False

    def __len__(self) -> int:
        return len(self.images)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.images.shape
        return height, width, channels

    @property
    def known_labels(self) -> NDArray[np.int64]:
        if self.labels is None:
            raise InputError(
                f"{self.name} has no labels. Put the images in one folder a class, or list them "
                "with their labels in a CSV."
            )
        return self.labels

    def counted(self) -> Self:
        """Returns these images as a whole split, which `class_counts` describes."""
        if self.labels is None:
            return self
        return replace(self, class_counts=count_classes(self.labels, len(self.class_names)))

    def take(self, index: NDArray[Any]) -> Self:
        images, labels, files = self.images, self.labels, self.files
        return replace(
            self,
            images=images.subset(index) if isinstance(images, Spool) else images[index],
            labels=None if labels is None else labels[index],
            files=None if files is None else files[index],
        )

    def sample(self, limit: int | None, by_class: bool = False) -> Self:
        if limit is None or limit >= len(self):
            return self
        if by_class and self.labels is not None:
            return self.take(sample_each_class(self.labels, limit))
        return self.take(sample_positions(len(self), limit))

    def hold_out(self, count: int) -> tuple[Self, Self]:
        """Returns the rest, and `count` images picked independently of any run's seed."""
        held = sample_positions(len(self), count)
        return self.take(np.delete(np.arange(len(self)), held)), self.take(held)

    def with_classes(self, names: Sequence[str]) -> Self:
        """Keeps the images of the named classes, and numbers the classes in that order."""
        position = {name: index for index, name in enumerate(names)}
        labels = np.array([position.get(name, -1) for name in self.class_names])[self.known_labels]
        count_of = dict(zip(self.class_names, self.class_counts or (), strict=False))
        counts = self.class_counts and tuple(count_of.get(name, 0) for name in names)
        relabelled = replace(self, labels=labels, class_names=tuple(names), class_counts=counts)
        return relabelled if (labels >= 0).all() else relabelled.take(labels >= 0)

    def renamed(self, names: Sequence[str]) -> Self:
        """Keeps the labels, and gives the classes these names in turn."""
        counts = self.class_counts and (*self.class_counts, *[0] * len(names))[: len(names)]
        return replace(self, class_names=tuple(names), class_counts=counts)

    def only_classes(self, names: Sequence[str] | None) -> Self:
        """Like `with_classes`, for names that a user typed."""
        if names is None:
            return self
        for name in names:
            if name not in self.class_names:
                raise unknown("class", name, self.class_names)
        return self.with_classes(names)

    def digests(self) -> NDArray[np.uint64]:
        """Returns a number for each image. Equal pixels give equal numbers, in bytes or floats."""
        step, digests = max(_VALUES_A_BATCH // math.prod(self.image_shape), 1), bytearray()
        for start in range(0, len(self), step):
            batch = self.images[start : start + step]
            levels = batch * np.uint16(257) if batch.dtype == np.uint8 else _sixteen_bits(batch)
            for image in np.ascontiguousarray(levels, "<u2"):
                digests += hashlib.sha256(image.data).digest()[:8]
        return np.frombuffer(digests, "<u8")

    def fingerprint(self) -> str:
        """Returns a digest that changes when any pixel or label does."""
        digest = hashlib.sha256(repr(self.images.shape).encode())
        for start in range(0, len(self), 64):
            digest.update(np.ascontiguousarray(self.images[start : start + 64]).data)
        digest.update(self.known_labels.astype("<i8").tobytes())
        return digest.hexdigest()[:16]


def _sixteen_bits(pixels: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.rint(pixels.clip(0, 1) * 65535))


def count_classes(labels: ArrayLike, classes: int) -> tuple[int, ...]:
    return tuple(np.bincount(np.asarray(labels, np.int64), minlength=classes).tolist())


def sample_positions(count: int, limit: int | None) -> NDArray[np.int64]:
    """Returns at most `limit` positions: always the same ones, and spread over a sorted set."""
    # RandomState, because NumPy promises that its stream never changes.
    return np.flatnonzero(np.random.RandomState(0).permutation(count) < (limit or count))


def sample_each_class(labels: ArrayLike, limit: int | None) -> NDArray[np.int64]:
    """Like `sample_positions`, with as many of each class. The others make up for a small one."""
    labels = np.asarray(labels)
    shuffled = np.random.RandomState(0).permutation(len(labels))
    # The first of every class, then the second of every class, and so on.
    return np.sort(np.lexsort((shuffled, places_in_class(labels, shuffled)))[:limit])


def places_in_class(labels: NDArray[Any], order: NDArray[np.int64]) -> NDArray[np.int64]:
    """Counts each class's images from 0, taking those with a lower `order` first."""
    by_class, places = np.lexsort((order, labels)), np.empty(len(labels), np.int64)
    places[by_class] = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return places


def with_splits_of(
    data: ImageSet, labels: Mapping[str, Sized], test_split: str = "test"
) -> ImageSet:
    """Notes the contents of a source of arrays, from the labels of each of its splits."""
    counts = {split: len(values) for split, values in labels.items()}
    return replace(data, contents=Contents(counts, data.class_names, test_split))


def without_splits(everything: ImageSet) -> ImageSet:
    """Notes the contents of a source that is one array."""
    return replace(everything, contents=Contents({"": len(everything)}, everything.class_names))


def no_validation_split(name: str) -> InputError:
    return InputError(f"{name} has no validation split beside a test split. Choose other data.")


def check_array_size(what: str, shape: Sequence[int], item_size: int) -> None:
    size = math.prod(shape) * item_size
    if size > LARGEST_ARRAY_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.0f} GiB of memory, and the limit is "
            f"{LARGEST_ARRAY_BYTES // 2**30} GiB. Use fewer or smaller images."
        )


def describe_shape(shape: Sequence[int | None]) -> str:
    return "x".join("?" if side is None else str(side) for side in shape)

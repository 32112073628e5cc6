"""Labelled images in memory, as every reader returns them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError, unknown

Split: TypeAlias = Literal["train", "test"]

LARGEST_ARRAY_BYTES = 16 * 2**30


@dataclass(frozen=True)
class ImageSet:
    """One split of a data set.

    Attributes:
        images: `(count, height, width, channels)`, uint8 or float32 in [0, 1].
        labels: One index into `class_names` an image.
        class_names: The names of all classes, including any that this split lacks.
        name: What to call the data in messages and reports.
    """

    images: NDArray[Any]
    labels: NDArray[np.int64]
    class_names: tuple[str, ...]
    name: str

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.images.shape
        return height, width, channels

    def take(self, index: NDArray[Any]) -> Self:
        return replace(self, images=self.images[index], labels=self.labels[index])

    def sample(self, limit: int | None) -> Self:
        """Returns at most `limit` images: always the same ones, and spread over a sorted set."""
        if limit is None or limit >= len(self):
            return self
        return self.hold_out(limit)[1]

    def hold_out(self, count: int) -> tuple[Self, Self]:
        """Returns the rest, and `count` images picked independently of any run's seed."""
        # RandomState, because NumPy promises that its stream never changes.
        is_held = np.random.RandomState(0).permutation(len(self)) < count
        return self.take(~is_held), self.take(is_held)

    def with_classes(self, names: Sequence[str]) -> Self:
        """Keeps the images of the named classes, and numbers the classes in that order."""
        position = {name: index for index, name in enumerate(names)}
        labels = np.array([position.get(name, -1) for name in self.class_names])[self.labels]
        relabelled = replace(self, labels=labels, class_names=tuple(names))
        return relabelled if (labels >= 0).all() else relabelled.take(labels >= 0)

    def only_classes(self, names: Sequence[str] | None) -> Self:
        """Like `with_classes`, for names that a user typed."""
        if names is None:
            return self
        for name in names:
            if name not in self.class_names:
                raise unknown("class", name, self.class_names)
        return self.with_classes(names)

    def fingerprint(self) -> str:
        """Returns a digest that changes when any pixel or label does."""
        digest = hashlib.sha256(repr(self.images.shape).encode())
        digest.update(np.ascontiguousarray(self.images).data)
        digest.update(self.labels.astype("<i8").tobytes())
        return digest.hexdigest()[:16]


def split_single_set(everything: ImageSet, split: Split) -> ImageSet:
    """Serves data that has no test split: a fixed tenth is the test set."""
    train, test = everything.hold_out(math.ceil(len(everything) / 10))
    return train if split == "train" else test


def check_array_size(what: str, shape: Sequence[int], item_size: int) -> None:
    size = math.prod(shape) * item_size
    if size > LARGEST_ARRAY_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.0f} GiB of memory, and the limit is "
            f"{LARGEST_ARRAY_BYTES // 2**30} GiB. Use fewer or smaller images."
        )


def describe_shape(shape: Sequence[int | None]) -> str:
    return "x".join("?" if side is None else str(side) for side in shape)

"""The one form of true tags, masks and boxes, whichever format they come in."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.spelling import spell

IGNORED = -1
"""The class of a pixel that has no label."""


class LabelSet(ABC):
    """The labels of a whole data set for one task. Nothing is parsed until it is asked for.

    Attributes:
        has_numbers: Whether the data numbers its classes itself. If not, they are in sorted order.
    """

    task: ClassVar[str]
    has_numbers: bool = True

    @property
    @abstractmethod
    def class_names(self) -> Mapping[int, str]:
        """By number. A class that has no name is missing, or is called by its number."""

    @abstractmethod
    def label(self, position: int) -> NDArray[Any]:
        """Returns that of one upright image.

        Tags are the numbers of their classes. A mask has a number for each pixel. Boxes are rows
        of x1, y1, x2, y2 as shares of the image's sides, and a number.
        """


@dataclass(frozen=True)
class Annotations:
    """The true tags, masks or boxes of some images, which are indexed as the images are.

    Attributes:
        why_no_classes: What to tell someone who wants one class an image of them.
    """

    source: LabelSet
    positions: NDArray[np.int64]
    why_no_classes: str = ""

    def __getitem__(self, index: NDArray[Any]) -> Self:
        return replace(self, positions=self.positions[index])

    def __iter__(self) -> Iterator[NDArray[Any]]:
        with labels_being_optional():
            yield from map(self.source.label, self.positions.tolist())

    @property
    def task(self) -> str:
        return self.source.task

    @property
    def class_names(self) -> Mapping[int, str]:
        with labels_being_optional():
            return self.source.class_names

    def fingerprint(self) -> bytes:
        digest = hashlib.sha256(repr(sorted(self.class_names.items())).encode())
        for label in self:
            digest.update(repr(label.shape).encode())
            digest.update(np.round(label, 5).astype("<f4").tobytes())
        return digest.digest()


@dataclass(frozen=True, eq=False)
class TagSet(LabelSet):
    task = "tags"

    rows: Sequence[Sequence[int]]
    names: Sequence[str] = ()
    has_numbers: bool = True

    @property
    def class_names(self) -> Mapping[int, str]:
        return dict(enumerate(self.names))

    def label(self, position: int) -> NDArray[np.int64]:
        return np.unique(np.array(self.rows[position], np.int64))


def as_shares(
    boxes: Iterable[Sequence[float]], size: tuple[float, float], where: str
) -> NDArray[np.float64]:
    """Takes rows of x1, y1, x2, y2 and a class, in an image of this height and width."""
    rows = np.array(list(boxes), np.float64).reshape(-1, 5)
    if not np.isfinite(rows).all() or (rows[:, 2:4] < rows[:, :2]).any():
        raise InputError(f"{where} has a box that ends before it begins, or at no number. Mend it.")
    rows[:, :4] /= np.tile(size[::-1], 2)
    # Tools let a box hang over the edge, but not by half the image.
    if (np.abs(rows[:, :4] - 0.5) > 1).any():
        raise InputError(
            f"{where} has a box far outside its image of {size[0]:g}x{size[1]:g}. Give the images "
            "at the size at which they were labelled."
        )
    rows[:, :4] = rows[:, :4].clip(0, 1)
    return rows


def without_labels(fault: object) -> InputError:
    return InputError(
        f"{fault} With {spell('ignore_labels', True)}, audit, evaluate and fix need no labels."
    )


@contextmanager
def labels_being_optional() -> Iterator[None]:
    """Adds to a fault in the labels that the work can do without them."""
    try:
        yield
    except InputError as error:
        raise without_labels(error) from error

"""What splits are called, and which images land in which split or sample.

There is one rule. The images are put in a fixed order that no seed changes, and the first few are
set aside, of all or of each class. Stored runs and baselines count on that order.
"""

import math
import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.data.text import plain_text

Split: TypeAlias = Literal["train", "validation", "test"]
Mask: TypeAlias = NDArray[np.bool_]
Positions: TypeAlias = NDArray[np.int64]

EARLIER_SPLITS: Mapping[Split, tuple[Split, ...]] = {
    "train": (),
    "validation": ("train",),
    "test": ("train", "validation"),
}
"""For each split, those that it may share no image with."""

ONE_IN = 10
"""Data that has no test split gives one image in so many for testing."""

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "validation"),
    **dict.fromkeys(("eval", "evaluation"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}
_FILLER = "(?:data)?sets?|data|images?|imgs?|split"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_SPLIT_WORD = re.compile(f"({'|'.join(_SPLITS)})(?:{_FILLER})?")


class SplitName(NamedTuple):
    """`qualifier` is what else the name says: `seg` in `seg_train`."""

    split: Split
    qualifier: str


def parse_split(name: str) -> SplitName | None:
    """Reads a name such as `train`, `training_set`, `seg_train`, `TestData` or `val2017`."""
    splits, others = set(), []
    for word in map(str.lower, _WORD.findall(name)):
        if match := _SPLIT_WORD.fullmatch(word):
            splits.add(_SPLITS[match[1]])
        elif not re.fullmatch(_FILLER, word):
            others.append(word)
    return SplitName(splits.pop(), " ".join(others)) if len(splits) == 1 else None


def plain_split(name: str) -> Split | None:
    """Returns the split of a name that says nothing else."""
    parsed = parse_split(name)
    return parsed.split if parsed and not parsed.qualifier else None


def serving(stored: Collection[Split]) -> dict[Split, Split]:
    """Maps each split to the stored one that serves as it.

    A validation split stands in for a missing test split, and is then no validation split.
    """
    splits = {split: split for split in stored}
    if "validation" in splits and "test" not in splits:
        splits["test"] = splits.pop("validation")
    return splits


def set_aside(count: int, wanted: int) -> Mask:
    """Picks `wanted` of `count` images, spread over a set that may be sorted."""
    return _shuffled(count) < wanted


def tenth(count: int) -> Mask:
    """Picks the test images of an array."""
    return set_aside(count, math.ceil(count / ONE_IN))


def tenth_of_each_class(names: Sequence[str], labels: NDArray[np.int64]) -> Mask:
    """Picks the test images among files, and leaves each class an image to train on.

    The order is that of a hash of the name, so adding images moves few others between the splits.
    """
    order = np.array([zlib.crc32(plain_text(name).encode()) for name in names], np.int64)
    sizes = np.bincount(labels)[labels]
    is_first = places_in_class(labels, order) < np.minimum(np.ceil(sizes / ONE_IN), sizes - 1)
    # A file that is listed twice stays on one side.
    files = list(zip(names, labels.tolist(), strict=True))
    picked = {files[index] for index in np.flatnonzero(is_first)}
    return np.array([file in picked for file in files], bool)


def last_tenth() -> dict[Split, str]:
    """Returns the two parts of a stream, in the notation of tensorflow-datasets."""
    cut = 100 - 100 // ONE_IN
    return {"train": f"train[:{cut}%]", "test": f"train[{cut}%:]"}


def one_in_each_class(labels: NDArray[np.int64], step: int) -> Mask:
    """Picks every `step`th image of each class, or of all if most classes have a single image."""
    is_picked: Mask = places_in_class(labels) % step == 1
    if is_picked.sum() < len(labels) / (2 * step):
        is_picked = np.arange(len(labels)) % step == 1
    return is_picked


def sample_positions(count: int, limit: int | None) -> Positions:
    """Returns at most `limit` positions, which are always the same."""
    return np.flatnonzero(set_aside(count, limit or count))


def sample_each_class(labels: ArrayLike, limit: int | None) -> Positions:
    """Like `sample_positions`, with as many of each class. The others make up for a small one."""
    labels = np.asarray(labels)
    order = _shuffled(len(labels))
    # The first of every class, then the second of every class, and so on.
    return np.sort(np.lexsort((order, places_in_class(labels, order)))[:limit])


def visiting_order(labels: NDArray[np.int64], by_class: bool) -> Positions:
    """Orders the images so that any number of the first is a fair sample.

    The classes take turns, in proportion to their sizes or, `by_class`, alike. How they are
    numbered does not matter. The very first image is in every sample of `sample_positions`.
    """
    random = np.random.RandomState(1)
    _, firsts, classes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    places = places_in_class(classes, random.permutation(len(labels)))
    turns = places + random.random_sample(len(labels))[firsts][classes]
    turns /= 1 if by_class else sizes[classes]
    turns[set_aside(len(labels), 1)] = -1
    return np.argsort(turns, kind="stable")


def places_in_class(labels: NDArray[Any], order: NDArray[np.int64] | None = None) -> Positions:
    """Counts each class's images from 0, as they come or from the lowest `order` up."""
    positions = np.arange(len(labels))
    by_class = np.lexsort((positions if order is None else order, labels))
    places = np.empty(len(labels), np.int64)
    places[by_class] = positions - np.searchsorted(labels[by_class], labels[by_class])
    return places


def _shuffled(count: int) -> Positions:
    # RandomState, because NumPy promises that its stream never changes.
    return np.random.RandomState(0).permutation(count)

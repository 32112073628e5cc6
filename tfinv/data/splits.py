"""What splits are called, and which images land in which split or sample.

There is one rule. The images are put in a fixed order that no seed changes, and the first few are
set aside, of all or of each class. Images that have groups are set aside a group at a time. Stored
runs and baselines count on that order.
"""

import hashlib
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.data.text import plain_text
from tfinv.errors import InputError
from tfinv.spelling import spell

Split: TypeAlias = Literal["train", "validation", "test"]
Mask: TypeAlias = NDArray[np.bool_]
Positions: TypeAlias = NDArray[np.int64]
GroupNames: TypeAlias = NDArray[np.str_]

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


def set_aside_groups(groups: GroupNames, labels: NDArray[np.int64], share: float) -> Mask:
    """Picks whole groups that hold about this share of each class. It may find none to pick.

    Each class keeps a group, and gets one if that leaves half of all the images. The classes that
    are in the fewest groups choose first, and how they are numbered does not matter.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    order = np.argsort([hashlib.sha256(name.encode()).hexdigest() for name in names])
    _, firsts, class_of = np.unique(labels, return_index=True, return_inverse=True)
    held: list[Counter[int]] = [Counter() for _ in names]
    for group, label in zip(group_of.tolist(), class_of.tolist(), strict=True):
        held[group][label] += 1
    holders: list[list[int]] = [[] for _ in firsts]
    for group in order.tolist():
        for label in held[group]:
            holders[label].append(group)
    sizes = np.bincount(class_of)
    taken = np.zeros_like(sizes)
    is_picked = np.zeros(len(names), bool)

    def pick(group: int) -> None:
        own = held[group]
        if not is_picked[group] and all(taken[each] + own[each] < sizes[each] for each in own):
            is_picked[group] = True
            taken[list(own)] += list(own.values())

    for label in np.lexsort((firsts, np.array([len(each) for each in holders]))).tolist():
        for group in holders[label]:
            if taken[label] + held[group][label] / 2 <= share * sizes[label]:
                pick(group)
        for group in sorted(holders[label], key=lambda group: held[group].total()):
            if not taken[label] and taken.sum() + held[group].total() <= len(groups) / 2:
                pick(group)
    return is_picked[group_of]


def too_few_groups(groups: GroupNames, purpose: str, other_remedy: str = "") -> InputError:
    """Returns the error for images of which `set_aside_groups` picks none."""
    return InputError(
        f"There are too few groups to set any aside {purpose}: each of the "
        f"{len(np.unique(groups)):,} is the last that some class has. Add images of other groups, "
        f"or choose smaller groups with {spell('group_by')}{other_remedy}."
    )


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

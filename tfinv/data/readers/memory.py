"""The reader of data that a Python caller hands over: arrays, or a `tf.data.Dataset`."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.data.annotations.geometry import Placement
from tfinv.data.annotations.given import annotated, annotations_of, task_of_labels
from tfinv.data.grouping import GIVEN_GROUPS, GroupBy, groups_of_array
from tfinv.data.image_set import ImageSet, Selection, count_classes
from tfinv.data.images.arrays import from_arrays, full_scale_of, label_set, with_channel_axis
from tfinv.data.images.image_form import ImageForm, resize_plane
from tfinv.data.images.spool import Spool
from tfinv.data.readers.array_reader import ArrayReader
from tfinv.data.splits import Split
from tfinv.errors import InputError, warn
from tfinv.progress import Progress
from tfinv.spelling import spell

NAME = "the given images"
_READ_FOR_EACH_KEPT = 5

Example: TypeAlias = tuple[NDArray[Any], Any]
"""An image and its label, which may be None."""


@runtime_checkable
class TfDataset(Protocol):
    """A `tf.data.Dataset`."""

    def as_numpy_iterator(self) -> Iterator[Any]: ...

    def cardinality(self) -> int: ...


class MemoryReader(ArrayReader):
    """Reads `(images, labels)`, in which labels may be None, or a `tf.data.Dataset`."""

    kind = "memory"
    is_in_memory = True
    is_on_disk = False
    _given: object = None
    _groups: tuple[str, ...] = ()
    _everything: ImageSet

    @classmethod
    def find(cls, data: object) -> Self | None:
        if isinstance(data, str | os.PathLike):
            return None
        reader = cls(NAME)
        reader._given = data
        return reader

    def grouped_by(self, group_by: GroupBy) -> Self:
        if isinstance(self._given, TfDataset):
            raise InputError(
                f"A tf.data.Dataset has no fixed order to match {spell('group_by')} with. Give the "
                "images as arrays, or as files."
            )
        if isinstance(group_by, str):
            raise InputError(
                f"Arrays have no paths or columns to find groups in. Give {spell('group_by')} a "
                "list with the group of each image."
            )
        reader = replace(self, group_by=GIVEN_GROUPS)
        reader._given, reader._groups = self._given, group_by
        return reader

    def stored_splits(self) -> list[Split]:
        return ["train"]

    def load(self, stored: Split) -> ImageSet:
        return self._everything

    def read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        if not hasattr(self, "_everything"):
            self._everything = self.with_contents(self._read_once(selection))
        return super().read(split, selection, progress)

    def _read_once(self, selection: Selection) -> ImageSet:
        given = self._given
        if given is None:
            raise InputError("The model was trained on data held in Python. Pass its test data.")
        if isinstance(given, TfDataset):
            return _read_dataset(given, selection.form, _number_to_read(selection))
        if not isinstance(given, tuple) or len(given) != 2:
            raise InputError(
                f"{spell('data')} takes a path or name, (images, labels) or a tf.data.Dataset, "
                f"not {type(given).__name__}."
            )
        data = (annotated if task_of_labels(given[1]) else from_arrays)(given[0], given[1], NAME)
        if self.group_by is None:
            return data
        return replace(data, groups=groups_of_array(self._groups, len(data), spell("group_by")))


def _number_to_read(selection: Selection) -> int | None:
    """A `tf.data.Dataset` cannot be sampled without being read."""
    if selection.classes or not selection.limit:
        return None
    for_the_splits = 1 if selection.whole else 2
    return selection.limit * for_the_splits * (_READ_FOR_EACH_KEPT if selection.by_class else 1)


def _read_dataset(dataset: TfDataset, form: ImageForm, limit: int | None) -> ImageSet:
    """Goes through it once, so that one that shuffles still gives every model the same images."""
    if dataset.cardinality() == -1 and limit is None:
        raise InputError(
            f"The dataset repeats for ever. Remove its `repeat()`, or pass {spell('limit')}."
        )
    spool = None
    labels = []
    low = high = 0.0
    kept: dict[int, int] = {}  # from a place in the sample to one in the spool
    seen: list[Any] = []  # every label that went by, in the sample or not
    examples = _noting_labels(_examples(dataset), seen)
    for place, image, label in _sampled(examples, limit, is_finite=dataset.cardinality() >= 0):
        pixels = with_channel_axis(image[None], NAME)
        if spool is None:
            dtype = pixels.dtype
            spool = Spool((*(form.image_size or pixels.shape[1:3]), pixels.shape[3]), np.float32, 1)
        low, high = np.minimum(low, pixels.min()), np.maximum(high, pixels.max())
        kept[place] = len(spool)
        spool.append(_fitted(pixels[0], spool.shape[1:], form)[None])
        if np.ndim(label) > 1 and pixels.shape[1:3] != spool.shape[1:3]:
            label = _fitted_mask(label, pixels.shape[1:3], form)
        labels.append(label)
    if spool is None:
        raise InputError("The dataset is empty.")
    spool.full_scale = full_scale_of(dtype, float(low), float(high), NAME)
    data = ImageSet(spool, None, (), NAME)
    if task_of_labels(seen or labels):
        names = tuple(getattr(dataset, "class_names", None) or ())
        data = replace(data, annotations=annotations_of(labels, spool.shape, NAME, names))
    elif labels[0] is not None:
        everyone, names = label_set(seen, len(seen), NAME, getattr(dataset, "class_names", None))
        has_ended = next(examples, None) is None
        data = replace(
            data,
            labels=label_set(labels, len(spool), NAME, names)[0],
            class_names=names,
            class_counts=count_classes(everyone, len(names)) if has_ended else None,
        )
    return data.take(np.sort(list(kept.values())))


def _noting_labels(examples: Iterator[Example], labels: list[Any]) -> Iterator[Example]:
    for example in examples:
        if np.ndim(example[1]) < 2:  # masks would fill the memory
            labels.append(example[1])
        yield example


def _sampled(
    examples: Iterator[Example], limit: int | None, is_finite: bool
) -> Iterator[tuple[int, NDArray[Any], Any]]:
    """Yields examples with their place in the sample. A later one takes the place of an earlier.

    The first `limit` will do unless they come class by class. Then the rest is read too, and each
    example has the same chance (reservoir sampling).
    """
    labels = []
    for place, (image, label) in enumerate(itertools.islice(examples, limit)):
        labels.append(repr(label))
        yield place, image, label
    runs = [label for label, _ in itertools.groupby(labels)]
    if len(labels) != limit or "None" in runs or len(runs) > len(set(runs)):
        return
    if is_finite:
        random = np.random.RandomState(0)
        for seen, example in enumerate(examples, limit + 1):
            if (place := random.randint(seen)) < limit:
                yield place, *example
    elif len(runs) < limit and next(examples, None):
        warn(
            "The dataset seems to be in class order and its length is unknown, so "
            f"{spell('limit')} takes only its first {len(runs):,} class(es). Shuffle it, or leave "
            f"out {spell('limit')}."
        )


def _examples(dataset: TfDataset) -> Iterator[Example]:
    """Yields `(image, label)` from elements that are batched or not, and tuples, dicts or bare."""
    for element in dataset.as_numpy_iterator():
        if isinstance(element, dict):
            if "image" not in element:
                raise InputError(f"The dataset has the keys {', '.join(element)}, and no `image`.")
            element = (element["image"], element.get("label"))
        parts: Any = (*element, None) if isinstance(element, tuple) else (element, None)
        images, labels = parts[:2]
        # Three axes are a batch of grey images only if there is a label for each.
        is_grey_batch = np.ndim(images) == 3 and np.shape(labels)[:1] == np.shape(images)[:1]
        if np.ndim(images) == 4 or (is_grey_batch and images.shape[-1] > 4):
            yield from zip(images, [None] * len(images) if labels is None else labels, strict=True)
        else:
            yield np.asarray(images), labels


def _fitted_mask(mask: NDArray[Any], size: tuple[int, int], form: ImageForm) -> NDArray[Any]:
    placement = Placement.of(size).in_form(form)
    if mask.ndim == 2:
        return placement.mask(mask)
    return np.dstack([placement.mask(plane) for plane in np.moveaxis(mask, 2, 0)])


def _fitted(pixels: NDArray[Any], shape: tuple[int, ...], form: ImageForm) -> NDArray[Any]:
    if pixels.shape == shape:
        return pixels
    if not form.image_size or pixels.shape[2] != shape[2]:
        raise InputError(
            f"The dataset has images of shape {shape} and {pixels.shape}. Give them one number of "
            f"channels, and pass {spell('image_size')}."
        )
    planes = map(Image.fromarray, np.moveaxis(pixels, -1, 0).astype(np.float32))
    kept = np.stack([resize_plane(plane, form) for plane in planes], axis=-1)
    white = 255 if pixels.dtype == np.uint8 or pixels.max() > 1 else 1
    return np.asarray(form.with_border(kept, np, (0, white)))

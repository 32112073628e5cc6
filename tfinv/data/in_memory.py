"""Data that a Python caller hands over: arrays, or a `tf.data.Dataset`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.data.arrays import from_arrays, full_scale_of, label_set, with_channel_axis
from tfinv.data.image_files import resize_plane
from tfinv.data.image_set import ImageSet
from tfinv.data.spool import Spool
from tfinv.errors import InputError

NAME = "the given images"


def is_dataset(data: Any) -> bool:
    return hasattr(data, "as_numpy_iterator") and hasattr(data, "element_spec")


def read_in_memory(data: Any, image_size: tuple[int, int] | None, limit: int | None) -> ImageSet:
    """Reads `(images, labels)`, in which labels may be None, or a dataset."""
    if is_dataset(data):
        return _read_dataset(data, image_size, limit)
    if not isinstance(data, tuple) or len(data) != 2:
        raise InputError(
            f"`data` takes a path or name, (images, labels) or a tf.data.Dataset, not "
            f"{type(data).__name__}."
        )
    return from_arrays(*data, NAME)


def _read_dataset(dataset: Any, image_size: tuple[int, int] | None, limit: int | None) -> ImageSet:
    """Goes through it once, so that one that shuffles still gives every model the same images."""
    if dataset.cardinality() == -1 and limit is None:
        raise InputError("The dataset repeats for ever. Remove its `repeat()`, or pass `limit`.")
    spool, labels, low, high = None, [], 0.0, 0.0
    for image, label in itertools.islice(_examples(dataset), limit):
        pixels = with_channel_axis(image[None], NAME)
        if spool is None:
            dtype = pixels.dtype
            spool = Spool((*(image_size or pixels.shape[1:3]), pixels.shape[3]), np.float32, 1)
        low, high = np.minimum(low, pixels.min()), np.maximum(high, pixels.max())
        spool.append(_fitted(pixels[0], spool.shape[1:], may_resize=image_size is not None)[None])
        labels.append(label)
    if spool is None:
        raise InputError("The dataset is empty.")
    spool.full_scale = full_scale_of(dtype, float(low), float(high), NAME)
    unlabelled = ImageSet(spool, None, (), NAME)
    if labels[0] is None:
        return unlabelled
    indices, names = label_set(labels, len(spool), NAME, getattr(dataset, "class_names", None))
    return replace(unlabelled, labels=indices, class_names=names)


def _examples(dataset: Any) -> Iterator[tuple[NDArray[Any], Any]]:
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


def _fitted(pixels: NDArray[Any], shape: tuple[int, ...], may_resize: bool) -> NDArray[Any]:
    if pixels.shape == shape:
        return pixels
    if not may_resize or pixels.shape[2] != shape[2]:
        raise InputError(
            f"The dataset has images of shape {shape} and {pixels.shape}. Give them one number of "
            "channels, and pass `image_size`."
        )
    planes = map(Image.fromarray, np.moveaxis(pixels, -1, 0).astype(np.float32))
    return np.stack([resize_plane(plane, (shape[0], shape[1])) for plane in planes], axis=-1)

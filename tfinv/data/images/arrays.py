"""Arrays as people really have them, brought to one form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.data.image_set import ImageSet, check_array_size
from tfinv.errors import InputError

MOST_CLASSES = 100_000
_CHANNEL_COUNTS = (1, 2, 3, 4)
_ROUNDING_SLACK = 1e-3


def from_arrays(
    images: ArrayLike,
    labels: ArrayLike | None,
    name: str = "the given images",
    class_names: Sequence[str] | None = None,
) -> ImageSet:
    """Checks and joins images and labels. Classes are named after the labels unless given."""
    pixels = standard_images(images, name)
    if labels is None:
        return ImageSet(pixels, None, (), name)
    return ImageSet(pixels, *label_set(labels, len(pixels), name, class_names), name).counted()


def label_set(
    labels: ArrayLike, count: int, name: str, class_names: Sequence[str] | None
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Returns the class of each of `count` images, and the classes' names."""
    values = flat_labels(labels, name)
    if len(values) != count:
        raise InputError(
            f"There are {count:,} images but {len(values):,} labels in {name}. "
            "Give one label an image."
        )
    names = tuple(class_names or infer_class_names([labels], name))
    return _label_indices(values, names, name), names


def standard_images(images: ArrayLike, name: str) -> NDArray[Any]:
    """Returns `(count, height, width, channels)`, as uint8 or as float32 in [0, 1]."""
    array = with_channel_axis(images, name)
    if array.dtype == np.uint8:
        return array
    full_scale = full_scale_of(array.dtype, float(array.min()), float(array.max()), name)
    if array.dtype.kind in "iu" and full_scale == 255:
        return array.astype(np.uint8)
    check_array_size(f"As float32, {name}", array.shape, 4)
    pixels = array.astype(np.float32, copy=False)
    return pixels if full_scale == 1 else pixels / np.float32(full_scale)


def with_channel_axis(images: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(images)
    except ValueError as error:
        raise InputError(f"The images in {name} differ in size. Resize them first.") from error
    if array.ndim not in (3, 4) or array.size == 0 or array.dtype.kind not in "buif":
        raise InputError(
            f"Expected numbers of shape (count, height, width[, channels]) in {name}, but found "
            f"{array.dtype} of shape {array.shape}. Reshape the images to that form."
        )
    if array.ndim == 3:
        return array[..., None]
    return array.transpose(0, 2, 3, 1) if has_channels_first(array.shape[1:]) else array


def has_channels_first(shape: Sequence[int | None]) -> bool:
    return shape[0] in (1, 3) and shape[2] not in _CHANNEL_COUNTS


def full_scale_of(dtype: np.dtype[Any], low: float, high: float, name: str) -> int:
    """Returns the value that stands for white among pixels that run from `low` to `high`."""
    largest = 65535 if dtype == np.uint16 and high > 255 else 255
    if not (low >= -_ROUNDING_SLACK and high <= largest + _ROUNDING_SLACK):
        raise InputError(
            f"The pixels in {name} run from {low:g} to {high:g}. Give them in 0 to 1 or 0 to 255, "
            "with no other normalisation and no NaN."
        )
    return 1 if high <= 1 + _ROUNDING_SLACK and dtype != np.uint8 else largest


def flat_labels(labels: ArrayLike, name: str) -> NDArray[Any]:
    """Returns one whole number or string an image, from those or a column or one-hot rows."""
    array = np.asarray(labels)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif _is_one_hot(array):
        return np.asarray(array.argmax(axis=1))
    if array.ndim != 1:
        raise InputError(
            f"The labels in {name} have shape {array.shape}. Give one class an image, as an "
            "integer, a string or a one-hot row."
        )
    if array.dtype.kind == "O":
        array = np.array(array.tolist())
    if array.dtype.kind in "SUT":
        return np.array(as_text(array))
    if array.dtype.kind not in "buif" or not np.all(
        (array >= 0) & (array < MOST_CLASSES) & (array == np.round(array))
    ):
        raise InputError(
            f"The labels in {name} must be strings, or whole numbers from 0 to "
            f"{MOST_CLASSES - 1:,}. Renumber the classes."
        )
    return array.astype(np.int64)


def _is_one_hot(array: NDArray[Any]) -> bool:
    is_table = array.ndim == 2 and 0 < array.shape[1] <= MOST_CLASSES
    return is_table and array.dtype.kind in "buif" and np.allclose(array.sum(axis=1), 1)


def infer_class_names(label_arrays: Sequence[ArrayLike], name: str) -> list[str]:
    """Names the classes of all splits at once, so that the splits agree."""
    values = np.concatenate([flat_labels(labels, name) for labels in label_arrays])
    if values.dtype.kind == "U":
        return sorted(set(values.tolist()))
    one_hot_widths = [np.shape(labels)[1] for labels in label_arrays if np.ndim(labels) == 2]
    return [str(index) for index in range(max([values.max(initial=0) + 1, *one_hot_widths]))]


def as_text(array: NDArray[Any]) -> list[str]:
    return [
        item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        for item in array.ravel().tolist()
    ]


def _label_indices(values: NDArray[Any], names: tuple[str, ...], name: str) -> NDArray[np.int64]:
    if len(set(names)) < len(names):
        raise InputError(f"Two classes in {name} have the same name. Rename one.")
    is_text = values.dtype.kind == "U"
    index_of = {label if is_text else index: index for index, label in enumerate(names)}
    try:
        return np.array([index_of[label] for label in values.tolist()], np.int64)
    except KeyError as error:
        raise InputError(
            f"The label {error} in {name} is not among its {len(names)} class names. "
            "List every class."
        ) from error

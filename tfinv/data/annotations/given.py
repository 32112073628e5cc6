"""Tags, masks and boxes that come as arrays or as Python's own objects."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.label_set import Annotations, LabelSet, TagSet, as_shares
from tfinv.data.annotations.mask_values import MaskSet, have_one_shape
from tfinv.data.image_set import ImageSet
from tfinv.data.images.arrays import MOST_CLASSES, flat_labels, from_arrays
from tfinv.data.images.image_form import Size
from tfinv.errors import InputError


def task_of_labels(labels: Any) -> str | None:
    """Returns None for one class an image, and for what is no label of any task."""
    if isinstance(labels, Sequence) and labels and all(isinstance(x, Mapping) for x in labels):
        return "boxes"
    try:
        array = np.asarray(labels)
    except ValueError:  # its rows differ in length
        return None
    if array.dtype.kind not in "buif":
        return None
    if array.ndim == 2 and array.shape[1] > 1 and np.isin(array, (0, 1)).all():
        return None if (array.sum(axis=1) == 1).all() else "tags"
    return "masks" if array.ndim in (3, 4) else None


def annotated(images: Any, labels: Any, name: str, class_names: Sequence[str] = ()) -> ImageSet:
    """Like `from_arrays`, for labels that have a `task_of_labels`."""
    data = from_arrays(images, None, name)
    return replace(data, annotations=annotations_of(labels, data.images.shape, name, class_names))


def annotations_of(
    labels: Any, shape: Sequence[int], name: str, class_names: Sequence[str] = ()
) -> Annotations:
    """`shape` is that of all the images."""
    count, size, task = shape[0], (shape[1], shape[2]), task_of_labels(labels)
    if len(labels) != count:
        raise InputError(
            f"There are {count:,} images but {len(labels):,} labels in {name}. Give one label an "
            "image."
        )
    source: LabelSet
    if task == "boxes":
        source = _GivenBoxes(labels, size, name)
    elif task == "masks":
        source = _GivenMasks(np.asarray(labels), size, name, class_names)
    elif np.ndim(labels) != 2:
        raise InputError(f"The splits of {name} have different kinds of labels. Save them alike.")
    else:  # one split of a set of tags may have just one an image
        numbers = list(map(str, range(np.shape(labels)[1])))
        rows = [np.flatnonzero(row).tolist() for row in np.asarray(labels)]
        source = TagSet(rows, class_names or numbers)
    return Annotations(source, np.arange(count), _why_no_classes(labels, source.task, name))


def _why_no_classes(labels: Any, task: str, name: str) -> str:
    try:
        if task != "boxes":
            flat_labels(labels, name)
    except InputError as error:
        return str(error)
    return f"The labels in {name} are {task}. Give a classifier one class an image."


@dataclass(frozen=True, eq=False)
class _GivenMasks(MaskSet):
    masks: NDArray[Any]
    size: Size
    name: str
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.masks)

    @property
    def class_names(self) -> Mapping[int, str]:
        return dict(enumerate(self.names)) or super().class_names

    def name_of(self, position: int) -> str:
        return f"mask {position} of {self.name}"

    def stored(self, position: int) -> NDArray[np.int32]:
        mask = self.masks[position]
        forms = [mask[..., None]] if mask.ndim == 2 else [mask, np.moveaxis(mask, 0, 2)]
        fitting = [each for each in forms if have_one_shape(each.shape[:2], self.size)]
        if not fitting:
            raise InputError(
                f"The masks of {self.name} have shape {self.masks.shape}, and the images are "
                f"{self.size[0]}x{self.size[1]}. Give masks of the images' size."
            )
        mask = min(fitting, key=lambda each: each.shape[2])
        is_share = mask.min() >= 0 and mask.max() <= 1
        if mask.shape[2] > 1 and is_share and np.allclose(mask.sum(axis=2), 1, atol=1e-2):
            return np.asarray(mask.argmax(axis=2), np.int32)
        values = mask[..., 0].astype(np.float32)
        if (mask != mask[..., :1]).any() or not (is_share or (values % 1 == 0).all()):
            raise InputError(
                f"The masks of {self.name}, of shape {self.masks.shape}, do not give each pixel "
                "one class. Give whole numbers, one-hot channels, or one channel in 0 to 1."
            )
        return np.asarray(np.rint(values), np.int32)


@dataclass(eq=False)
class _GivenBoxes(LabelSet):
    task = "boxes"

    images: Sequence[Mapping[str, Any]]
    size: Size
    name: str

    def __post_init__(self) -> None:
        kinds = {np.asarray(image.get("labels", ())).dtype.kind for image in self.images}
        self.has_numbers = "U" not in kinds

    @functools.cached_property
    def class_names(self) -> Mapping[int, str]:
        if self.has_numbers:
            return {}
        names = {str(name) for image in self.images for name in image.get("labels", ())}
        return dict(enumerate(sorted(names)))

    def label(self, position: int) -> NDArray[np.float64]:
        image, where = self.images[position], f"Image {position} of {self.name}"
        number_of = {name: number for number, name in self.class_names.items()}
        try:
            classes = np.ravel(image["labels"]).tolist()
            classes = np.array([number_of.get(str(each), each) for each in classes], np.float64)
            boxes = np.asarray(image["boxes"], np.float64).reshape(len(classes), 4)
            if not ((classes % 1 == 0) & (classes >= 0) & (classes < MOST_CLASSES)).all():
                raise ValueError
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{where} needs a dict of `boxes`, each as x1, y1, x2, y2 in pixels, and of "
                "`labels`, with a name or a whole number for each box."
            ) from error
        if boxes.size and boxes.max() <= 1 and (boxes % 1).any():
            raise InputError(f"{where} has boxes within 0 to 1. Give them in pixels.")
        return as_shares(np.column_stack([boxes, classes]), self.size, where)

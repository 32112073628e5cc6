"""True tags, masks and boxes as a model should give them: in its class order, and on its canvas."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.geometry import placements
from tfinv.data.annotations.label_set import Annotations, TagSet, without_labels
from tfinv.data.annotations.mask_values import MaskSet
from tfinv.data.image_set import ImageSet, check_array_size
from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.images.spool import Images
from tfinv.data.text import gist, some
from tfinv.errors import InputError
from tfinv.loading.model import Model
from tfinv.matching.classes import as_the_model_says
from tfinv.spelling import spell
from tfinv.tasks.mask_scores import UNSEEN

_NO_NAME = re.compile(r"((class|label)[ _]?)?\d+|n/a|none|", re.IGNORECASE)
# Pascal VOC's and Darknet's words for COCO's classes.
_SAME = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
    "bg": "background",
}


def has_targets(model: Model, data: ImageSet) -> bool:
    return data.annotations is not None and data.annotations.task == model.task.name


def targets_of(model: Model, data: ImageSet, images: Images, margin: int = 0) -> NDArray[Any]:
    """Returns the labels of its task. `margin` is that of `edge="crop"`."""
    assert data.annotations is not None
    annotations, classes = data.annotations, ClassMatch.of(model, data)
    if annotations.task == "tags":
        tags = np.zeros((len(data), model.class_count + 1), bool)  # the last takes what it lacks
        for row, label in zip(tags, annotations, strict=True):
            row[classes.outputs_of(label)] = True
        return tags[:, :-1]
    placed = zip(placements(images, model.preprocessing, margin), annotations, strict=True)
    if annotations.task == "masks":
        shape = (len(data), *model.preprocessing.canvas)
        check_array_size(f"The masks of {data.name}", shape, 2)
        masks = np.empty(shape, np.int16)
        for mask, (placement, label) in zip(masks, placed, strict=True):
            mask[:] = classes.outputs_of(placement.mask(label))
        return masks
    found = [placement.boxes(label) for placement, label in placed]
    boxes = np.zeros((len(data), max(1, *map(len, found)), 6), np.float32)
    for padded, rows in zip(boxes, found, strict=True):
        outputs = classes.outputs_of(rows[:, 4].astype(np.int64))
        known = np.column_stack([rows[:, :4], np.ones(len(rows)), outputs])[outputs != UNSEEN]
        padded[: len(known)] = known
    return boxes


def named_by(data: ImageSet, model: Model) -> Model:
    """Gives a model's tags or masks the data's names, if it has none and the data has them all."""
    if not has_targets(model, data) or model.task.name == "boxes" or not _is_unnamed(model):
        return model
    assert data.annotations is not None
    names, table = _named(data.annotations.class_names), ClassMatch.of(model, data).table
    by_output = {int(table[number]): name for number, name in names.items()}
    if sorted(by_output) != list(range(model.class_count)) or len({*names.values()}) < len(names):
        return model
    in_order = tuple(by_output[number] for number in sorted(by_output))
    return replace(model, card=replace(model.card, class_names=in_order))


def as_tags(data: ImageSet, model: Model, is_numbered: bool) -> Annotations:
    """Gives each image its class as its one tag. The classes are matched as a classifier's."""
    labels = data.known_labels.tolist()
    if is_numbered and model.class_count == 1:  # they say whether an image has the tag
        return Annotations(TagSet([[0] * label for label in labels]), np.arange(len(data)))
    names = () if is_numbered else data.class_names
    return Annotations(TagSet([[n] for n in labels], names, is_numbered), np.arange(len(data)))


@dataclass(frozen=True)
class ClassMatch:
    """Which of a model's classes each class of the data is.

    Attributes:
        table: By the data's number, the model's or `UNSEEN`.
        is_by_name: If not, a class is the model's of the same number.
    """

    model: Model
    data: ImageSet
    table: NDArray[np.int64]
    is_by_name: bool

    @classmethod
    def of(cls, model: Model, data: ImageSet) -> Self:
        assert data.annotations is not None
        theirs = _named(data.annotations.class_names)
        ours = _named(dict(enumerate(model.class_names or ())))
        table = np.full(MOST_CLASSES + 1, UNSEEN)
        if is_by_name := bool(theirs and ours):
            table[list(theirs)] = _by_name(list(theirs.values()), ours, model, data)
        else:
            first, count = _numbering(model, data)
            table[first : first + count] = np.arange(count)
        return cls(model, data, table, is_by_name)

    def outputs_of(self, numbers: NDArray[Any]) -> NDArray[np.int64]:
        """A pixel that has no label takes the last entry, which no class has."""
        return np.asarray(self.table[numbers])

    def review(self) -> Iterator[str]:
        """Refuses labels of which the model knows no class, and yields notes on the others."""
        annotations, model, data = self.data.annotations, self.model.name, self.data.name
        assert annotations is not None
        names = annotations.class_names
        is_first_an_object = self.is_by_name and self.table[0] > 0
        if annotations.task == "masks" and is_first_an_object and self._lacks_background(names):
            raise without_labels(
                f"The classes of {data} begin with {names[0]}, and those of {model} with the "
                "background, so the masks' 0 could be either. Begin the list with `background`."
            )
        present: set[int] = set()
        for label in annotations:
            present.update(map(int, np.unique(label[:, 4] if label.dtype.kind == "f" else label)))
        present.discard(UNSEEN)
        lacking = [names.get(n, str(n)) for n in sorted(present) if self.table[n] == UNSEEN]
        # Any two segmenters share the background.
        shared = {n for n in {*present, *names} if self.table[n] != UNSEEN}
        if annotations.task == "masks" and _gist(names.get(0, "0")) in ("0", "background"):
            shared.discard(0)
        if lacking and not shared:
            own = some(self.model.class_names or [f"0 to {self.table.max()}"])
            remedy = (
                f"Name its classes as the data does with {spell('class_names')}"
                if self.is_by_name
                else "Number the labels as its outputs are"
            )
            raise without_labels(
                f"{model} knows the classes {own}, but the {annotations.task} of {data} have "
                f"{some(lacking)}. {remedy}."
            )
        if lacking:
            how = "" if self.is_by_name else " Check that both number their classes alike."
            listed = some(lacking)
            yield f"Left out the labels of {data} that {model} has no class for: {listed}.{how}"
        if annotations.task == "tags" and self.is_by_name:
            unlisted = np.setdiff1d(np.arange(self.model.class_count), self.table).tolist()
            if listed := some([self.model.task.class_name(n) for n in unlisted]):
                yield f"{data} never gives the tags {listed}, so they count as wrong on any image."

    def _lacks_background(self, names: Mapping[int, str]) -> bool:
        own = _gist(self.model.task.class_name(0))
        return own == "background" and own not in map(_gist, names.values())


def _named(names: Mapping[int, str]) -> dict[int, str]:
    """Returns none if all but the background are placeholders, such as `LABEL_1`."""
    named = {number: name for number, name in names.items() if not _NO_NAME.fullmatch(name)}
    return dict(names) if set(map(_gist, named.values())) - {"background"} else {}


def _gist(name: str) -> str:
    letters = re.sub(r"[\W_]", "", gist(name)) or name
    return _SAME.get(letters, letters)


def _by_name(names: list[str], ours: Mapping[int, str], model: Model, data: ImageSet) -> list[int]:
    """Goes by a classifier's rule, and then by the letters alone if those leave no choice."""
    distinct = tuple(dict.fromkeys(names))
    spelled = as_the_model_says(replace(data, class_names=distinct), [*ours.values()], [model.card])
    found = {}
    for own, name in zip(distinct, spelled, strict=True):
        exact = [number for number in ours if ours[number] == name]
        alike = exact or [number for number in ours if _gist(ours[number]) == _gist(name)]
        found[own] = alike[0] if len(alike) == 1 else UNSEEN
    return [found[name] for name in names]


def _numbering(model: Model, data: ImageSet) -> tuple[int, int]:
    """Returns the data's number of the model's first class, and how many classes that has."""
    assert data.annotations is not None
    source, names = data.annotations.source, data.annotations.class_names
    is_open = source.task == "boxes" or (model.output == "mask_classes" and _is_unnamed(model))
    count = len(model.class_names or ()) or (MOST_CLASSES if is_open else model.class_count)
    if not source.has_numbers and (is_open or len(names) != count):
        raise _unmatched(model, data, f"names its classes ({some([*names.values()])})")
    # Columns of tags, unlike a list of numbers, say how many there are.
    if source.task == "tags" and names and len(names) != count:
        raise _unmatched(model, data, f"has {len(names):,} tags")
    if isinstance(source, MaskSet) and source.is_black_and_white and count > 2 and not is_open:
        raise without_labels(
            f"The masks of {data.name} are black and white, and {model.name} has {count} classes. "
            "Save each pixel's class number, or name the two in a classes.txt beside the masks."
        )
    return int(not is_open and sorted(names) == list(range(1, count + 1))), count


def _is_unnamed(model: Model) -> bool:
    return not _named(dict(enumerate(model.class_names or ())))


def _unmatched(model: Model, data: ImageSet, what: str) -> InputError:
    if not _is_unnamed(model):
        return without_labels(
            f"{data.name} {what}, and {model.name} has {model.class_count:,}. Give a column for "
            "each of its tags, in order."
        )
    return without_labels(
        f"{data.name} {what}, and nothing tells which output of {model.name} each is. Name its "
        f"outputs in order with {spell('class_names')}."
    )

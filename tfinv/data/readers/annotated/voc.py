"""Pascal VOC's format: an XML file of boxes for each image."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.label_set import LabelSet
from tfinv.data.readers.annotated.frames import upright_boxes
from tfinv.data.readers.annotated.pairing import Files, annotated_index, left_out
from tfinv.data.readers.files.file_reader import FileIndex
from tfinv.data.text import plain_text, read_text
from tfinv.errors import InputError, first_line

_LARGEST_BYTES = 16 * 2**20


def voc_index(files: Files, labels: Mapping[str, str]) -> FileIndex:
    root, splits = files.root, files.splits(labels, "main")
    notes = left_out(root, files.images, labels, "no XML file")
    notes += left_out(root, labels, splits, "no split")
    boxes = _VocFiles([(root / image, root / labels[image]) for image in splits])
    return annotated_index(root, splits, boxes, "VOC's XML files", notes)


class _Objects(NamedTuple):
    size: tuple[float, float]
    names: list[str]
    boxes: list[list[float]]


@dataclass(frozen=True, eq=False)
class _VocFiles(LabelSet):
    task = "boxes"
    has_numbers = False

    pairs: Sequence[tuple[Path, Path]]

    @functools.cached_property
    def class_names(self) -> Mapping[int, str]:
        names = {name for _, path in self.pairs for name in _objects(path).names}
        return dict(enumerate(sorted(names)))

    def label(self, position: int) -> NDArray[np.float64]:
        image, path = self.pairs[position]
        size, names, boxes = _objects(path)
        number_of = {name: number for number, name in self.class_names.items()}
        rows = [[*box, number_of[name]] for name, box in zip(names, boxes, strict=True)]
        return upright_boxes(rows, size, image, str(path))


def _objects(path: Path) -> _Objects:
    """Leaves out those that are `difficult`, as VOC's own evaluation does."""
    try:
        top = ElementTree.fromstring(read_text(path, _LARGEST_BYTES).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is no XML ({first_line(error)}). Mend it.") from error
    if top.tag.rpartition("}")[2] != "annotation":
        raise InputError(f"{path} is not in Pascal VOC's format. Export the boxes in that.")

    def text(element: ElementTree.Element, place: str) -> str:
        return element.findtext("{*}" + place.replace("/", "/{*}"), "").strip()

    def number(element: ElementTree.Element, place: str, default: str = "") -> float:
        try:
            return float((text(element, place) or default).replace(",", "."))
        except ValueError as error:
            raise InputError(f"{path} has no number in a <{place}>. Mend it.") from error

    found = _Objects((number(top, "size/height", "0"), number(top, "size/width", "0")), [], [])
    for each in top.iterfind("{*}object"):
        if not (name := plain_text(text(each, "name"))):
            raise InputError(f"{path} has an <object> with no <name>. Mend it.")
        if text(each, "difficult").lower() not in ("1", "true"):
            x1, y1, x2, y2 = (number(each, f"bndbox/{x}") for x in ("xmin", "ymin", "xmax", "ymax"))
            found.names.append(name)
            found.boxes.append([x1 - 1, y1 - 1, x2, y2])  # it counts whole pixels, from 1
    return found

"""COCO's format: one JSON file with the images of a split, and their boxes."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.label_set import LabelSet
from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.readers.annotated.frames import upright_boxes
from tfinv.data.readers.annotated.pairing import Files, Splits, annotated_index
from tfinv.data.readers.files.csv_finder import ImageFinder
from tfinv.data.readers.files.file_reader import Entry, FileIndex, FileReader
from tfinv.data.splits import Split, parse_split
from tfinv.data.text import plain_text, read_text, some
from tfinv.errors import InputError, first_line
from tfinv.spelling import spell

_BYTES_TO_SNIFF = 2**16
_MOST_FILES_TO_OPEN = 20


class CocoReader(FileReader):
    kind = "coco"
    suffixes = (".json",)
    has_columns = True  # for `image_root`

    @classmethod
    def reads(cls, path: Path) -> bool:
        return super().reads(path) and _is_coco(path)

    def list_files(self) -> FileIndex:
        if columns := sorted(self.table.given.keys() - {"image_root"}):
            raise InputError(f"{self.name} is no table. Leave out {spell(columns[0])}.")
        root = Path(self.table.image_root or _folder_of_images(self.path))
        return coco_index(root, [self.path])


def coco_files(files: Files) -> list[Path]:
    """COCO itself keeps captions and keypoints in files of the same form, beside `instances`."""
    paths = [files.root / name for name in files.called(r".*\.json")[:_MOST_FILES_TO_OPEN]]
    found = list(filter(_is_coco, paths))
    return [path for path in found if path.name.startswith("instances")] or found


def coco_index(root: Path, paths: Sequence[Path]) -> FileIndex:
    by_split = {_split_of(path) if len(paths) > 1 else None: path for path in paths}
    if len(paths) > 1 and (len(by_split) < len(paths) or None in by_split):
        raise InputError(
            f"{root} has {some([path.name for path in paths])} in COCO's format, which are not "
            f"one for each split. Give one of them as {spell('data')}."
        )
    splits: Splits = {}
    images: dict[str, _Image] = {}
    names: dict[int, str] = {}
    notes = []
    # An image that two files list stays in the earlier split, which a model may have seen.
    for split in (each for each in (None, "test", "validation", "train") if each in by_split):
        path = by_split[split]
        listed, own_names = _read(path)
        if any(names.setdefault(number, name) != name for number, name in own_names.items()):
            raise InputError(f"{path} numbers its classes unlike the other splits. Mend it.")
        if len(paths) > 1 and not any(image.objects for image in listed):  # they are withheld
            continue
        folder = _folder_of_images(path)
        folder = folder if folder.is_relative_to(root) and path.is_relative_to(root) else root
        rows = {n: Entry(image.name, split=split) for n, image in enumerate(listed, 1)}
        found = ImageFinder(path, folder=folder).find_all(rows).values()
        missing = []
        for image, name in zip(listed, found, strict=True):
            if (folder / name).is_file():
                name = (folder.relative_to(root) / name).as_posix()
                splits[name], images[name] = split, image
            else:
                missing.append(name)
        if missing:
            notes.append(
                f"Left out {len(missing):,} images of {path.name} that are not in or below "
                f"{folder}: {some(missing, 3)}."
            )
    if not images:
        raise InputError(f"No file in COCO's format in {root} has a box. Export them again.")
    boxes = _CocoBoxes([(root / name, image) for name, image in images.items()], names)
    return annotated_index(root, splits, boxes, some([path.name for path in paths], 3), notes)


class _Image(NamedTuple):
    name: str
    about: Mapping[str, Any]
    objects: list[Mapping[str, Any]]
    source: Path


@dataclass(frozen=True, eq=False)
class _CocoBoxes(LabelSet):
    task = "boxes"

    images: Sequence[tuple[Path, _Image]]
    names: Mapping[int, str]

    @property
    def class_names(self) -> Mapping[int, str]:
        return self.names

    def label(self, position: int) -> NDArray[np.float64]:
        """Leaves out crowds, as COCO's own evaluation does."""
        path, image = self.images[position]
        where, rows = f"The entry of {image.name} in {image.source}", []
        try:
            size = (float(image.about.get("height") or 0), float(image.about.get("width") or 0))
            for each in image.objects:
                if not int(each.get("iscrowd") or 0):
                    x, y, width, height = map(float, each["bbox"])
                    rows.append([x, y, x + width, y + height, _class_number(each["category_id"])])
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{where} has an annotation that lacks a `bbox` of four numbers, or a "
                f"`category_id` from 0 to {MOST_CLASSES - 1:,}. Give a file of boxes."
            ) from error
        if unnamed := self.names and {row[4] for row in rows} - self.names.keys():
            raise InputError(
                f"{where} has the category {min(unnamed)}, which is not listed. Add it."
            )
        if rows and max(max(row[:4]) for row in rows) <= 1:
            raise InputError(f"{where} has boxes within 0 to 1. Give them in pixels.")
        return upright_boxes(rows, size, path, where)


def _read(path: Path) -> tuple[list[_Image], dict[int, str]]:
    text = read_text(path)
    try:  # the polygons are most of the file
        whole = json.loads(text, object_hook=lambda each: each | {"segmentation": None})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is no JSON ({first_line(error)}). Mend it.") from error
    try:
        images = {str(x["id"]): _Image(str(x["file_name"]), x, [], path) for x in whole["images"]}
        for each in whole.get("annotations") or ():
            if image := images.get(str(each["image_id"])):
                image.objects.append(each)
        classes = whole.get("categories") or ()
        names = {_class_number(each["id"]): plain_text(str(each["name"])) for each in classes}
        if not 0 < len(images) == len(whole["images"]):
            raise ValueError
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not quite in COCO's format. It needs `images` with a `file_name` and an "
            "`id` of their own, `annotations` with an `image_id`, and `categories` with a `name` "
            f"and an `id` from 0 to {MOST_CLASSES - 1:,}."
        ) from error
    return list(images.values()), names


def _class_number(value: Any) -> int:
    if not 0 <= (number := int(value)) < MOST_CLASSES:
        raise ValueError
    return number


def _is_coco(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(_BYTES_TO_SNIFF).replace(b"\0", b"").decode(errors="ignore")
    except OSError:
        return False
    is_one_object = re.match(r"[\s\ufeff]*\{", head) and not re.search(r"\}\s*\{", head)
    return bool(is_one_object and re.search(r'"(images|annotations)"\s*:\s*\[\s*[{\]]', head))


def _folder_of_images(path: Path) -> Path:
    return path.parent.parent if path.parent.name.lower() == "annotations" else path.parent


def _split_of(path: Path) -> Split | None:
    named = parse_split(path.stem) or parse_split(path.parent.name)
    return named.split if named else None

"""YOLO's format: a text file of boxes for each image, and a data.yaml or a list of classes."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.label_set import LabelSet, as_shares
from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.readers.annotated.pairing import Files, Splits, annotated_index, left_out
from tfinv.data.readers.files.file_reader import FileIndex, FileReader
from tfinv.data.readers.files.walking import image_names
from tfinv.data.splits import Split, plain_split
from tfinv.data.text import plain_text, read_text, some
from tfinv.errors import InputError, first_line
from tfinv.spelling import spell

_LARGEST_CONFIG_BYTES = 16 * 2**20
_LARGEST_SHARE = 1.1  # converters round, and let a box hang over the edge


class YoloReader(FileReader):
    """Reads the images and boxes that a data.yaml names. Nothing is downloaded or run."""

    kind = "yolo"
    suffixes = (".yaml", ".yml")

    def list_files(self) -> FileIndex:
        config = _Config.read(self.path)
        if not (listed := config.images()):
            raise InputError(
                f"{self.path} is no data.yaml of YOLO's, as it has no `train`, `val` or `test`. "
                f"Give the images' folder as {spell('data')}."
            )
        # Labels lie in a twin of the last folder that is called `images`.
        tops = {re.sub(r"(.*)[/\\]images[/\\].*|(.*)[/\\].*", r"\1\2", str(x)) for x in listed}
        files = Files.below(*map(Path, sorted(tops)))
        return _index(files, files.partners(".txt"), config)


def yolo_index(files: Files, labels: Mapping[str, str]) -> FileIndex:
    """Reads a folder, with the data.yaml that lies in it or, for one split, above it."""
    paths = [files.root / name for name in files.called(r".*\.ya?ml")]
    configs = [_Config.read(path) for path in paths if re.search(r"names\W*:", read_text(path))]
    if not configs and plain_split(files.root.name):
        above = map(_Config.read, files.root.parent.glob("data.yaml"))
        configs = [replace(each, has_splits=False) for each in above]
    configs = [each for each in configs if each.path.name == "data.yaml"] or configs
    if len(configs) > 1:
        raise InputError(
            f"{files.root} has {some([each.path.name for each in configs])}. Give one of them as "
            f"{spell('data')}."
        )
    return _index(files, labels, replace(configs[0], within=files.root) if configs else None)


def _index(files: Files, labels: Mapping[str, str], config: "_Config | None") -> FileIndex:
    root = files.root
    if listed := config and config.images():
        splits: Splits = {x: listed[root / x] for x in files.images if root / x in listed}
    else:
        splits = files.splits(files.images, "main")
    notes = left_out(root, files.images, splits, "no split")
    # An image without a file has no object, unless its whole split withholds its labels.
    labelled = {split for image, split in splits.items() if image in labels}
    if not labelled:
        raise InputError(
            f"No image of {root} has a text file of boxes. Put each in a folder `labels` beside "
            f"`images`, or give just the images' folder as {spell('data')}."
        )
    used = {image: split for image, split in splits.items() if split in labelled}
    notes += left_out(root, splits, used, "no labels in their whole split")
    boxes = _YoloFiles(files, list(map(labels.get, used)), config)
    return annotated_index(root, used, boxes, "YOLO's text files", notes)


@dataclass(frozen=True)
class _Config:
    """`within` is the folder that the user gave, if that was a copy of the data that it names."""

    path: Path
    fields: Mapping[str, Any]
    has_splits: bool = True
    within: Path | None = None

    @classmethod
    def read(cls, path: Path) -> "_Config":
        import yaml

        try:  # this loader makes only text, so a class may be called `no`
            fields = yaml.load(read_text(path, _LARGEST_CONFIG_BYTES), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f"Line {mark.line + 1} of {path}" if mark else path
            problem = getattr(error, "problem", None) or first_line(error)
            raise InputError(f"{where} is no YAML ({problem}). Mend it.") from error
        return cls(path, fields if isinstance(fields, dict) else {})

    def class_names(self) -> dict[int, str]:
        names = self.fields.get("names", [])
        if isinstance(names, list):
            names = {str(number): name for number, name in enumerate(names)}
        if not isinstance(names, dict) or not all(
            re.fullmatch("[0-9]{1,5}", number) and isinstance(name, str)
            for number, name in names.items()
        ):
            raise InputError(f"`names` in {self.path} must list the classes, or number them.")
        return {int(number): plain_text(name) for number, name in names.items()}

    def images(self) -> dict[Path, Split | None]:
        """A set that is its own validation set, as small samples are, has no splits."""
        found: dict[Split, set[Path]] = {}
        for key, value in self.fields.items() if self.has_splits else ():
            if key in ("train", "val", "valid", "validation", "test") and (
                split := plain_split(key)
            ):
                written = value if isinstance(value, list) else [value]
                texts = [x for x in written if isinstance(x, str) and x not in ("", "null", "~")]
                found[split] = {image for text in texts for image in self._images_at(text)}
        if found and not any(found.values()):
            raise InputError(
                f"None of the images that {self.path} names is in or below its folder. Mend its "
                "`path`, `train` and `val`."
            )
        if found.get("train") == found.get("validation"):
            found.pop("validation", None)
        order: tuple[Split, ...] = ("test", "validation", "train")  # the earlier keeps a shared one
        images: dict[Path, Split | None] = {x: s for s in order for x in found.get(s, ())}
        return dict.fromkeys(images) if set(images.values()) == {"train"} else images

    def _images_at(self, written: str) -> Iterator[Path]:
        """A split that is not there has none, as when only `val` was downloaded."""
        folder = self.path.parent
        path = Path(str(self.fields.get("path") or "").replace("\\", "/"))
        bases = [folder / path, folder, folder / path.name, self.within or folder]
        if (place := _located(written, bases, self.within)) is None:
            return
        if place.is_dir():
            yield from (place / name for name in image_names(place, place))
            return
        for line in filter(None, map(str.strip, read_text(place).splitlines())):
            yield from filter(None, [_located(line, [place.parent, *bases], self.within)])


def _located(written: str, bases: list[Path], within: Path | None) -> Path | None:
    """Goes by the longest end of a path that is there: it may be from another machine.

    Roboflow writes `../train/images` for a folder beside the file, so `..` is tried last.
    """
    text = written.replace("\\", "/")
    parts = [part for part in text.split("/") if part not in ("", ".", "..")]
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    # `train/images` does not end in the `images` of another split.
    ends = [end for end in ends if end == ends[0] or end != "images"]
    tries = [*ends[:1], text, *ends[1:]]
    paths = (Path(os.path.normpath(base / end)) for end in tries for base in bases)
    return next(filter(os.path.exists, (x for x in paths if x.is_relative_to(within or x))), None)


@dataclass(frozen=True, eq=False)
class _YoloFiles(LabelSet):
    task = "boxes"

    files: Files
    names: list[str | None] = field(repr=False)
    config: _Config | None

    @functools.cached_property
    def class_names(self) -> Mapping[int, str]:
        return (self.config and self.config.class_names()) or self.files.class_names()

    def label(self, position: int) -> NDArray[np.float64]:
        if (name := self.names[position]) is None:
            return np.zeros((0, 5))
        path = self.files.root / name
        lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
        rows = [self._box(x, f"Line {n} of {path}") for n, x in lines if x[:1] not in "#"]
        return as_shares(dict.fromkeys(rows), (1, 1), str(path))

    def _box(self, line: str, where: str) -> tuple[float, ...]:
        words = re.split(r"[,;]?\s+", line)
        words = words if len(words) > 1 else re.split("[,;]", line)
        try:
            label, *values = (float(word.replace(",", ".")) for word in words)
        except ValueError:
            values = []
        has_keypoints = self.config and "kpt_shape" in self.config.fields
        if len(values) == 5 or has_keypoints:  # a score, or the keypoints, follow the box
            values = values[:4]
        if len(values) < 4 or len(values) % 2 or label % 1 or not 0 <= label < MOST_CLASSES:
            raise InputError(
                f"{where} is {line[:60]!r}, and no class number with a box or a polygon. Mend or "
                "delete that line."
            )
        if max(values) > _LARGEST_SHARE:
            raise InputError(
                f"{where} has {max(values):g}, where YOLO has shares of the image's sides. Divide "
                "by its width and height."
            )
        if self.class_names and label not in self.class_names:
            raise InputError(
                f"{where} has the class {label:g}, and only {len(self.class_names):,} are named, "
                "from 0. Mend the line, or the list of classes."
            )
        points = np.reshape(values, (-1, 2))
        if len(points) == 2:
            return (*points[0] - points[1] / 2, *points[0] + points[1] / 2, label)
        return (*points.min(axis=0), *points.max(axis=0), label)

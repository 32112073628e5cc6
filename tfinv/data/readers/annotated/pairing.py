"""Pairs the images of a folder with the files that label them, and finds their splits."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self, TypeAlias

from tfinv.data.annotations.label_set import LabelSet
from tfinv.data.images.image_files import is_image_name
from tfinv.data.readers.files.file_reader import Entry, FileIndex
from tfinv.data.readers.files.walking import file_names
from tfinv.data.splits import Split, plain_split
from tfinv.data.text import plain_text, read_text, some
from tfinv.errors import InputError

Splits: TypeAlias = dict[str, Split | None]
"""For each image that is used, by its path from the root."""

IMAGE_WORDS = "images?|imgs?|jpegimages|pngimages|photos?|sat"
MASK_WORDS = (
    "masks?|labels?|annotations?|anns?|annot|gt|ground_?truths?|trimaps?|seg|segmentations?|"
    "segmentationclass(?:png)?"
)
_KIND_WORD = re.compile(f"(?<![a-z])(?:{IMAGE_WORDS}|{MASK_WORDS}|xmls?)(?![a-z])|annot$")
_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml", ".names", ".labels")
_NAME_FILES = r"(classes|class_names|labelmap)\.txt|.*\.names|_darknet\.labels"
_NUMBERED = re.compile(r"(\d+)[\s:,;=.]+(\D.*)")


@dataclass(frozen=True)
class Files:
    """The images below a folder, and the text files that may label them, as paths from it."""

    root: Path
    images: Sequence[str]
    texts: Sequence[str]

    @classmethod
    def below(cls, *folders: Path) -> Self:
        def is_wanted(name: str) -> bool:
            return is_image_name(name) or name.lower().endswith(_SUFFIXES)

        root = Path(os.path.commonpath(folders))
        names = dict.fromkeys(x for folder in folders for x in file_names(folder, root, is_wanted))
        texts = [name for name in names if not is_image_name(name)]
        return cls(root, list(filter(is_image_name, names)), texts)

    def called(self, pattern: str) -> list[str]:
        """Returns the text files that have such a name, from the top down."""
        found = (x for x in self.texts if re.fullmatch(pattern, x.rpartition("/")[2].lower()))
        return sorted(found, key=lambda name: name.count("/"))

    def partners(self, suffix: str) -> dict[str, str]:
        """Returns, for each image that has one, the file of its name in its or a twin folder."""
        by_key: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name in self.texts:
            if name.lower().endswith(suffix):
                by_key[key_of(name)].append(name)
        pairs = ((image, by_key.get(key_of(image))) for image in (self.images if by_key else ()))
        # One in a folder of labels goes before a caption beside the image.
        return {
            image: min(found, key=lambda name: folder_of(name) == folder_of(image))
            for image, found in pairs
            if found
        }

    def class_names(self) -> dict[int, str]:
        """Reads a list such as classes.txt, which may also lie above a split's own folder."""
        paths = [self.root / name for name in self.called(_NAME_FILES)]
        if not paths and plain_split(self.root.name):
            paths = list(self.root.parent.glob("classes.txt"))
        lists = list(map(_listed_names, paths))
        for path, names in zip(paths, lists, strict=True):
            if names != lists[0]:
                raise InputError(f"{paths[0]} and {path} list different classes. Keep one list.")
        return lists[0] if lists else {}

    def splits(self, images: Collection[str], image_sets: str) -> Splits:
        """Goes by VOC's lists in `ImageSets/<image_sets>`, or else by the names of the folders."""
        if listed := self._by_image_sets(images, image_sets):
            return listed
        splits = {image: _split_of(folder_of(image)) for image in images}
        if None in splits.values() and len(set(splits.values())) < 3:  # a class called `train`
            return dict.fromkeys(images)
        return {image: split for image, split in splits.items() if split}

    def _by_image_sets(self, images: Iterable[str], kind: str) -> Splits:
        form = re.compile(rf"(.*?)imagesets/(?:{kind}/)?(train|trainval|val|test)\.txt", re.I)
        lists = {(m[1], m[2].lower()): m[0] for m in map(form.fullmatch, self.texts) if m}
        places: dict[tuple[str, str], Split | None] = {}
        # An image that two lists have stays in the earlier split, which a model may have seen.
        for word in ("test", "trainval", "val", "train"):
            for base in (base for base, own in lists if own == word):
                for line in map(str.strip, read_text(self.root / lists[base, word]).splitlines()):
                    stem = key_of(line)[1] if is_image_name(line) else _folded(line)
                    places[base, stem] = plain_split(word)
        bases = {base for base, _ in lists}
        keys = ((x, (base, key_of(x)[1])) for x in images for base in bases if x.startswith(base))
        return {image: places[key] for image, key in keys if key in places}


def annotated_index(
    root: Path, splits: Splits, labels: LabelSet, source: str, notes: Sequence[str] = ()
) -> FileIndex:
    """`labels` are in the order of `splits`, and `source` says in words where they are from."""
    return FileIndex(
        root,
        [Entry(name, split=split) for name, split in splits.items()],
        notes=notes,
        label_fault=f"{root.name} has {labels.task}, and no class for each image.",
        annotations=labels,
        annotations_in_words=f"{labels.task} in {source}",
    )


def left_out(root: Path, images: Iterable[str], used: Collection[str], lack: str) -> list[str]:
    if not (others := [name for name in images if name not in used]):
        return []
    return [f"Left out {len(others):,} images of {root.name} that have {lack}: {some(others, 3)}."]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def key_of(name: str) -> tuple[str, str]:
    """Returns what `train/images/1.jpg` and `labels/train/1.txt` share."""
    folder, _, file = name.rpartition("/")
    return _place(folder), _folded(file.rpartition(".")[0])


def _folded(text: str) -> str:
    return plain_text(text).casefold()


@functools.lru_cache(4096)
def _place(folder: str) -> str:
    parts = (_KIND_WORD.sub("", part).strip("_- ") for part in _folded(folder).split("/"))
    return "/".join(part for part in parts if part not in ("", "dir"))


@functools.lru_cache(4096)
def _split_of(folder: str) -> Split | None:
    return next(filter(None, map(plain_split, PurePosixPath(folder).parts)), None)


def _listed_names(path: Path) -> dict[int, str]:
    lines = [line for line in map(str.strip, read_text(path).splitlines()) if line[:1] not in "#"]
    if path.name.lower() == "labelmap.txt":  # CVAT's, with a colour after each name
        lines = [re.sub(r":[\d,]*:.*", "", line) for line in lines]
    numbered = {int(m[1]): m[2] for m in map(_NUMBERED.fullmatch, lines) if m}
    is_numbered = len(numbered) == len(lines) and min(numbered, default=0) < 2
    return numbered if is_numbered else dict(enumerate(lines))

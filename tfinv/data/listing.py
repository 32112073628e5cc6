"""Image files with their labels and splits, as a folder or a CSV lists them."""

import math
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tfinv.data.contents import Contents
from tfinv.data.image_files import decode_all
from tfinv.data.image_set import ImageSet, Selection, Split, sample_each_class, sample_positions
from tfinv.errors import InputError, unknown
from tfinv.progress import Progress

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, slots=True)
class Entry:
    """One file. `name` is its path from the source's root, which reports show."""

    name: str
    label: str | None = None
    split: Split | None = None


@dataclass(frozen=True)
class Listing:
    name: str
    root: Path
    entries: Sequence[Entry]
    class_names: tuple[str, ...] = ()

    def splits(self) -> dict[Split | None, list[Entry]]:
        """Returns the entries by split. A labelled validation split stands in for a test split."""
        found: dict[Split | None, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            found[entry.split].append(entry)
        has_test = any(entry.label is not None for entry in found.get("test", ()))
        if not has_test and "validation" in found:
            found["test"] = found.pop("validation")
        elif not has_test and "train" in found:
            found.pop("test", None)
        return dict(found)

    def contents(self) -> Contents:
        counts = Counter[str](entry.split or "" for entry in self.entries)
        tests = self.splits().get("test")
        return Contents(counts, self.class_names, tests[0].split if tests else None)

    def read(
        self, split: Split, selection: Selection, skip_bad: bool, progress: Progress
    ) -> ImageSet:
        entries = self._entries_of(split, selection.whole)
        for name in selection.classes or ():
            if name not in self.class_names:
                raise unknown("class", name, self.class_names)
        entries = [
            entry for entry in entries if not selection.classes or entry.label in selection.classes
        ]
        if selection.by_class:
            chosen = sample_each_class([entry.label or "" for entry in entries], selection.limit)
        else:
            chosen = sample_positions(len(entries), selection.limit)
        entries = [entries[index] for index in chosen]
        if not entries:
            raise InputError(f"{self.name} has no {split} images to use. Add more images.")
        paths = [self.root / entry.name for entry in entries]
        images, kept = decode_all(paths, selection.form, skip_bad, progress)
        entries = [entries[index] for index in kept]
        files = np.array([entry.name for entry in entries], object)
        data = ImageSet(images, None, (), self.name, files, self.contents())
        if any(entry.label is None for entry in entries):
            return data
        position = {name: index for index, name in enumerate(self.class_names)}
        labels = np.array([position[entry.label or ""] for entry in entries], np.int64)
        return replace(data, labels=labels, class_names=self.class_names)

    def _entries_of(self, split: Split, whole: bool) -> list[Entry]:
        splits = self.splits()
        if "test" in splits:
            return splits.get(split, [])
        everything = splits.get("train") or splits.get(None, [])
        if whole:
            return everything
        held_out = _tenth_of_each_class(everything)
        return [entry for entry in everything if (entry in held_out) == (split == "test")]


def plain_text(text: str) -> str:
    """Composes accents, which macOS stores apart, and replaces bytes that are no text."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def _tenth_of_each_class(entries: Sequence[Entry]) -> set[Entry]:
    """Picks by a hash of the name, so that adding images moves few others between the splits."""
    by_class = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: zlib.crc32(plain_text(entry.name).encode())):
        by_class[entry.label].append(entry)
    return {
        entry
        for members in by_class.values()
        for entry in members[: min(math.ceil(len(members) / 10), len(members) - 1)]
    }

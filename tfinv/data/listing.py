"""Image files with their labels and splits, as a folder or a CSV lists them."""

import itertools
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tfinv.data.contents import Contents, some
from tfinv.data.copies import EARLIER_SPLITS, copied_files, report_copies
from tfinv.data.decoding import decode_all, with_pixel_range
from tfinv.data.entries import Entry, plain_text
from tfinv.data.image_set import ImageSet, Selection, Split, sample_each_class, sample_positions
from tfinv.data.listing_checks import paths_with_two_labels, unseen_classes
from tfinv.data.marks import (
    Marks,
    are_of_these_files,
    file_ids,
    held_out_mark,
    split_marks,
    unseen_by,
)
from tfinv.errors import InputError, unknown
from tfinv.progress import Progress

_FILES_TO_SURVEY = 1000


@dataclass(frozen=True)
class Listing:
    """All the files of a source.

    Attributes:
        titles: The source's own name for each split, such as `seg_test`.
        notes: What was left out, in sentences.
        doubt: Why the classes may be no classes. It is refused unless the caller names them.
    """

    name: str
    root: Path
    entries: Sequence[Entry]
    class_names: tuple[str, ...] = ()
    titles: Mapping[Split | None, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    doubt: str | None = None

    def splits(self) -> dict[Split | None, list[Entry]]:
        """Returns the entries by split, and of labelled data only the labelled ones.

        A validation split stands in for a labelled test split.
        """
        found: dict[Split | None, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            if entry.label is not None or not self.class_names:
                found[entry.split].append(entry)
        has_test = bool(self.class_names) and "test" in found
        if not has_test and "validation" in found:
            found["test"] = found.pop("validation")
        elif not has_test and "train" in found:
            found.pop("test", None)
        return dict(found)

    def contents(self) -> Contents:
        counts = Counter(self._title(entry.split) for entry in self.entries)
        tests = self.splits().get("test")
        return Contents(counts, self.class_names, self._title(tests[0].split) if tests else None)

    def review(self, selection: Selection) -> list[str]:
        """Refuses what is ambiguous, and returns warnings of what is only suspect."""
        notes, splits = list(self.notes), self.splits()
        if self.class_names and not selection.ignore_labels:
            named = selection.classes or selection.known_classes
            if self.doubt and not set(named) & set(self.class_names):
                raise InputError(self.doubt)
            notes += self._notes_on_labels(splits)
        return notes

    def read(
        self, split: Split, selection: Selection, skip_bad: bool, progress: Progress, announce: bool
    ) -> ImageSet:
        usable, is_all_copies = self._without_copies(split, selection)
        if not (entries := self._chosen(usable, selection)):
            raise InputError(f"{self.name} has no {split} images to use. Add more images.")
        paths = [self.root / entry.name for entry in entries]
        spread = sample_positions(len(self.entries), _FILES_TO_SURVEY)
        others = [self.root / self.entries[index].name for index in spread]
        form = with_pixel_range(selection.form, paths, others, progress, announce)
        images, kept = decode_all(paths, form, skip_bad, progress)
        counts = Counter(entry.label for entry in usable)
        counts.subtract(entries[index].label for index in set(range(len(entries))) - set(kept))
        entries = [entries[index] for index in kept]
        files = np.array([entry.name for entry in entries], object)
        data = ImageSet(images, None, (), self.name, files, self.contents(), form.pixel_range)
        data = replace(data, is_all_copies=is_all_copies)
        if not self.class_names:
            return data
        position = {name: index for index, name in enumerate(self.class_names)}
        labels = np.array([position[entry.label or ""] for entry in entries], np.int64)
        class_counts = tuple(counts[name] for name in self.class_names)
        return replace(data, labels=labels, class_names=self.class_names, class_counts=class_counts)

    def usable(self, split: Split, selection: Selection) -> list[Entry]:
        """Returns a split before any limit, less the files that an earlier split has too."""
        return self._without_copies(split, selection)[0]

    def _without_copies(self, split: Split, selection: Selection) -> tuple[list[Entry], bool]:
        """Also tells whether it has nothing else, in which case they stay."""
        parts = self._parts(selection, warns=split == "test" and not selection.is_repeat)
        entries = parts.get(split, [])
        is_whole = selection.whole and "test" not in self.splits()
        if split == "train" or selection.keep_copies or is_whole:
            return entries, False
        earlier = [entry for other in EARLIER_SPLITS[split] for entry in parts.get(other, ())]
        copies = copied_files(self.root, _names(entries), _names(earlier))
        pairs = [f"{name} = {copies[name]}" for name in _names(entries) if name in copies]
        if report_copies(self.name, split, selection, len(pairs), len(entries), pairs):
            return entries, True
        return [entry for entry in entries if entry.name not in copies], False

    def split_marks(self, selection: Selection) -> Marks:
        """Returns the marks of the training split as a whole, and of what is held out of it."""
        parts = self._parts(selection)
        training = _names(parts.get("train", []))
        held_out = [] if selection.whole or "test" in self.splits() else self._held_out(parts)
        return split_marks(file_ids(training), file_ids(held_out))

    def recovered(self, marks: Marks, written: float, selection: Selection) -> Marks | None:
        """Finds what a run held out whose marks do not say, from the files that are older than it.

        Returns no marks if nothing has changed, and None if those files do not give its marks.
        """
        if self._gives(marks, selection):
            return ()
        older = replace(self, entries=[e for e in self.entries if self._modified(e) <= written])
        if not older._gives(marks, selection):
            return None
        return (held_out_mark(file_ids(older._held_out(older._parts(selection)))),)

    def _gives(self, marks: Marks, selection: Selection) -> bool:
        if not set(selection.classes or ()) <= set(self.class_names):
            return False
        training = self._chosen(self.usable("train", selection), selection)
        return are_of_these_files(marks, _names(training))

    def _modified(self, entry: Entry) -> float:
        try:
            status = (self.root / entry.name).stat()
        except (OSError, ValueError):
            return 0
        return max(status.st_mtime, status.st_ctime)  # moving a file in changes only the second

    def _held_out(self, parts: Mapping[Split | None, list[Entry]]) -> list[str]:
        copies = copied_files(self.root, _names(parts["test"]), _names(parts["train"]))
        return [name for name in _names(parts["test"]) if name not in copies]

    def _parts(self, selection: Selection, warns: bool = False) -> dict[Split | None, list[Entry]]:
        """Like `splits`, with a test split for data that has none."""
        splits = self.splits()
        if "test" in splits:
            return splits
        everything = splits.get("train") or splits.get(None, [])
        if selection.whole:
            return {"train": everything, "test": everything}
        held_out = _tenth_of_each_class(everything)
        is_test = np.array([entry in held_out for entry in everything], bool)
        if selection.trained:
            ids = file_ids(_names(everything))
            is_test = unseen_by(selection.trained, ids, is_test, self.name, warns)
        return {
            "train": list(itertools.compress(everything, ~is_test)),
            "test": list(itertools.compress(everything, is_test)),
        }

    def _chosen(self, entries: Sequence[Entry], selection: Selection) -> list[Entry]:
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
        return [entries[index] for index in chosen]

    def _notes_on_labels(self, splits: Mapping[Split | None, Sequence[Entry]]) -> list[str]:
        notes = []
        for entries in splits.values():
            where = f"{self._title(entries[0].split)} in {self.name}"
            if unseen := unseen_classes(splits.get("train", ()), entries, where):
                notes.append(f"{where} has classes with no training image: {some(unseen)}.")
        unlabelled = defaultdict(list)
        for entry in self.entries:
            if entry.label is None:
                unlabelled[self._title(entry.split)].append(entry.name)
        for title, names in unlabelled.items():
            notes.append(
                f"Left out {len(names):,} images of {title} in {self.name}, such as {names[0]}: "
                "they have no labels."
            )
        if twice := paths_with_two_labels(self.entries):
            notes.append(f"{self.name} gives {len(twice):,} file(s) two labels: {some(twice, 3)}.")
        return notes

    def _title(self, split: Split | None) -> str:
        return self.titles.get(split, split or "")


def _names(entries: Sequence[Entry]) -> list[str]:
    return [entry.name for entry in entries]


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

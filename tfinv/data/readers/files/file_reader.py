"""What the readers of folders and of CSV lists share: all that follows the finding of files."""

import functools
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data import identity
from tfinv.data.annotations.label_set import Annotations, LabelSet
from tfinv.data.grouping import count_groups, groups_by_column, groups_by_pattern
from tfinv.data.identity import Ids, SampleHashes
from tfinv.data.image_set import Contents, ImageSet, Selection, count_classes, labels_or_zeros
from tfinv.data.images.decoding import decode_all, with_pixel_range
from tfinv.data.images.image_form import ImageForm, PixelRange
from tfinv.data.images.spool import Spool
from tfinv.data.readers.listing import Copies, Listing, ListingReader
from tfinv.data.splits import (
    GroupNames,
    Mask,
    Positions,
    Split,
    sample_positions,
    tenth_of_each_class,
)
from tfinv.data.text import gist, some
from tfinv.errors import InputError, warn
from tfinv.progress import Progress
from tfinv.spelling import spell

_FILES_TO_SURVEY = 1000

View: TypeAlias = Callable[["FileIndex"], "FileIndex"]
"""From the index that a classifier reads to that of another task."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One file. `name` is its path from the data's root, which reports show.

    `group` is its cell in the column of groups, if the data has that column.
    """

    name: str
    label: str | None = None
    split: Split | None = None
    group: str | None = None


@dataclass(frozen=True)
class FileIndex:
    """All the image files of a data set.

    Attributes:
        titles: The data's own name for each split, such as `seg_test`.
        notes: What was left out, in sentences.
        doubt: Why the classes may be no classes. It is refused unless the caller names them.
        columns: The names of a table's columns.
        label_fault: Why it has no labels, though the data may have some.
        hint: Where labels may be for the images that have none.
        doubts_images: Whether the `doubt` holds without labels too, since some files seem masks.
        annotations: The tags, masks or boxes of the entries, in their order.
        unused: The positions of the entries that have none of those.
        views: For each task that has labels of its own here.
    """

    root: Path
    entries: Sequence[Entry]
    class_names: tuple[str, ...] = ()
    titles: Mapping[Split | None, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    doubt: str | None = None
    columns: Sequence[str] = ()
    label_fault: str | None = None
    hint: str | None = None
    doubts_images: bool = False
    annotations: LabelSet | None = None
    annotations_in_words: str | None = None
    unused: frozenset[int] = frozenset()
    views: Mapping[str, View] = field(default_factory=dict)

    @functools.cached_property
    def by_split(self) -> dict[Split, list[int]]:
        """The positions of the entries that can be used: of labelled data, the labelled ones."""
        found: dict[Split, list[int]] = defaultdict(list)
        for position, entry in enumerate(self.entries):
            if (entry.label is not None or not self.class_names) and position not in self.unused:
                found[entry.split or "train"].append(position)
        # Only labels make a test split worth keeping.
        if not (self.class_names or self.label_fault or self.annotations) and len(found) > 1:
            found.pop("test", None)
        return dict(found)

    @functools.cached_property
    def names(self) -> NDArray[np.object_]:
        return np.array([entry.name for entry in self.entries], object)

    @functools.cached_property
    def labels(self) -> NDArray[np.int64]:
        """An entry without a label has -1."""
        number_of = {name: number for number, name in enumerate(self.class_names)}
        return np.array([number_of.get(e.label or "", -1) for e in self.entries], np.int64)

    def title(self, split: Split | None) -> str:
        return self.titles.get(split, split or "")


class FileReader(ListingReader):
    """A reader of image files. A subclass only finds them."""

    has_files = True
    resizes = True
    finds_groups = True

    @abstractmethod
    def list_files(self) -> FileIndex: ...

    @functools.cached_property
    def index(self) -> FileIndex:
        return self.list_files()

    @property
    def label_fault(self) -> str | None:
        return self.index.label_fault

    @property
    def depends_on_task(self) -> bool:
        return bool(self.index.views or self.index.annotations)

    def for_task(self, task: str | None) -> Self:
        if task is None or task not in self.index.views:
            return self
        if task not in self._views:
            reader = copy(self)
            for derived in ("splits", "groups", "_views"):
                vars(reader).pop(derived, None)
            vars(reader)["index"] = self.index.views[task](self.index)
            self._views[task] = reader
        return self._views[task]

    @functools.cached_property
    def _views(self) -> dict[str, Self]:
        return {}

    def files(self, positions: Positions) -> list[Path]:
        """Returns the paths of entries that are about to be opened."""
        return [self.index.root / name for name in self.index.names[positions]]

    def files_to_survey(self, paths: Sequence[Path]) -> list[Path]:
        """Returns more files of the set, which help to settle black and white for these."""
        return self.files(sample_positions(len(self.index.entries), _FILES_TO_SURVEY))

    def copied_files(self, own: Positions, earlier: Positions) -> Mapping[str, str]:
        """Maps the name of each entry that has the bytes of an earlier one to that one's."""
        names = self.index.names
        return identity.copied_files(self.index.root, list(names[own]), list(names[earlier]))

    @functools.cached_property
    def groups(self) -> GroupNames | None:
        """One for each entry. One that cannot be used needs no group, and has an empty name."""
        if self.group_by is None:
            return None
        index = self.index
        used = np.sort(np.concatenate(list(index.by_split.values())))
        paths, cells = index.names[used].tolist(), [index.entries[row].group for row in used]
        if None in cells:
            found = groups_by_pattern(self.group_by, paths, index.columns)
        else:
            found = groups_by_column(self.group_by, list(map(str, cells)), paths)
        groups = np.zeros(len(index.entries), found.dtype)
        groups[used] = found
        return groups

    @property
    def contents(self) -> Contents:
        index = self.index
        counts = Counter(index.title(entry.split) for entry in index.entries)
        test_split = index.title(self.splits["test"]) if "test" in self.splits else None
        groups = None if self.groups is None else count_groups(self.groups[self.groups != ""])
        return Contents(counts, index.class_names, test_split, groups, index.annotations_in_words)

    def stored_splits(self) -> list[Split]:
        return list(self.index.by_split)

    def listing(self, stored: Split) -> "FileListing":
        return FileListing(np.array(self.index.by_split.get(stored, []), np.int64), self)

    def read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        if selection.announce:
            progress.say(self.contents.describe(self.name))
            for note in self.review(selection):
                warn(note)
        return super().read(split, selection, progress)

    def review(self, selection: Selection) -> Iterator[str]:
        """Refuses what is ambiguous, and yields warnings of what is only suspect."""
        index = self.index
        on_labels = []
        reads_classes = index.class_names and not selection.ignore_labels
        is_named = set(selection.classes or selection.known_classes) & set(index.class_names)
        if index.doubt and (reads_classes or index.doubts_images) and not is_named:
            raise InputError(index.doubt)
        if reads_classes:
            on_labels = _notes_on_labels(index, self.name)
        if index.hint and not selection.ignore_labels:
            on_labels.append(index.hint)
        yield from (*index.notes, *on_labels)

    def decode(
        self, positions: Positions, form: ImageForm, progress: Progress, announce: bool, skips: bool
    ) -> tuple[Spool, PixelRange | None, Positions]:
        """Returns the images, what stood for black and white, and the positions that were read."""
        paths = self.files(positions)
        others = self.files_to_survey(paths)
        form = with_pixel_range(form, paths, others, progress, announce)
        images, kept = decode_all(paths, form, skips, progress)
        return images, form.pixel_range, positions[kept]

    def decode_again(
        self, positions: Positions, form: ImageForm, progress: Progress
    ) -> tuple[Spool, PixelRange | None]:
        return self.decode(positions, form, progress, announce=False, skips=False)[:2]

    def fingerprint(self, data: ImageSet) -> str:
        """Files count by their bytes, which neither a model's input size nor a decoder changes."""
        assert data.files is not None  # the positions may be those of a view
        paths = (self.index.root / name for name in data.files)
        return identity.file_fingerprint(paths, data.known_labels)

    def is_known_by(self, hashes: SampleHashes, location: str) -> bool:
        names = self.index.names.tolist()
        return identity.knows_files(hashes, self.index.root, names, location == self.location)

    def is_split_as(self, hashes: SampleHashes, selection: Selection) -> bool:
        train, _ = self.usable("train", selection)
        return identity.are_sampled_from(hashes, self._names(train.take(train.sample(selection))))

    def trained_test_images(
        self, hashes: SampleHashes, test: ImageSet, selection: Selection
    ) -> list[str]:
        whole, _ = self.usable("test", replace(selection, is_repeat=True))
        return identity.sampled_files(hashes, self.index.root, self._names(whole))

    def _names(self, listing: Listing) -> list[str]:
        return list(self.index.names[listing.positions])


@dataclass(frozen=True)
class FileListing(Listing):
    """Some entries of a reader's index."""

    reader: FileReader

    @property
    def names(self) -> list[str]:
        return list(self.reader.index.names[self.positions])

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.reader.index.class_names

    @property
    def labels(self) -> NDArray[np.int64] | None:
        return self.reader.index.labels[self.positions] if self.class_names else None

    @property
    def groups(self) -> GroupNames | None:
        return None if self.reader.groups is None else self.reader.groups[self.positions]

    @property
    def ids(self) -> Ids:
        return identity.file_ids(self.names)

    def tenth(self) -> Mask:
        return tenth_of_each_class(self.names, labels_or_zeros(self.labels, len(self)))

    def copies_in(self, earlier: Sequence[Self]) -> Copies:
        names = self.names
        originals = np.concatenate([other.positions for other in earlier])
        copies = self.reader.copied_files(self.positions, originals)
        is_copy = np.array([name in copies for name in names], bool)
        return Copies(is_copy, [f"{name} = {copies[name]}" for name in names if name in copies])

    def decode(self, index: Positions, selection: Selection, progress: Progress) -> ImageSet:
        reader, files = self.reader, self.reader.index
        images, pixel_range, kept = reader.decode(
            self.positions[index],
            selection.form,
            progress,
            selection.announce,
            reader.skip_bad_files,
        )
        data = ImageSet(
            images,
            None,
            self.class_names,
            reader.name,
            files=files.names[kept],
            contents=reader.contents,
            pixel_range=pixel_range,
            positions=kept,
            decoder=reader.decode_again,
            groups=None if reader.groups is None else reader.groups[kept],
            annotations=Annotations(files.annotations, kept) if files.annotations else None,
        )
        if not self.class_names:
            return data
        readable = np.setdiff1d(self.positions, np.setdiff1d(self.positions[index], kept))
        class_counts = count_classes(files.labels[readable], len(self.class_names))
        return replace(data, labels=files.labels[kept], class_counts=class_counts)

    def sample_hashes(self, read: ImageSet) -> SampleHashes:
        files = self.reader.index
        return identity.hashes_of_files(files.root, list(files.names[read.positions]))


def _notes_on_labels(index: FileIndex, name: str) -> list[str]:
    """Finds the faults that would give a believable but wrong accuracy."""
    splits = {split: [index.entries[i] for i in rows] for split, rows in index.by_split.items()}
    notes = []
    for entries in splits.values():
        where = f"{index.title(entries[0].split)} in {name}"
        if unseen := _unseen_classes(splits.get("train", ()), entries, where):
            notes.append(f"{where} has classes with no training image: {some(unseen)}.")
    unlabelled = defaultdict(list)
    for entry in index.entries:
        if entry.label is None:
            unlabelled[index.title(entry.split)].append(entry.name)
    for title, names in unlabelled.items():
        notes.append(
            f"Left out {len(names):,} images of {title} in {name}, such as {names[0]}: "
            "they have no labels."
        )
    if twice := _paths_with_two_labels(index.entries):
        notes.append(f"{name} gives {len(twice):,} file(s) two labels: {some(twice, 3)}.")
    return notes


def _unseen_classes(train: Sequence[Entry], held: Sequence[Entry], where: str) -> list[str]:
    """Returns the classes of `held` that `train` lacks, unless they look like a mistake."""
    trained, own = (
        {entry.label for entry in entries if entry.label is not None} for entries in (train, held)
    )
    unseen = sorted(own - trained) if trained else []
    spellings = {gist(name): name for name in trained - own}
    if twins := [
        f"{name!r} for {spellings[gist(name)]!r}" for name in unseen if gist(name) in spellings
    ]:
        raise InputError(
            f"{where} spells classes unlike the training images: {some(twins, 3)}. Spell each "
            "class one way."
        )
    if unseen and len(trained) > 1 and not own & trained:
        raise InputError(
            f"{where} has the classes {some(unseen)}, and the training images have none of them, "
            f"but {some(sorted(trained))}. Give the splits the same classes, or use one as "
            f"{spell('data')}."
        )
    return unseen


def _paths_with_two_labels(entries: Sequence[Entry]) -> list[str]:
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        if entry.label is not None:
            labels[entry.name][entry.label] = None
    return [f"{name} ({' and '.join(own)})" for name, own in labels.items() if len(own) > 1]

"""The reader of a folder of images: flat, by class, or by split and class in either order."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfinv.data.image_set import Selection
from tfinv.data.readers.annotated.beside import with_annotations
from tfinv.data.readers.annotated.masks import is_mask_folder
from tfinv.data.readers.files import layouts, metadata
from tfinv.data.readers.files.file_reader import Entry, FileIndex, FileReader
from tfinv.data.readers.files.walking import holds_images, image_names, missed_files, subfolders
from tfinv.data.splits import Split
from tfinv.data.text import gist, plain_text, some
from tfinv.errors import InputError
from tfinv.spelling import spell

# A lone folder of such a name is there because Keras and PyTorch insist on one.
_NO_CLASS = ("images", "image", "imgs", "img", "data", "all", "unknown", "unlabeled", "unlabelled")


class FolderReader(FileReader):
    """Classes are the sub-folders in sorted order, as in Keras, unless a table gives them."""

    kind = "folder"
    has_columns = True

    @classmethod
    def reads(cls, path: Path) -> bool:
        return path.is_dir() and holds_images(path)

    def list_files(self) -> FileIndex:
        return with_annotations(self.path, self._with_classes)

    def _with_classes(self) -> FileIndex:
        index, splits = self._by_folders()
        tables, given = metadata.metadata_files(index), self.table.given
        if given and (not tables or "image_root" in given):
            option = "image_root" if tables else next(iter(given))
            others = metadata.tables_naming(index.root, index.names.tolist())
            advice = spell("data", str(others[0])) if others else f"a table as {spell('data')}"
            raise InputError(
                f"{spell(option)} is for a table, and {self.name} is a folder. Leave it out, or "
                f"pass {advice}."
            )
        if tables and (given or not index.class_names or any(map(metadata.has_labels, tables))):
            try:
                return metadata.index_by_metadata(index, tables, splits, self.table, self.group_by)
            except InputError as error:
                return replace(index, label_fault=str(error))
        return _with_doubts(index, tables)

    def _by_folders(self) -> tuple[FileIndex, Mapping[Path, Split]]:
        root = self.path
        found = _Found(root)
        doubt = None
        top = layouts.unwrapped(root, stops_at_split=True)
        if splits := layouts.split_folders(top):
            found.add_splits(top, splits)
        elif splits := layouts.splits_below_classes(top):
            for folder, split in splits.items():
                found.add_class(folder, folder.parent.name, split)
            found.note_loose(top)
        else:
            found.add(top, _class_folders(top), None)
            doubt = layouts.doubt_about_classes(top)
        if not found.entries:
            raise InputError(f"{root} holds no images. Check the path.")
        if empty := sorted(set(map(plain_text, found.classes)) - {e.label for e in found.entries}):
            found.notes.append(f"{root} has classes with no image: {some(empty)}.")
        class_names = tuple(dict.fromkeys(map(plain_text, sorted(found.classes))))
        index = FileIndex(root, found.entries, class_names, _titles(splits), found.notes, doubt)
        return index, splits

    def review(self, selection: Selection) -> Iterator[str]:
        if missed := missed_files(self.index.root):
            yield f"Left out of {self.name}: {'; '.join(missed)}."
        yield from super().review(selection)


@dataclass
class _Found:
    """The images so far, the names of their class folders, and what was left out."""

    root: Path
    entries: list[Entry] = field(default_factory=list)
    classes: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def add_splits(self, top: Path, splits: Mapping[Path, Split]) -> None:
        inner = {folder: layouts.unwrapped(folder) for folder in splits}
        training = (inner[folder] for folder in splits if splits[folder] == "train")
        trained = {gist(path.name) for folder in training for path in _class_folders(folder)}
        for folder, split in splits.items():
            self.add(inner[folder], _class_folders(inner[folder], trained), split)
        if others := [path.name for path in layouts.filled_subfolders(top) if path not in splits]:
            self.notes.append(
                f"Left out the images of {some(others)} in {top}. To use a folder, call it train, "
                f"val or test, or give it as {spell('data')}."
            )
        self.note_loose(top)

    def add(self, folder: Path, classes: Collection[Path], split: Split | None) -> None:
        """Adds the images of its class folders or, if those hold none, all without labels."""
        before = len(self.entries)
        known = set(self.classes)
        for path in classes:
            self.add_class(path, path.name, split)
        if len(self.entries) > before:
            self.note_loose(folder)
        else:
            self.classes = known
            self.entries += [Entry(name, None, split) for name in image_names(folder, self.root)]

    def add_class(self, folder: Path, name: str, split: Split | None) -> None:
        label = plain_text(name)
        self.entries += [Entry(file, label, split) for file in image_names(folder, self.root)]
        self.classes.add(name)

    def note_loose(self, folder: Path) -> None:
        if count := len(image_names(folder, self.root, depth=0)):
            self.notes.append(f"{count:,} images in {folder} are in no class folder: left out.")


def _with_doubts(index: FileIndex, unused: Sequence[Path]) -> FileIndex:
    """Names a table that may hold the labels, and doubts folders that seem to be no classes."""
    classes = index.class_names
    are_kinds = layouts.are_kinds_of_files(classes)
    is_suspect = are_kinds or layouts.may_be_parts(classes)
    names = [entry.name for entry in index.entries if is_suspect or entry.label is None]
    hint = None
    if tables := names and metadata.tables_naming(index.root, names):
        listed = some([table.relative_to(index.root).as_posix() for table in tables], 3)
        hint = (
            f"The labels of {index.root.name} may be in {listed}. To use such a table, pass it, as "
            f"in {spell('data', str(tables[0]))}."
        )
    elif unused:
        hint = (
            f"The classes of {index.root.name} are its folders. To take them from its "
            f"{unused[0].name}, pass {spell('label_column')}."
        )
    if are_kinds or (is_suspect and tables):
        advice = hint or f"Give the folder that holds just the images as {spell('data')}."
        has_masks = are_kinds and any(map(is_mask_folder, classes))
        advice += " If some are masks, give each the name of its image." * has_masks
        doubt = (
            f"The folders {some(classes)} of {index.root} seem to be no classes. {advice} If they "
            f"are classes, name them: {spell('classes')} in training, "
            f"{spell('class_names')} in measuring."
        )
        return replace(index, doubt=doubt, doubts_images=has_masks)
    return replace(index, hint=hint)


def _class_folders(folder: Path, trained: Collection[str] = ()) -> list[Path]:
    """Returns none for `val/images` or `test/unknown`. `trained` holds the gist of each class."""
    filled = layouts.filled_subfolders(folder)
    if len(filled) != 1 or (name := gist(filled[0].name)) in trained:
        return subfolders(folder)
    is_class = len(trained) < 2 and name not in (*_NO_CLASS, gist(folder.name))
    return subfolders(folder) if is_class else []


def _titles(splits: Mapping[Path, Split]) -> dict[Split | None, str]:
    names: dict[Split, dict[str, None]] = defaultdict(dict)
    for folder, split in splits.items():
        names[split][plain_text(folder.name)] = None
    return {split: " + ".join(own) for split, own in names.items()}

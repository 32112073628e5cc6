"""Tables that lie beside the images of a folder."""

import contextlib
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from tfinv.data.readers.files.csv_file import CsvReader, listed_rows, read_table
from tfinv.data.readers.files.csv_finder import ImageFinder
from tfinv.data.readers.files.file_reader import Entry, FileIndex
from tfinv.data.readers.files.walking import file_names, image_names
from tfinv.data.readers.tabular.columns import LABEL_HEADERS, key
from tfinv.data.readers.tabular.rows import Rows, index_of
from tfinv.data.splits import Split
from tfinv.data.table_options import TableOptions
from tfinv.data.text import plain_text, some
from tfinv.errors import InputError

# The hub's three, and Roboflow's.
METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv")
_MOST_TABLES_TO_OPEN = 20
_BYTES_TO_SNIFF = 2**16


def metadata_files(index: FileIndex) -> list[Path]:
    """Returns those in and above the folders of the images."""
    folders = {PurePosixPath(entry.name.rpartition("/")[0]) for entry in index.entries}
    places = sorted({place for folder in folders for place in (folder, *folder.parents)})
    paths = (index.root / place / name for place in places for name in METADATA_NAMES)
    return [path for path in paths if path.is_file()]


def has_labels(path: Path) -> bool:
    """Tells whether a table says so plainly that it has labels that it overrules class folders."""
    with contextlib.suppress(InputError):
        keys = set(map(key, read_table(path, ImageFinder(path), TableOptions()).header))
        return "filename" in keys and (path.stem == "_classes" or bool(keys & {*LABEL_HEADERS}))
    return False


def index_by_metadata(
    folders: FileIndex,
    tables: Sequence[Path],
    splits: Mapping[Path, Split],
    options: TableOptions,
    group_by: str | None,
) -> FileIndex:
    """Takes images and labels from the tables. A split that has no table keeps its folders'."""
    root = folders.root
    for _, together in itertools.groupby(tables, lambda path: path.parent):
        if len(twins := list(together)) > 1:
            raise InputError(f"{twins[0]} and {twins[1].name} both list the images. Remove one.")
    starts = [
        (f"{folder.relative_to(root).as_posix()}/", split) for folder, split in splits.items()
    ]

    def placed(entry: Entry, table: Path) -> Entry:
        name = (table.parent.relative_to(root) / entry.name).as_posix()
        split = next((split for start, split in starts if name.startswith(start)), None)
        return replace(entry, name=name, split=entry.split or split)

    parts = []
    for path in tables:
        finder = ImageFinder(path)
        rows = listed_rows(read_table(path, finder, options), finder, options, group_by)
        entries = {n: placed(entry, path) for n, entry in rows.entries.items()}
        parts.append(
            replace(rows, entries={n: e for n, e in entries.items() if e.split or not splits})
        )
    covered = {entry.split for part in parts for entry in part.entries.values()}
    rest = [entry for entry in folders.entries if splits and entry.split not in covered]
    index = index_of(root, [*parts, Rows(dict(enumerate(rest)))], root)
    listed = {plain_text(entry.name) for entry in index.entries}
    notes = list(index.notes)
    if unlisted := [name for name in image_names(root, root) if plain_text(name) not in listed]:
        notes.append(
            f"Left out {len(unlisted):,} images of {root.name} that are in no {tables[0].name}"
            f"{' of a split' * bool(splits)}: {some(unlisted, 3)}."
        )
    return replace(index, titles=folders.titles, notes=notes)


def tables_naming(root: Path, names: Collection[str]) -> list[Path]:
    """Returns the tables near the top whose first lines name one of these images."""
    files = {PurePosixPath(name) for name in names}
    stems = {file.stem for file in files}
    words = stems | {file.name for file in files}

    def is_table(name: str) -> bool:  # YOLO has a text file for each image
        return name.lower().endswith(CsvReader.suffixes) and name.rpartition(".")[0] not in stems

    found = []
    tables = sorted(file_names(root, root, is_table, depth=2), key=lambda name: name.count("/"))
    for name in tables[:_MOST_TABLES_TO_OPEN]:
        with contextlib.suppress(OSError), (root / name).open("rb") as file:
            head = file.read(_BYTES_TO_SNIFF).replace(b"\0", b"").decode(errors="ignore")
            is_coco = re.search(r'"images":\s*\[', head)
            if not is_coco and len(words & set(re.split(r"""[\s,;|"'/\\]""", head))) >= min(
                3, len(files)
            ):
                found.append(root / name)
    return found

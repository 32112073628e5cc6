"""The reader of a CSV that lists image files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.images.image_files import IMAGE_SUFFIXES, is_image_name
from tfinv.data.readers.files.csv_finder import ImageFinder
from tfinv.data.readers.files.csv_table import Columns, CsvTable, cell, find_table, plain_number
from tfinv.data.readers.files.file_reader import Entry, FileIndex, FileReader
from tfinv.data.splits import plain_split
from tfinv.data.text import gist, plain_text, read_text
from tfinv.errors import InputError

_MISSING = ("", "NaN", "nan", "NA", "n/a", "N/A", "#N/A", "NULL", "null")
_SWALLOWED_ROW = re.compile(f"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})[,;\t|]", re.IGNORECASE)


class CsvReader(FileReader):
    """Reads a table of paths or ids, with labels, splits and groups."""

    kind = "csv"
    suffixes = (".csv", ".tsv", ".txt")

    def list_files(self) -> FileIndex:
        path = self.path
        text = read_text(path)
        finder = ImageFinder(path)
        table = find_table(text, path, is_image_name, by_id=False)
        by_id = table is None
        if (table := table or find_table(text, path, finder.has_id, by_id=True)) is None:
            raise InputError(
                f"{path} names no image files. It needs a column of paths that end in .jpg, .png "
                "or the like, or of the ids of images in or below its folder."
            )
        columns = table.columns(finder.has_id if by_id else is_image_name, self.group_by)
        rows = _rows(table, columns, by_id)
        _require_labels(rows, columns, path)
        found = finder.find_all(rows)
        entries = [replace(rows[number], name=name) for number, name in found.items()]
        class_names = _class_names(entries, path)
        if class_names and columns.one_hot:
            class_names = _classes_of_columns(table, columns.one_hot)
        return FileIndex(
            path.parent, entries, class_names, columns=list(filter(None, table.header))
        )


def _rows(table: CsvTable, columns: Columns, by_id: bool) -> dict[int, Entry]:
    rows = {}
    for number, cells in table.body:
        name, label, split = (cell(cells, column) for column in columns[:3])
        problem = None
        if _holds_other_lines(label, cells):
            problem = "ends a cell of several lines; look above it for a quote that is not closed"
        elif not (name if by_id else is_image_name(name)):
            problem = f"names no image file in column {columns.path + 1}"
        elif table.header and any(cells[len(table.header) :]):
            problem = "has more cells than the header; a name that holds the separator needs quotes"
        elif columns.split is not None and not plain_split(split):
            problem = f"has the split {split!r}, not train, val or test"
        if problem:
            raise _bad_line(number, table.path, problem)
        if columns.one_hot:
            label = table.one_hot_label((number, cells), columns.one_hot)
        group = None if columns.group is None else _label(cell(cells, columns.group)) or ""
        rows[number] = Entry(name, _label(label), plain_split(split), group)
    return rows


def _holds_other_lines(label: str, cells: Sequence[str]) -> bool:
    """A note may have several lines, but no label does, and no note holds rows of the table."""
    further_lines = (line for text in cells for line in text.splitlines()[1:])
    return len(label.splitlines()) > 1 or any(map(_SWALLOWED_ROW.search, further_lines))


def _require_labels(rows: dict[int, Entry], columns: Columns, path: Path) -> None:
    """A test split may withhold its labels, but then all of them."""
    if columns.label is None and not columns.one_hot:
        return
    withholds = not any(row.label for row in rows.values() if row.split == "test")
    for number, row in rows.items():
        if row.label is None and not (withholds and row.split == "test"):
            raise _bad_line(number, path, "has no label")


def _bad_line(number: int, path: Path, problem: str) -> InputError:
    return InputError(f"Line {number} of {path} {problem}. Mend or delete that line.")


def _label(text: str) -> str | None:
    return None if text in _MISSING else plain_text(plain_number(text))


def _class_names(entries: Sequence[Entry], path: Path) -> tuple[str, ...]:
    """Numbers are output positions, and names are sorted as class folders would be."""
    names = sorted({entry.label for entry in entries if entry.label is not None})
    words = {name for name in names if not _is_position(name)}
    if names and not words:
        return _up_to_greatest(names)
    if len(words) == 1 < len(names) - 1 and sum(entry.label in words for entry in entries) == 1:
        raise InputError(
            f"The labels in {path} are numbers, but for {min(words)!r}. Mend that one."
        )
    spellings = Counter(map(gist, names))
    if twins := [name for name in names if spellings[gist(name)] > 1 and len(name) > 1]:
        raise InputError(
            f"{path} has labels that look like one class: {', '.join(map(repr, twins[:4]))}. "
            "Spell each class one way, or give the classes names that differ more."
        )
    return tuple(names)


def _classes_of_columns(table: CsvTable, columns: Sequence[int]) -> tuple[str, ...]:
    """Their order is that of the outputs, unless they are numbered."""
    names = [_label(table.header[column]) or "" for column in columns]
    if len(set(names) - {""}) < len(names):
        raise InputError(f"The classes' columns in {table.path} need a name each. Mend its header.")
    return _up_to_greatest(names) if all(map(_is_position, names)) else tuple(names)


def _up_to_greatest(positions: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(str, range(max(map(int, positions)) + 1)))


def _is_position(name: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,9}", name)) and int(name) < MOST_CLASSES

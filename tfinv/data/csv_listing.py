"""Lists the images that a CSV of paths and labels names."""

import csv
import functools
import io
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from tfinv.data.arrays import MOST_CLASSES
from tfinv.data.image_files import is_image_name
from tfinv.data.listing import SPLIT_NAMES, Entry, Listing, plain_text
from tfinv.data.text_files import read_text
from tfinv.errors import InputError, first_line

Line: TypeAlias = tuple[int, list[str]]

_DELIMITERS = ",;\t|"
_PATH_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image")
_LABEL_HEADERS = ("label", "class", "classname", "labelname", "category", "target", "labels", "y")
_SPLIT_HEADERS = ("split", "set", "subset", "partition")
_ROW_NUMBER_HEADERS = ("id", "index", "idx", "imageid", "no", "number", "unnamed0")
_MISSING = ("", "NaN", "nan", "NA", "n/a", "N/A", "#N/A", "NULL", "null")
_LINES_TO_SNIFF = 50


def list_csv(path: Path) -> Listing:
    """Finds the table by its image names, so titles, notes and a missing header do no harm."""
    lines = _parse(path)
    first = next((n for n, (_, cells) in enumerate(lines) if any(map(is_image_name, cells))), None)
    if first is None:
        raise InputError(
            f"{path} names no image files. It needs a column of paths that end in .jpg, .png or "
            "the like, and may have a column `label`."
        )
    above, body = [cells for _, cells in lines[:first]], lines[first:]
    header = _header(above, body[0][1])
    body = [line for line in body if line[1] not in above]  # joined files repeat their header
    path_column, label_column, split_column = _columns(header, body, path)
    find = _finder(path.parent)

    entries = []
    for number, cells in body:
        name, label, split = (_cell(cells, n) for n in (path_column, label_column, split_column))
        problem = None
        if not is_image_name(name):
            problem = f"names no image file in column {path_column + 1}"
        elif header and any(cells[len(header) :]):
            problem = "has more cells than the header; a name that holds the separator needs quotes"
        elif label_column is not None and _label(label) is None and split.lower() != "test":
            problem = "has no label"
        elif split_column is not None and split.lower() not in SPLIT_NAMES:
            problem = f"has the split {split!r}, not train, val or test"
        if problem:
            raise InputError(f"Line {number} of {path} {problem}. Mend or delete that line.")
        entries.append(Entry(find(name), _label(label), SPLIT_NAMES.get(split.lower())))
    return Listing(plain_text(path.name), path.parent, entries, _class_names(entries, path))


def _parse(path: Path) -> list[Line]:
    text = read_text(path)

    def lines(delimiter: str) -> Iterator[Line]:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells

    def fit(delimiter: str) -> tuple[int, int]:
        """Counts the rows with an image name in a cell, then those that the delimiter divides."""
        sample = [cells for _, cells in itertools.islice(lines(delimiter), _LINES_TO_SNIFF)]
        return sum(any(map(is_image_name, row)) for row in sample), sum(len(r) > 1 for r in sample)

    try:
        return list(lines(max(_DELIMITERS, key=fit)))
    except csv.Error as error:
        raise InputError(f"{path} is no CSV ({first_line(error)}). Save it as CSV.") from error


def _header(above: Sequence[list[str]], first_row: list[str]) -> list[str]:
    """Returns the names in the header, which is known by a name or else by its width."""
    rows = [[re.sub(r"[\W_]", "", cell.lower()) for cell in cells] for cells in reversed(above)]
    known = (row for row in rows if set(row) & {*_PATH_HEADERS, *_LABEL_HEADERS})
    wide = (row for row in rows if sum(map(bool, row)) >= sum(map(bool, first_row)))
    return next(known, None) or next(wide, [])


def _columns(header: list[str], body: list[Line], path: Path) -> tuple[int, int | None, int | None]:
    """Returns the columns of the path, the label and the split."""

    def named(names: Sequence[str], among: Sequence[int]) -> int | None:
        matches = (n for name in names for n in among if _cell(header, n) == name)
        return next(matches, None)

    filled = Counter(n for _, cells in body for n, cell in enumerate(cells) if cell)
    images = Counter(n for _, cells in body for n, cell in enumerate(cells) if is_image_name(cell))
    path_column = named(_PATH_HEADERS, list(images))
    path_column = images.most_common(1)[0][0] if path_column is None else path_column
    others = sorted(filled.keys() - {path_column})
    split_column, label_column = named(_SPLIT_HEADERS, others), named(_LABEL_HEADERS, others)
    # A column with no name under a header is a spreadsheet's row numbers.
    others = [n for n in others if n != split_column and (_cell(header, n) or not header)]
    others = [n for n in others if _cell(header, n) not in _ROW_NUMBER_HEADERS]
    if label_column is None and len(others) > 1:
        raise InputError(
            f"{path} has {len(others)} columns that could hold the labels. Give it a header in "
            "which one of them is called `label`."
        )
    return path_column, others[0] if label_column is None and others else label_column, split_column


def _cell(cells: Sequence[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _label(text: str) -> str | None:
    """Spreadsheets write the class 3 as 3.0, 3,00 or 3.00E+00, and a missing one as NaN or #N/A."""
    if re.fullmatch(r"\d{1,9}([.,]0{1,2}|([.,]\d+)?e\+\d\d?)?", text, re.IGNORECASE):
        return f"{float(text.replace(',', '.')):.12g}"
    return None if text in _MISSING else plain_text(text)


def _class_names(entries: Sequence[Entry], path: Path) -> tuple[str, ...]:
    """Numbers are output positions, and names are sorted as class folders would be."""
    names = sorted({entry.label for entry in entries if entry.label is not None})
    words = [name for name in names if not name.isdecimal() or int(name) >= MOST_CLASSES]
    if names and not words:
        return tuple(map(str, range(max(map(int, names)) + 1)))
    if len(words) == 1 < len(names) - 1 and sum(entry.label in words for entry in entries) == 1:
        raise InputError(f"The labels in {path} are numbers, but for {words[0]!r}. Mend that one.")
    spellings = Counter(map(_gist, names))
    if twins := [name for name in names if spellings[_gist(name)] > 1 and len(name) > 1]:
        raise InputError(
            f"{path} has labels that look like one class: {', '.join(map(repr, twins[:4]))}. "
            "Spell each class one way, or give the classes names that differ more."
        )
    return tuple(names)


def _gist(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().strip(".,;*\0 ")


def _finder(root: Path) -> Callable[[str], str]:
    """Returns a function that finds a file whose path was written on another system."""

    @functools.cache
    def children(folder: Path) -> dict[str, str]:
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208
        return {plain_text(name).casefold(): name for name in names}

    def find(written: str) -> str:
        name = written.replace("\\", "/")
        if os.path.isfile(root / name):  # noqa: PTH113  (unlike Path's, it survives a long name)
            return name
        parts = PurePosixPath(name).parts
        is_absolute = name.startswith("/") or re.match("[A-Za-z]:", name)
        # Of an absolute path from elsewhere, the longest end that exists here is the file.
        for start in range(1, len(parts)) if is_absolute else [0]:
            found = Path()
            for part in parts[start:]:
                found /= children(root / found).get(plain_text(part).casefold(), part)
            if os.path.isfile(root / found):  # noqa: PTH113
                return found.as_posix()
        return name

    return find

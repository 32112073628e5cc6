"""Finds the table in a CSV: its separator, its header, and which column holds what."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tfinv.data.splits import plain_split
from tfinv.data.text import some
from tfinv.errors import InputError, first_line
from tfinv.spelling import spell

Line: TypeAlias = tuple[int, list[str]]
NamesImage: TypeAlias = Callable[[str], bool]

_DELIMITERS = ",;\t|"
_PATH_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image")
_ID_HEADERS = ("imageid", "imagename", "imgid", "fileid", "idcode", "img", "id", "name")
_LABEL_HEADERS = ("label", "class", "classname", "labelname", "category", "target", "labels", "y")
_SPLIT_HEADERS = ("split", "set", "subset", "partition")
_ROW_NUMBER_HEADERS = ("id", "index", "idx", "imageid", "no", "number", "unnamed0")
_FLAGS = {"1": True, "true": True, "0": False, "false": False, "": False}
_LINES_TO_SNIFF = 50


class Columns(NamedTuple):
    """Positions in a row. `one_hot` has a column for each class, in place of `label`."""

    path: int
    label: int | None
    split: int | None
    one_hot: Sequence[int] = ()
    group: int | None = None


@dataclass(frozen=True)
class CsvTable:
    path: Path
    header: Sequence[str]
    body: Sequence[Line]

    def columns(self, names_image: NamesImage, group_by: str | None = None) -> Columns:
        """`group_by` names the column of groups, unless it is a pattern."""
        cells = [(n, text) for _, row in self.body for n, text in enumerate(row) if text]
        path = self._path_column(Counter(n for n, text in set(cells) if names_image(text)))
        others = sorted({n for n, _ in cells} - {path})
        split, label = self._named(_SPLIT_HEADERS, others), self._named(_LABEL_HEADERS, others)
        group = self._group_column(group_by) if group_by else None
        if group is not None and group in (label, split):
            raise InputError(
                f"The column {self.header[group]!r} of {self.path} holds the "
                f"{'labels' if group == label else 'splits'}. Give {spell('group_by')} the column "
                "of each image's slide, patient or video."
            )
        others = [n for n in others if n != group]
        if split is None:
            no_splits = {n for n, text in set(cells) if n != path and not plain_split(text)}
            split = next((n for n in others if n not in no_splits and n != label), None)
        # A column with no name under a header is a spreadsheet's row numbers.
        others = [n for n in others if n != split and (cell(self.header, n) or not self.header)]
        if one_hot := self._one_hot_columns(others, label):
            return Columns(path, None, split, one_hot, group)
        others = [n for n in others if _key(cell(self.header, n)) not in _ROW_NUMBER_HEADERS]
        if label is None and len(others) > 1:
            self._refuse_stray_cell(set(others))
            names = some(list(filter(None, self.header)), 12)
            is_unknown = group_by and names and group is None
            also = f" Note that {spell('group_by', group_by)} is none of its columns: {names}."
            raise InputError(
                f"{self.path} has {len(others)} columns that could hold the labels. Give it a "
                f"header in which one of them is called `label`.{also if is_unknown else ''}"
            )
        if label is None and not others and split is not None and not self.header:
            raise InputError(
                f"{self.path} has no header, and column {split + 1} holds names of splits, such as "
                f"{cell(self.body[0][1], split)!r}. Give it a header that calls this column "
                "`split` or, if these are classes, `label`."
            )
        return Columns(path, others[0] if label is None and others else label, split, group=group)

    def one_hot_label(self, line: Line, columns: Collection[int]) -> str:
        number, row = line
        names = [self.header[n] for n in _marked(row, columns)]
        if len(names) > 1:
            raise InputError(
                f"Line {number} of {self.path} marks {len(names)} classes ({some(names)}), and "
                "tfinv takes one an image. Mend that line, or call the column to use `label`."
            )
        return names[0] if names else ""

    def _group_column(self, name: str) -> int | None:
        """Only plain words match loosely, so that a pattern is not taken for a column."""
        if name in self.header:
            return self.header.index(name)
        is_plain = re.fullmatch(r"[\w -]+", name) and _key(name)
        return self._named([_key(name)], range(len(self.header))) if is_plain else None

    def _path_column(self, images: Counter[int]) -> int:
        """Takes the one that the header names, or else the one that names the most images."""
        if (named := self._named(_PATH_HEADERS, list(images))) is not None:
            return named
        # Where images are numbered, a column of row numbers or of labels names some of them too.
        most = [n for n in sorted(images) if 2 * images[n] > max(images.values())]
        if (named := self._named(_ID_HEADERS, most)) is not None:
            return named
        return max(most, key=lambda n: (bool(cell(self.header, n)), images[n]))

    def _one_hot_columns(self, others: Sequence[int], label: int | None) -> list[int]:
        """Returns the named columns of 0 and 1, if they hold the labels."""
        # In a table of letters, `y` is one class of many.
        if not self.header or (label is not None and _key(self.header[label]) != "y"):
            return []
        cells = {(n, text) for _, row in self.body for n, text in enumerate(row)}
        wordy = {n for n, text in cells if _flag(text) is None}
        binary = set(others) - wordy
        if len(binary) < 2 or label in wordy:
            return []
        marked = {len(_marked(row, binary)) for _, row in self.body}
        rivals = {_key(self.header[n]) for n in set(others) & wordy} - set(_ROW_NUMBER_HEADERS)
        # Two flags beside a column of names are no classes, unless each image has just one.
        return sorted(binary) if marked == {1} or not rivals else []

    def _refuse_stray_cell(self, columns: Collection[int]) -> None:
        """Names the cell that keeps columns of mostly 0 and 1 from being one for each class."""
        strays = [
            (number, n, text)
            for number, row in self.body
            for n, text in enumerate(row)
            if n in columns and _flag(text) is None
        ]
        if strays and 3 * len({number for number, _, _ in strays}) <= len(self.body):
            number, column, text = strays[0]
            raise InputError(
                f"Line {number} of {self.path} has {text!r} in column {column + 1}, where the "
                "others have 0 or 1. Mend or delete that line."
            )

    def _named(self, names: Sequence[str], among: Sequence[int]) -> int | None:
        keys = {n: _key(cell(self.header, n)) for n in among}
        return next((n for name in names for n in among if keys[n] == name), None)


def find_table(text: str, path: Path, names_image: NamesImage, by_id: bool) -> CsvTable | None:
    """Finds the table by its images, so titles, notes and a missing header do no harm."""
    lines = _parse(text, path, names_image)
    first = next((n for n, (_, row) in enumerate(lines) if any(map(names_image, row))), None)
    if first is None:
        return None
    if by_id:
        first = _first_row_of_ids(lines, first, path)
    above, body = [row for _, row in lines[:first]], lines[first:]
    repeated = set(map(tuple, above))  # joined files repeat their header
    header = _header(above, body[0][1])
    return CsvTable(path, header, [line for line in body if tuple(line[1]) not in repeated])


def cell(row: Sequence[str], column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""


def plain_number(text: str) -> str:
    """Spreadsheets write 3 as 3.0, 3,00 or 3.00E+00. Other text stays as it is."""
    if re.fullmatch(r"0{0,9}\d{1,9}([.,]0{1,2}|([.,]\d+)?e\+\d\d?)?", text, re.IGNORECASE):
        return f"{float(text.replace(',', '.')):.12g}"
    return text


def _flag(text: str) -> bool | None:
    return _FLAGS[text] if text in _FLAGS else _FLAGS.get(plain_number(text).lower())


def _marked(row: Sequence[str], columns: Collection[int]) -> list[int]:
    return [n for n, text in enumerate(row) if n in columns and _flag(text)]


def _parse(text: str, path: Path, names_image: NamesImage) -> list[Line]:
    def lines(delimiter: str) -> Iterator[Line]:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        for row in reader:
            if any(cells := [text.strip() for text in row]):
                yield reader.line_num, cells

    def fit(delimiter: str) -> tuple[int, int]:
        """Counts the rows with an image name in a cell, then those that the delimiter divides."""
        sample = [cells for _, cells in itertools.islice(lines(delimiter), _LINES_TO_SNIFF)]
        return sum(any(map(names_image, row)) for row in sample), sum(len(r) > 1 for r in sample)

    try:
        return list(lines(max(_DELIMITERS, key=fit)))
    except csv.Error as error:
        raise InputError(f"{path} is no CSV ({first_line(error)}). Save it as CSV.") from error


def _first_row_of_ids(lines: Sequence[Line], first_found: int, path: Path) -> int:
    """An id whose file is missing looks like any text, and must not pass for a title or header."""
    above = [row for _, row in lines[:first_found]]
    if headers := [n for n, row in enumerate(above) if _is_header(row, _ID_HEADERS)]:
        return headers[-1] + 1
    if above and sum(map(bool, above[-1])) >= sum(map(bool, lines[first_found][1])):
        raise InputError(
            f"Line {lines[first_found - 1][0]} of {path} names no image that is there. If it is "
            "the header, call the images' column `id`."
        )
    return first_found


def _header(above: Sequence[list[str]], first_row: list[str]) -> list[str]:
    """Returns the header, which is known by a name or else by its width."""
    known = (row for row in reversed(above) if _is_header(row))
    wide = (row for row in reversed(above) if sum(map(bool, row)) >= sum(map(bool, first_row)))
    of_ids = (row for row in reversed(above) if len(row) > 1 and _is_header(row, _ID_HEADERS))
    return next(itertools.chain(known, wide, of_ids), [])


def _is_header(row: Sequence[str], more_names: Sequence[str] = ()) -> bool:
    return bool(set(map(_key, row)) & {*_PATH_HEADERS, *_LABEL_HEADERS, *more_names})


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())

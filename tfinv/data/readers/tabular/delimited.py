"""Finds the table in a CSV or a list: its separator, its header and its first row."""

import csv
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tfinv.data.images.image_files import IMAGE_SUFFIXES
from tfinv.data.readers.tabular.columns import (
    ID_HEADERS,
    LABEL_HEADERS,
    PATH_HEADERS,
    Line,
    NamesImage,
    Table,
    key,
)
from tfinv.errors import InputError, first_line
from tfinv.spelling import spell

DELIMITERS = ",;\t|"
_LINES_TO_SNIFF = 50
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_SUFFIX = f"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
_SWALLOWED_ROW = re.compile(f"{_SUFFIX}[{DELIMITERS}]", re.IGNORECASE)
_END_OF_PATH = re.compile(rf"{_SUFFIX}(?=\s)", re.IGNORECASE)


def lines_of(text: str, delimiter: str, path: Path) -> Iterator[Line]:
    """Yields the rows that are not empty."""
    lines = (line[0] for line in _LINE.finditer(text))  # a StringIO takes four bytes a letter
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path} is no CSV ({first_line(error)}). Save it as CSV.") from error


def find_table(
    text: str, path: Path, is_name: NamesImage, is_id: NamesImage, columns: Collection[str]
) -> Table | None:
    """Finds the table by its images, so titles, notes and a missing header do no harm.

    `columns` are further names by which its header is known.
    """
    known = set(map(key, columns))
    for is_spaced, names_image in itertools.product((False, True), (is_name, is_id)):
        lines = _spaced(text) if is_spaced else _delimited(text, path, names_image)
        # In the header `id,0,1`, the classes are no ids.
        of_images = {*PATH_HEADERS, *ID_HEADERS, *known} if names_image is is_id else ()
        rows = ((n, row) for n, (_, row) in enumerate(lines) if key(row[0]) not in of_images)
        first = next((n for n, row in rows if any(map(names_image, row))), None)
        if first is not None:
            if names_image is is_id:
                first = _first_row_of_ids(lines, first, path, known)
            above = [row for _, row in lines[:first]]
            repeated = set(map(tuple, above))  # joined files repeat their header
            body = [line for line in lines[first:] if tuple(line[1]) not in repeated]
            table = Table(path, _header(above, lines[first][1], known), body)
            return _checked(table, is_spaced) if body else None
    return None


def _delimited(text: str, path: Path, names_image: NamesImage) -> list[Line]:
    def fit(delimiter: str) -> tuple[int, int]:
        """Counts the rows with an image name in a cell, then those that the delimiter divides."""
        rows = [
            row for _, row in itertools.islice(lines_of(text, delimiter, path), _LINES_TO_SNIFF)
        ]
        return sum(any(map(names_image, row)) for row in rows), sum(len(row) > 1 for row in rows)

    return list(lines_of(text, max(DELIMITERS, key=fit), path))


def _spaced(text: str) -> list[Line]:
    """Reads a list such as Caffe's, `cats/my cat.jpg 3`, whose paths may hold spaces."""
    lines = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            end = found.end() if (found := _END_OF_PATH.search(line)) else 0
            lines.append((number, [line[:end]] * bool(end) + line[end:].split()))
    return lines


def _checked(table: Table, is_spaced: bool) -> Table:
    for number, cells in table.body:
        further_lines = (line for text in cells for line in text.splitlines()[1:])
        if any(map(_SWALLOWED_ROW.search, further_lines)):  # a note may have several lines
            raise unclosed_quote(table, number)
        if table.header and any(cells[len(table.header) :]):
            raise table.bad_row(
                number,
                "has more cells than the header; a name that holds the separator needs quotes",
            )
        if is_spaced and len(cells) != len(table.body[0][1]):
            raise table.bad_row(
                number, "has another number of words than the first; a CSV can hold spaces"
            )
    return table


def unclosed_quote(table: Table, number: int) -> InputError:
    problem = "ends a cell of several lines; look above it for a quote that is not closed"
    return table.bad_row(number, problem)


def _first_row_of_ids(
    lines: Sequence[Line], first_found: int, path: Path, known: Collection[str]
) -> int:
    """An id whose file is missing looks like any text, and must not pass for a title or header."""
    above = [row for _, row in lines[:first_found]]
    if headers := [n for n, row in enumerate(above) if _is_header(row, {*ID_HEADERS, *known})]:
        return headers[-1] + 1
    if above and sum(map(bool, above[-1])) >= sum(map(bool, lines[first_found][1])):
        raise InputError(
            f"Line {lines[first_found - 1][0]} of {path} names no image that is there. If it is "
            f"the header, name the images' column with {spell('image_column')}."
        )
    return first_found


def _header(above: Sequence[list[str]], first_row: list[str], known: Collection[str]) -> list[str]:
    """Returns the header, which is known by a name or else by its width."""
    named = (row for row in reversed(above) if _is_header(row, known))
    wide = (row for row in reversed(above) if sum(map(bool, row)) >= sum(map(bool, first_row)))
    of_ids = (row for row in reversed(above) if len(row) > 1 and _is_header(row, ID_HEADERS))
    return next(itertools.chain(named, wide, of_ids), [])


def _is_header(row: Sequence[str], more_names: Collection[str]) -> bool:
    return bool(set(map(key, row)) & {*PATH_HEADERS, *LABEL_HEADERS, *more_names})

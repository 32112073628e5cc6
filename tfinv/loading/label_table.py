"""A label file that is a table: which of its columns has the positions, and which the names."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tfinv.data.readers.tabular.columns import cell, key, plain_number
from tfinv.data.readers.tabular.delimited import DELIMITERS, lines_of
from tfinv.errors import InputError

_NAME_HEADERS = ("name", "classname", "labelname", "displayname", "label", "class", "category")
_WORDNET_ID = re.compile(r"n[0-9]{8}\b")


def is_table(lines: Sequence[str], path: Path) -> bool:
    """Under another suffix, commas may part synonyms, so it takes even rows with positions."""
    if path.suffix.lower() in (".csv", ".tsv"):
        return True
    rows = _rows(lines, path)
    return len({len(row) for row in rows}) == 1 and _positions(rows) is not None


def table_lines(lines: Sequence[str], path: Path) -> list[str]:
    """Returns a line for each class, with its position and its WordNet id if the table has them."""
    rows = _rows(lines, path)
    if len(rows) <= 1:
        return [text for row in rows if not _has_header(rows) for text in row if text]
    first, position = _positions(rows) or (int(_has_header(rows)), None)
    headers = (row for row in rows[:first][::-1] if any(map(key, row)))  # Markdown's rule has none
    header, body = next(headers, []), rows[first:]
    columns = sorted({n for row in body for n, text in enumerate(row) if text} - {position})
    ids = [n for n in columns if all(_WORDNET_ID.match(cell(row, n)) for row in body)][:1]
    names = [n for n in columns if n not in ids]
    headed = [n for n, text in enumerate(header) if key(text) in _NAME_HEADERS]
    names = [n for n in headed if n not in (position, *ids)] or names
    # After a WordNet id come synonyms, of which the first is the name.
    if len(names) > 1 and not ids:
        example = max(body, key=lambda row: sum(bool(cell(row, n)) for n in names))
        raise InputError(
            f"{path} has {len(names)} columns that could name the classes, as in "
            f"{' and '.join(repr(cell(example, n)) for n in names[:3])}. Keep one, or head only "
            "that one `name`. A name with a comma needs quotes."
        )
    if blank := [row for row in body if not any(cell(row, n) for n in (*ids, *names))]:
        raise InputError(f"{path} has no name in the row {', '.join(blank[0])!r}. Give it one.")
    cells = ([_number(cell(row, position)), *(cell(row, n) for n in ids + names)] for row in body)
    return [", ".join(filter(None, row)) for row in cells]


def is_count(keys: Sequence[str]) -> bool:
    """Tells whether they number their classes from 0 or 1, in any order."""
    numbers = sorted(int(text) if text.isdecimal() and len(text) < 10 else -1 for text in keys)
    return numbers in (list(range(len(keys))), list(range(1, len(keys) + 1)))


def _rows(lines: Sequence[str], path: Path) -> list[list[str]]:
    delimiter = max(DELIMITERS, key=lambda each: sum(each in line for line in lines))
    return [cells for _, cells in lines_of("\n".join(lines), delimiter, path)]


def _positions(rows: Sequence[Sequence[str]]) -> tuple[int, int] | None:
    """Returns the first row below any header, and the column that counts the rows from there."""
    found = []
    for column in range(max(map(len, rows), default=0)):
        numbers = [_number(cell(row, column)) if sum(map(bool, row)) > 1 else "" for row in rows]
        first = next((n for n, text in enumerate(numbers) if text.isdecimal()), len(rows))
        if len(rows) - first > 1 and is_count(numbers[first:]):
            # Classes may be called by numbers, and beside a column of positions, pandas' own
            # index, which has no name, counts only the rows.
            heading = key(cell(rows[first - 1], column)) if first else None
            is_spare_index = heading == "" and len(rows[first]) > 2
            found.append(((is_spare_index, heading in _NAME_HEADERS), column, first))
    return (min(found)[2], min(found)[1]) if found else None


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    """Above a single column, `label` may be a class."""
    return sum(map(bool, rows[0])) > 1 and any(key(text) in _NAME_HEADERS for text in rows[0])


def _number(text: str) -> str:
    return plain_number(unicodedata.normalize("NFKC", text))

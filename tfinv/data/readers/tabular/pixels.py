"""The reader of a CSV that holds the pixels: a column for each, or one column of spaced numbers."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.grouping import groups_by_column
from tfinv.data.image_set import ImageSet
from tfinv.data.images.arrays import from_arrays, standard_images
from tfinv.data.readers.array_reader import ArrayReader
from tfinv.data.readers.files.file_reader import FileIndex
from tfinv.data.readers.tabular.columns import Line, Table, cell, key
from tfinv.data.readers.tabular.delimited import DELIMITERS, lines_of
from tfinv.data.readers.tabular.rows import index_of, read_rows
from tfinv.data.splits import Split
from tfinv.data.table_options import TableOptions
from tfinv.data.text import read_text
from tfinv.errors import InputError
from tfinv.files import damaged
from tfinv.spelling import spell

_FEWEST_PIXELS = 64
_BYTES_TO_SNIFF = 2**18
_PIXEL_HEADER = re.compile(r"(?:pixel|pix|px)[ _]?\d+|(\d+)x(\d+)", re.IGNORECASE)
_LEVEL = re.compile(r"\d{1,3}(\.0+)?|\d\.\d+e\+0[0-2]")  # the last as `numpy.savetxt` writes it
_OTHER_FORM = "Save the images in an .npz file, with the shape (count, height, width, channels)."


class PixelTableReader(ArrayReader):
    kind = "pixels"
    suffixes = (".csv", ".tsv")
    finds_groups = True
    has_columns = True

    @classmethod
    def reads(cls, path: Path) -> bool:
        return super().reads(path) and _delimiter(path) is not None

    @property
    def label_fault(self) -> str | None:
        return self._parsed[1].label_fault

    def stored_splits(self) -> list[Split]:
        return list(self._parsed[1].by_split)

    def load(self, stored: Split) -> ImageSet:
        images, index = self._parsed
        rows = index.by_split.get(stored, [])
        if not rows:
            raise InputError(f"{self.path} has no {stored} images. Choose other data.")
        labels = index.labels[rows] if index.class_names else None
        own = images if len(rows) == len(images) else images[rows]
        data = from_arrays(own, labels, self.name, index.class_names)
        if self.group_by is not None:
            entries = [index.entries[row] for row in rows]
            if entries[0].group is None:
                raise InputError(
                    f"{spell('group_by', self.group_by)} is no column of {self.path}. Choose from "
                    f"{', '.join(index.columns)}."
                )
            cells, names = [str(e.group) for e in entries], [e.name for e in entries]
            data = replace(data, groups=groups_by_column(self.group_by, cells, names))
        return self.with_contents(data, {str(split): own for split, own in index.by_split.items()})

    @functools.cached_property
    def _parsed(self) -> tuple[NDArray[Any], FileIndex]:
        path = self.path
        for option in self.table.given.keys() & {"image_column", "image_root"}:
            raise InputError(f"{self.name} holds the pixels themselves. Leave out {spell(option)}.")
        lines = lines_of(read_text(path), _delimiter(path) or ",", path)
        header, first = _header_and_first_row(lines, path)
        width = max(len(header), len(first[1]))
        columns = self._pixel_columns(header, first[1])
        others = [n for n in range(width) if n not in set(columns)]
        span = slice(columns[0], columns[-1] + 1)
        body = []
        rows: list[NDArray[Any]] = []
        for number, row in itertools.chain([first], lines):
            if row != header:  # joined files repeat it
                rows.append(_numbers(row[span], len(rows[0]) if rows else None, number, path))
                body.append((number, [f"line {number}", *(cell(row, n) for n in others)]))
        size = _size(len(rows[0]), cell(header, columns[-1]), path)
        images = np.stack(rows).reshape(-1, *size)
        if images.max() == 1:  # black and white
            images = images.astype(np.float32)
        names = ["line", *(cell(header, n) or f"column {n + 1}" * (not header) for n in others)]
        table = Table(path, names, body)
        options = _renumbered(self.table, header, others)
        index = index_of(path.parent, [read_rows(table, 0, options, self.group_by)], path)
        return standard_images(images, self.name), index

    def _pixel_columns(self, header: Sequence[str], row: Sequence[str]) -> list[int]:
        """Without a header, the label may stand first or last, and only the user can tell."""
        if spaced := [
            n for n, text in enumerate(row) if _is_spaced(text) or key(cell(header, n)) == "pixels"
        ]:
            return spaced[:1]
        names = header or [str(n + 1) for n in range(len(row))]
        label = self.table.label_column
        columns = [n for n, name in enumerate(names) if _is_pixel(name) and name != label]
        if not label and len(columns) > 1 and _is_square(len(columns) - 1):
            first, last = (spell("label_column", names[columns[n]]) for n in (0, -1))
            raise InputError(
                f"{self.path} has {len(columns)} numbers a line, and does not say which is the "
                f"label. Pass {first} if it is the first, or {last} if it is the last."
            )
        if not columns or columns[-1] - columns[0] >= len(columns):
            raise InputError(f"The pixels in {self.path} are not side by side. {_OTHER_FORM}")
        return columns


def _delimiter(path: Path) -> str | None:
    """Returns that of a table of pixels, from its first lines. Such a table names no file."""
    try:
        with path.open("rb") as file:
            head = file.read(_BYTES_TO_SNIFF).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError as error:
        raise damaged(path, error) from error
    lines = head.replace('"', "").splitlines()[:10]
    delimiter = max(DELIMITERS, key=head.count)
    for row in ([text.strip() for text in line.split(delimiter)] for line in lines):
        is_named = sum(bool(_PIXEL_HEADER.fullmatch(text)) for text in row) >= _FEWEST_PIXELS
        # Columns of 0 and 1 are classes, and other numbers may be scores or features.
        levels = [float(text) for text in row if _LEVEL.fullmatch(text)]
        is_bare = len(levels) >= max(_FEWEST_PIXELS, len(row) - 2) and not _is_pixel_header(row)
        if is_named or any(map(_is_spaced, row)) or (is_bare and sum(n > 1 for n in levels) > 2):
            return delimiter
    return None


def _header_and_first_row(lines: Iterator[Line], path: Path) -> tuple[list[str], Line]:
    """Passes over titles. Whatever follows a header is a row, however it is damaged."""
    above: list[str] = []
    for number, row in lines:
        if _is_pixel_header(above) or "pixels" in map(key, above):
            return above, (number, row)
        levels = sum(bool(_LEVEL.fullmatch(text)) for text in row)
        if any(map(_is_spaced, row)) or (2 * levels > _FEWEST_PIXELS and not _is_pixel_header(row)):
            return above if sum(map(bool, above)) >= len(row) - 1 else [], (number, row)
        above = row
    raise InputError(f"{path} has no rows of pixels. Choose other data.")


def _is_pixel(name: str) -> bool:
    return name.isdecimal() or bool(_PIXEL_HEADER.fullmatch(name))


def _is_pixel_header(row: Sequence[str]) -> bool:
    """pandas calls columns that have no names 0, 1, 2 and so on."""
    names = list(filter(_is_pixel, row))
    numbers = [int(name) for name in names if name.isdecimal() and len(name) < 9]
    return 2 * len(names) > _FEWEST_PIXELS and all(
        b == a + 1 for a, b in itertools.pairwise(numbers)
    )


def _is_spaced(text: str) -> bool:
    """A square number of levels. A run-length mask has large numbers, and any count of them."""
    values = text.split()
    return _is_square(len(values)) and all(map(_LEVEL.fullmatch, values))


def _is_square(count: int) -> bool:
    return count >= _FEWEST_PIXELS and math.isqrt(count) ** 2 == count


def _numbers(cells: list[str], count: int | None, number: int, path: Path) -> NDArray[Any]:
    problem = None
    try:
        values = np.array(cells[0].split() if len(cells) == 1 else cells, np.float32)
    except ValueError as error:
        problem = f"a pixel that is no number ({str(error).rpartition(': ')[2]})"
    if problem or count not in (None, len(values)):
        problem = problem or f"{len(values):,} pixels, and the first has {count:,}"
        raise InputError(f"Line {number} of {path} has {problem}. Mend or delete that line.")
    are_bytes = np.array_equal(values, values.round().clip(0, 255))
    return values.astype(np.uint8) if are_bytes else values


def _size(count: int, last_header: str, path: Path) -> tuple[int, int]:
    """Images are grey and square, unless columns such as `28x20` say otherwise."""
    match = _PIXEL_HEADER.fullmatch(last_header)
    height, width = map(int, match.groups()) if match and match[1] else [math.isqrt(count)] * 2
    if height * width != count:
        raise InputError(
            f"{path} has {count:,} values an image, which make no grey square, and a table does "
            f"not tell the order of rows and colours. {_OTHER_FORM}"
        )
    return height, width


def _renumbered(options: TableOptions, header: Sequence[str], kept: Sequence[int]) -> TableOptions:
    """Returns the options for the table without its pixels, whose first column names the line."""
    numbers = {str(n + 1): str(new) for new, n in enumerate(kept, 2) if str(n + 1) not in header}
    return TableOptions.of({name: numbers.get(text, text) for name, text in options.given.items()})

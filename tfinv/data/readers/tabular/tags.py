"""Several tags an image: a column of names with a separator, or a column of 0 and 1 for each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfinv.data.annotations.label_set import TagSet
from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.readers.files.file_reader import FileIndex
from tfinv.data.readers.tabular.columns import LABEL_HEADERS, MISSING, Table, cell, flag
from tfinv.data.text import gist, plain_text, some
from tfinv.errors import InputError
from tfinv.spelling import spell

SEPARATORS = ";|,"
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'"][^,]*)""")


@dataclass(frozen=True)
class TagColumns:
    """Where a table may have tags.

    Attributes:
        chosen: The column that the user named, if any.
        others: Those that hold neither the images, nor splits, nor groups.
    """

    table: Table
    chosen: int | None
    others: Sequence[int]

    def read(self) -> tuple[dict[int, str | list[str]], list[str]]:
        """Returns each row's tags, or the text that is yet to be split, and the header's tags."""
        table, column = self.table, self.chosen
        if column is None:
            column = table.named(("tags", *(x for x in LABEL_HEADERS if x != "y")), self.others)
        if column is None and len(flags := self._flags()) > 1:
            names = {n: plain_text(table.header[n]) for n in flags}
            rows: dict[int, str | list[str]] = {
                number: [names[n] for n in flags if flag(cell(row, n))]
                for number, row in table.body
            }
            return rows, list(names.values())
        columns = table.label_columns(self.others) if column is None else [column]
        if not columns:  # they are withheld
            return {number: [] for number, _ in table.body}, []
        if "[...]" in table.cells(columns[0]):
            raise InputError(
                f"{table.path} keeps its tags as lists, which tfinv does not read from such a "
                'file. Join each list into one text with ";".'
            )
        return {number: _listed(cell(row, columns[0])) for number, row in table.body}, []

    def _flags(self) -> list[int]:
        """Returns the named columns of 0 and 1, or of -1 and 1. A few other cells are slips."""
        table, found = self.table, []
        for column in range(len(table.header)):
            cells = table.cells(column)
            is_free = column in self.others and table.may_hold_labels(column)
            if not (table.header[column] and (is_free or not any(cells))):
                continue
            strays = [] if set(cells) <= {"-1", "1"} else [x for x in cells if flag(x) is None]
            if strays and 3 * len(strays) <= len(list(filter(None, cells))):
                raise table.bad_row(
                    table.body[cells.index(strays[0])][0],
                    f"has {strays[0]!r} as its {table.header[column]}, where others have 0 or 1",
                )
            found += [column] * (not strays)
        return found


def with_tags(index: FileIndex, parts: Sequence[tuple[TagColumns | None, list[int]]]) -> FileIndex:
    """Takes, for each table, the numbers of the rows that the index has. Rows of one image join."""
    cells: list[str | list[str]] = []
    declared: list[str] = []
    for columns, numbers in parts:
        rows, names = columns.read() if columns else ({}, [])
        cells += [rows.get(number, []) for number in numbers]
        declared += names
    separator = _separator({each for each in cells if isinstance(each, str)})
    by_image: dict[str, set[str]] = {}
    repeats = set()
    for position, (entry, own) in enumerate(zip(index.entries, cells, strict=True)):
        tags = own.split(separator) if isinstance(own, str) else own
        repeats |= {position} if entry.name in by_image else set()
        by_image.setdefault(entry.name, set()).update(plain_text(x.strip()) for x in tags)
    names, has_numbers = _tag_names(declared, set().union(*by_image.values()) - {""}, index)
    number_of = {name: int(name) if has_numbers else n for n, name in enumerate(names)}
    rows_of_tags = [[number_of[x] for x in by_image[e.name] if x] for e in index.entries]
    # A split that has no tag at all withholds them.
    tagged = {entry.split for entry, row in zip(index.entries, rows_of_tags, strict=True) if row}
    withheld = {n for n, entry in enumerate(index.entries) if entry.split not in tagged}
    return replace(
        index,
        entries=[replace(entry, label=None) for entry in index.entries],
        class_names=(),
        label_fault=None,
        unused=frozenset(repeats | withheld),
        annotations=TagSet(rows_of_tags, () if has_numbers else names, has_numbers),
        annotations_in_words=f"{len(names):,} tags ({some(names)})",
    )


def _listed(text: str) -> str | list[str]:
    """Reads a list as Python or JSON writes it."""
    if text[:1] + text[-1:] not in ("[]", "()", "{}"):
        return [] if text in MISSING else text
    inner = text[1:-1]
    if not re.search("['\",]", inner):  # NumPy writes no commas
        return inner.split()
    return ["".join(groups) for groups in _QUOTED.findall(inner)]


def _separator(texts: set[str]) -> str:
    """A space parts tags only if its words combine, or are numbers: `sea lion` is one tag."""
    for separator in SEPARATORS:
        if any(separator in text for text in texts):
            return separator
    words = {word for text in texts for word in text.split()}
    return " " if len(words) < len(texts) or all(map(str.isdecimal, words)) else SEPARATORS[0]


def _tag_names(declared: list[str], used: set[str], index: FileIndex) -> tuple[list[str], bool]:
    """Returns the tags in the order of the outputs, and whether they are the outputs' numbers."""
    if not used:
        raise InputError(
            f"No image of {index.root.name} has a tag. Name their column with "
            f"{spell('label_column')}."
        )
    names = list(dict.fromkeys([*declared, *sorted(used)]))
    first: dict[str, str] = {}
    for name in names:
        if (twin := first.setdefault(gist(name), name)) != name and len(name) > 1:
            raise InputError(f"The tags {twin!r} and {name!r} look like one. Spell it one way.")
    return names, all(name.isdecimal() and int(name) < MOST_CLASSES for name in names)

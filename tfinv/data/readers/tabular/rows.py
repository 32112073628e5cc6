"""From the rows of tables to images with their labels, splits and groups."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.readers.files.file_reader import Entry, FileIndex
from tfinv.data.readers.tabular.columns import (
    LABEL_HEADERS,
    MISSING,
    Table,
    cell,
    flag,
    key,
    marked,
    plain_number,
    split_of,
)
from tfinv.data.readers.tabular.delimited import unclosed_quote
from tfinv.data.readers.tabular.tags import SEPARATORS, TagColumns, with_tags
from tfinv.data.splits import Split, parse_split
from tfinv.data.table_options import TableOptions
from tfinv.data.text import gist, plain_text, some
from tfinv.errors import InputError
from tfinv.spelling import spell

_SPLIT_FLAGS = ("isvalid", "isval", "istest", "istrain", "istraining")
_BOX_HEADERS = ("xmin", "bbox", "x1")
_LIST = re.compile(r"""\[.*[,'"].*\]|\[\.\.\.\]|\{.*:.*\}""")


@dataclass(frozen=True)
class Rows:
    """What one table says.

    Attributes:
        entries: One for each row, by its number.
        classes: In the order of the outputs, if the table gives one.
        label_fault: Why the entries have no labels, though the table may have some.
        tags: Where it would have several tags an image.
    """

    entries: dict[int, Entry]
    columns: Sequence[str] = ()
    classes: tuple[str, ...] = ()
    label_fault: str | None = None
    notes: list[str] = field(default_factory=list)
    tags: TagColumns | None = None


def read_rows(table: Table, image: int, options: TableOptions, group_by: str | None) -> Rows:
    """Each entry is named by its cell in the column `image`."""
    label, split = table.chosen(options, "label_column"), table.chosen(options, "split_column")
    if len({image, label, split} - {None}) < 3 - (label, split).count(None):
        raise InputError(
            f"The images, labels and splits of {table.path} need a column each. Choose from "
            f"{table.describe(table.filled)}."
        )
    others = [n for n in table.filled if n not in (image, label, split)]
    group = table.column_called(group_by) if group_by else None
    if split is None:
        split = table.split_column(others)
    named = table.named(LABEL_HEADERS, others) if label is None else label
    if group is not None and group in (named, split):
        raise InputError(
            f"The column {table.header[group]!r} of {table.path} holds the "
            f"{'labels' if group == named else 'splits'}. Give {spell('group_by')} the column "
            "of each image's slide, patient or video."
        )
    others = [n for n in others if n not in (split, group)]
    if not (table.header or others or options.given) and split is not None:
        raise InputError(
            f"{table.path} has no header, and column {split + 1} holds names of splits, such as "
            f"{table.cells(split)[0]!r}. Pass {spell('split_column', split + 1)} or, if these "
            f"are classes, {spell('label_column', split + 1)}."
        )
    entries = {
        number: Entry(
            cell(row, image),
            split=table.split if split is None else _split(table, number, row, split),
            group=None if group is None else _label(cell(row, group)) or "",
        )
        for number, row in table.body
    }
    rows = Rows(entries, list(filter(None, table.header)), tags=TagColumns(table, label, others))
    if (
        split is None
        and not table.split
        and (unused := table.named(_SPLIT_FLAGS, others)) is not None
    ):
        advice = spell("split_column", table.header[unused])
        rows.notes.append(
            f"{table.path.name} is read without splits. To use its own, pass {advice}."
        )
    try:
        return _labelled(rows, table, table.label_columns(others) if label is None else [label])
    except InputError as error:
        is_unknown = group_by and rows.columns and group is None
        also = f" Note that {spell('group_by', group_by)} is none of its columns: "
        also = f"{also}{some(rows.columns, 12)}." if is_unknown else ""
        return replace(rows, label_fault=f"{error}{also}")


def index_of(root: Path, parts: Sequence[Rows], path: Path) -> FileIndex:
    """Joins the tables of the data at `path`."""
    entries = [entry for part in parts for entry in part.entries.values()]
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    index = FileIndex(root, entries, notes=notes, columns=parts[0].columns)
    fault = next(filter(None, (part.label_fault for part in parts)), None)
    if fault is None:
        try:
            index = replace(index, class_names=_class_names(parts, entries, path))
        except InputError as error:
            fault = str(error)
    if fault is not None:
        index = replace(index, entries=[replace(e, label=None) for e in entries], label_fault=fault)
    if _may_have_tags(index, parts):
        rows = [(part.tags, list(part.entries)) for part in parts]
        return replace(index, views={"tags": lambda index: with_tags(index, rows)})
    return index


def _may_have_tags(index: FileIndex, parts: Sequence[Rows]) -> bool:
    """Where each image has one plain class, that serves as its tag."""
    if index.label_fault or any(set(name) & {*SEPARATORS, " "} for name in index.class_names):
        return True
    if index.class_names:
        return len(set(index.names)) < len(index.names)
    return any("tags" in map(key, part.columns) for part in parts)


def _split(table: Table, number: int, row: Sequence[str], column: int) -> Split:
    text = cell(row, column)
    if split := split_of(text):
        return split
    if text and flag(text) is not None and (asked := parse_split(cell(table.header, column))):
        other: Split = "test" if asked.split == "train" else "train"
        return asked.split if flag(text) else other
    raise table.bad_row(number, f"has the split {text!r}, not train, val or test")


def _labelled(rows: Rows, table: Table, columns: Sequence[int]) -> Rows:
    if not columns:
        return rows
    names = Counter(entry.name for entry in rows.entries.values())
    if len(names) < len(rows.entries) and set(map(key, table.header)) & set(_BOX_HEADERS):
        raise InputError(
            f"{table.path} has a row for each box, and several for {names.most_common(1)[0][0]}. "
            "List each image once, with one class."
        )
    classes = (
        table.classes.get(columns[0], ()) if len(columns) == 1 else _of_columns(table, columns)
    )
    entries = {
        number: replace(rows.entries[number], label=_label_of(table, number, row, columns))
        for number, row in table.body
    }
    # A test split may withhold its labels, but then all of them. The hub's -1 is meant.
    withholds = not any(entry.label for entry in entries.values() if entry.split == "test")
    if columns[0] not in table.classes:
        for number, entry in entries.items():
            if entry.label is None and not (withholds and entry.split == "test"):
                raise table.bad_row(number, "has no label")
    return replace(rows, entries=entries, classes=classes)


def _label_of(table: Table, number: int, row: Sequence[str], columns: Sequence[int]) -> str | None:
    if len(columns) > 1:
        names = [table.header[n] for n in marked(row, columns)]
        if len(names) > 1:
            raise InputError(
                f"{table.unit} {number} of {table.path} marks {len(names)} classes "
                f"({some(names)}), and a classifier takes one an image. Mend it, name one column "
                f"with {spell('label_column')}, or pass {spell('task', 'tags')}."
            )
        return _label(names[0]) if names else None
    text = cell(row, columns[0])
    if declared := table.classes.get(columns[0]):
        if text in ("", "-1"):
            return None
        if not (_is_position(text) and int(text) < len(declared)):
            raise table.bad_row(number, f"has the label {text}, of {len(declared)} classes")
        return declared[int(text)]
    if len(text.splitlines()) > 1:
        raise unclosed_quote(table, number)
    if _LIST.fullmatch(text):
        raise InputError(
            f"{table.unit} {number} of {table.path} has a list as its label, {text:.60}, and a "
            f"classifier takes one class an image. Mend it, name another {spell('label_column')}, "
            f"or pass {spell('task', 'tags')}."
        )
    return _label(text)


def _label(text: str) -> str | None:
    return None if text in MISSING else plain_text(plain_number(text))


def _of_columns(table: Table, columns: Sequence[int]) -> tuple[str, ...]:
    """Their order is that of the outputs, unless they are numbered."""
    names = [_label(table.header[column]) or "" for column in columns]
    if len(set(names) - {""}) < len(names):
        raise InputError(f"The classes' columns in {table.path} need a name each. Mend its header.")
    return _up_to_greatest(names) if all(map(_is_position, names)) else tuple(names)


def _class_names(parts: Sequence[Rows], entries: Sequence[Entry], path: Path) -> tuple[str, ...]:
    """Unless declared, numbers are output positions, and names are sorted as folders would be."""
    names = sorted({entry.label for entry in entries if entry.label is not None})
    declared = max((part.classes for part in parts), key=len)
    if names and set(names) <= set(declared):
        return declared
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


def _up_to_greatest(positions: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(str, range(max(map(int, positions)) + 1)))


def _is_position(name: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,9}", name)) and int(name) < MOST_CLASSES

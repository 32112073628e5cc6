"""A table of any format, and which of its columns holds what."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from tfinv.data.splits import Split, plain_split
from tfinv.data.table_options import TableOptions
from tfinv.data.text import some
from tfinv.errors import InputError
from tfinv.spelling import spell

Line: TypeAlias = tuple[int, list[str]]
NamesImage: TypeAlias = Callable[[str], bool]

PATH_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image")
ID_HEADERS = ("imageid", "imagename", "imgid", "fileid", "idcode", "img", "id", "name")
LABEL_HEADERS = (
    *("label", "class", "classname", "labelname", "category", "target", "labels", "y"),
    *("classid", "choice"),
)
MISSING = ("", "NaN", "nan", "NA", "n/a", "N/A", "#N/A", "NULL", "null")
_SPLIT_HEADERS = ("split", "set", "subset", "partition")
_NO_LABEL_HEADERS = (
    *("id", "index", "idx", "imageid", "no", "number", "unnamed0", "indexlevel0"),
    *("caption", "prompt", "split"),
)
_KAGGLE_SPLITS: dict[str, Split] = {"PublicTest": "validation", "PrivateTest": "test"}
_FLAGS = {"1": True, "true": True, "0": False, "false": False, "": False}
_MOST_CLASSES_OF_ONE_IMAGE = 20


@dataclass(frozen=True)
class Table:
    """Cells as text. Columns are counted from 0, and from 1 in messages and options.

    Attributes:
        header: Empty if the table has none.
        body: Each row with the number that messages call it by.
        unit: What that number counts.
        classes: For the columns whose numbers stand for names that the file declares, those names.
        split: That of all its rows, if the file's name tells it.
    """

    path: Path
    header: Sequence[str]
    body: Sequence[Line]
    unit: str = "Line"
    classes: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    split: Split | None = None

    def bad_row(self, number: int, problem: str) -> InputError:
        return InputError(
            f"{self.unit} {number} of {self.path} {problem}. Mend or delete that "
            f"{self.unit.lower()}."
        )

    def cells(self, column: int) -> list[str]:
        return [cell(row, column) for _, row in self.body]

    @property
    def filled(self) -> list[int]:
        return sorted({n for _, row in self.body for n, text in enumerate(row) if text})

    def named(self, names: Sequence[str], among: Collection[int]) -> int | None:
        """Returns the column with the first of these keys that any has."""
        keys = {n: key(cell(self.header, n)) for n in among}
        return next((n for name in names for n in among if keys[n] == name), None)

    def column_called(self, name: str) -> int | None:
        """Only plain words match loosely, so that a pattern is not taken for a column."""
        if name in self.header:
            return self.header.index(name)
        is_plain = re.fullmatch(r"[\w -]+", name) and key(name)
        return self.named([key(name)], range(len(self.header))) if is_plain else None

    def chosen(self, options: TableOptions, option: str) -> int | None:
        """Returns the column that an option names, if it is given."""
        if (name := options.given.get(option)) is None:
            return None
        columns = range(max(len(self.header), *(len(row) for _, row in self.body)))
        found = self.column_called(name)
        if found is None and (found := {str(n + 1): n for n in columns}.get(name)) is None:
            raise InputError(
                f"{spell(option, name)} is no column of {self.path}. Choose from "
                f"{self.describe(columns)}."
            )
        return found

    def describe(self, columns: Collection[int]) -> str:
        """Words each column as an option would name it, with its first value."""
        first = self.body[0][1]
        return some(
            [f"{cell(self.header, n) or n + 1} ({cell(first, n)[:30]!r})" for n in columns], 12
        )

    def image_column(self, names_image: NamesImage) -> int:
        """Takes the one that the header names, or else the one that names the most images."""
        cells = {(n, text) for _, row in self.body for n, text in enumerate(row) if text}
        images = Counter(n for n, text in cells if names_image(text))
        if (named := self.named(PATH_HEADERS, sorted(images))) is not None:
            return named
        # Where images are numbered, a column of row numbers or of labels names some of them too.
        most = [n for n in sorted(images) if 2 * images[n] > max(images.values())]
        if (named := self.named(ID_HEADERS, most)) is not None:
            return named
        return max(most, key=lambda n: (bool(cell(self.header, n)), images[n]))

    def split_column(self, among: Sequence[int]) -> int | None:
        """Takes the one that the header names, or else one that holds only names of splits."""
        if self.split:
            return None
        if (named := self.named(_SPLIT_HEADERS, among)) is not None:
            return named
        others = (n for n in among if n != self.named(LABEL_HEADERS, among))
        return next((n for n in others if all(map(split_of, set(self.cells(n)) - {""}))), None)

    def label_columns(self, among: Sequence[int]) -> list[int]:
        """Returns none, the one of the labels, or one for each class."""
        label = self.named(LABEL_HEADERS, among)
        # A column with no name under a header is a spreadsheet's row numbers.
        others = [n for n in among if cell(self.header, n) or not self.header]
        if label is None and (declared := [n for n in among if n in self.classes]):
            others = declared
        elif one_hot := self._one_hot_columns(others, label):
            return one_hot
        if label is not None:
            return [label]
        if self.named(LABEL_HEADERS, set(range(len(self.header))) - {*self.filled}) is not None:
            return []  # they are withheld, and no other column stands in
        others = [n for n in others if self.may_hold_labels(n)]
        if len(others) > 1:
            self._refuse_stray_cell(set(others))
            raise InputError(
                f"{self.path} has {len(others)} columns that could hold the labels: "
                f"{self.describe(others)}. Name one with {spell('label_column')}."
            )
        if others and _MOST_CLASSES_OF_ONE_IMAGE < len(self.body) == len({*self.cells(others[0])}):
            raise InputError(
                f"The column {self.describe(others)} of {self.path} has another value for each "
                f"image. If those are the classes, name it with {spell('label_column')}."
            )
        return others

    def may_hold_labels(self, column: int) -> bool:
        is_nested = cell(self.body[0][1], column).startswith(("[", "{"))
        return not is_nested and key(cell(self.header, column)) not in _NO_LABEL_HEADERS

    def _one_hot_columns(self, others: Sequence[int], label: int | None) -> list[int]:
        """Returns the named columns of 0 and 1, if they hold the labels."""
        # In a table of letters, `y` is one class of many.
        if not self.header or (label is not None and key(self.header[label]) != "y"):
            return []
        cells = {(n, text) for _, row in self.body for n, text in enumerate(row)}
        wordy = {n for n, text in cells if flag(text) is None}
        binary = set(others) - wordy
        if len(binary) < 2 or label in wordy:
            return []
        counts = {len(marked(row, binary)) for _, row in self.body}
        rivals = {key(self.header[n]) for n in set(others) & wordy} - set(_NO_LABEL_HEADERS)
        # Two flags beside a column of names are no classes, unless each image has just one.
        return sorted(binary) if counts == {1} or not rivals else []

    def _refuse_stray_cell(self, columns: Collection[int]) -> None:
        """Names the cell that keeps columns of mostly 0 and 1 from being one for each class."""
        strays = [
            (number, n, text)
            for number, row in self.body
            for n, text in enumerate(row)
            if n in columns and flag(text) is None
        ]
        if strays and 3 * len({number for number, _, _ in strays}) <= len(self.body):
            number, column, text = strays[0]
            raise self.bad_row(
                number, f"has {text!r} in column {column + 1}, where the others have 0 or 1"
            )


def cell(row: Sequence[str], column: int | None) -> str:
    return row[column] if column is not None and column < len(row) else ""


def key(name: str) -> str:
    """Returns what the spellings of a header, such as `File Name` and `file_name`, share."""
    return re.sub(r"[\W_]", "", name.lower())


def plain_number(text: str) -> str:
    """Spreadsheets write 3 as 3.0, 3,00 or 3.00E+00. Other text stays as it is."""
    if re.fullmatch(r"0{0,9}\d{1,9}([.,]0{1,2}|([.,]\d+)?e\+\d\d?)?", text, re.IGNORECASE):
        return f"{float(text.replace(',', '.')):.12g}"
    return text


def split_of(text: str) -> Split | None:
    return _KAGGLE_SPLITS.get(text) or plain_split(text)


def flag(text: str) -> bool | None:
    return _FLAGS[text] if text in _FLAGS else _FLAGS.get(plain_number(text).lower())


def marked(row: Sequence[str], columns: Collection[int]) -> list[int]:
    return [n for n, text in enumerate(row) if n in columns and flag(text)]

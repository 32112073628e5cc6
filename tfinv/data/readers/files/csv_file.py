"""The reader of a table that lists image files: a CSV, a list, or JSON records."""

from dataclasses import replace
from pathlib import Path

from tfinv.data.images.image_files import is_image_name
from tfinv.data.readers.files.csv_finder import ImageFinder
from tfinv.data.readers.files.file_reader import FileIndex, FileReader
from tfinv.data.readers.tabular.columns import Table
from tfinv.data.readers.tabular.delimited import find_table
from tfinv.data.readers.tabular.json_records import JSON_SUFFIXES, read_records
from tfinv.data.readers.tabular.rows import Rows, index_of, read_rows
from tfinv.data.readers.tabular.shard import SHARD_SUFFIXES, Shard
from tfinv.data.table_options import TableOptions
from tfinv.data.text import read_text
from tfinv.errors import InputError
from tfinv.spelling import spell


class CsvReader(FileReader):
    """Reads a table of paths or ids, with labels, splits and groups."""

    kind = "csv"
    suffixes = (".csv", ".tsv", ".txt", *JSON_SUFFIXES)
    has_columns = True

    def list_files(self) -> FileIndex:
        finder = ImageFinder(self.path, self.table.image_root)
        table = read_table(self.path, finder, self.table)
        rows = listed_rows(table, finder, self.table, self.group_by)
        return index_of(finder.root, [rows], self.path)


def read_table(path: Path, finder: ImageFinder, options: TableOptions) -> Table:
    if path.suffix.lower() in JSON_SUFFIXES:
        table: Table | None = read_records(path)
    elif path.suffix.lower() in SHARD_SUFFIXES:
        table = Shard(path).table()
    else:
        names = [name for name in options.given.values() if not name.isdecimal()]
        table = find_table(read_text(path), path, is_image_name, finder.has_id, names)
    if not (table and table.body):
        raise _no_images(path, finder)
    return table


def listed_rows(
    table: Table, finder: ImageFinder, options: TableOptions, group_by: str | None
) -> Rows:
    """Returns the rows of a table of paths or ids, each named by its path from the root."""
    image = table.chosen(options, "image_column")
    columns = table.filled if image is None else [image]
    for names_image in (is_image_name, finder.has_id):
        if any(any(map(names_image, table.cells(column))) for column in columns):
            break
    else:
        raise _no_images(table.path, finder, options.image_column)
    image = table.image_column(names_image) if image is None else image
    for (number, _), name in zip(table.body, table.cells(image), strict=True):
        if not (is_image_name(name) if names_image is is_image_name else name):
            raise table.bad_row(number, f"names no image file in column {image + 1}")
    rows = read_rows(table, image, options, group_by)
    found = finder.find_all(rows.entries)
    return replace(rows, entries={n: replace(rows.entries[n], name=found[n]) for n in found})


def _no_images(path: Path, finder: ImageFinder, column: str | None = None) -> InputError:
    return InputError(
        f"{path} names no image files{f' in the column {column}' if column else ''}. It needs a "
        "column of paths that end in .jpg, .png or the like, or of the ids of images in or below "
        f"{finder.root}. If they lie elsewhere, name their folder with {spell('image_root')}."
    )

"""One parquet or Arrow file, which is read a few rows at a time. Only this needs pyarrow."""

import contextlib
import importlib.util
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfinv.data.readers.tabular.columns import Table
from tfinv.data.readers.tabular.json_records import as_cell
from tfinv.data.text import plain_text, refuse_pointer
from tfinv.errors import InputError
from tfinv.files import damaged

SHARD_SUFFIXES = (".parquet", ".arrow")
_ROWS_AT_ONCE = 32
_BUFFER_BYTES = 2**20


@dataclass(frozen=True)
class Shard:
    path: Path

    def image_columns(self) -> list[str]:
        """Returns those of bytes, or of the hub's images, which have `bytes` and `path`."""
        with self._opened() as (_, schema):
            return [each.name for each in schema if _holds_bytes(each.type)]

    def table(self) -> Table:
        """Reads all but the images, which show as their paths, and lists, which show as `[...]`."""
        with self._opened() as (file, schema):
            import pyarrow as pa

            columns = []
            count = self._count(file)
            for each in schema:
                if _holds_bytes(each.type):
                    has_path = "path" in _keys(each.type)
                    values = self._values(file, f"{each.name}.path") if has_path else [""] * count
                elif pa.types.is_nested(each.type):
                    values = ["[...]"] * count
                else:
                    values = self._values(file, each.name)
                columns.append(list(map(as_cell, values)))
            body = [(n, list(row)) for n, row in enumerate(zip(*columns, strict=True))]
            return Table(self.path, schema.names, body, "Row", self._classes(schema))

    def images(self, column: str, rows: Collection[int]) -> Iterator[tuple[int, bytes | None]]:
        """Yields these rows in order, each with its file's content."""
        with self._opened() as (file, _):
            for start, array in self._batches(file, column, rows):
                for row in (row for row in range(start, start + len(array)) if row in rows):
                    value = array[row - start].as_py()
                    yield row, value["bytes"] if isinstance(value, dict) else value

    @property
    def _is_parquet(self) -> bool:
        return self.path.suffix.lower() == ".parquet"

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        if importlib.util.find_spec("pyarrow") is None:
            raise InputError(f"{self.path} needs pyarrow. Run `pip install pyarrow`.")
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self.path.open("rb") as file:
                refuse_pointer(file.read(64), self.path)
                file.seek(0)
                if self._is_parquet:
                    opened = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
                    yield opened, opened.schema_arrow
                else:
                    yield None, self._stream().schema
        except (OSError, pa.ArrowException, UnicodeError) as error:
            raise damaged(self.path, error) from error

    def _stream(self) -> Any:
        """The file is mapped, so a column that is not looked at is not read."""
        import pyarrow as pa

        return pa.ipc.open_stream(pa.memory_map(str(self.path)))

    def _count(self, file: Any) -> int:
        return int(file.metadata.num_rows) if file else sum(map(len, self._stream()))

    def _values(self, file: Any, column: str) -> list[object]:
        """`column` may be a field of one, as in `image.path`."""
        batches = [file.read([column], use_threads=False)] if file else self._stream()
        values = []
        for batch in batches:
            is_field = column not in batch.schema.names
            array = batch.column(column.rpartition(".")[0] if is_field else column)
            values += (
                array.flatten()[_keys(array.type).index("path")] if is_field else array
            ).to_pylist()
        return values

    def _batches(self, file: Any, column: str, rows: Collection[int]) -> Iterator[tuple[int, Any]]:
        """Yields parts of a column with their first rows, and skips row groups with none wanted."""
        start = 0
        for group in range(file.num_row_groups if file else 1):
            if file:
                end = start + file.metadata.row_group(group).num_rows
                if not any(row in rows for row in range(start, end)):
                    start = end
                    continue
                batches = file.iter_batches(_ROWS_AT_ONCE, [group], [column], use_threads=False)
            else:
                batches = self._stream()
            for batch in batches:
                yield start, batch.column(column)
                start += len(batch)

    def _classes(self, schema: Any) -> dict[int, tuple[str, ...]]:
        """Returns the names of each `ClassLabel`, which the hub's library keeps in the schema."""
        try:
            about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            features = about.get("info", {}).get("features") or {}
            classes = {
                schema.names.index(name): tuple(plain_text(str(each)) for each in feature["names"])
                for name, feature in features.items()
                if name in schema.names and isinstance(feature, dict)
                if feature.get("_type") == "ClassLabel" and feature.get("names")
            }
        except (ValueError, AttributeError, TypeError) as error:
            raise damaged(self.path, error) from error
        if any(len(set(names)) < len(names) for names in classes.values()):
            raise InputError(f"Two classes in {self.path} have the same name. Rename one.")
        return classes


def _keys(kind: Any) -> Sequence[str]:
    return [kind.field(n).name for n in range(kind.num_fields)]


def _holds_bytes(kind: Any) -> bool:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return "bytes" in _keys(kind)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))

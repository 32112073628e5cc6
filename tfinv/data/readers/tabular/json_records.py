"""Reads JSON Lines, or a JSON list of records, as a table."""

import json
from collections.abc import Iterator
from pathlib import Path

from tfinv.data.readers.tabular.columns import Table
from tfinv.data.text import read_text
from tfinv.errors import InputError, first_line
from tfinv.spelling import spell

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_records(path: Path) -> Table:
    """The key `b` of an inner object `a` becomes the column `a.b`."""
    unit, values = _values(read_text(path), path)
    records = {}
    for number, value in values:
        if not isinstance(value, dict):
            raise InputError(
                f"{unit} {number} of {path} is no JSON object. Write one for each image, as in "
                '{"file_name": "1.jpg", "label": "cat"}.'
            )
        _refuse_other_formats(value, path)
        records[number] = dict(_cells(value))
    header = list({name: None for record in records.values() for name in record})
    body = [(n, [record.get(name, "") for name in header]) for n, record in records.items()]
    return Table(path, header, body, unit)


def as_cell(value: object) -> str:
    """A list of one stands for its item, and any other list or object stays JSON."""
    if isinstance(value, list) and len(value) < 2:
        return as_cell(value[0]) if value else ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).strip()


def _values(text: str, path: Path) -> tuple[str, list[tuple[int, object]]]:
    try:
        whole = json.loads(text)
        return "Record", list(enumerate(whole if isinstance(whole, list) else [whole], 1))
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() == ".json" and "Extra data" not in str(error):
            raise InputError(f"{path} is no JSON ({first_line(error)}). Mend it.") from error
    values = []
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        try:
            values += [(number, json.loads(line))] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {number} of {path} is no JSON ({getattr(error, 'msg', 'too large')}). Each "
                "line must hold one whole object. Mend or delete that line."
            ) from error
    return "Line", values


def _cells(record: dict[str, object]) -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", as_cell(item)) for inner, item in value.items())
        else:
            yield name, as_cell(value)


def _refuse_other_formats(record: dict[str, object], path: Path) -> None:
    if record.keys() >= {"images", "annotations"}:
        raise InputError(
            f"{path} is in COCO's format, and no table. Give the images' folder or, if its name "
            f"ends in .json, the file itself as {spell('data')}."
        )
    if record.keys() >= {"data", "annotations"}:
        raise InputError(
            f"{path} holds Label Studio's whole tasks. Export the project as CSV or JSON-MIN."
        )

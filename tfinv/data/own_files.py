"""Tells what tfinv wrote by its content, so that it is never taken for data."""

import contextlib
import json
import zipfile
from pathlib import Path
from typing import Any

_RUN_RECORD = "run.json"


def is_run_folder(folder: Path) -> bool:
    """A run or a repair only ever goes into an empty folder, so all that is there belongs to it."""
    return _record(folder / _RUN_RECORD).keys() >= {"finished", "versions"}


def is_own_file(path: Path) -> bool:
    """Tells a lock or work in hand, results, an export's card, and a model with a card."""
    name = path.name
    if name == "results.json":
        return "results" in _record(path)
    if name == "model_card.json" or name.endswith(".card.json"):
        return "preprocessing" in _record(path)
    if name.endswith(".keras"):
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return "tfinv.json" in archive.namelist()
    return name.startswith(".partial-")


def is_class_of_its_runs(folder: Path) -> bool:
    """Tells whether a run in it has it as a class, as earlier releases made the `out` folder."""
    records = map(_record, folder.rglob(_RUN_RECORD))
    return any(folder.name in (record.get("class_names") or ()) for record in records)


def _record(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) and isinstance(content.get("format"), int) else {}

"""A folder of results: reading its files, and which of them other results may replace."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from tfinv.errors import InputError
from tfinv.files import damaged, read_as, read_stored
from tfinv.results.per_image import Array
from tfinv.results.record import Record, ResultsKind
from tfinv.results.row import Row, read_rows
from tfinv.spelling import spell
from tfinv.storage import current, locked, read_whole, require_absent

JSON_FILE = "results.json"
CSV_FILE = "results.csv"
IMAGES_FILE = "images.csv"
ARRAYS_FILE = "arrays.npz"
PAGE_FILE = "report.html"
JUNIT_FILE = "junit.xml"
SUMMARY_FILE = "summary.md"


def read_results(folder: Path) -> tuple[list[Row], dict[str, Array], Record]:
    """Reads the rows, the arrays and the record, all of one saving."""

    def read(json_path: Path, arrays_path: Path) -> tuple[list[Row], dict[str, Array], Record]:
        rows, added_arrays, record = _read_json(json_path)
        arrays = _read_arrays(arrays_path) | added_arrays if arrays_path.exists() else {}
        return rows, arrays, record

    return read_whole(read, folder / JSON_FILE, folder / ARRAYS_FILE)


def stored_record(folder: Path) -> Record | None:
    """Returns the record of the results in a folder, or None if it has none that tfinv wrote."""
    try:
        return read_whole(_read_json, folder / JSON_FILE)[2]
    except InputError:
        return None


def own_files(folder: Path) -> set[str]:
    """Returns the names that the results in a folder vouch for, which newer ones may replace."""
    record = stored_record(folder)
    if record is None:
        return set()
    return _files(record.kind) - {IMAGES_FILE} | ({IMAGES_FILE} if record.lists_images else set())


def holds_repair_results(folder: Path) -> bool:
    record = stored_record(folder)
    return record is not None and record.kind == "repair"


def require_room(folder: Path, kind: ResultsKind) -> None:
    """Refuses a folder in which results would replace a file that is the user's own."""
    require_absent(folder, _files(kind) - own_files(folder))


def require_no_repair(folder: Path) -> None:
    """A repair that made no model has its split. A mere copy of a repair's results has neither."""
    is_repair = current(folder / "split.json").exists() and holds_repair_results(folder)
    with suppress(InputError):
        is_repair |= "repair" in read_stored("run", current(folder / "run.json"))
    if is_repair:
        raise InputError(
            f"{folder} holds a repair, and other results would replace its proof. Choose another "
            f"{spell('out')}, such as {folder / 'audit'}."
        )


@contextmanager
def reserving(folder: Path, kind: ResultsKind) -> Iterator[None]:
    """Keeps a folder for results that are still to be measured, or refuses it before that work."""
    with locked(folder):
        require_no_repair(folder)
        require_room(folder, kind)
        yield


def identity(folder: Path) -> object:
    """Tells the results in a folder under any of its names, and from a copy of them."""
    with suppress(OSError):
        status = folder.stat()
        return status.st_dev, status.st_ino, current(folder / JSON_FILE).stat().st_mtime_ns
    return None


def replaces_baseline(folder: Path) -> InputError:
    return InputError(
        f"{folder} is the baseline, and an audit that replaced it would pass the next time. "
        f"Choose another {spell('out')}."
    )


def _files(kind: ResultsKind) -> set[str]:
    for_ci = (JUNIT_FILE, SUMMARY_FILE) if kind == "audit" else ()
    images = (IMAGES_FILE,) if kind in ("audit", "evaluation", "repair") else ()
    return {JSON_FILE, CSV_FILE, ARRAYS_FILE, PAGE_FILE, *for_ci, *images}


def _read_json(path: Path) -> tuple[list[Row], dict[str, Array], Record]:
    """Also returns the arrays that a migration added."""
    content = read_stored("results", path)
    if "results" not in content:
        raise InputError(f"{path} has no results table. Check the path.")
    rows = read_rows(content["results"], path)
    record = Record.from_dict(read_as(dict[str, object], content.get("about"), path), path)
    added = read_as(dict[str, list[list[float]]], content.get("arrays", {}), path)
    return rows, {name: np.array(numbers) for name, numbers in added.items()}, record


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            return dict(archive)
    except Exception as error:  # zipfile, zlib and NumPy each have their own kinds
        raise damaged(path, error) from error

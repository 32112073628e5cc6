"""Finds the image files below a folder, and those that would be missed.

What tfinv wrote there is told by its content, and never taken for data.
"""

import contextlib
import json
import math
import os
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tfinv.data.images.image_files import is_image_name
from tfinv.data.text import some

_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
# What lies beside images and that nobody takes for one.
_COMPANIONS = frozenset(
    ".txt .md .csv .tsv .json .jsonl .xml .yaml .yml .toml .ini .db .html .pdf .log .py .ipynb "  # noqa: SIM905
    ".xlsx .mat .xmp .aae .cache .zip .tar .gz .tgz .keras .h5 .npz .identifier"
    " .names .labels".split()
)
_NOTES = ("readme", "license", "licence", "copying", "notice", "metadata.parquet")


def image_names(folder: Path, root: Path, depth: float = math.inf) -> list[str]:
    """Returns the images down to `depth` folders below, sorted, as paths from `root`."""
    return file_names(folder, root, is_image_name, depth)


def file_names(
    folder: Path, root: Path, is_wanted: Callable[[str], bool], depth: float = math.inf
) -> list[str]:
    names = []
    for current, files in _walk(folder, depth):
        place = current.relative_to(root)
        names += [(place / file).as_posix() for file in files if is_wanted(file)]
    return names


def holds_images(folder: Path, depth: float = math.inf) -> bool:
    # A class folder tells by its first entries, and a walk would list and sort all of them.
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        if any(_is_shown(e.name) and is_image_name(e.name) and e.is_file() for e in entries):
            return True
    return any(is_image_name(file) for _, files in _walk(folder, depth) for file in files)


def subfolders(folder: Path) -> list[Path]:
    names = sorted(next(os.walk(folder), ("", [], []))[1])
    return [folder / name for name in names if _is_shown(name) and not _is_own(folder / name)]


def missed_files(root: Path) -> list[str]:
    """Words what is below `root`, may be or hold images, and is not read."""
    missed: dict[str, list[str]] = defaultdict(list)

    def note(kind: str, path: Path) -> None:
        missed[kind].append(path.relative_to(root).as_posix())

    def note_closed(error: OSError) -> None:
        note("folder(s) that may not be read", Path(error.filename))

    for current, files in _walk(root, on_error=note_closed):
        for path in (current / file for file in files if not is_image_name(file)):
            if path.is_symlink() and not os.path.exists(path):  # noqa: PTH110  (a loop, too)
                note("broken link(s)", path)
            elif path.suffix.lower() not in _COMPANIONS and path.name.lower() not in _NOTES:
                note("file(s) of no image format that tfinv reads", path)
    return [f"{len(names):,} {kind} ({some(names, 3)})" for kind, names in missed.items()]


def _walk(
    folder: Path, depth: float = math.inf, on_error: Callable[[OSError], None] | None = None
) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder with its files, in order. Hidden ones and tfinv's own are passed over."""
    visited = set()
    for current, children, files in os.walk(folder, onerror=on_error, followlinks=True):
        visited.add(os.path.realpath(current))
        place = Path(current)
        goes_deeper = len(place.parts) - len(folder.parts) < depth
        children[:] = [
            child
            for child in sorted(children)
            if goes_deeper
            and _is_shown(child)
            and os.path.realpath(place / child) not in visited
            and not _is_own(place / child)
        ]
        yield place, sorted(filter(_is_shown, files))


def _is_own(folder: Path) -> bool:
    """One image outside a run makes it data: a class may be called `runs`, or hold a report."""
    has_own_files, pending, visited = False, [folder], set()
    while pending:
        current = pending.pop()
        if (real_path := os.path.realpath(current)) in visited:
            continue
        visited.add(real_path)
        if _is_run_folder(current):
            has_own_files = True
            continue
        with contextlib.suppress(OSError), os.scandir(current) as entries:
            for entry in entries:
                if _is_shown(entry.name) and entry.is_dir():
                    pending.append(Path(entry))
                elif _is_shown(entry.name) and is_image_name(entry.name):
                    return False
                else:
                    has_own_files = has_own_files or _is_own_file(Path(entry))
    return has_own_files


def _is_run_folder(folder: Path) -> bool:
    """A run or a repair only ever goes into an empty folder, so all that is there belongs to it."""
    return _record(folder / "run.json").keys() >= {"finished", "versions"}


def _is_own_file(path: Path) -> bool:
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


def _record(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) and isinstance(content.get("format"), int) else {}


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER

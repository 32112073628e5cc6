"""Finds the image files below a folder, and those that would be missed."""

import contextlib
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from tfinv.data.contents import some
from tfinv.data.image_files import is_image_name
from tfinv.data.own_files import is_own_file, is_run_folder

_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")
# What lies beside images and that nobody takes for one.
_COMPANIONS = frozenset(
    ".txt .md .csv .tsv .json .jsonl .xml .yaml .yml .toml .ini .db .html .pdf .log .py .ipynb "  # noqa: SIM905
    ".xlsx .mat .xmp .aae .cache .zip .tar .gz .tgz .keras .h5 .npz .identifier".split()
)
_NOTES = ("readme", "license", "licence", "copying", "notice")


def image_names(folder: Path, root: Path, depth: float = math.inf) -> list[str]:
    """Returns the images down to `depth` folders below, sorted, as paths from `root`."""
    names = []
    for current, files in _walk(folder, depth):
        place = current.relative_to(root)
        names += [(place / file).as_posix() for file in files if is_image_name(file)]
    return names


def holds_images(folder: Path, depth: float = math.inf) -> bool:
    # A class folder tells by its first entries, and a walk would list and sort all of them.
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        if any(_is_shown(e.name) and is_image_name(e.name) and e.is_file() for e in entries):
            return True
    return any(is_image_name(file) for _, files in _walk(folder, depth) for file in files)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in _shown_subfolders(folder) if not _is_own(path)]


def own_subfolders(folder: Path) -> list[Path]:
    """Returns those that hold what tfinv wrote, and no images beside it."""
    return list(filter(_is_own, _shown_subfolders(folder)))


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


def _shown_subfolders(folder: Path) -> list[Path]:
    names = next(os.walk(folder), ("", [], []))[1]
    return [folder / name for name in sorted(names) if _is_shown(name)]


def _is_own(folder: Path) -> bool:
    """One image outside a run makes it data: a class may be called `runs`, or hold a report."""
    has_own_files, pending, visited = False, [folder], set()
    while pending:
        current = pending.pop()
        if (real_path := os.path.realpath(current)) in visited:
            continue
        visited.add(real_path)
        if is_run_folder(current):
            has_own_files = True
            continue
        with contextlib.suppress(OSError), os.scandir(current) as entries:
            for entry in entries:
                if _is_shown(entry.name) and entry.is_dir():
                    pending.append(Path(entry))
                elif _is_shown(entry.name) and is_image_name(entry.name):
                    return False
                else:
                    has_own_files = has_own_files or is_own_file(Path(entry))
    return has_own_files


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER

"""The one way to write a folder: one writer at a time, and all of a change or none of it.

A change is written into a hidden folder. One rename marks it as ready, and its files are then
moved into place. If the process dies among those moves, the next reader or writer finishes them.
The folder itself is never swapped, since it may be a mount, or hold a user's own files.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from tfinv.errors import InputError

_PREFIX = ".partial-"
_FIRST_RELEASE_LEFTOVER = re.compile(r"\.partial-[0-9a-f]{8}(\.\w+)?")
_WORK_ON_ONE_FILE = re.compile(r"\.partial-(lock|new|ready)-(?P<only>.+)")
_REMOVALS = ".removals.json"
_SECONDS_TO_WAIT_FOR_MOVES = 5


class Busy(InputError):  # noqa: N818
    """Another process is writing there."""


@contextmanager
def locked(folder: Path, only: str = "") -> Iterator[None]:
    """Makes the folder, holds its lock, and clears what a writer that died left there.

    The system frees the lock when its process ends, however that happens. A thread may take it
    again. Folders that were made for nothing are removed.

    Args:
        folder: Where to write.
        only: The name of one file, if the lock is for that alone, as in a working directory.
    """
    require_writable(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock_file = _own(folder.resolve(), only, "lock")
    lock = filelock.FileLock(lock_file, timeout=0, is_singleton=True)
    is_outermost = not lock.is_locked
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise Busy(
                f"Another tfinv is writing to {folder / only}. Wait for it to end, or choose "
                "another `out`."
            ) from None
        try:
            if is_outermost:
                _clear_leftovers(folder, only)
                _clear_after_others(folder)
            yield
        finally:
            if is_outermost:
                with suppress(OSError):  # Windows keeps an open file
                    lock_file.unlink()
            lock.release()
    finally:
        for path in made:
            with suppress(OSError):  # it holds something
                path.rmdir()


@contextmanager
def updating(folder: Path, ours: Collection[str] = (), only: str = "") -> Iterator[Path]:
    """Yields an empty folder. If the block succeeds, all that it put there moves into `folder`.

    Args:
        folder: Where the files and folders go.
        ours: The names that tfinv wrote there earlier and that this change replaces or removes.
            A change that would replace anything else is refused.
        only: As for `locked`.
    """
    with locked(folder, only):
        staging = _own(folder, only, "new")
        staging.mkdir()
        try:
            yield staging
            names = {path.name for path in staging.iterdir()}
            require_absent(folder, names - set(ours))
            (staging / _REMOVALS).write_text(json.dumps(sorted(set(ours) - names)))
            for path in filter(Path.is_file, staging.rglob("*")):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            staging.rename(_own(folder, only, "ready"))
            _move_in(folder, only)
        finally:
            _clear_leftovers(folder, only)  # finishes moves that Ctrl-C cut short


def settle(folder: Path, only: str = "") -> None:
    """Readers call it first, so that they never see half of a change."""
    patience = time.monotonic() + _SECONDS_TO_WAIT_FOR_MOVES
    while os.path.isdir(_own(folder, only, "ready")):  # noqa: PTH112  (it takes any path)
        try:
            with locked(folder, only):
                _move_in(folder, only)
        except Busy:
            if time.monotonic() > patience:
                raise
            time.sleep(0.01)


def require_absent(folder: Path, names: Collection[str]) -> None:
    if taken := sorted(name for name in names if os.path.lexists(folder / name)):
        raise InputError(
            f"{folder} holds {', '.join(taken)}, which tfinv cannot tell that it wrote. Choose "
            "another `out`, or move those files away."
        )


def require_writable(folder: Path) -> None:
    """Fails before long work, rather than after it, if `folder` could not be written."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"Cannot write to {folder}: {existing} is not a folder. Choose another.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: {existing} is read-only. Choose another.")


def require_free_name(path: Path, overwrite: bool) -> None:
    require_writable(path.parent)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Choose another `out`.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another `out`, or pass `overwrite=True`.")


def link_or_copy(source: Path, target: Path) -> None:
    """A link takes no space. It is safe because no stored file is ever changed in place."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def is_empty(folder: Path) -> bool:
    """Tells whether it holds nothing but tfinv's work in hand and the Finder's notes."""
    names = (path.name for path in folder.iterdir()) if folder.exists() else ()
    return all(name.startswith((_PREFIX, ".DS_")) for name in names)


def _own(folder: Path, only: str, role: str) -> Path:
    return folder / f"{_PREFIX}{role}{only and '-'}{only}"


def _move_in(folder: Path, only: str) -> None:
    """Finishes a change that is ready. Each step can be repeated."""
    if not (ready := _own(folder, only, "ready")).exists():
        return
    if (removals := ready / _REMOVALS).exists():
        for name in json.loads(removals.read_text()):
            _remove(folder / Path(name).name)
        removals.unlink()
    for path in sorted(ready.iterdir()):
        if path.is_dir():
            _remove(folder / path.name)
        path.replace(folder / path.name)
    ready.rmdir()


def _clear_leftovers(folder: Path, only: str) -> None:
    _move_in(folder, only)
    _remove(_own(folder, only, "new"))


def _clear_after_others(folder: Path) -> None:
    for path in folder.glob(f"{_PREFIX}*"):
        if _FIRST_RELEASE_LEFTOVER.fullmatch(path.name):
            _remove(path)
        elif for_one_file := _WORK_ON_ONE_FILE.fullmatch(path.name):
            with suppress(Busy), locked(folder, for_one_file["only"]):
                pass  # taking the lock has cleared it


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

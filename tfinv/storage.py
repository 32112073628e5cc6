"""The one way to write a folder: one writer at a time, and all of a change or none of it.

A change is written into a hidden folder. One rename marks it as ready, and its files are then
moved into place. If the process dies among those moves, the next writer finishes them.
Until then readers look into the ready folder: they never write or delete anything.
The folder itself is never swapped, since it may be a mount, or hold a user's own files.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import filelock

from tfinv.errors import InputError
from tfinv.spelling import spell

_PREFIX = ".partial-"
_WORK_ON_ONE_FILE = re.compile(r"\.partial-(lock|new|ready)-(?P<only>.+)")
_REMOVALS = ".removals.json"
CARD_SUFFIX = ".card.json"
_MOST_READS = 100

# A folder may come from anyone, so a change that is found in it may name only what tfinv writes.
_OWN_NAME = re.compile(
    r"(run|measured|split|results)\.json|(history|images|results)\.csv|(checkpoint|arrays)\.npz"
    r"|model\.(keras|onnx|safetensors)|(model\.onnx|saved_model)\.card\.json|model_card\.json"
    r"|(saved_model|fingerprint)\.pb|variables\.(index|data-\d+-of-\d+)"
    r"|report\.html|junit\.xml|summary\.md|events\.out\.tfevents\.[\w.-]+\.tfinv"
)
_OWN_FOLDER = re.compile(  # the last is a study's run
    r"replacement|tensorboard|saved_model|alternatives|\w[\w.-]*-[0-9a-f]{16}"
)
_INNER_FOLDER = re.compile(r"variables|assets|assets\.extra|[0-9]+")  # in a repair's folders
_LONE_FILE = re.compile(r".+\.(keras|onnx|tflite|npz)", re.DOTALL)  # a model, or a run's record
_VERSION = re.compile(r"[0-9]+")

_Content = TypeVar("_Content")


class Busy(InputError):  # noqa: N818
    """Another process is writing there."""


@contextmanager
def locked(
    folder: Path, only: str = "", may_recover: bool = True, patience: float = 0
) -> Iterator[None]:
    """Makes the folder, holds its lock, and clears what a writer that died left there.

    The system frees the lock when its process ends, however that happens. A thread may take it
    again. Folders that were made for nothing are removed.

    Args:
        folder: Where to write.
        only: The name of one file, if the lock is for that alone, as in a working directory.
        may_recover: If False, a folder with another writer's unfinished change is `Busy`.
        patience: How many seconds to wait for another writer to end.
    """
    require_writable(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock_file = _own(folder.resolve(), only, "lock")
    lock = filelock.FileLock(lock_file, timeout=0, is_singleton=True)
    if is_outermost := not lock.is_locked:
        _require_recoverable(folder, only, may_recover)  # before even a lock file is made
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=patience)
        except filelock.Timeout:
            raise Busy(
                f"Another tfinv is writing to {folder / only}. Wait for it to end, or choose "
                f"another {spell('out')}."
            ) from None
        try:
            if is_outermost:
                _require_recoverable(folder, only, may_recover)
                _clear_leftovers(folder, only)
                if may_recover:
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


def current(path: Path) -> Path:
    """Returns where a stored file is now: in the ready folder, if a pending change has it.

    A file that the change removes is not found there. A change that is not tfinv's is ignored.
    """
    for only in ("", path.name.removesuffix(CARD_SUFFIX)):
        ready = _own(path.parent, only, "ready")
        with suppress(OSError, ValueError):
            if path.name in _pending_names(path.parent, only):
                return ready / path.name
    return path


def read_whole(read: Callable[..., _Content], *paths: Path) -> _Content:
    """Calls `read` with where the files are now, and again if a writer moved one meanwhile.

    So it sees all of a change or none of it, and needs neither a lock nor the right to write.
    """

    def stamps() -> list[object]:
        return [_stamp(current(path)) for path in paths]

    for _ in range(_MOST_READS):
        before = stamps()
        try:
            content = read(*map(current, paths))
        except Exception:  # each library has its own kind for a file that has gone
            if stamps() == before:
                raise
        else:
            if stamps() == before:
                return content
    raise Busy(f"{paths[0]} keeps changing while it is read. Wait for its writer to end.")


def require_absent(folder: Path, names: Collection[str]) -> None:
    if taken := sorted(name for name in names if os.path.lexists(folder / name)):
        raise InputError(
            f"{folder} holds {', '.join(taken)}, which tfinv cannot tell that it wrote. Choose "
            f"another {spell('out')}, or move those files away."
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
        raise InputError(f"{path} is a folder. Choose another {spell('out')}.")
    if current(path).exists() and not overwrite:
        raise InputError(
            f"{path} exists. Choose another {spell('out')}, or pass {spell('overwrite', True)}."
        )


def link_or_copy(source: Path, target: Path) -> None:
    """A link takes no space. It is safe because no stored file is ever changed in place."""
    try:
        os.link(current(source), target)
    except OSError:
        shutil.copyfile(current(source), target)


def is_empty(folder: Path) -> bool:
    """Tells whether it holds nothing but tfinv's work in hand and the Finder's notes."""
    names = (path.name for path in folder.iterdir()) if folder.exists() else ()
    return all(name.startswith((_PREFIX, ".DS_")) for name in names)


def _own(folder: Path, only: str, role: str) -> Path:
    return folder / f"{_PREFIX}{role}{only and '-'}{only}"


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(path.name for path in folder.iterdir())
    except (OSError, ValueError):  # any text may be given as a path
        return []


def _removals(ready: Path) -> list[str]:
    """Raises `ValueError` unless they are a list of names."""
    file = ready / _REMOVALS
    if file.is_symlink() or (file.exists() and not file.is_file()):
        raise ValueError(f"{_REMOVALS} is no plain file")
    try:
        names = json.loads(file.read_bytes())
    except FileNotFoundError:  # they are done
        return []
    except (OSError, ValueError, RecursionError):
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{_REMOVALS} is no list of names")
    return names


def _pending_names(folder: Path, only: str) -> set[str]:
    """Returns what a ready change adds or removes. Raises `ValueError` if it is not tfinv's."""
    if not os.path.lexists(ready := _own(folder, only, "ready")):
        return set()
    if ready.is_symlink() or ready.is_file():
        raise ValueError("it is no plain folder")
    added, removed = set(_names_in(ready)) - {_REMOVALS}, set(_removals(ready))
    for name in sorted(added | removed):
        if not only:
            is_ours = bool(_OWN_NAME.fullmatch(name) or _OWN_FOLDER.fullmatch(name))
        elif _LONE_FILE.fullmatch(only):
            is_ours = name in (only, only + CARD_SUFFIX) and name not in removed
        else:
            is_ours = bool(_VERSION.fullmatch(only)) and name == only and name not in removed
        if not is_ours:
            raise ValueError(f"it names {name!r}")
        if (ready / name).is_symlink():
            raise ValueError(f"its {name} is a link")
    return added | removed


def _require_recoverable(folder: Path, only: str, may_recover: bool) -> None:
    lock_file, new, ready = (_own(folder, only, role) for role in ("lock", "new", "ready"))
    if not may_recover and (os.path.lexists(new) or os.path.lexists(ready)):
        raise Busy(f"{folder} holds a change that is not finished.")
    if lock_file.is_symlink() or (lock_file.exists() and not lock_file.is_file()):
        raise _not_ours(lock_file, "it is no plain file")
    if new.is_symlink():
        raise _not_ours(new, "it is a link")
    try:
        for name in sorted(_pending_names(folder, only)):
            if any(path.is_symlink() for path in (ready / name).rglob("*")):
                raise ValueError(f"its {name} holds a link")
            if stranger := _stranger_in(folder / name, may_be_replaced=not only):
                raise ValueError(f"it would delete {stranger}")
    except ValueError as error:
        raise _not_ours(ready, str(error)) from None


def _stranger_in(path: Path, may_be_replaced: bool, is_inner: bool = False) -> Path | None:
    """Returns what tfinv did not write, if `path` is a folder that is or holds such a thing."""
    if path.is_symlink() or not path.is_dir():
        return None
    is_known = _OWN_FOLDER.fullmatch(path.name) or (is_inner and _INNER_FOLDER.fullmatch(path.name))
    if not (may_be_replaced and is_known):
        return path
    for name in _names_in(path):
        if name.startswith((_PREFIX, ".DS_")):
            continue
        if not (_OWN_NAME.fullmatch(name) or (path / name).is_dir()):
            return path / name
        if stranger := _stranger_in(path / name, may_be_replaced, is_inner=True):
            return stranger
    return None


def _not_ours(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} is not as tfinv leaves it: {reason}. Nothing was changed. Move it away, or "
        f"choose another {spell('out')}."
    )


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return path
    return path, status.st_ino, status.st_mtime_ns if path.is_file() else None


def _move_in(folder: Path, only: str) -> None:
    """Finishes a change that is ready. Each step can be repeated."""
    if not (ready := _own(folder, only, "ready")).exists():
        return
    if (removals := ready / _REMOVALS).exists():
        for name in _removals(ready):
            _remove(folder / name)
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
        if for_one_file := _WORK_ON_ONE_FILE.fullmatch(path.name):
            only = for_one_file["only"]
            # To replace a file is for a writer who was asked for that file.
            names = _names_in(_own(folder, only, "ready"))
            if not any(os.path.lexists(folder / name) for name in names):
                with suppress(InputError), locked(folder, only):
                    pass  # taking the lock has cleared it


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

"""Writing files so that a crash leaves the old content or the new, and reading versioned JSON."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from tfinv.errors import InputError, first_line
from tfinv.options import checked

PathLike: TypeAlias = str | os.PathLike[str]

_Record = TypeVar("_Record")

PARTIAL_PREFIX = ".partial-"


def partial_name(path: Path) -> Path:
    """Returns a unique hidden sibling. It keeps the suffix, which Keras and NumPy insist on."""
    return path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}{path.suffix}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` if the block succeeds."""
    partial = partial_name(path)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        # A path that is not UTF-8 becomes an escape, which JSON reads back as it was.
        partial.write_text(text, "utf-8", errors="backslashreplace", newline="")


def to_json(content: object) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_versioned_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Reads a JSON object whose `format` this release understands."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path} has no format number, so tfinv did not write it. Check the path.")
    check_format(path, content.pop("format"), newest_format)
    return content


def read_as(kind: type[_Record], content: object, path: Path) -> _Record:
    """Checks what was read from `path` against the type that it should have."""
    try:
        record: _Record = checked(None, content, kind)
    except InputError as error:
        raise damaged(path, error) from error
    return record


def check_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{path} has format {found}, and this tfinv reads up to {newest}. Upgrade tfinv."
        )


def damaged(path: Path, error: BaseException) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path} is missing. Check the path, or restore the file.")
    if isinstance(error, PermissionError):
        return InputError(f"{path} may not be read. Check its permissions.")
    return InputError(
        f"{path} is damaged or cut off ({first_line(error)}). Copy or create it again."
    )


def check_writable_folder(folder: Path) -> None:
    """Fails before long work, rather than after it, if `folder` could not be written."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"Cannot write to {folder}: {existing} is not a folder. Choose another.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: {existing} is read-only. Choose another.")


def check_writable_file(path: Path, overwrite: bool) -> None:
    check_writable_folder(path.parent)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another `out`, or pass `overwrite=True`.")

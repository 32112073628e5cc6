"""Writing text and JSON, and the one reader of the records that tfinv stores."""

import errno
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias, TypeVar

from tfinv.errors import InputError, first_line
from tfinv.migrations import RecordKind, StoredRecord, current_format, migrate
from tfinv.options import checked, type_adapter
from tfinv.paths import shareable
from tfinv.spelling import is_utf8, spelling

PathLike: TypeAlias = str | os.PathLike[str]

_Record = TypeVar("_Record")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_NEARLY_FULL = 2**30


def write_text(path: Path, text: str) -> None:
    # A path that is not UTF-8 becomes an escape, which JSON reads back as it was.
    path.write_text(text, "utf-8", errors="backslashreplace", newline="")


def to_json(content: object, keep_paths: bool = False) -> str:
    """Takes out absolute paths, unless the record needs them to find its files again."""
    content = content if keep_paths else shareable(content)
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def stored_json(kind: RecordKind, record: Mapping[str, object], keep_paths: bool = False) -> str:
    """Returns a record as it is stored: JSON that starts with the number of its format."""
    return to_json({"format": current_format(kind), **record}, keep_paths)


def read_stored(kind: RecordKind, path: Path) -> StoredRecord:
    """Reads a record of this or any earlier release, and returns it in the current format."""
    try:
        text = path.read_bytes()
    except OSError as error:
        raise damaged(path, error) from error
    return parse_stored(kind, text, path)


def parse_stored(kind: RecordKind, text: str | bytes, path: Path) -> StoredRecord:
    """Does as `read_stored` for a record that lay inside the file `path`."""
    try:
        record = json.loads(text)
    except ValueError as error:
        raise damaged(path, error) from error
    number = record.pop("format", None) if isinstance(record, dict) else None
    if not isinstance(number, int) or number < 1:
        raise InputError(f"{path} has no format number, so tfinv did not write it. Check the path.")
    check_format(path, number, current_format(kind))
    try:
        return migrate(kind, record, number)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, error) from error


def read_as(kind: type[_Record], content: object, path: Path) -> _Record:
    """Checks what was read from `path` against the type that it should have."""
    try:
        with spelling("keys"):
            record: _Record = checked(None, content, kind)
    except InputError as error:
        raise damaged(path, error) from error
    return record


def dumped(record: object) -> StoredRecord:
    """Returns every field of a typed record, in the form that `read_as` reads."""
    return dict(type_adapter(type(record)).dump_python(record, by_alias=True))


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
    if is_disk_full(error):  # reading writes nothing but scratch files
        return no_scratch_space(f"Reading {path}")
    if isinstance(error, UnicodeEncodeError) and not is_utf8(path.absolute()):
        return not_utf8(path)
    return InputError(
        f"{path} is damaged or cut off ({first_line(error)}). Copy or create it again."
    )


def not_utf8(path: Path) -> InputError:
    return InputError(f"TensorFlow takes only paths in UTF-8, and {path} is not. Rename it.")


def is_disk_full(error: BaseException | str) -> bool:
    """Goes by the words too, since native libraries pass on nothing else."""
    is_said = any(os.strerror(number) in str(error) for number in _NO_ROOM)
    return is_said or getattr(error, "errno", None) in _NO_ROOM


def no_scratch_space(work: str) -> InputError:
    """`work` begins the sentence, as in "Converting the model"."""
    return InputError(
        f"{work} needs scratch space, and {tempfile.gettempdir()} is full. Free some, or point "
        "TMPDIR elsewhere."
    )


def remedy_for(error: OSError) -> str:
    """A failed write names no file, so TMPDIR is named if it may be the cause."""
    if is_disk_full(error):
        folder = tempfile.gettempdir()
        if (free := shutil.disk_usage(folder).free) < _NEARLY_FULL:
            return (
                f"Check the free space. Scratch files go to {folder}, which has "
                f"{free // 2**20} MiB: TMPDIR moves them."
            )
    return "Check the path and the free space."

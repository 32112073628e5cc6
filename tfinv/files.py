"""Writing text and JSON, and reading JSON that has a format number."""

import json
import os
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from tfinv.errors import InputError, first_line
from tfinv.options import checked
from tfinv.paths import shareable
from tfinv.spelling import spelling

PathLike: TypeAlias = str | os.PathLike[str]

_Record = TypeVar("_Record")


def write_text(path: Path, text: str) -> None:
    # A path that is not UTF-8 becomes an escape, which JSON reads back as it was.
    path.write_text(text, "utf-8", errors="backslashreplace", newline="")


def to_json(content: object, keep_paths: bool = False) -> str:
    """Takes out absolute paths, unless the record needs them to find its files again."""
    content = content if keep_paths else shareable(content)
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
        with spelling("keys"):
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

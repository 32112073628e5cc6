"""Reads text as editors and spreadsheets really save it."""

import codecs
from pathlib import Path

from tfinv.errors import InputError
from tfinv.files import damaged

LARGEST_TEXT_BYTES = 512 * 2**20


def read_text(path: Path) -> str:
    """Decodes UTF-8, UTF-16 with its mark, or else Windows' Western code page."""
    try:
        if path.stat().st_size > LARGEST_TEXT_BYTES:
            raise InputError(
                f"{path} is over the limit of {LARGEST_TEXT_BYTES >> 20} MiB. Split it."
            )
        content = path.read_bytes()
    except OSError as error:
        raise damaged(path, error) from error
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")

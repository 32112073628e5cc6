"""Text as people write it: files from editors and spreadsheets, and names of files and classes."""

import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from charset_normalizer import from_bytes

from tfinv.errors import InputError
from tfinv.files import damaged

LARGEST_TEXT_BYTES = 512 * 2**20
_MOST_NAMED = 6
# In order of preference. Left to judge what looks like text, the library takes a short
# Windows-1252 file for Chinese, and "€" in UTF-8 for three Western letters.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path, most_bytes: int = LARGEST_TEXT_BYTES) -> str:
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(
                f"{path} is over the limit of {most_bytes >> 20} MiB. Check the path, or split it."
            )
        content = path.read_bytes()
        readings = from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
    except OSError as error:
        raise damaged(path, error) from error
    refuse_pointer(content, path)
    if not readings:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


def refuse_pointer(head: bytes, path: Path) -> None:
    """A clone made without Git LFS has three lines of text in place of each large file."""
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is only a pointer of Git LFS. Run `git lfs pull` there.")


def plain_text(text: str) -> str:
    """Composes accents, which macOS stores apart, and replaces bytes that are no text."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def gist(label: str) -> str:
    """Returns what two spellings of one class, such as `Sea_lion` and `sea lion.`, share."""
    text = re.sub(r"\x1b\[[\d;]*m|</?\w+>|&nbsp;", "", label) or label  # markup from a paste
    text = unicodedata.normalize("NFKC", text).casefold().strip(".,;*\0 ")
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", text)


def some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    """Lists the first few names."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more

"""An image file with its label and split, and how the names of such things are compared."""

import re
import unicodedata
from dataclasses import dataclass

from tfinv.data.image_set import Split


@dataclass(frozen=True, slots=True)
class Entry:
    """One file. `name` is its path from the source's root, which reports show."""

    name: str
    label: str | None = None
    split: Split | None = None


def plain_text(text: str) -> str:
    """Composes accents, which macOS stores apart, and replaces bytes that are no text."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def gist(label: str) -> str:
    """Returns what two spellings of one class, such as `Sea_lion` and `sea lion.`, share."""
    text = re.sub(r"\x1b\[[\d;]*m|</?\w+>|&nbsp;", "", label) or label  # markup from a paste
    text = unicodedata.normalize("NFKC", text).casefold().strip(".,;*\0 ")
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", text)

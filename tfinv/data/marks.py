"""Marks of a few training files, by which a run knows its data again wherever it lies.

A mark is `NAME-SIZE-CONTENT`: digests of a file's path in the data and of its bytes, and its size.
"""

import contextlib
import os
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path

from tfinv.data.entries import plain_text
from tfinv.data.image_set import sample_positions
from tfinv.data.listing_checks import digest_of_file

MARKED_IMAGES = 24


def marks_of(root: Path, names: Sequence[str]) -> tuple[str, ...]:
    marks = []
    for index in sample_positions(len(names), MARKED_IMAGES):
        with contextlib.suppress(OSError, ValueError):  # a missing file has no mark
            marks.append(f"{_name_mark(names[index])}-{_content_mark(root / names[index])}")
    return tuple(marks)


def is_same_data(marks: Collection[str], root: Path, names: Sequence[str], in_place: bool) -> bool:
    """Tells whether a fair part of the marked files is here, under the same names.

    `in_place` says that this is where they were, so names will do: files get edited.
    """
    marked_names = {mark.split("-")[0] for mark in marks}
    here = [name for name in names if _name_mark(name) in marked_names]
    same = here if in_place else set(marks_of(root, here)) & set(marks)
    return 4 * len(same) >= len(marks) > 0


def marked_files(marks: Collection[str], root: Path, names: Sequence[str]) -> list[str]:
    """Returns those that have a marked file's content, under any name."""
    contents = {mark.partition("-")[2] for mark in marks}
    sizes = {content.split("-")[0] for content in contents}
    found = []
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            path = os.path.join(root, name)  # noqa: PTH118  (a Path for each takes longer than stat)
            if str(os.path.getsize(path)) in sizes and _content_mark(Path(path)) in contents:  # noqa: PTH202
                found.append(name)
    return found


def _name_mark(name: str) -> str:
    return f"{zlib.crc32(plain_text(name).encode()):08x}"


def _content_mark(path: Path) -> str:
    return f"{path.stat().st_size}-{digest_of_file(path)[:12]}"

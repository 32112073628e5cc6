"""Marks, by which a run knows its data again wherever it lies, and what it held out of it.

| Mark | Holds |
|---|---|
| `NAME-SIZE-CONTENT` | Of a training file: digests of its path and of its bytes, and its size |
| `image:ID` | The id of a training image in an array |
| `training:DIGEST` | A digest of the ids of the whole training split |
| `held-out:IDS` | The ids of images that were held out of data with no test split |

An id is a digest of a file's path in the data, or of the pixels of an array's image. Earlier
releases wrote only the first kind or, for an array, one digest of 24 images together.
"""

import base64
import contextlib
import hashlib
import os
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.copies import digest_of_file
from tfinv.data.entries import plain_text
from tfinv.data.image_set import sample_positions
from tfinv.errors import InputError, warn
from tfinv.spelling import spell

Marks: TypeAlias = tuple[str, ...]
Ids: TypeAlias = NDArray[np.uint64]

MARKED_IMAGES = 24
_MOST_HELD_OUT = 2_000


def are_early(marks: Collection[str] | None) -> bool:
    """Tells the marks of an earlier release, which say nothing of what was held out."""
    return not any(mark.startswith("training:") for mark in marks or ())


def file_ids(names: Sequence[str]) -> Ids:
    digests = (hashlib.sha256(plain_text(name).encode()).digest()[:8] for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def image_marks(training: Ids) -> Marks:
    return tuple(_mark("image", one) for one in np.unique(training)[:MARKED_IMAGES, None])


def split_marks(training: Ids, held_out: Ids) -> Marks:
    unseen = np.setdiff1d(held_out, training)[:_MOST_HELD_OUT]
    return _training_mark(training), held_out_mark(unseen)


def held_out_mark(held_out: Ids) -> str:
    return _mark("held-out", held_out)


def count_marked(marks: Collection[str], ids: Ids, kind: str = "image") -> int:
    return int(np.isin(_ids_in(marks, kind), ids).sum())


def is_among(marks: Collection[str], ids: Ids) -> bool:
    """Tells whether these are images that a run knew. Two sets may share one, such as a blank."""
    return count_marked(marks, ids) + count_marked(marks, ids, "held-out") > 1


def unseen_by(
    trained: Sequence[Marks], ids: Ids, is_usual: NDArray[np.bool_], name: str, warns: bool
) -> NDArray[np.bool_]:
    """Returns which images no model was trained on: the usual tenth, unless the data changed."""
    unchanged = _training_mark(ids[~is_usual])
    held_out = [
        is_usual if not marks or unchanged in marks else np.isin(ids, _ids_in(marks, "held-out"))
        for marks in trained
    ]
    is_unseen: NDArray[np.bool_] = np.all(held_out, axis=0)
    if np.array_equal(is_unseen, is_usual):
        return is_usual
    changed = f"{name} has changed since the model was trained on it"
    if not is_unseen.any():
        raise InputError(
            f"{changed}, and has no image left that is known to have been held out. Restore it, "
            f"train again, or give {spell('data')} only images that the model has not seen."
        )
    if warns:
        warn(
            f"{changed}, so the test set is the {is_unseen.sum():,} image(s) that are known to "
            "have been held out then. To measure on new images, give them alone as "
            f"{spell('data')}."
        )
    return is_unseen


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
    marks = _of_files(marks)
    marked_names = {mark.split("-")[0] for mark in marks}
    here = [name for name in names if _name_mark(name) in marked_names]
    same = here if in_place else set(marks_of(root, here)) & set(marks)
    return 4 * len(same) >= len(marks) > 0


def marked_files(marks: Collection[str], root: Path, names: Sequence[str]) -> list[str]:
    """Returns those that have a marked file's content, under any name."""
    contents = {mark.partition("-")[2] for mark in _of_files(marks)}
    sizes = {content.split("-")[0] for content in contents}
    found = []
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            path = os.path.join(root, name)  # noqa: PTH118  (a Path for each takes longer than stat)
            if str(os.path.getsize(path)) in sizes and _content_mark(Path(path)) in contents:  # noqa: PTH202
                found.append(name)
    return found


def are_of_these_files(marks: Collection[str], names: Sequence[str]) -> bool:
    """Tells whether a training split of just these names gives these marks."""
    marked = [_name_mark(names[index]) for index in sample_positions(len(names), MARKED_IMAGES)]
    return marked == [mark.split("-")[0] for mark in _of_files(marks)]


def _of_files(marks: Collection[str]) -> list[str]:
    return [mark for mark in marks if ":" not in mark]


def _mark(kind: str, ids: Ids) -> str:
    return f"{kind}:{base64.b64encode(ids.astype('<u8').tobytes()).decode()}"


def _ids_in(marks: Collection[str], kind: str) -> Ids:
    texts = [mark.partition(":")[2] for mark in marks if mark.startswith(f"{kind}:")]
    try:
        return np.frombuffer(b"".join(map(base64.b64decode, texts)), "<u8")
    except ValueError as error:
        raise InputError("The marks in the model's card are damaged. Copy it again.") from error


def _training_mark(training: Ids) -> str:
    digest = hashlib.sha256(np.unique(training).astype("<u8").tobytes())
    return f"training:{digest.hexdigest()[:16]}"


def _name_mark(name: str) -> str:
    return f"{zlib.crc32(plain_text(name).encode()):08x}"


def _content_mark(path: Path) -> str:
    return f"{path.stat().st_size}-{digest_of_file(path)[:12]}"

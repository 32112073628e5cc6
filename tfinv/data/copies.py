"""Keeps images that a model learns from out of the splits that judge it."""

import contextlib
import functools
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfinv.data.contents import some
from tfinv.data.image_set import Selection, Split
from tfinv.errors import warn

EARLIER_SPLITS: Mapping[Split, tuple[Split, ...]] = {
    "train": (),
    "validation": ("train",),
    "test": ("train", "validation"),
}
"""For each split, those that it may share no image with."""

_END_BYTES = 4096


class _File(NamedTuple):
    name: str
    size: int
    modified: int


def report_copies(
    name: str, split: Split, selection: Selection, count: int, total: int, pairs: Sequence[str] = ()
) -> bool:
    """Says that `count` of a split's `total` images are copies, and tells whether that is all.

    Then they stay, so that a training can go on, but no model is judged on them.
    """
    where = "the training or validation split" if split == "test" else "the training split"
    examples = f" ({some(pairs, 2)})" if pairs else ""
    are_all = count == total > 0
    if are_all and not selection.is_repeat:
        warn(
            f"Each of the {total:,} {split} image(s) of {name} is also in {where}{examples}, so "
            f"figures on them say nothing of new images. Give {split} images that are no copies."
        )
    elif count and not selection.is_repeat:
        warn(
            f"Left out {count:,} of the {total:,} {split} images of {name}, which are also in "
            f"{where}{examples}."
        )
    return are_all


def copied_files(root: Path, names: Sequence[str], originals: Sequence[str]) -> Mapping[str, str]:
    """Maps each of `names` that has the bytes of one of `originals` to that one."""
    return _copied_files(os.fspath(root), _described(root, names), _described(root, originals))


def digest_of_file(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _described(root: Path, names: Sequence[str]) -> tuple[_File, ...]:
    """Passes over missing and empty files, which decoding will name."""
    files, folder = [], os.fspath(root)
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(os.path.join(folder, name))  # noqa: PTH116, PTH118  (a Path is slower)
            if status.st_size:
                files.append(_File(name, status.st_size, status.st_mtime_ns))
    return tuple(files)


@functools.lru_cache(maxsize=2)  # a command reads a split once for each size of image
def _copied_files(
    root: str, files: tuple[_File, ...], originals: tuple[_File, ...]
) -> Mapping[str, str]:
    """Tells files apart by size, then by their last bytes, so that few are read whole."""
    keys: list[Callable[[_File], Hashable]] = [
        lambda file: file.size,
        lambda file: _last_bytes(os.path.join(root, file.name), file.size),  # noqa: PTH118
        lambda file: digest_of_file(Path(root, file.name)),
    ]
    groups: list[tuple[Sequence[_File], Sequence[_File]]] = [(files, originals)]
    for key in keys:
        sorted_out = ((_by_key(own, key), _by_key(others, key)) for own, others in groups)
        groups = [(own[k], others[k]) for own, others in sorted_out for k in own if k in others]
    return {file.name: others[0].name for own, others in groups for file in own}


def _by_key(
    files: Sequence[_File], key: Callable[[_File], Hashable]
) -> dict[Hashable, list[_File]]:
    groups = defaultdict(list)
    for file in files:
        with contextlib.suppress(OSError):
            found = key(file)
            groups[found].append(file)
    return groups


def _last_bytes(path: str, size: int) -> int:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        file.seek(max(size - _END_BYTES, 0))
        return hash(file.read(_END_BYTES))

"""Faults in a listing that would give a believable but wrong accuracy."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from tfinv.data.contents import some
from tfinv.data.entries import Entry, gist
from tfinv.errors import InputError

_END_BYTES = 4096


def unseen_classes(train: Sequence[Entry], held: Sequence[Entry], where: str) -> list[str]:
    """Returns the classes of `held` that `train` lacks, unless they look like a mistake."""
    trained, own = (
        {entry.label for entry in entries if entry.label is not None} for entries in (train, held)
    )
    unseen = sorted(own - trained) if trained else []
    spellings = {gist(name): name for name in trained - own}
    if twins := [
        f"{name!r} for {spellings[gist(name)]!r}" for name in unseen if gist(name) in spellings
    ]:
        raise InputError(
            f"{where} spells classes unlike the training images: {some(twins, 3)}. Spell each "
            "class one way."
        )
    if unseen and len(trained) > 1 and not own & trained:
        raise InputError(
            f"{where} has the classes {some(unseen)}, and the training images have none of them, "
            f"but {some(sorted(trained))}. Give the splits the same classes, or use one as `data`."
        )
    return unseen


def paths_with_two_labels(entries: Sequence[Entry]) -> list[str]:
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        if entry.label is not None:
            labels[entry.name][entry.label] = None
    return [f"{name} ({' and '.join(own)})" for name, own in labels.items() if len(own) > 1]


def copies_across(splits: Mapping[str, Sequence[Entry]], root: Path) -> list[str]:
    """Words each image that is in two splits, byte for byte.

    Files are told apart by size, then by their last bytes, so that few are read whole.
    """
    groups = [[(split, entry.name) for split, entries in splits.items() for entry in entries]]
    for key in (os.path.getsize, _last_bytes, digest_of_file):
        groups = [part for group in groups for part in _alike(group, root, key)]
    return [" = ".join(dict(reversed(group)).values()) for group in groups]


def digest_of_file(path: str | Path) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _alike(
    files: Sequence[tuple[str, str]], root: Path, key: Callable[[str], Hashable]
) -> list[list[tuple[str, str]]]:
    """Groups `(split, name)` by the file's key, and keeps the groups that span two splits."""
    groups = defaultdict(list)
    for split, name in files:
        try:
            groups[key(os.path.join(root, name))].append((split, name))  # noqa: PTH118
        except (OSError, ValueError):  # decoding will name it
            continue
    return [group for group in groups.values() if len(dict(group)) > 1]


def _last_bytes(path: str) -> int:
    with Path(path).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _END_BYTES, 0))
        return hash(file.read())

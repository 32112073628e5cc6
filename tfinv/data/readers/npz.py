"""The reader of `.npz` files."""

import functools
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.given import annotated, task_of_labels
from tfinv.data.grouping import groups_of_array
from tfinv.data.image_set import ImageSet, check_array_size
from tfinv.data.images.arrays import as_text, flat_labels, from_arrays, infer_class_names
from tfinv.data.readers.array_reader import ArrayReader
from tfinv.data.splits import Split
from tfinv.errors import InputError
from tfinv.files import damaged
from tfinv.spelling import spell

_SPLIT_WORDS: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test",),
}
_KEY_FORMS = (("x_{}", "y_{}"), ("{}_images", "{}_labels"), ("{}_x", "{}_y"))
_UNSPLIT_KEYS = (("images", "masks"), ("images", "labels"), ("x", "y"))


class NpzReader(ArrayReader):
    kind = "npz"
    suffixes = (".npz",)
    finds_groups = True

    def stored_splits(self) -> list[Split]:
        with _opened(self.path) as archive:
            return list(_keys_by_split(_members(archive)))

    @functools.cached_property
    def label_fault(self) -> str | None:
        with _opened(self.path) as archive:
            members = _members(archive)
            for _, key in _keys_by_split(members).values():
                labels = _read_array(archive, members[key], self.path)
                try:
                    if not task_of_labels(labels):
                        flat_labels(labels, self.path.name)
                except InputError as error:
                    return str(error)
        return None

    def load(self, stored: Split) -> ImageSet:
        path = self.path
        with _opened(path) as archive:
            members = _members(archive)
            keys = _keys_by_split(members)

            def read(key: str) -> NDArray[Any]:
                return _read_array(archive, members[key], path)

            def grouped(data: ImageSet) -> ImageSet:
                if self.group_by is None:
                    return data
                key = _key_of_groups(self.group_by, stored, members, path)
                groups = groups_of_array(read(key), len(data), f"{key} in {path.name}")
                return replace(data, groups=groups)

            others = members.keys() - {(self.group_by or "").lower()}
            if not keys and len(others) == 1:  # images with no labels
                return self.with_contents(grouped(from_arrays(read(*others), None, path.name)))
            if stored not in keys:
                raise InputError(
                    f"{path} has no {stored} images: its arrays are "
                    f"{', '.join(members) or 'none'}. Save it with the keys x_train, y_train, "
                    "x_test, y_test and, if you like, class_names."
                )
            labels: dict[str, NDArray[Any]] = {
                split: read(keys[split][1]) for split in self.splits.values()
            }
            if self.label_fault:
                data = from_arrays(read(keys[stored][0]), None, path.name)
                return self.with_contents(grouped(data), labels)
            images = read(keys[stored][0])
            names = as_text(read("class_names")) if "class_names" in members else []
            if any(map(task_of_labels, labels.values())):
                data = annotated(images, labels[stored], path.name, names)
            else:
                names = names or infer_class_names(list(labels.values()), path.name)
                data = from_arrays(images, labels[stored], path.name, names)
            return self.with_contents(grouped(data), labels)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, error) from error


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    return {name.removesuffix(".npy").lower(): name for name in archive.namelist()}


def _keys_by_split(members: Collection[str]) -> dict[Split, tuple[str, str]]:
    """Returns the keys of each split's images and labels."""
    candidates: list[tuple[Split, tuple[str, str]]] = [("train", pair) for pair in _UNSPLIT_KEYS]
    candidates += [
        (split, (images.format(word), labels.format(word)))
        for split, words in _SPLIT_WORDS.items()
        for word in words
        for images, labels in _KEY_FORMS
    ]
    return {split: pair for split, pair in candidates if set(pair) <= set(members)}


def _key_of_groups(name: str, stored: Split, members: Collection[str], path: Path) -> str:
    """The array `slide` may be called `slide_train` or `train_slide` in a file with splits."""
    name = name.lower()
    keys = [key for word in _SPLIT_WORDS[stored] for key in (f"{name}_{word}", f"{word}_{name}")]
    is_unsplit = len(_keys_by_split(members)) <= 1
    for key in [name] * is_unsplit + keys:
        if key in members:
            return key
    raise InputError(
        f"{path} has no array {name if is_unsplit else keys[0]} for {spell('group_by')}: its "
        f"arrays are {', '.join(members)}. Name or add one that has the group of each image."
    )


def _read_array(archive: zipfile.ZipFile, member: str, path: Path) -> NDArray[Any]:
    """Checks the header first, so that nothing is allocated for an array that is refused."""
    with archive.open(member) as file:
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0
            if is_first_version
            else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{member} in {path} holds pickled objects, which could run code. Save plain "
                "arrays instead, with names as `np.array(names, dtype=str)`."
            )
        check_array_size(f"{member} in {path}", shape, dtype.itemsize)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)

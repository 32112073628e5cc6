"""The reader of `.npz` files."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.arrays import as_text, from_arrays, infer_class_names
from tfinv.data.image_set import ImageSet, Split, check_array_size, with_splits_of, without_splits
from tfinv.errors import InputError
from tfinv.files import damaged

_SPLIT_WORDS: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test",),
}
_KEY_FORMS = (("x_{}", "y_{}"), ("{}_images", "{}_labels"), ("{}_x", "{}_y"))
_UNSPLIT_KEYS = (("images", "labels"), ("x", "y"))


def read_npz(path: Path, split: Split, early_rules: bool = False) -> ImageSet:
    """Of a file with no test split, it reads everything. See `Dataset` for `early_rules`."""
    with _opened(path) as archive:
        return _read_split(archive, path, split, early_rules)


def npz_splits(path: Path, early_rules: bool = False) -> dict[Split, Split]:
    """Maps each split that the file has to the one whose arrays serve as it."""
    with _opened(path) as archive:
        return _served_by(_keys_by_split(_members(archive)), early_rules)


def _served_by(stored: Collection[Split], early_rules: bool) -> dict[Split, Split]:
    splits: dict[Split, Split] = {split: split for split in stored}
    if "validation" in splits and "test" not in splits:
        del splits["validation"]
        if not early_rules:
            splits["test"] = "validation"
    return splits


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


def _read_split(archive: zipfile.ZipFile, path: Path, split: Split, early_rules: bool) -> ImageSet:
    members = _members(archive)
    keys = _keys_by_split(members)
    served_by = _served_by(keys, early_rules)
    found = {stored: keys[stored] for stored in served_by.values()}
    test_split = served_by.get("test")
    part = served_by.get(split if test_split else "train")
    if not found and len(members) == 1:  # images with no labels
        images = from_arrays(_read_array(archive, archive.namelist()[0], path), None, path.name)
        return without_splits(images)
    if part is None:
        raise InputError(
            f"{path} has no {split} images: its arrays are {', '.join(members) or 'none'}. Save "
            "it with the keys x_train, y_train, x_test, y_test and, if you like, class_names."
        )

    def read(key: str) -> NDArray[Any]:
        return _read_array(archive, members[key], path)

    labels: dict[str, NDArray[Any]] = {
        name: read(label_key) for name, (_, label_key) in found.items()
    }
    if "class_names" in members:
        class_names = as_text(read("class_names"))
    else:
        class_names = infer_class_names(list(labels.values()), path.name)
    images = from_arrays(read(found[part][0]), labels[part], path.name, class_names)
    if test_split is None:
        return without_splits(images)
    return with_splits_of(images, labels, test_split)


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

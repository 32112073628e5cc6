"""The reader of `.npz` files."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet, check_array_size
from tfinv.data.images.arrays import as_text, from_arrays, infer_class_names
from tfinv.data.readers.array_reader import ArrayReader
from tfinv.data.splits import Split
from tfinv.errors import InputError
from tfinv.files import damaged

_SPLIT_WORDS: dict[Split, tuple[str, ...]] = {
    "train": ("train",),
    "validation": ("val", "valid", "validation", "dev"),
    "test": ("test",),
}
_KEY_FORMS = (("x_{}", "y_{}"), ("{}_images", "{}_labels"), ("{}_x", "{}_y"))
_UNSPLIT_KEYS = (("images", "labels"), ("x", "y"))


class NpzReader(ArrayReader):
    kind = "npz"
    suffixes = (".npz",)

    def stored_splits(self) -> list[Split]:
        with _opened(self.path) as archive:
            return list(_keys_by_split(_members(archive)))

    def load(self, stored: Split) -> ImageSet:
        path = self.path
        with _opened(path) as archive:
            members = _members(archive)
            keys = _keys_by_split(members)

            def read(key: str) -> NDArray[Any]:
                return _read_array(archive, members[key], path)

            if not keys and len(members) == 1:  # images with no labels
                return self.with_contents(from_arrays(read(*members), None, path.name))
            if stored not in keys:
                raise InputError(
                    f"{path} has no {stored} images: its arrays are "
                    f"{', '.join(members) or 'none'}. Save it with the keys x_train, y_train, "
                    "x_test, y_test and, if you like, class_names."
                )
            labels: dict[str, NDArray[Any]] = {
                split: read(keys[split][1]) for split in self.splits.values()
            }
            if "class_names" in members:
                class_names = as_text(read("class_names"))
            else:
                class_names = infer_class_names(list(labels.values()), path.name)
            data = from_arrays(read(keys[stored][0]), labels[stored], path.name, class_names)
        return self.with_contents(data, labels)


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

"""The reader of `.npz` files."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.arrays import as_text, from_arrays, infer_class_names
from tfinv.data.image_set import ImageSet, Split, check_array_size, split_single_set, with_splits_of
from tfinv.errors import InputError
from tfinv.files import damaged

_KEYS = {
    "train": [("x_train", "y_train"), ("train_images", "train_labels"), ("train_x", "train_y")],
    "test": [("x_test", "y_test"), ("test_images", "test_labels"), ("test_x", "test_y")],
    "all": [("images", "labels"), ("x", "y")],
}


def read_npz(path: Path, split: Split, whole: bool) -> ImageSet:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_split(archive, path, split, whole)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, error) from error


def _read_split(archive: zipfile.ZipFile, path: Path, split: Split, whole: bool) -> ImageSet:
    members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
    found = {
        part: pair for part, pairs in _KEYS.items() for pair in pairs if set(pair) <= set(members)
    }
    if "all" in found:
        found.setdefault("train", found.pop("all"))
    if not found and len(members) == 1:  # images with no labels
        images = from_arrays(_read_array(archive, archive.namelist()[0], path), None, path.name)
        return split_single_set(images, split, whole=True)
    if not found.keys() & {split, "train"}:
        raise InputError(
            f"{path} has no {split} images: its arrays are {', '.join(members) or 'none'}. Save "
            "it with the keys x_train, y_train, x_test, y_test and, if you like, class_names."
        )

    def read(key: str) -> NDArray[Any]:
        return _read_array(archive, members[key], path)

    labels = {part: read(label_key) for part, (_, label_key) in found.items()}
    if "class_names" in members:
        class_names = as_text(read("class_names"))
    else:
        class_names = infer_class_names(list(labels.values()), path.name)
    part = split if "test" in found else "train"
    images = from_arrays(read(found[part][0]), labels[part], path.name, class_names)
    return (
        with_splits_of(images, labels)
        if "test" in found
        else split_single_set(images, split, whole)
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

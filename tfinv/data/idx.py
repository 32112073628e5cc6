"""The reader of IDX folders, the format of MNIST and its relatives."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tfinv.data.arrays import from_arrays, infer_class_names
from tfinv.data.image_set import ImageSet, Split, check_array_size, with_splits_of, without_splits
from tfinv.errors import InputError
from tfinv.files import damaged

# Unpacking tools turn "-idx3" into ".idx3", and relatives of MNIST add a prefix.
_FILE_NAME = re.compile(
    r"(?P<prefix>(?:[^.].*)?)(?P<split>train|t10k|test)[-_.](?P<kind>images|labels)[-_.]"
    r"idx\d[-_.]ubyte(?:\.gz)?",
    re.IGNORECASE,
)
_MOST_AXES = 4
_PIECE_BYTES = 2**20
_UNSIGNED_BYTES = b"\x00\x00\x08"


def find_idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """Returns the folder's IDX files by split and kind."""
    matches = [
        (match, path)
        for path in sorted(folder.iterdir())
        if (match := _FILE_NAME.fullmatch(path.name)) and path.is_file()
    ]
    prefixes = sorted({match["prefix"] for match, _ in matches})
    if len(prefixes) > 1:
        raise InputError(
            f"{folder} holds several IDX sets (their names start with "
            f"{', '.join(map(repr, prefixes))}). Put the one you want in a folder of its own."
        )
    return {
        ("train" if match["split"].lower() == "train" else "test", match["kind"].lower()): path
        for match, path in matches
    }


def idx_splits(folder: Path) -> set[Split]:
    files = find_idx_files(folder)
    splits: set[Split] = {"test"} if any(part == "test" for part, _ in files) else set()
    return splits | {"train"} if ("train", "images") in files else splits


def read_idx(folder: Path, split: Split) -> ImageSet:
    """Of a folder with no test split, it reads everything."""
    files = find_idx_files(folder)
    has_test = any(part == "test" for part, _ in files)
    part = split if has_test else "train"
    for kind, rank in (("images", 3), ("labels", 1)):
        if (part, kind) not in files:
            stem = "train" if part == "train" else "t10k"
            raise InputError(
                f"{folder} has no {stem}-{kind}-idx{rank}-ubyte, packed or not. Add that file."
            )
    labels = {key[0]: _read_file(path) for key, path in files.items() if key[1] == "labels"}
    name = folder.resolve().name
    class_names = infer_class_names(list(labels.values()), name)
    images = from_arrays(_read_file(files[part, "images"]), labels[part], name, class_names)
    return with_splits_of(images, labels) if has_test else without_splits(images)


def _read_file(path: Path) -> NDArray[np.uint8]:
    try:
        with path.open("rb") as raw:
            # Browsers often unpack a download and keep its ".gz".
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            kind, rank = struct.unpack(">3sB", file.read(4))
            if kind != _UNSIGNED_BYTES:
                raise InputError(f"{path} is not an IDX file of bytes. Download it again.")
            shape = struct.unpack(f">{rank}I", file.read(4 * rank))
            if not 0 < rank <= _MOST_AXES or 0 in shape:
                raise ValueError(f"its header gives the shape {shape[: _MOST_AXES + 1]}")
            check_array_size(str(path), shape, 1)
            size = math.prod(shape)
            # In pieces, so that memory follows the content and not the header's promise. Reading
            # goes past the end, so that gzip reaches its checksum.
            content = bytearray()
            while len(content) <= size and (piece := file.read(_PIECE_BYTES)):
                content += piece
            if len(content) != size:
                raise EOFError(f"its header promises {size:,} values")
    except InputError:
        raise
    except (OSError, ValueError, EOFError, struct.error, zlib.error) as error:
        raise damaged(path, error) from error
    return np.frombuffer(content, np.uint8).reshape(shape)

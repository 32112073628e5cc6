"""The reader of IDX folders, the format of MNIST and its relatives."""

import functools
import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet, check_array_size
from tfinv.data.images.arrays import from_arrays, infer_class_names
from tfinv.data.readers.array_reader import ArrayReader
from tfinv.data.readers.digits import DigitsReader
from tfinv.data.splits import Split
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


class IdxReader(ArrayReader):
    kind = "idx"

    @classmethod
    def find(cls, data: object) -> Self | None:
        # MNIST's files in a folder called "digits" must not hide the built-in set.
        return None if DigitsReader.find(data) else super().find(data)

    @classmethod
    def reads(cls, path: Path) -> bool:
        return path.is_dir() and bool(_find_files(path))

    @functools.cached_property
    def _files(self) -> dict[tuple[str, str], Path]:
        return _find_files(self.path)

    def stored_splits(self) -> list[Split]:
        splits: list[Split] = ["train"] if ("train", "images") in self._files else []
        return [*splits, "test"] if any(part == "test" for part, _ in self._files) else splits

    def load(self, stored: Split) -> ImageSet:
        files = self._files
        part = stored if "test" in self.splits else "train"
        for kind, rank in (("images", 3), ("labels", 1)):
            if (part, kind) not in files:
                stem = "train" if part == "train" else "t10k"
                raise InputError(
                    f"{self.path} has no {stem}-{kind}-idx{rank}-ubyte, packed or not. Add that "
                    "file."
                )
        labels = {key[0]: _read_file(path) for key, path in files.items() if key[1] == "labels"}
        name = self.path.name
        class_names = infer_class_names(list(labels.values()), name)
        data = from_arrays(_read_file(files[part, "images"]), labels[part], name, class_names)
        return self.with_contents(data, labels)


def _find_files(folder: Path) -> dict[tuple[str, str], Path]:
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

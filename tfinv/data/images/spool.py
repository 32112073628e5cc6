"""Images in a temporary file, so that memory does not grow with the size of a set."""

import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tfinv.data.images.image_form import ImageForm
from tfinv.errors import InputError
from tfinv.spelling import spell


class Spool:
    """Stands in for an array `(count, height, width, channels)` that is filled in order.

    Indexing it by a slice or by positions reads those images: uint8 as it is stored, and any other
    type as float32 in [0, 1].

    Attributes:
        full_scale: The stored value that stands for 1.
        form: That of images which were decoded from files, with nothing left open.
    """

    def __init__(
        self,
        image_shape: tuple[int, ...],
        stored: DTypeLike,
        full_scale: float,
        form: ImageForm | None = None,
    ) -> None:
        self.full_scale = full_scale
        self.form = form
        self._files: list[Path] = []
        self._image_shape, self._stored = image_shape, np.dtype(stored)
        self._image_bytes = math.prod(image_shape) * self._stored.itemsize
        self._store = _Store()
        self._rows: range | NDArray[np.int64] = range(0)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._image_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stored if self._stored == np.uint8 else np.dtype(np.float32)

    def require_room(self, count: int, what: str) -> None:
        folder = tempfile.gettempdir()
        needed, free = count * self._image_bytes, shutil.disk_usage(folder).free
        if needed > free:
            raise InputError(
                f"{what} needs {math.ceil(needed / 2**20):,} MiB of scratch space, and {folder} "
                f"has {free // 2**20:,}. Point TMPDIR elsewhere, or use {spell('limit')} or "
                f"{spell('image_size')}."
            )

    def append(self, images: NDArray[Any], files: Sequence[Path] = ()) -> None:
        self._files += files
        self._store.file.write(np.ascontiguousarray(images, self._stored).data)
        self._rows = range(len(self) + len(images))

    def files(self, positions: NDArray[np.int64]) -> list[Path]:
        """Returns those that these images were decoded from, if it has a `form`."""
        return [self._files[self._rows[position]] for position in positions]

    def subset(self, index: Any) -> Self:
        """Returns some of the images without reading them."""
        view = copy(self)
        view._rows = self._all_rows[index]
        return view

    @property
    def _all_rows(self) -> NDArray[np.int64]:
        return np.arange(len(self)) if isinstance(self._rows, range) else self._rows

    def __getitem__(self, index: Any) -> NDArray[Any]:
        rows = self._rows[index] if isinstance(index, slice) else [self._rows[i] for i in index]
        images = np.empty((len(rows), *self._image_shape), self._stored)
        with self._store.lock:
            for image, row in zip(images, rows, strict=True):
                self._store.file.seek(int(row) * self._image_bytes)
                self._store.file.readinto(image.data)
        if self._stored == np.uint8:
            return images
        return np.divide(images, self.full_scale, dtype=np.float32)


Images: TypeAlias = NDArray[Any] | Spool


def subset(images: Images, index: NDArray[Any]) -> Images:
    """Returns some of the images, and reads none that are in a spool."""
    return images.subset(index) if isinstance(images, Spool) else images[index]


class _Store:
    """The file that a spool and its subsets share. It has no name, so a kill leaves nothing."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.lock = threading.Lock()
        weakref.finalize(self, self.file.close)

"""Tells what kind of source `--data` names, and hands it to its reader."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from tfinv.data.digits import read_digits
from tfinv.data.idx import find_idx_files, read_idx
from tfinv.data.image_set import ImageSet, Split
from tfinv.data.npz import read_npz
from tfinv.errors import InputError
from tfinv.files import PathLike
from tfinv.progress import SILENT, Progress

_CATALOG_NAME = re.compile(r"[A-Za-z]\w*(/[\w.+-]+)?(:[\d.*]+)?")
_KINDS_OF_SOURCE = (
    "--data takes a tensorflow-datasets name, a folder of IDX files, an .npz file, or `digits`."
)


@dataclass(frozen=True)
class Source:
    """Where images come from, in a form that a run can record and use from any folder.

    Attributes:
        kind: Which reader it needs.
        location: An absolute path, or a name.
        tfds_data_dir: The value that `TFDS_DATA_DIR` had. A value set now takes precedence.
    """

    kind: Literal["digits", "idx", "npz", "tfds"]
    location: str
    tfds_data_dir: str | None = None

    @classmethod
    def parse(cls, data: PathLike) -> Self:
        text = os.fspath(data)
        path = Path(text).expanduser()
        if data == "digits":
            return cls("digits", text)
        if text and path.is_dir() and find_idx_files(path):
            return cls("idx", str(path.resolve()))
        if path.is_file() and path.suffix.lower() == ".npz":
            return cls("npz", str(path.resolve()))
        # A run folder called "mnist" must not hide the data set of that name.
        if isinstance(data, str) and _CATALOG_NAME.fullmatch(text) and not _is_missing_file(path):
            data_dir = os.environ.get("TFDS_DATA_DIR")
            return cls("tfds", text, data_dir and os.path.abspath(data_dir))  # noqa: PTH100
        problem = "holds no data that tfinv can read" if path.exists() else "does not exist"
        raise InputError(f"{text!r} {problem}. {_KINDS_OF_SOURCE}")

    def read(
        self,
        split: Split,
        *,
        limit: int | None = None,
        classes: Sequence[str] | None = None,
        image_size: tuple[int, int] | None = None,
        progress: Progress = SILENT,
    ) -> ImageSet:
        """Reads at most `limit` images of the given classes.

        A reader that decodes images one by one brings them to `image_size` at once. The others
        leave that to `Preprocessing`.
        """
        if self.kind == "tfds":
            from tfinv.data.catalog import read_catalog  # imports TensorFlow

            images = read_catalog(
                self.location,
                split,
                data_dir=self._data_dir(),
                image_size=image_size,
                limit=limit,
                classes=classes,
                progress=progress,
            )
        elif self.kind == "digits":
            images = read_digits(split, 10 * limit if classes and limit else limit)
        elif not Path(self.location).exists():
            raise InputError(f"The data is no longer at {self.location}. Pass --data to find it.")
        else:
            images = (read_idx if self.kind == "idx" else read_npz)(Path(self.location), split)
        images = images.only_classes(classes).sample(limit)
        if not len(images):
            raise InputError(f"{images.name} has no {split} images to use. Choose other data.")
        return images

    def _data_dir(self) -> str | None:
        recorded = self.tfds_data_dir
        still_there = recorded if recorded and Path(recorded).is_dir() else None
        return os.environ.get("TFDS_DATA_DIR") or still_there


def _is_missing_file(path: Path) -> bool:
    """Tells a mistyped path such as `data/mnist.npz` from a name such as `emnist/letters`."""
    return path.suffix.lower() == ".npz" or (len(path.parts) > 1 and path.parent.is_dir())

"""The reader of tensorflow-datasets' names. It leaves TensorFlow alone as long as it can."""

import functools
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tfinv.backend import require_tensorflow
from tfinv.data.image_set import ImageSet, Selection
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.spool import Images
from tfinv.data.readers.files.csv_file import CsvReader
from tfinv.data.readers.npz import NpzReader
from tfinv.data.readers.reader import Reader
from tfinv.data.splits import Positions, Split
from tfinv.progress import Progress

if TYPE_CHECKING:
    from tfinv.data.readers.tfds_set import TfdsSet

_NAME = re.compile(r"[A-Za-z]\w*(/[\w.+-]+)?(:[\d.*]+)?")


class TfdsReader(Reader):
    kind = "tfds"
    resizes = True
    needs_tensorflow = True

    @classmethod
    def find(cls, data: object) -> Self | None:
        # The path may exist: a run folder called "mnist" must not hide the data set of that name.
        if not isinstance(data, str) or not _NAME.fullmatch(data) or _is_missing_file(Path(data)):
            return None
        data_dir = os.environ.get("TFDS_DATA_DIR")
        return cls(data, data_dir and os.path.abspath(data_dir))  # noqa: PTH100

    @property
    def name(self) -> str:
        return self.location

    def is_on_this_machine(self) -> bool:
        return self._open().is_prepared()

    def has_validation_split(self) -> bool:
        # Most sets have none, which the files' names tell without TensorFlow.
        folder = Path(self._data_dir() or "~/tensorflow_datasets").expanduser()
        if not any((folder / re.split("[/:]", self.location)[0]).rglob("*-validation.*")):
            return False
        opened = self._open()
        return opened.is_prepared() and "validation" in opened.splits

    def prepare(self, progress: Progress) -> None:
        self._open().prepare(progress)

    def read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        data = self._open().read(split, selection, progress)
        decoder = functools.partial(self._decode_again, split, selection)
        return replace(data, positions=np.arange(len(data)), decoder=decoder)

    def _decode_again(
        self,
        split: Split,
        selection: Selection,
        positions: Positions,
        form: ImageForm,
        progress: Progress,
    ) -> tuple[Images, None]:
        again = replace(selection, form=form, is_repeat=True)
        return self.read(split, again, progress).take(positions).images, None

    def _open(self) -> "TfdsSet":
        """The reader does not keep it, since a study sends readers to other machines."""
        require_tensorflow(f"The tensorflow-datasets name {self.location!r}")

        from tfinv.data.readers.tfds_set import TfdsSet

        return TfdsSet(self.location, self._data_dir())

    def _data_dir(self) -> str | None:
        recorded = self.tfds_data_dir
        still_there = recorded if recorded and Path(recorded).is_dir() else None
        return os.environ.get("TFDS_DATA_DIR") or still_there


def _is_missing_file(path: Path) -> bool:
    """Tells a mistyped path such as `data/mnist.npz` from a name such as `emnist/letters`."""
    has_suffix = path.suffix.lower() in (*NpzReader.suffixes, *CsvReader.suffixes)
    return has_suffix or (len(path.parts) > 1 and path.parent.is_dir())

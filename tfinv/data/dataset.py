"""`Dataset`: the one way to read images, whatever kind of data they come from."""

import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tfinv.data.annotations.label_set import without_labels
from tfinv.data.grouping import GroupBy
from tfinv.data.image_set import ImageSet, Selection, labels_or_zeros, require_classes
from tfinv.data.images.image_form import PixelRange
from tfinv.data.readers.files.walking import missed_files
from tfinv.data.readers.memory import TfDataset
from tfinv.data.readers.npz import NpzReader
from tfinv.data.readers.other_formats import advice_on
from tfinv.data.readers.reader import Reader, no_images
from tfinv.data.readers.table import READERS
from tfinv.data.splits import Split, serving
from tfinv.data.table_options import TableOptions
from tfinv.errors import InputError, unknown
from tfinv.files import PathLike
from tfinv.progress import SILENT, Progress
from tfinv.spelling import spell

_ALL = Selection()


@dataclass(frozen=True)
class Dataset:
    """Images with their labels, groups and splits, wherever they come from.

    Its fields are what a run stores of it, and find it again from any folder. Its reader lists
    the data once, so a `Dataset` does not see files that are added after that.

    Attributes:
        kind: The key of its reader in `READERS`.
        location: An absolute path, or a name.
        tfds_data_dir: The value that `TFDS_DATA_DIR` had. A value set now takes precedence.
        skip_bad_files: Whether to go on without the image files that cannot be read.
        group_by: The pattern or the column that names each image's group, which no split divides.
        table: Which column of a table holds what, and where its images lie.
    """

    kind: str
    location: str
    tfds_data_dir: str | None = None
    skip_bad_files: bool = False
    group_by: str | None = None
    table: TableOptions = field(default_factory=TableOptions)

    def __post_init__(self) -> None:
        if self.kind not in READERS:
            raise unknown("kind of data", self.kind, READERS)

    @staticmethod
    def parse(
        data: object, skip_bad_files: bool = False, group_by: GroupBy | None = None
    ) -> "Dataset":
        """Returns the data set that a user gave as `data`."""
        if isinstance(data, Dataset):
            if skip_bad_files and data.has_files and not data.skip_bad_files:
                data = replace(data, skip_bad_files=True)
            return data.grouped_by(group_by)
        reader = next(filter(None, (each.find(data) for each in READERS.values())), None)
        if reader is None:
            raise _not_data(os.fspath(data) if isinstance(data, os.PathLike) else str(data))
        reader.skip_bad_files = skip_bad_files and reader.has_files
        dataset = Dataset(reader.kind, reader.location, reader.tfds_data_dir, reader.skip_bad_files)
        vars(dataset)["reader"] = reader  # it alone holds data that is in memory
        return dataset.grouped_by(group_by)

    def grouped_by(self, group_by: GroupBy | None) -> "Dataset":
        """Returns it with these groups. None leaves it as it is."""
        if group_by is None or group_by == self.group_by:
            return self
        reader = self.reader.grouped_by(group_by)
        grouped = replace(self, group_by=reader.group_by)
        vars(grouped)["reader"] = reader
        return grouped

    def with_table(self, table: TableOptions) -> "Dataset":
        """Returns it with these columns and this root. With none given, it stays as it is."""
        if not table.given:
            return self
        if not self.reader.has_columns:
            raise InputError(
                f"{self.reader.name} is no table. Leave out {spell(next(iter(table.given)))}."
            )
        return self if table.resolved() == self.table else replace(self, table=table.resolved())

    @functools.cached_property
    def reader(self) -> Reader:
        return READERS[self.kind](
            self.location, self.tfds_data_dir, self.skip_bad_files, self.group_by, self.table
        )

    @property
    def has_files(self) -> bool:
        """Whether it decodes image files, and so takes on any size and channel count."""
        return self.reader.has_files

    @property
    def resizes(self) -> bool:
        """Whether it brings images to the size that is asked for as it reads them."""
        return self.reader.resizes

    @property
    def is_in_memory(self) -> bool:
        return self.reader.is_in_memory

    @property
    def needs_tensorflow(self) -> bool:
        return self.reader.needs_tensorflow

    def has_validation_split(self) -> bool:
        """Tells whether it has one beside its test split. It downloads nothing to find out."""
        return self.reader.has_validation_split()

    def is_on_this_machine(self) -> bool:
        return self.reader.is_on_this_machine()

    def without_validation_arrays(self) -> "Dataset":
        """Returns it so that an .npz file's validation arrays do not serve as its test split."""
        if not isinstance(self.reader, NpzReader) or self.reader.splits.get("test") != "validation":
            return self
        unsplit = replace(self)
        vars(unsplit.reader)["splits"] = serving(self.reader.splits.keys() - {"test"})
        return unsplit

    def require_files_for(self, pixel_range: PixelRange | None) -> None:
        if pixel_range and not self.has_files:
            raise InputError(
                f"{spell('pixel_range')} is for image files. Leave it out, or scale the arrays."
            )

    def read(
        self, split: Split, selection: Selection = _ALL, progress: Progress = SILENT
    ) -> ImageSet:
        """Decodes a split, or the part of it that the selection asks for."""
        self.reader.prepare(progress)
        reader = self._reader_for(selection)
        # A class is also a tag.
        reads_classes = not selection.ignore_labels and selection.task in (None, "classes", "tags")
        if reads_classes and (fault := reader.label_fault):
            raise without_labels(fault)
        if split == "validation" and not reader.has_validation_split():
            raise InputError(
                f"{self.reader.name} has no validation split beside a test split. Choose other "
                "data."
            )
        data = reader.read(split, replace(selection, ignore_labels=not reads_classes), progress)
        if selection.task == "classes" and reads_classes and data.annotations:
            raise without_labels(data.annotations.why_no_classes)
        if selection.classes is not None:
            require_classes(selection.classes, data.class_names)
            data = data.with_classes(selection.classes)
        data = data.sample(selection.limit, selection.by_class)
        if selection.announce and not self.has_files:  # files say it before they are decoded
            progress.say(data.contents.describe(data.name))
        if not reads_classes:
            data = data.without_classes()
        if selection.ignore_labels:
            data = replace(data, annotations=None)
        if not len(data):
            raise no_images(data.name, split)
        return data

    def _reader_for(self, selection: Selection) -> Reader:
        try:
            return self.reader.for_task(selection.task)
        except InputError as error:
            if selection.ignore_labels:
                return self.reader
            raise without_labels(error) from error

    def hash_of(self, data: ImageSet) -> str:
        """Returns one hash of images that were read from it, which is the same for any model.

        Classes count by which images share one, since models may number the classes differently.
        """
        labels = labels_or_zeros(data.labels, len(data))
        _, first_of_class, classes = np.unique(labels, return_index=True, return_inverse=True)
        digest = self.reader.fingerprint(replace(data, labels=first_of_class[classes]))
        if data.annotations is None:
            return digest
        return hashlib.sha256(digest.encode() + data.annotations.fingerprint()).hexdigest()[:16]


GivenLabels: TypeAlias = ArrayLike | Sequence[Mapping[str, ArrayLike]]
Data: TypeAlias = PathLike | tuple[ArrayLike, GivenLabels | None] | TfDataset | Dataset


def one_source(
    images: ArrayLike | TfDataset | None, labels: GivenLabels | None, data: Data | None
) -> Data | None:
    """Returns the data of a function that takes it either as `images` and `labels` or as `data`."""
    if images is None:
        if labels is not None:
            raise InputError("`labels` needs `images`.")
        return data
    if isinstance(images, str | Path):
        raise InputError(
            f"`images` takes the pixels themselves. Pass {spell('data', str(images))}."
        )
    if data is not None or (isinstance(images, TfDataset) and labels is not None):
        raise InputError(
            f"Pass `images` and `labels`, or a dataset, or {spell('data')}, but only one."
        )
    return images if isinstance(images, TfDataset) else (images, labels)


def with_table_options(data: Data | None, options: Mapping[str, object]) -> Data | None:
    """Returns a function's data, to be read with the columns and the root among its options."""
    table = TableOptions.of(options)
    if table.given and data is None:
        raise InputError(f"{spell(next(iter(table.given)))} needs {spell('data')}. Pass that too.")
    return Dataset.parse(data).with_table(table) if table.given else data


def _not_data(text: str) -> InputError:
    path = Path(text).expanduser()
    if text and (advice := advice_on(path)):
        return InputError(advice)
    problem = "holds no data that tfinv can read" if path.exists() else "does not exist"
    if text and path.is_dir() and (missed := missed_files(path)):
        problem += f", but {' and '.join(missed)}"
    return InputError(
        f"{text!r} {problem}. {spell('data')} takes a folder of images or of IDX files, a CSV, "
        "JSON Lines or parquet table, an .npz file, YOLO's data.yaml, COCO's JSON, a "
        "tensorflow-datasets name, or `digits`."
    )

"""The base class of all readers."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from tfinv.data.grouping import GroupBy
from tfinv.data.identity import SampleHashes
from tfinv.data.image_set import ImageSet, Selection
from tfinv.data.splits import Split
from tfinv.data.table_options import TableOptions
from tfinv.data.text import plain_text
from tfinv.errors import InputError
from tfinv.progress import Progress
from tfinv.spelling import spell


@dataclass(eq=False)
class Reader(ABC):
    """Reads one data set of one kind, and remembers what it has listed.

    A reader of image files extends `FileReader`, and a reader of arrays `ArrayReader`, which split
    and sample for it. Only one that makes or streams its images extends this class itself.

    Attributes:
        kind: Its key in `READERS`, which runs store.
        suffixes: Those of the files that it reads.
        has_files: Whether it decodes image files, and so takes on any size and channel count.
        resizes: Whether it brings images to the size that is asked for as it reads them.
        finds_groups: Whether `group_by` can name something in the data that tells the groups.
        has_columns: Whether it may be a table, and so takes `table`.
        is_on_disk: Whether `location` is a path, so that the data can move and change.
        is_in_memory: Whether a Python caller handed the data over, so that no record can find it.
        needs_tensorflow: Whether a look at the data starts TensorFlow.
    """

    kind: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()
    has_files: ClassVar[bool] = False
    resizes: ClassVar[bool] = False
    finds_groups: ClassVar[bool] = False
    has_columns: ClassVar[bool] = False
    is_on_disk: ClassVar[bool] = False
    is_in_memory: ClassVar[bool] = False
    needs_tensorflow: ClassVar[bool] = False

    location: str
    tfds_data_dir: str | None = None
    skip_bad_files: bool = False
    group_by: str | None = None
    table: TableOptions = field(default_factory=TableOptions)

    @classmethod
    def find(cls, data: object) -> Self | None:
        """Returns a reader of what a user gave as `data`, if that is of this kind."""
        if not isinstance(data, str | os.PathLike) or not os.fspath(data):
            return None
        path = Path(data).expanduser()
        return cls(str(path.resolve())) if cls.reads(path) else None

    @classmethod
    def reads(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in cls.suffixes

    @property
    def name(self) -> str:
        return plain_text(Path(self.location).name)

    @property
    def path(self) -> Path:
        if not Path(self.location).exists():
            raise InputError(
                f"The data is no longer at {self.location}. Pass {spell('data')} to find it."
            )
        return Path(self.location)

    @property
    def label_fault(self) -> str | None:
        """Why its labels cannot be read. It then gives none, which serves what needs none."""
        return None

    @property
    def depends_on_task(self) -> bool:
        """Whether it may have tags, masks or boxes that only `for_task` finds."""
        return False

    def for_task(self, task: str | None) -> Self:
        """Returns a reader of the images that have this task's labels, or else itself."""
        return self

    def grouped_by(self, group_by: GroupBy) -> Self:
        """Returns a reader of the same data whose images have groups."""
        if not self.finds_groups:
            raise InputError(
                f"{self.name} has no paths or columns to find groups in. Leave out "
                f"{spell('group_by')}, or give a folder of images, a CSV or an .npz file."
            )
        if not isinstance(group_by, str):
            raise InputError(
                f"A list of groups is for arrays in Python. For {self.name}, give "
                f"{spell('group_by')} a pattern or a column's name."
            )
        return replace(self, group_by=group_by)

    def prepare(self, progress: Progress) -> None:  # noqa: B027
        """Downloads the data, if it needs that."""

    @abstractmethod
    def read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        """Reads a split. It may return more classes and images than the selection asks for."""

    def has_validation_split(self) -> bool:
        """Tells whether it has one beside its test split. It downloads nothing to find out."""
        return False

    def is_on_this_machine(self) -> bool:
        return True

    def fingerprint(self, data: ImageSet) -> str:
        """Returns one hash of images that it has read, and of their labels."""
        return data.fingerprint()

    def trained_test_images(
        self, hashes: SampleHashes, test: ImageSet, selection: Selection
    ) -> list[str]:
        """Names the test images that a run sampled from its training split."""
        return []


def no_images(name: str, split: Split) -> InputError:
    return InputError(f"{name} has no {split} images to use. Add more, or choose other data.")

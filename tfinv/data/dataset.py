"""Tells what kind of source `--data` names, and hands it to its reader."""

import contextlib
import os
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from tfinv.backend import require_tensorflow
from tfinv.data.array_splits import ArraySplits
from tfinv.data.csv_listing import list_csv
from tfinv.data.digits import read_digits
from tfinv.data.folders import list_folder
from tfinv.data.idx import find_idx_files, idx_splits, read_idx
from tfinv.data.image_form import PixelRange
from tfinv.data.image_set import ImageSet, Selection, Split, no_validation_split, without_splits
from tfinv.data.in_memory import NAME, TfDataset, read_in_memory
from tfinv.data.listing import Listing
from tfinv.data.marks import Marks, are_early, is_same_data, marked_files, marks_of
from tfinv.data.npz import npz_splits, read_npz
from tfinv.data.walking import holds_images, missed_files
from tfinv.errors import InputError, warn
from tfinv.files import PathLike
from tfinv.progress import SILENT, Progress
from tfinv.spelling import spell

_CATALOG_NAME = re.compile(r"[A-Za-z]\w*(/[\w.+-]+)?(:[\d.*]+)?")
_FILE_KINDS: dict[str, Any] = {".npz": "npz", ".csv": "csv", ".tsv": "csv", ".txt": "csv"}
_READ_FOR_EACH_KEPT = 5


@dataclass(frozen=True)
class Dataset:
    """Where images come from, in a form that a run can record and use from any folder.

    Attributes:
        kind: Which reader it needs.
        location: An absolute path, or a name.
        tfds_data_dir: The value that `TFDS_DATA_DIR` had. A value set now takes precedence.
        skip_bad_files: Whether to go on without the image files that cannot be read.
        first_rules: Read the files as the first release did, which knew fewer names of splits and
            scaled each 16-bit or float file by itself. Its runs so resume on the same pixels.
        early_rules: Split the data as it was before runs recorded what they held out, so that
            those runs resume: copies stay, an `.npz` file's validation arrays never serve as the
            test split, and a folder of runs stays a class if they had it as one.
    """

    kind: Literal["digits", "idx", "npz", "tfds", "folder", "csv", "memory"]
    location: str
    tfds_data_dir: str | None = None
    skip_bad_files: bool = False
    first_rules: bool = False
    early_rules: bool = False

    @staticmethod
    def parse(data: object, skip_bad_files: bool = False) -> "Dataset":
        if isinstance(data, Dataset):
            return data
        if not isinstance(data, str | os.PathLike):
            return _MemorySource(data)
        text = os.fspath(data)
        path = Path(text).expanduser()
        is_folder = bool(text) and path.is_dir()
        if is_folder and data != "digits" and find_idx_files(path):
            return Dataset("idx", str(path.resolve()))
        if is_folder and holds_images(path):
            return Dataset("folder", str(path.resolve()), skip_bad_files=skip_bad_files)
        if data == "digits":
            return Dataset("digits", text)
        if path.is_file() and (kind := _FILE_KINDS.get(path.suffix.lower())):
            return Dataset(kind, str(path.resolve()), skip_bad_files=skip_bad_files)
        # A run folder called "mnist" must not hide the data set of that name.
        if isinstance(data, str) and _CATALOG_NAME.fullmatch(text) and not _is_missing_file(path):
            data_dir = os.environ.get("TFDS_DATA_DIR")
            return Dataset("tfds", text, data_dir and os.path.abspath(data_dir))  # noqa: PTH100
        problem = "holds no data that tfinv can read" if path.exists() else "does not exist"
        if is_folder and (missed := missed_files(path)):
            problem += f", but {' and '.join(missed)}"
        raise InputError(
            f"{text!r} {problem}. {spell('data')} takes a folder of images or of IDX files, a CSV "
            "of paths and labels, an .npz file, a tensorflow-datasets name, or `digits`."
        )

    @property
    def has_files(self) -> bool:
        """Whether it decodes image files, and so takes on any size and channel count."""
        return self.kind in ("folder", "csv")

    def to_dict(self) -> dict[str, object]:
        """Leaves out the rules, which a record tells by its marks: see `as_recorded`."""
        return {key: value for key, value in asdict(self).items() if not key.endswith("_rules")}

    def as_recorded(self, marks: Collection[str] | None) -> "Dataset":
        """Returns the source of a stored run or card that has these marks."""
        is_early = self.kind not in ("digits", "tfds", "memory") and are_early(marks)
        return replace(self, first_rules=self.has_files and marks is None, early_rules=is_early)

    def require_files_for(self, pixel_range: PixelRange | None) -> None:
        if pixel_range and not self.has_files:
            raise InputError(
                f"{spell('pixel_range')} is for image files. Leave it out, or scale the arrays."
            )

    def has_validation_split(self) -> bool:
        """Tells whether it has one beside its test split. It downloads nothing to find out."""
        if self.has_files:
            return "validation" in self._listing().splits()
        if self.kind == "npz":
            return "validation" in self.arrays().splits
        if self.kind != "tfds":
            return False
        # Most sets have none, which the files' names tell without TensorFlow.
        folder = Path(self._data_dir() or "~/tensorflow_datasets").expanduser()
        if not any((folder / re.split("[/:]", self.location)[0]).rglob("*-validation.*")):
            return False
        require_tensorflow(f"The tensorflow-datasets name {self.location!r}")

        from tfinv.data.catalog import has_validation_split

        return has_validation_split(self.location, self._data_dir())

    def has_test_split(self) -> bool:
        """Of data on disk: whether it brings its own, or a validation split to serve as one."""
        return "test" in (self._listing().splits() if self.has_files else self.arrays().splits)

    def arrays(self) -> ArraySplits:
        """Of an `.npz` file or an IDX folder."""
        path, early_rules = self._path(), self.early_rules
        if self.kind == "idx":
            return ArraySplits(idx_splits(path), lambda split: read_idx(path, split))
        splits = npz_splits(path, early_rules)
        return ArraySplits(splits, lambda split: read_npz(path, split, early_rules))

    def training_marks(self) -> Marks | None:
        """Returns marks of the training split as it is now, or None if it cannot be read."""
        with contextlib.suppress(InputError):
            if not self.has_files:
                return self.read("train").marks
            listing = self._listing()
            return marks_of(listing.root, [e.name for e in listing.usable("train", Selection())])
        return None

    def holds_out_for(self, marks: Marks, location: str) -> bool:
        """Tells whether this is the data of a model that got these marks from `location`."""
        in_place = location == self.location
        if self.has_files:
            listing = self._listing()
            return is_same_data(marks, listing.root, [e.name for e in listing.entries], in_place)
        if not are_early(marks):
            return self.arrays().holds(marks)
        if self.has_test_split():
            return False
        return in_place or (bool(marks) and self.arrays().recovered(marks[0]) is not None)

    def recovered_files(self, marks: Marks, written: float, **choices: Any) -> Marks | None:
        """See `Listing.recovered`. The choices are the fields of `Selection`."""
        return self._listing().recovered(marks, written, Selection(**choices))

    def marked_test_files(self, marks: Marks, **choices: Any) -> list[str]:
        """Returns the test images that are copies of marked training images."""
        listing, selection = self._listing(), replace(Selection(**choices), is_repeat=True)
        return marked_files(
            marks, listing.root, [e.name for e in listing.usable("test", selection)]
        )

    def is_on_this_machine(self) -> bool:
        if self.kind != "tfds":
            return True

        require_tensorflow(f"The tensorflow-datasets name {self.location!r}")

        from tfinv.data.catalog import is_prepared

        return is_prepared(self.location, self._data_dir())

    def read(
        self, split: Split, progress: Progress = SILENT, announce: bool = False, **choices: Any
    ) -> ImageSet:
        """Reads a split. The choices are the fields of `Selection`.

        With `announce`, it says what the source holds and what is wrong with that, before any
        file is decoded.
        """
        selection = Selection(**choices)
        if self.early_rules:
            selection = replace(selection, keep_copies=True)
        if split == "validation" and self.kind != "tfds" and not self.has_validation_split():
            raise no_validation_split(Path(self.location).name)
        if self.has_files:
            images = self._read_files(split, selection, progress, announce)
        else:
            images = self._read(split, selection, progress)
        images = images.only_classes(selection.classes).sample(selection.limit, selection.by_class)
        if announce and not self.has_files:
            progress.say(images.contents.describe(images.name))
        if selection.ignore_labels:
            images = replace(images, labels=None, class_names=(), class_counts=None)
        if not len(images):
            raise InputError(f"{images.name} has no {split} images to use. Choose other data.")
        return images

    def _read_files(
        self, split: Split, selection: Selection, progress: Progress, announce: bool
    ) -> ImageSet:
        listing = self._listing()
        if announce:
            progress.say(listing.contents().describe(listing.name))
        if announce and self.kind == "folder" and (missed := missed_files(listing.root)):
            warn(f"Left out of {listing.name}: {'; '.join(missed)}.")
        if self.first_rules:
            selection = replace(selection, form=replace(selection.form, infers_range=False))
        elif announce:
            for note in listing.review(selection):
                warn(note)
        images = listing.read(split, selection, self.skip_bad_files, progress, announce)
        if split != "train" or self.first_rules or images.files is None:
            return images
        marks = marks_of(listing.root, list(images.files))
        of_split = () if self.early_rules else listing.split_marks(selection)
        return replace(images, marks=marks + of_split)

    def _read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        if self.kind == "memory":
            raise InputError("The model was trained on data held in Python. Pass its test data.")
        if self.kind == "tfds":
            require_tensorflow(f"The tensorflow-datasets name {self.location!r}")

            from tfinv.data.catalog import read_catalog  # imports TensorFlow

            return read_catalog(self.location, self._data_dir(), split, selection, progress)
        if self.kind == "digits":
            limit = selection.limit
            return read_digits(split, 10 * limit if selection.classes and limit else limit)
        arrays = self.arrays()
        if not arrays.splits:  # images with no labels, which no run can have been trained on
            return arrays.read_whole(split)
        if split == "train":
            return arrays.read_marked(selection, self.early_rules)
        return arrays.read(split, selection)

    def _path(self) -> Path:
        if not Path(self.location).exists():
            raise InputError(
                f"The data is no longer at {self.location}. Pass {spell('data')} to find it."
            )
        return Path(self.location)

    def _listing(self) -> Listing:
        if self.kind == "folder":
            return list_folder(self._path(), self.first_rules, self.early_rules)
        return list_csv(self._path(), self.first_rules)

    def _data_dir(self) -> str | None:
        recorded = self.tfds_data_dir
        still_there = recorded if recorded and Path(recorded).is_dir() else None
        return os.environ.get("TFDS_DATA_DIR") or still_there


Data: TypeAlias = PathLike | tuple[ArrayLike, ArrayLike | None] | TfDataset | Dataset


class _MemorySource(Dataset):
    """Holds its data beside its fields, so that a record of it has none."""

    def __init__(self, data: object) -> None:
        super().__init__("memory", NAME)
        self._data = data
        self._everything: ImageSet | None = None

    def _read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        if self._everything is None:
            selection = replace(selection, limit=None) if selection.classes else selection
            limit = selection.limit and selection.limit * (1 if selection.whole else 2)
            if limit and selection.by_class:  # a dataset cannot be sampled without being read
                limit *= _READ_FOR_EACH_KEPT
            self._everything = without_splits(read_in_memory(self._data, selection.form, limit))
        everything = self._everything
        return ArraySplits(["train"], lambda _: everything).read(split, selection)


def one_source(
    images: ArrayLike | TfDataset | None, labels: ArrayLike | None, data: Data | None
) -> Data | None:
    """Returns the data of a function that takes it either as `images` and `labels` or as `data`."""
    if images is None:
        if labels is not None:
            raise InputError("`labels` needs `images`.")
        return data
    if data is not None or (isinstance(images, TfDataset) and labels is not None):
        raise InputError(
            f"Pass `images` and `labels`, or a dataset, or {spell('data')}, but only one."
        )
    return images if isinstance(images, TfDataset) else (images, labels)


def _is_missing_file(path: Path) -> bool:
    """Tells a mistyped path such as `data/mnist.npz` from a name such as `emnist/letters`."""
    return path.suffix.lower() in _FILE_KINDS or (len(path.parts) > 1 and path.parent.is_dir())

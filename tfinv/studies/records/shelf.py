"""The records in a study's folder, and in those of the studies beside it."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self, TypeAlias

from tfinv.data.dataset import Dataset
from tfinv.data.readers.files.csv_file import CsvReader
from tfinv.errors import InputError, warn
from tfinv.paths import shareable
from tfinv.storage import current, updating
from tfinv.studies.records.record import RecordedData, RecordHeader, request_of
from tfinv.studies.records.record_file import SUFFIX, DamagedRecordError, read_header
from tfinv.studies.study import Study

FOLDER = "records"

Found: TypeAlias = Mapping[tuple[str, str], Path]
"""The file of each record that a study has, by its data's name in the file and its request."""


class MixedDataError(InputError):
    """Records that a study would set side by side were made from different images."""


class Shelf:
    """Finds records by what they hold. Other processes may add to the folders meanwhile.

    Args:
        folder: Where new ones go.
        others: Folders whose records serve too.
    """

    def __init__(self, folder: Path, others: Iterable[Path] = ()) -> None:
        self._folder = folder
        self._others = [other for other in others if other.resolve() != folder.resolve()]
        self._headers: dict[Path, RecordHeader | None] = {}

    @classmethod
    def of_study(cls, out: Path) -> Self:
        return cls(out / FOLDER, sorted(out.resolve().parent.glob(f"*/{FOLDER}")))

    def headers(self) -> dict[Path, RecordHeader]:
        """Returns those that can be read now, its own first."""
        for folder in (self._folder, *self._others):
            for path in sorted(set(folder.glob(f"[!.]*{SUFFIX}")) - self._headers.keys()):
                self._headers[path] = self._read(path)
        readable = {path: header for path, header in self._headers.items() if header}
        return dict(sorted(readable.items(), key=lambda item: item[0].parent != self._folder))

    def find(self, request: str, data: RecordedData) -> Path | None:
        """Returns a record of exactly these images."""
        for path, header in self.headers().items():
            own = header.data
            if (header.request, own.training, own.test) == (request, data.training, data.test):
                return path
        return None

    def find_without_data(self, plan: Study) -> Found:
        """Takes the records that name the same data as the study does.

        Raises:
            MixedDataError: If that name stood for different images.
        """
        candidates = defaultdict(list)
        for path, header in self.headers().items():
            candidates[header.data.name, header.request].append((path, header))
        found: dict[tuple[str, str], Path] = {}
        first_of: dict[object, tuple[Path, str]] = {}
        for experiment, configuration, run in plan.measurements:
            protocol, name = experiment.protocol, configuration.data
            request = request_of(run, protocol)
            listed = candidates[shareable(name), request]
            own = [(path, header) for path, header in listed if path.parent == self._folder]
            training = (name, run.limit, run.classes, run.image_form, run.recipe.validation)
            test = (name, protocol.limit, run.classes)
            for path, header in own or listed:
                found.setdefault((name, request), path)
                for images, digest in ((training, header.data.training), (test, header.data.test)):
                    other, other_digest = first_of.setdefault(images, (path, digest))
                    if other_digest != digest:
                        raise MixedDataError(
                            f"{other} and {path} were made from different images, which both call "
                            f"{name!r}. Keep the records of only one of them."
                        )
        return found

    def stand_in(self, name: str) -> Dataset:
        """Returns a data set that cannot be read, but has the defaults that this one had."""
        known = (each.data for each in self.headers().values())
        if data := next((each for each in known if each.name == shareable(name)), None):
            return _absent(data.has_validation_split)(data.kind, name)
        return _absent(has_validation_split=False)(CsvReader.kind, name)  # which takes any option

    def adopt(self, path: Path) -> Path:
        """Returns a record's file here, so that the folder is whole by itself."""
        return path if path.parent == self._folder else self.add(path.stem, path.read_bytes())

    def add(self, key: str, content: bytes) -> Path:
        path = self._folder / f"{key}{SUFFIX}"
        with updating(self._folder, ours=[path.name], only=path.name) as staging:
            (staging / path.name).write_bytes(content)
        self._headers.pop(path, None)
        return path

    def _read(self, path: Path) -> RecordHeader | None:
        """One of its own that this release cannot read is an error, or it would be replaced."""
        is_own = path.parent == self._folder
        try:
            header = read_header(current(path))
            _ = header.request  # which checks its settings
        except InputError as error:
            if is_own and not isinstance(error, DamagedRecordError):
                raise
            if is_own:
                warn(f"{error} Its run counts as missing.")
            return None
        return header


@functools.cache
def _absent(has_validation_split: bool) -> type[Dataset]:
    class AbsentDataset(Dataset):
        def has_validation_split(self) -> bool:
            return has_validation_split

    return AbsentDataset

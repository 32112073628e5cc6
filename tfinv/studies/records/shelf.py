"""The records in a study's folder, and in those of the studies beside it."""

import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

from tfinv.data.dataset import Dataset
from tfinv.data.readers.files.csv_file import CsvReader
from tfinv.data.text import some
from tfinv.errors import InputError, warn
from tfinv.paths import shareable
from tfinv.spelling import spell
from tfinv.storage import current, updating
from tfinv.studies.records.protocol import RunProtocol
from tfinv.studies.records.record import (
    RecordedData,
    RecordHeader,
    request_of,
    settings_as_recorded,
)
from tfinv.studies.records.record_file import SUFFIX, DamagedRecordError, read_header
from tfinv.studies.study import Study

FOLDER = "records"

Found: TypeAlias = Mapping[tuple[str, str], Path]
"""The file of each record that a study has, by its data's name in the file and its request."""


class UnclearDataError(InputError):
    """Only the data itself can tell which records are a study's."""


class Shelf:
    """Finds records by what they hold. Other processes may add to the folders meanwhile.

    Args:
        folder: Where new ones go.
        others: Folders whose records serve too.
    """

    def __init__(self, folder: Path, others: Iterable[Path] = ()) -> None:
        self.folder = folder
        self._others = [other for other in others if other.resolve() != folder.resolve()]
        self._headers: dict[Path, RecordHeader | None] = {}

    @classmethod
    def of_study(cls, out: Path) -> Self:
        return cls(out / FOLDER, sorted(out.resolve().parent.glob(f"*/{FOLDER}")))

    def headers(self) -> dict[Path, RecordHeader]:
        """Returns those that can be read now, its own first."""
        for folder in (self.folder, *self._others):
            # `cp -r a/records b/records` puts one folder into the other.
            files = (each.glob(f"[!.]*{SUFFIX}") for each in (folder, folder / FOLDER))
            for path in sorted(set(itertools.chain(*files)) - self._headers.keys()):
                self._headers[path] = self._read(path)
        readable = {path: header for path, header in self._headers.items() if header}
        return dict(sorted(readable.items(), key=lambda item: not self._is_own(item[0])))

    def find(self, request: str, data: RecordedData, protocol: RunProtocol) -> Path | None:
        """Returns a record of exactly these images: if it can, one with all that is wanted."""
        wanted = (request, data.training, data.test)
        headers = self.headers()
        paths = (
            p for p, h in headers.items() if (h.request, h.data.training, h.data.test) == wanted
        )
        return max(paths, key=lambda path: headers[path].has_all_of(protocol), default=None)

    def find_without_data(self, plan: Study) -> Found:
        """Takes the records that name the same data as the study does.

        Raises:
            UnclearDataError: If that name stood for different images, or the data had another.
        """
        by_request = defaultdict(list)
        for path, header in self.headers().items():
            by_request[header.request].append((path, header))
        names = {shareable(configuration.data) for configuration, _ in plan.runs}
        found = {}
        sources: dict[object, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for experiment, configuration, run in plan.measurements:
            protocol, name = experiment.protocol, configuration.data
            request = request_of(run, protocol)
            listed = [each for each in by_request[request] if each[1].data.name == shareable(name)]
            listed = [each for each in listed if self._is_own(each[0])] or listed
            for path, header in by_request[request] if not listed else ():
                if self._is_own(path) and header.data.name not in names:
                    raise UnclearDataError(
                        f"{path} calls its data {header.data.name!r}, and the study {name!r}. If "
                        f"those are the same, give the data with {spell('data')}, or that name."
                    )
            if listed:
                found[name, request], _ = max(listed, key=lambda each: each[1].has_all_of(protocol))
            training = (name, run.limit, run.classes, run.image_form, run.recipe.validation)
            for path, header in listed:
                sources[training][header.data.training].append(path)
                sources[name, protocol.limit, run.classes][header.data.test].append(path)
        for by_digest in sources.values():
            if len(by_digest) > 1:
                sets = "; ".join(some([p.name for p in paths]) for paths in by_digest.values())
                raise UnclearDataError(
                    f"The records in {self.folder} were made from {len(by_digest)} different sets "
                    f"of images under one name: {sets}. Give the data with {spell('data')}, which "
                    "tells the right ones, or move the others away."
                )
        return found

    def why_unused(self, plan: Study, found: Found) -> str:
        """Says how its own records that serve no run differ from the nearest that is missing."""
        used = {request for _, request in found}
        headers = self.headers()
        unused = [h for path, h in headers.items() if self._is_own(path) and h.request not in used]
        missing = [
            _flat(settings_as_recorded(run), experiment.protocol.as_requested())
            for experiment, configuration, run in plan.measurements
            if (configuration.data, request_of(run, experiment.protocol)) not in found
        ]
        if not (unused and missing):
            return ""
        own = _flat(unused[0].settings, unused[0].protocol)
        differences = min(
            (
                [f"{key} {own.get(key)} (not {x})" for key, x in each.items() if own.get(key) != x]
                for each in missing
            ),
            key=len,
        )
        count = f"{len(unused):,} record{'s' * (len(unused) > 1)}"
        how = f"has {some(differences)}" if differences else "was made from other images"
        return (
            f"{self.folder} holds {count} that this study does not ask for. The first {how}. "
            f"If that is a slip, check the study file, {spell('budget')} and {spell('data')}."
        )

    def stand_in(self, name: str) -> Dataset:
        """Returns a data set that cannot be read, but has the defaults that this one had."""
        known = (each.data for each in self.headers().values())
        if data := next((each for each in known if each.name == shareable(name)), None):
            return _absent(data.has_validation_split)(data.kind, name)
        return _absent(has_validation_split=False)(CsvReader.kind, name)  # which takes any option

    def adopt(self, path: Path) -> Path:
        """Returns a record's file here, so that the folder is whole by itself."""
        return path if self._is_own(path) else self.add(path.stem, path.read_bytes())

    def add(self, key: str, content: bytes) -> Path:
        path = self.folder / f"{key}{SUFFIX}"
        with updating(self.folder, ours=[path.name], only=path.name) as staging:
            (staging / path.name).write_bytes(content)
        self._headers.pop(path, None)
        return path

    def _is_own(self, path: Path) -> bool:
        return self.folder in path.parents

    def _read(self, path: Path) -> RecordHeader | None:
        """One of its own that this release cannot read is an error, or it would be replaced."""
        is_own = self._is_own(path)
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


def _flat(settings: Mapping[str, Any], protocol: Mapping[str, Any]) -> dict[str, object]:
    """Returns them under the keys of a study file, with each value as a file has it."""
    values = {**settings, **settings["options"], **settings["recipe"]}
    values |= {f"measure.{key}": value for key, value in protocol.items()}
    return {key: json.dumps(x) for key, x in values.items() if key not in ("options", "recipe")}


@functools.cache
def _absent(has_validation_split: bool) -> type[Dataset]:
    class AbsentDataset(Dataset):
        def has_validation_split(self) -> bool:
            return has_validation_split

    return AbsentDataset

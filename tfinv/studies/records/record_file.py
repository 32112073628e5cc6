"""A record's file: an .npz archive of its arrays, with its header as JSON beside them."""

import io
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tfinv.errors import InputError
from tfinv.files import damaged, parse_stored, read_as, stored_json
from tfinv.options import type_adapter
from tfinv.results.metrics import METRICS
from tfinv.results.per_image import Array
from tfinv.studies.records.record import RecordHeader, RunRecord, step_array

SUFFIX = ".npz"
_HEADER = "record.json"
_LEVELS = 63
_FARTHEST = 2  # a cosine lies at most this far from 1


class DamagedRecordError(InputError):
    """The file is no whole record, as after a copy that was cut off."""


def to_bytes(record: RunRecord) -> bytes:
    header, arrays = record.header, dict(record.arrays)
    if header.protocol["rounded"]:
        arrays |= {name: _rounded(arrays[name], start) for name, start in _distances(header)}
    content = type_adapter(RecordHeader).dump_python(
        header, mode="json", by_alias=True, exclude_unset=True
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        members = {_HEADER: stored_json("record", content).encode(errors="backslashreplace")}
        members |= {f"{name}.npy": _as_npy(array) for name, array in arrays.items()}
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_LZMA)  # with no date
    return file.getvalue()


def read_header(path: Path) -> RecordHeader:
    with _opened(path) as archive:
        text = bytes(archive[_HEADER])  # what is no array comes as it is stored
    return read_as(RecordHeader, parse_stored("record", text, path), path)


def read_record(path: Path) -> RunRecord:
    header = read_header(path)
    with _opened(path) as archive:
        arrays = {name: archive[name] for name in archive.files if name != _HEADER}
    if header.protocol["rounded"]:
        arrays |= {name: _unrounded(arrays[name], start) for name, start in _distances(header)}
    return RunRecord(header, arrays)


@contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, lzma.LZMAError) as error:
        raise DamagedRecordError(str(damaged(path, error))) from error


def _as_npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _distances(header: RecordHeader) -> Iterator[tuple[str, float]]:
    """Yields each array of a metric that is no count, with its value for an unchanged output."""
    for number, step in enumerate(header.steps):
        for name in step.metrics:
            if not METRICS[name].is_count:
                yield step_array(number, name), METRICS[name].unchanged or 0


def _rounded(values: Array, unchanged: float) -> Array:
    """The levels lie closest near no change, where the values of invariant models crowd."""
    levels = np.sqrt(np.abs(values - unchanged) / _FARTHEST) * _LEVELS
    return np.asarray(np.rint(levels) * np.sign(values - unchanged), np.int8)


def _unrounded(levels: Array, unchanged: float) -> Array:
    distance = _FARTHEST * np.square(levels / _LEVELS)
    return np.asarray(unchanged + np.sign(levels) * distance, np.float32)

"""A LiteRT file's metadata: the TFLITE_METADATA flatbuffer, and the zip archive at its end."""

import ast
import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers.number_types import Float32Flags, Uint8Flags, UOffsetTFlags
from flatbuffers.table import Table

from tfinv.loading.class_labels import Labels, stored_labels
from tfinv.loading.metadata.metadata import LARGEST_METADATA_BYTES, Metadata
from tfinv.loading.metadata.ultralytics import read_ultralytics

# The places of fields in metadata_schema.fbs, for which LiteRT ships no reader.
_SUBGRAPHS = 3
_INPUTS, _OUTPUTS = 2, 3
_PROCESS_UNITS, _ASSOCIATED_FILES = 4, 6
_OPTIONS_TYPE, _OPTIONS = 0, 1
_MEAN, _STD = 0, 1
_FILE_NAME, _FILE_TYPE, _LOCALE = 0, 2, 3
# And values of its enums.
_NORMALIZATION_OPTIONS = 1
_TENSOR_AXIS_LABELS = 2

_MOST_FILES = 256
_LEVELS = {3: (0.0, 255.0), 9: (-128.0, 127.0)}  # by LiteRT's numbers for uint8 and int8


def read_litert_metadata(model: Any, path: Path) -> Metadata:
    """`model` is the file's root in LiteRT's own schema."""
    texts = _appended_texts(path)
    for text in texts.values():  # its name has changed often, and it was listed as a label file
        if re.match(r"""\s*\{.*["']names["']\s*:""", text, re.DOTALL):
            is_json = re.match(r'\s*\{\s*"', text)
            return read_ultralytics((json.loads if is_json else ast.literal_eval)(text), path)
    graph = model.Subgraphs(0)
    described = next(_described_graphs(model), None)
    inputs, outputs = (described.tables(each) if described else [] for each in (_INPUTS, _OUTPUTS))
    labels = _labels(outputs, texts) if graph.OutputsLength() == 1 else None
    levels = _LEVELS.get(graph.Tensors(graph.Inputs(0)).Type())
    return Metadata(labels, _normalisation(inputs[0], levels) if inputs else {})


class _Fields:
    """One table of a flatbuffer, whose fields go by their places."""

    def __init__(self, content: bytes, pointer: int) -> None:
        self._content = content
        self._table = Table(content, pointer + Table(content, 0).Get(UOffsetTFlags, pointer))

    def byte(self, place: int) -> int:
        return int(self._table.GetSlot(4 + 2 * place, 0, Uint8Flags))

    def text(self, place: int) -> str:
        offset = self._offset(place)
        return str(self._table.String(self._table.Pos + offset).decode()) if offset else ""

    def floats(self, place: int) -> tuple[float, ...]:
        offset = self._offset(place)
        values = self._table.GetVectorAsNumpy(Float32Flags, offset) if offset else ()
        return tuple(float(str(value)) for value in values)  # 123.675, and not 123.67500305

    def table(self, place: int) -> "_Fields":
        return _Fields(self._content, self._table.Pos + self._offset(place))

    def tables(self, place: int) -> list["_Fields"]:
        if not (offset := self._offset(place)):
            return []
        first = self._table.Vector(offset)
        return [_Fields(self._content, first + 4 * i) for i in range(self._table.VectorLen(offset))]

    def _offset(self, place: int) -> int:
        return int(self._table.Offset(4 + 2 * place))


def _described_graphs(model: Any) -> Iterator[_Fields]:
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == b"TFLITE_METADATA":
            content = model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
            yield from _Fields(content, 0).tables(_SUBGRAPHS)


def _appended_texts(path: Path) -> dict[str, str]:
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        if size > LARGEST_METADATA_BYTES or len(members) > _MOST_FILES:
            limit = f"{_MOST_FILES} files or {LARGEST_METADATA_BYTES >> 20} MiB"
            raise ValueError(f"what is appended to it is over the limit of {limit}")
        return {
            each.filename: archive.read(each).decode("utf-8-sig", "replace") for each in members
        }


def _labels(outputs: list[_Fields], texts: dict[str, str]) -> Labels | None:
    """Shows the English names, or else the first. Data may use those of any locale."""
    files = [file for output in outputs for file in output.tables(_ASSOCIATED_FILES)]
    files = [file for file in files if file.byte(_FILE_TYPE) == _TENSOR_AXIS_LABELS]
    files.sort(key=lambda file: not file.text(_LOCALE).lower().startswith("en"))
    names = [file.text(_FILE_NAME) for file in files]
    if not names:  # appended by hand
        names = [name for name in texts if re.search(r"(label|class).*\.txt$", name, re.IGNORECASE)]
        if len(names) > 1:
            raise ValueError(f"it does not say which of {', '.join(names)} names its outputs")
    if not names:
        return None
    if missing := [name for name in names if name not in texts]:
        raise ValueError(f"its label file {missing[0]} is not in it")
    shown, *others = (stored_labels(texts[name].rstrip().splitlines()) for name in names)
    if not shown or not others:
        return shown
    alike = [each for each in (shown, *others) if each and len(each.names) == len(shown.names)]
    aliases = []
    for index, name in enumerate(shown.names):
        spellings = [
            spelling
            for each in alike
            for spelling in (each.names[index], *(each.aliases[index] if each.aliases else ()))
        ]
        aliases.append(tuple(each for each in dict.fromkeys(spellings) if each != name))
    return replace(shown, aliases=tuple(aliases))


def _normalisation(images: _Fields, levels: tuple[float, float] | None) -> dict[str, Any]:
    """`levels` are those of black and white in a quantised input."""
    units = images.tables(_PROCESS_UNITS)
    unit = next(
        (each for each in units if each.byte(_OPTIONS_TYPE) == _NORMALIZATION_OPTIONS), None
    )
    if unit is None:
        return {}
    mean, std = (unit.table(_OPTIONS).floats(place) for place in (_MEAN, _STD))
    if {len(mean), len(std)} - {1, 3} or not np.isfinite([*mean, *std]).all() or min(std) <= 0:
        raise ValueError(f"its mean is {mean} and its std {std}")
    mean, std = (values[:1] if len(set(values)) == 1 else values for values in (mean, std))
    # The schema has quantising undo such a mean and std, and LiteRT's Task library skips both.
    if levels and len(mean) == len(std) == 1:
        return {"input_range": levels}
    return {"input_range": (0.0, 255.0), "mean": mean, "std": std}

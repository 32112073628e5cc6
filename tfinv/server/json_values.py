"""A request's JSON, read piece by piece, so that a number never becomes a Python object.

msgspec checks the grammar and finds each value's text. Arrow turns such text into an array.
"""

import base64
import codecs
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfinv.errors import first_line
from tfinv.server.limits import MOST_JSON_DEPTH, MOST_JSON_ITEMS, bad_request

_COMMA = re.compile(b",")
_BETWEEN_NUMBERS = b"[] \t\r\n"
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"[],"))
_UP_OR_DOWN = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_BYTES_AT_ONCE = 2**20
# TensorFlow Serving takes these two, and JSON does not. They pass msgspec as numbers of the same
# length with a capital E, which every real number gives up first.
_STAND_INS = {b"NaN": b"0E0", b"Infinity": b"1E999999"}


@dataclass(frozen=True)
class Json:
    """The text of one well-formed value. A method's `name` is what its errors call the value."""

    text: memoryview

    @staticmethod
    def of_body(body: bytes | bytearray) -> "Json":
        text = _strict_json(body[3:] if body.startswith(codecs.BOM_UTF8) else body)
        return Json(memoryview(_decoded(text, msgspec.Raw, "The body is not JSON")))

    @staticmethod
    def list_of(items: list["Json"]) -> "Json":
        return Json(memoryview(b"[%b]" % b",".join(item.text for item in items)))

    @property
    def is_object(self) -> bool:
        return self.begins_with(b"{")

    @property
    def written_type(self) -> np.dtype[Any]:
        """The type of its values, going by how they are written: 1 is whole, and 1.0 is not."""
        text = bytes(self.text)
        if b'"' in text:
            return np.dtype(object)
        if b"true" in text or b"false" in text:
            return np.dtype(bool)
        return np.dtype(np.float32 if any(mark in text for mark in b".eE") else np.int64)

    def begins_with(self, *tokens: bytes) -> bool:
        return bool(re.match(rb"\s*+".join(map(re.escape, tokens)), self.text))

    def fields(self, name: str) -> dict[str, "Json"]:
        return _wrapped(_decoded(self.text, dict[str, msgspec.Raw], f"{name} must be an object"))

    def objects(self, name: str) -> list[dict[str, "Json"]]:
        kind = list[dict[str, msgspec.Raw]]
        return list(map(_wrapped, _decoded(self.text, kind, f"{name} must be a list of objects")))

    def string(self, name: str) -> str:
        return str(_decoded(self.text, str, f"{name} must be a string"))

    def array(self, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Reads nested lists, or one value. Strings have the type `object`, and become bytes."""
        if dtype.kind == "O":
            return _strings(name, self.text)
        try:
            return _numbers(self.text, dtype)
        except ValueError as error:
            is_encoded = b'"b64"' in bytes(self.text)
            hint = ' Encoded images need "signature_name": "serve_bytes".' if is_encoded else ""
            cause = f" ({first_line(error)})" if dtype.kind in "iu" else ""
            problem = f"{name} must be nested lists of {dtype}, all of one shape{cause}.{hint}"
            raise bad_request(problem) from error


def _decoded(text: bytes | bytearray | memoryview, kind: Any, problem: str) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise bad_request(f"{problem} ({first_line(error)}).") from error


def _wrapped(fields: dict[str, msgspec.Raw]) -> dict[str, Json]:
    return {key: Json(memoryview(value)) for key, value in fields.items()}


def _strict_json(body: bytes | bytearray) -> bytes | bytearray:
    """Holds a body to the limits before any parser sees it, and puts in the stand-ins."""
    if b"\\" in body:  # with these two spelt out, every quote begins or ends a string
        body = body.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")
    parts: list[Any] = body.split(b'"', 2 * MOST_JSON_ITEMS + 2)  # every second part is a string
    brackets = b"".join(part.translate(None, _NOT_BRACKETS) for part in parts[::2])
    _require_few(len(parts) // 2 + brackets.count(b"{"))
    steps = np.frombuffer(brackets.translate(_UP_OR_DOWN), np.int8)
    if steps.cumsum(dtype=np.int8).max(initial=0) > MOST_JSON_DEPTH:  # passed long before it wraps
        raise bad_request(f"The JSON is nested deeper than the limit of {MOST_JSON_DEPTH} levels.")
    if not any(letter in part for part in parts[::2] for letter in (b"E", b"N", b"I")):
        return body
    for old, new in {b"E": b"e", **_STAND_INS}.items():
        parts[::2] = [part.replace(old, new) for part in parts[::2]]
    return b'"'.join(parts)


def _require_few(items: int) -> None:
    if items > MOST_JSON_ITEMS:
        raise bad_request(
            f"The JSON has more than the limit of {MOST_JSON_ITEMS:,} items that are not numbers. "
            "Send several requests."
        )


def _numbers(text: memoryview, dtype: np.dtype[Any]) -> NDArray[Any]:
    if any(b'"' in piece for piece in _pieces(text)):
        raise ValueError("it holds a string")
    punctuation = b"".join(piece.translate(None, _NOT_PUNCTUATION) for piece in _pieces(text))
    shape = _shape(punctuation.removesuffix(b","))
    if not any(piece.translate(None, _BETWEEN_NUMBERS + b",") for piece in _pieces(text)):
        return np.zeros((*shape[:-1], 0), dtype)
    numbers = np.empty(math.prod(shape), dtype)
    start = 0
    for piece in _pieces(text):
        part = _parsed(piece.translate(None, _BETWEEN_NUMBERS), dtype)
        with np.errstate(over="ignore"):  # to infinity, as in TensorFlow Serving
            numbers[start : start + len(part)] = part
        start += len(part)
    return numbers.reshape(shape)


def _pieces(text: memoryview) -> Iterator[bytes]:
    """Yields short pieces that each end in a comma, the last in an added one.

    Whatever reads a text also copies it, and keeps other threads waiting meanwhile.
    """
    start = 0
    while comma := _COMMA.search(text, start + _BYTES_AT_ONCE):
        yield bytes(text[start : comma.end()])
        start = comma.end()
    yield bytes(text[start:]) + b","


def _parsed(text: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Reads `1,2,3,`."""
    if dtype.kind == "b" and text.translate(None, b"truefals,"):
        raise ValueError("Arrow would read 0 and 1 as false and true")
    if b"E" in text:
        for word, stand_in in _STAND_INS.items():
            text = text.replace(stand_in, word)
    is_native = dtype.kind in "biu" or dtype == np.float64
    kind = pa.from_numpy_dtype(dtype) if is_native else pa.float32()
    words = pc.split_pattern(pa.scalar(text[:-1], pa.binary()), ",").values
    return np.asarray(words.cast(kind))


def _shape(punctuation: bytes) -> tuple[int, ...]:
    """Returns (2, 3) for `[[,,],[,,]]`. It measures the first list of each level, inmost first."""
    rank = len(punctuation) - len(punctuation.lstrip(b"["))
    shape = list[int]()
    item = b""
    for level in range(1, rank + 1):
        start = rank - level
        end = punctuation.find(b"]" * level) + level
        count = (end - start - 1) // (len(item) + 1)
        shape.insert(0, count)
        item = b"[" + (item + b",") * (count - 1) + item + b"]"
    if item != punctuation:
        raise ValueError("its lists differ in length")
    return tuple(shape)


def _strings(name: str, text: memoryview) -> NDArray[Any]:
    outline = b"".join(bytes(text).split(b'"')[::2])
    _require_few(outline.count(b",") + outline.count(b"["))
    # As objects: left to itself, NumPy would size every cell for the longest string.
    cells = np.array(_decoded(text, Any, f"{name} cannot be read"), object)
    return np.array([_as_bytes(name, cell) for cell in cells.flat], object).reshape(cells.shape)


def _as_bytes(name: str, value: object) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if not (isinstance(value, dict) and isinstance(value.get("b64"), str)):
        raise bad_request(f'Each item of {name} must be {{"b64": "..."}} or a string.')
    letters = value["b64"].encode().translate(None, b" \t\r\n")
    try:
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except ValueError as error:
        raise bad_request(f"An item of {name} is not valid base64 ({error}).") from error

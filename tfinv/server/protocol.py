"""The JSON of TensorFlow Serving's `:predict`: requests to arrays, and arrays to responses."""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import describe_shape
from tfinv.errors import first_line
from tfinv.server.limits import MOST_JSON_DEPTH, bad_request

NamedTensors: TypeAlias = dict[str, NDArray[Any]]

_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_UP_OR_DOWN = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


@dataclass(frozen=True)
class Spec:
    """A tensor of a signature. Strings have the type `object`; an unknown rank has no shape."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True)
class Predict:
    """A request, before it is matched to a signature."""

    signature_name: str
    is_by_row: bool
    content: Any

    @classmethod
    def parse(cls, body: bytes | bytearray) -> Self:
        _require_shallow(body)
        try:
            request = json.loads(body.decode("utf-8-sig"))
        except ValueError as error:
            raise bad_request(f"The body is not JSON ({first_line(error)}).") from error
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise bad_request('The body must be an object with either "instances" or "inputs".')
        name = request.get("signature_name", "")
        if not isinstance(name, str):
            raise bad_request('"signature_name" must be a string.')
        is_by_row = "instances" in request
        content = request["instances" if is_by_row else "inputs"]
        if is_by_row and not (isinstance(content, list) and content):
            raise bad_request('"instances" must be a list with at least one item.')
        return cls(name or "serving_default", is_by_row, content)

    def arrays(self, specs: Mapping[str, Spec], max_batch: int) -> NamedTensors:
        columns = self._columns(list(specs))
        for values in columns.values():
            if isinstance(values, list) and len(values) > max_batch:
                raise bad_request(
                    f"The batch has {len(values):,} items, and the limit is {max_batch:,}. "
                    "Send several requests."
                )
        return {name: _array(name, columns[name], spec) for name, spec in specs.items()}

    def _columns(self, names: list[str]) -> Mapping[str, Any]:
        items = self.content if self.is_by_row else [self.content]
        if len(names) == 1 and not _is_named(items[0]):
            return {names[0]: self.content}
        if not all(_is_named(item) and item.keys() == set(names) for item in items):
            raise bad_request(f"The signature's inputs are: {', '.join(names)}. Name just those.")
        return (
            {name: [item[name] for item in items] for name in names} if self.is_by_row else items[0]
        )

    def response(self, outputs: NamedTensors) -> bytes:
        """Answers in the request's own form. One output goes without its name."""
        columns = {name: _as_json(name, array) for name, array in outputs.items()}
        sizes = {array.shape[:1] for array in outputs.values()}
        if self.is_by_row and (len(sizes) > 1 or () in sizes):
            raise bad_request('The outputs do not have a row for each instance. Send "inputs".')
        content: Any = columns
        if len(columns) == 1:
            (content,) = columns.values()
        elif self.is_by_row:
            rows = zip(*columns.values(), strict=True)
            content = [dict(zip(columns, row, strict=True)) for row in rows]
        return json.dumps({"predictions" if self.is_by_row else "outputs": content}).encode()


def _require_shallow(body: bytes | bytearray) -> None:
    """Counts brackets before any parser recurses into them."""
    steps = np.frombuffer(_STRING.sub(b"", body).translate(_UP_OR_DOWN, _NOT_BRACKETS), np.int8)
    if steps.cumsum(dtype=np.int32).max(initial=0) > MOST_JSON_DEPTH:
        raise bad_request(f"The JSON is nested deeper than the limit of {MOST_JSON_DEPTH} levels.")


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() != {"b64"}


def _array(name: str, values: Any, spec: Spec) -> NDArray[Any]:
    # Read as objects first: left to itself, NumPy would size every cell for the longest string.
    cells = np.array(values, object)
    if spec.dtype.kind == "O":
        array = np.array([_as_bytes(name, cell) for cell in cells.flat], object).reshape(
            cells.shape
        )
    else:
        array = _numbers(name, cells, spec.dtype)
    wanted = array.shape if spec.shape is None else spec.shape
    sides: Iterable[tuple[int | None, int]] = zip(wanted, array.shape, strict=False)
    fits = len(wanted) == array.ndim and all(side in (None, found) for side, found in sides)
    if not fits or not array.size:
        raise bad_request(
            f"{name} must have the shape {describe_shape(wanted)}, batch first, not "
            f"{describe_shape(array.shape) or 'that of one value'}."
        )
    return array


def _numbers(name: str, cells: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    allowed: set[type] = (
        {bool} if dtype.kind == "b" else {int, float} if dtype.kind == "f" else {int}
    )
    if strangers := set(map(type, cells.ravel().tolist())) - allowed:
        hint = ' Encoded images need "signature_name": "serve_bytes".' if dict in strangers else ""
        raise bad_request(f"{name} must be nested lists of {dtype}, all of one shape.{hint}")
    try:
        with np.errstate(over="raise"):
            return cells.astype(dtype)
    except (OverflowError, FloatingPointError) as error:
        raise bad_request(f"{name} has a number that is too large for {dtype}.") from error


def _as_bytes(name: str, value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    if not (isinstance(value, dict) and isinstance(value.get("b64"), str)):
        raise bad_request(f'Each item of {name} must be {{"b64": "..."}} or a string.')
    try:
        return base64.b64decode("".join(value["b64"].split()), validate=True)
    except ValueError as error:
        raise bad_request(f"An item of {name} is not valid base64 ({error}).") from error


def _as_json(name: str, array: NDArray[Any]) -> Any:
    if array.dtype.kind != "O":
        return array.tolist()

    def text(value: bytes) -> Any:
        if name.endswith("_bytes"):
            return {"b64": base64.b64encode(value).decode()}
        return value.decode(errors="replace")

    return np.array([text(value) for value in array.flat], object).reshape(array.shape).tolist()

"""TensorFlow Serving's calls, and the chief one, `:predict`: JSON to arrays, and back."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import describe_shape
from tfinv.loading.export_layout import DEFAULT_SIGNATURE
from tfinv.server.json_values import Json
from tfinv.server.limits import ServerLimits, bad_request

NamedTensors: TypeAlias = dict[str, NDArray[Any]]

_VALUES_WRITTEN_AT_ONCE = 4096


@dataclass(frozen=True)
class Spec:
    """A tensor of a signature. Strings have the type `object`; an unknown rank has no shape."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None

    def misfit(self, name: str, array: NDArray[Any]) -> str:
        """Says how an array differs from the declared shape, if it does."""
        if self.shape is None or (
            len(self.shape) == array.ndim
            and array.size
            and all(side in (None, n) for side, n in zip(self.shape, array.shape, strict=True))
        ):
            return ""
        wanted = f"have the shape {describe_shape(self.shape)}, batch first"
        found = describe_shape(array.shape) or "that of one value"
        return f"{name} must {wanted if self.shape else 'be one value'}, not {found}."


class Call(ABC):
    """A request's body, before it is matched to a signature. Unknown keys are passed over."""

    def __init__(self, body: bytes | bytearray, limits: ServerLimits) -> None:
        document = Json.of_body(body)
        self.fields = document.fields("The body") if document.is_object else {}
        name = self.fields.get("signature_name")
        self.signature_name = (name and name.string('"signature_name"')) or DEFAULT_SIGNATURE
        self.limits = limits

    @abstractmethod
    def arrays(self, inputs: Mapping[str, Spec], outputs: Mapping[str, Spec]) -> NamedTensors:
        """Returns the inputs of a signature. It lets go of the body, and so is called once."""

    @abstractmethod
    def answer(self, outputs: NamedTensors) -> dict[str, object]: ...

    def response(self, outputs: NamedTensors) -> bytes:
        return json.dumps(self.answer(outputs), default=_plain).encode()

    def require_batch(self, size: int) -> None:
        if size > self.limits.max_batch:
            raise bad_request(
                f"The batch has {size:,} items, and the limit is {self.limits.max_batch:,}. "
                "Send several requests."
            )


class Predict(Call):
    """Tensors by row, as `instances`, or by column, as `inputs`."""

    def __init__(self, body: bytes | bytearray, limits: ServerLimits) -> None:
        super().__init__(body, limits)
        self._is_by_row = "instances" in self.fields
        if self._is_by_row == ("inputs" in self.fields):
            raise bad_request('The body must be an object with either "instances" or "inputs".')

    def arrays(self, inputs: Mapping[str, Spec], outputs: Mapping[str, Spec]) -> NamedTensors:
        fields = self.fields
        self.fields = {}
        names = list(inputs)
        if self._is_by_row:
            columns = self._columns_of_rows(fields["instances"], names)
        else:
            columns = _columns(fields["inputs"], names)
        arrays = {name: columns[name].array(name, spec.dtype) for name, spec in inputs.items()}
        self.require_batch(max((len(array) for array in arrays.values() if array.ndim), default=0))
        return arrays

    def _columns_of_rows(self, instances: Json, names: list[str]) -> dict[str, Json]:
        if not instances.begins_with(b"[") or instances.begins_with(b"[", b"]"):
            raise bad_request('"instances" must be a list with at least one item.')
        has_objects = instances.begins_with(b"[", b"{")
        is_encoded = instances.begins_with(b"[", b"{", b'"b64"')
        if len(names) == 1 and (is_encoded or not has_objects):
            return {names[0]: instances}
        rows = instances.objects('"instances"') if has_objects else []
        if not rows or any(row.keys() != set(names) for row in rows):
            raise bad_request(f"The signature's inputs are: {', '.join(names)}. Name just those.")
        return {name: Json.list_of([row[name] for row in rows]) for name in names}

    def answer(self, outputs: NamedTensors) -> dict[str, object]:
        """Answers in the request's own form. One output goes without its name."""
        columns = {name: as_text(name, array) for name, array in outputs.items()}
        sizes = {array.shape[:1] for array in outputs.values()}
        if self._is_by_row and (len(sizes) > 1 or () in sizes):
            raise bad_request('The outputs do not have a row for each instance. Send "inputs".')
        content: object = columns
        if len(columns) == 1:
            (content,) = columns.values()
        elif self._is_by_row:
            rows = zip(*columns.values(), strict=True)
            content = [dict(zip(columns, row, strict=True)) for row in rows]
        return {"predictions" if self._is_by_row else "outputs": content}


def _columns(inputs: Json, names: list[str]) -> dict[str, Json]:
    columns = inputs.fields('"inputs"') if inputs.is_object else {}
    if len(names) == 1 and not (inputs.is_object and columns.keys() != {"b64"}):
        return {names[0]: inputs}
    if not columns.keys() >= set(names):
        raise bad_request(f"The signature's inputs are: {', '.join(names)}. Name each of those.")
    return columns


def as_text(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Makes a tensor's bytes fit for JSON: base64 if its name ends in `_bytes`, else text."""
    if array.dtype.kind != "O":
        return array

    def text(value: bytes) -> object:
        if name.endswith("_bytes"):
            return {"b64": base64.b64encode(value).decode()}
        return value.decode(errors="replace")

    return np.array([text(value) for value in array.flat], object).reshape(array.shape)


def _plain(array: NDArray[Any]) -> object:
    """Hands `json` a large array part by part, so that other threads run in between."""
    is_large = array.ndim > 1 and array.size > _VALUES_WRITTEN_AT_ONCE
    return list(array) if is_large else array.tolist()

"""The calls `:classify` and `:regress`, for signatures that take serialised `tf.train.Example`s."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfinv.data.image_set import describe_shape
from tfinv.server.json_values import Json
from tfinv.server.limits import MIB, RefusedError, ServerLimits, bad_request
from tfinv.server.protocol import Call, NamedTensors, Spec, as_text

_VALUES_AT_ONCE = 2**16


class _Examples(Call):
    """A list of `examples`, and perhaps a `context` of features that all of them have."""

    output_names: ClassVar[tuple[str, ...]]
    """A signature needs at least one of these outputs."""

    def __init__(self, body: bytes | bytearray, limits: ServerLimits) -> None:
        super().__init__(body, limits)
        given = self.fields.get("examples")
        self._examples = given.objects('"examples"') if given else []
        self.count = len(self._examples)
        if not self.count:
            raise bad_request('The body must have "examples", a list with at least one object.')
        self.require_batch(self.count)

    def arrays(self, inputs: Mapping[str, Spec], outputs: Mapping[str, Spec]) -> NamedTensors:
        fields = self.fields
        examples = self._examples
        self.fields = {}
        self._examples = []
        takes_text = [spec.dtype.kind for spec in inputs.values()] == ["O"]
        if not takes_text or not any(name in outputs for name in self.output_names):
            raise self._wrong_signature()
        context = _serialised(fields["context"].fields('"context"')) if "context" in fields else b""
        if self.count * len(context) > self.limits.max_body * MIB:
            raise RefusedError(
                413,
                f"With the context in each, the examples are over the limit of "
                f"{self.limits.max_body} MiB. Send fewer at once.",
            )
        # Protocol buffers that are joined are read as one, with the features of both.
        records = [context + _serialised(example) for example in examples]
        return dict.fromkeys(inputs, np.array(records, object))

    def _wrong_signature(self) -> RefusedError:
        return bad_request(
            f'The signature "{self.signature_name}" is not one for this call, which needs one '
            "input of tf.train.Example records and an output named "
            f"{' or '.join(self.output_names)}. Name another signature, or use :predict."
        )


class Classify(_Examples):
    output_names = ("classes", "scores")

    def arrays(self, inputs: Mapping[str, Spec], outputs: Mapping[str, Spec]) -> NamedTensors:
        if not outputs.keys() <= set(self.output_names):
            raise self._wrong_signature()
        return super().arrays(inputs, outputs)

    def answer(self, outputs: NamedTensors) -> dict[str, object]:
        shape, *others = {array.shape for array in outputs.values()}
        if others or len(shape) != 2 or shape[0] != self.count:
            raise bad_request("The classes and scores are not one row each for each example.")
        classes = as_text("classes", outputs.get("classes", np.full(shape, b"", object)))
        scores = outputs.get("scores", np.zeros(shape))
        return {"results": np.stack([classes.astype(object), scores.astype(object)], axis=-1)}


class Regress(_Examples):
    output_names = ("outputs",)

    def answer(self, outputs: NamedTensors) -> dict[str, object]:
        values = outputs["outputs"]
        if values.dtype.kind == "O" or values.shape not in ((self.count,), (self.count, 1)):
            raise bad_request(
                f"The output is {describe_shape(values.shape)}, not one number for each example."
            )
        return {"results": values.reshape(-1)}


def _serialised(features: dict[str, Json]) -> bytes:
    example = tf.train.Example()
    for name, given in features.items():
        title = f'the feature "{name[:100]}"'
        values = given.array(title, given.written_type)
        feature = example.features.feature[name]
        if values.ndim > 1:
            raise bad_request(f"Give {title} one value or one flat list.")
        values = values.astype(np.int64) if values.dtype == bool else values
        kind = {"O": feature.bytes_list, "f": feature.float_list, "i": feature.int64_list}
        for start in range(0, values.size, _VALUES_AT_ONCE):
            part = values.reshape(-1)[start : start + _VALUES_AT_ONCE]
            kind[values.dtype.kind].value.extend(part.tolist())
    return bytes(example.SerializeToString())

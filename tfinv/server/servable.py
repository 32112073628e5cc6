"""One loaded version of a model."""

import asyncio
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfinv.classifiers.runtimes import DEFAULT_SIGNATURE
from tfinv.classifiers.sources import EXPORT_CARD, read_export_card
from tfinv.errors import first_line
from tfinv.exporting.signatures import BYTES_SIGNATURE
from tfinv.server.batching import Batcher
from tfinv.server.limits import RefusedError, bad_request
from tfinv.server.protocol import NamedTensors, Predict, Spec
from tfinv.server.uploads import decode_uploads, require_few_pixels


class Servable:
    """Loads any SavedModel. One of tfinv's is tried once, so it starts warm or not at all.

    Attributes:
        card: Empty, unless tfinv exported it.
        signature_defs: As TensorFlow Serving's `/metadata` gives them.
    """

    def __init__(self, path: Path, most_merged_rows: int) -> None:
        self.card = read_export_card(path / EXPORT_CARD)
        self.signature_defs = _signature_defs(path)
        loaded = tf.saved_model.load(str(path), tags=["serve"])
        self._signatures = {name: _Signature(loaded, name) for name in loaded.signatures}
        if not self._signatures:
            raise ValueError("it has no signature")
        self._batchers = {
            name: Batcher(signature.run, most_merged_rows if signature.has_open_batch else 1)
            for name, signature in self._signatures.items()
        }
        if preprocessing := self.card.preprocessing:
            grey = np.full((1, *preprocessing.image_shape), 0.5, np.float32)
            answer = self._signatures[DEFAULT_SIGNATURE].run({"images": grey})
            if not np.isfinite(answer["scores"]).all():
                raise ValueError("its scores are not finite")

    async def predict(self, request: Predict, max_batch: int, is_large: bool) -> NamedTensors:
        name = request.signature_name
        if name not in self._signatures:
            raise bad_request(
                f'Serving signature name: "{name[:100]}" not found in signature def. Choose from: '
                f"{', '.join(self._signatures)}."
            )
        if is_large or self._signatures[name].takes_text:  # others must not wait for this
            name, inputs = await asyncio.to_thread(self._prepare, request, max_batch)
        else:
            name, inputs = self._prepare(request, max_batch)
        return await self._batchers[name].submit(inputs)

    def _prepare(self, request: Predict, max_batch: int) -> tuple[str, NamedTensors]:
        """Returns the signature to run, and its inputs."""
        name = request.signature_name
        inputs = request.arrays(self._signatures[name].inputs, max_batch)
        texts = [
            text for array in inputs.values() if array.dtype.kind == "O" for text in array.flat
        ]
        require_few_pixels(texts)
        if name == BYTES_SIGNATURE and self.card.preprocessing:
            return DEFAULT_SIGNATURE, {"images": decode_uploads(texts, self.card.preprocessing)}
        return name, inputs


class _Signature:
    def __init__(self, loaded: Any, name: str) -> None:
        self._loaded = loaded  # the function alone would not keep its variables alive
        self._function = loaded.signatures[name]
        self.inputs = _specs(self._function.structured_input_signature[1])
        self.takes_text = any(spec.dtype.kind == "O" for spec in self.inputs.values())
        specs = [*self.inputs.values(), *_specs(self._function.structured_outputs).values()]
        self.has_open_batch = all(spec.shape and spec.shape[0] is None for spec in specs)

    def run(self, inputs: NamedTensors) -> NamedTensors:
        try:
            outputs = self._function(**{name: tf.constant(array) for name, array in inputs.items()})
        except tf.errors.ResourceExhaustedError as error:
            raise RefusedError(503, "The model ran out of memory. Send a smaller batch.") from error
        except tf.errors.InvalidArgumentError as error:
            reason = first_line(error.message.partition("<stack traces unavailable>")[2] or error)
            raise bad_request(f"The model cannot take this input: {reason}.") from error
        return {
            name: np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype)
            for name, tensor in outputs.items()
        }


def _specs(tensors: dict[str, Any]) -> dict[str, Spec]:
    return {
        name: Spec(
            np.dtype(tensor.dtype.as_numpy_dtype),
            None if tensor.shape.rank is None else tuple(tensor.shape.as_list()),
        )
        for name, tensor in tensors.items()
    }


def _signature_defs(path: Path) -> dict[str, Any]:
    graphs = SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs
    return {
        name: MessageToDict(
            definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        for graph in graphs
        if list(graph.meta_info_def.tags) == ["serve"]
        for name, definition in graph.signature_def.items()
    }

"""One loaded version of a model."""

import functools
import math
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from numpy.typing import NDArray
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import first_line
from tfinv.loading.adapters.saved_model_loader import load_saved_model
from tfinv.loading.export_layout import (
    BYTES_SIGNATURE,
    DEFAULT_SIGNATURE,
    EXPORT_CARD,
    read_export_card,
)
from tfinv.server.admission import Place
from tfinv.server.batching import MOST_BYTES_A_BATCH, Batcher, size_in_bytes
from tfinv.server.limits import RefusedError, bad_request
from tfinv.server.protocol import Call, NamedTensors, Spec
from tfinv.server.repaired import repaired_spans
from tfinv.server.uploads import check_pixels, decode_upload, decode_uploads, require_few_pixels


class Servable:
    """Loads any SavedModel. One of tfinv's is tried once, so it starts warm or not at all.

    Attributes:
        card: Empty, unless tfinv exported it.
        repaired: If it is a repair, how far it was repaired along each of the page's controls.
        signature_defs: As TensorFlow Serving's `/metadata` gives them.
        load_id: Tells it from another model that is loaded under the same version number.
    """

    def __init__(
        self, path: Path, batching: bool | None, max_batch: int, count_batch: Callable[[int], None]
    ) -> None:
        self.load_id = uuid.uuid4().hex
        self.card = read_export_card(path / EXPORT_CARD)
        self.repaired = repaired_spans(self.card)
        self.signature_defs = _signature_defs(path)
        loaded = load_saved_model(path, tags=["serve"])
        self._signatures = {name: _Signature(loaded, name) for name in loaded.signatures}
        if not self._signatures:
            raise ValueError("it has no signature")
        # Another's model may look at its whole batch, and so at other clients' requests.
        is_batched = bool(self.card.preprocessing) if batching is None else batching
        most_merged_rows = max_batch if is_batched else 1
        self._batchers = {
            name: Batcher(
                signature.run, most_merged_rows if signature.has_open_batch else 1, count_batch
            )
            for name, signature in self._signatures.items()
        }
        if preprocessing := self.card.preprocessing:
            grey = np.full((1, *preprocessing.image_shape), 0.5, np.float32)
            answer = self._signatures[DEFAULT_SIGNATURE].run({"images": grey})
            if not np.isfinite(answer["scores"]).all():
                raise ValueError("its scores are not finite")

    async def answer(self, call: Call, place: Place) -> tuple[NamedTensors, str]:
        """Returns the outputs, and a warning if there is one."""
        if call.signature_name not in self._signatures:
            raise bad_request(
                f'Serving signature name: "{call.signature_name[:100]}" not found in signature '
                f"def. Choose from: {', '.join(self._signatures)}."
            )
        name = call.signature_name
        preprocessing = self.card.preprocessing
        takes_text = self._signatures[name].takes_text
        inputs, warning = await place.work(
            lambda: self._checked_inputs(call), may_be_slow=takes_text
        )
        place.hold(size_in_bytes(inputs))
        if name == BYTES_SIGNATURE and preprocessing:
            (files,) = inputs.values()
            return await self._answer_files(files, preprocessing, place), warning
        # Without the declared shape, there is no telling that the first axis is the batch.
        is_alone = bool(self._signatures[name].misfit(inputs))
        return await self._batchers[name].submit(inputs, is_alone), warning

    async def _answer_files(
        self, files: NDArray[Any], preprocessing: Preprocessing, place: Place
    ) -> NamedTensors:
        """Decodes and scores a batch at a time, since a small file can make a large image."""
        image_bytes = 4 * math.prod(preprocessing.image_shape)
        count = min(max(MOST_BYTES_A_BATCH // image_bytes, 1), len(files))
        place.hold(size_in_bytes({"files": files}) + count * image_bytes)
        parts = []
        for start in range(0, len(files), count):
            decode = functools.partial(
                decode_uploads, files[start : start + count], preprocessing, start
            )
            images = await place.work(decode, may_be_slow=True)
            parts.append(await self._batchers[DEFAULT_SIGNATURE].submit({"images": images}))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def pixels_of(self, file: bytes) -> NDArray[np.float32]:
        """Returns an image file as the default signature takes it."""
        preprocessing = self.card.preprocessing
        if not preprocessing or preprocessing.channels not in (1, 3):
            raise bad_request("Only a grey or RGB export of tfinv says how to read an image file.")
        require_few_pixels([file])
        return decode_upload(file, preprocessing, "The file")

    def _checked_inputs(self, call: Call) -> tuple[NamedTensors, str]:
        signature = self._signatures[call.signature_name]
        is_ours = bool(self.card.preprocessing)
        inputs = call.arrays(signature.inputs, signature.outputs)
        if (misfit := signature.misfit(inputs)) and (is_ours or signature.takes_images):
            raise bad_request(misfit)
        require_few_pixels(
            text for array in inputs.values() if array.dtype.kind == "O" for text in array.flat
        )
        if not is_ours or signature.takes_text:
            return inputs, ""
        ((name, pixels),) = inputs.items()
        return inputs, check_pixels(name, pixels)


class _Signature:
    def __init__(self, loaded: Any, name: str) -> None:
        self._loaded = loaded  # the function alone would not keep its variables alive
        self._function = loaded.signatures[name]
        self.inputs = _specs(self._function.structured_input_signature[1])
        self.takes_text = any(spec.dtype.kind == "O" for spec in self.inputs.values())
        # TensorFlow Serving leaves every shape to the model, and its clients rely on that for
        # numbers and vectors. An image of the wrong shape would be misread.
        self.takes_images = any(len(spec.shape or ()) > 2 for spec in self.inputs.values())
        self.outputs = _specs(self._function.structured_outputs)
        specs = [*self.inputs.values(), *self.outputs.values()]
        self.has_open_batch = all(spec.shape and spec.shape[0] is None for spec in specs)

    def misfit(self, inputs: NamedTensors) -> str:
        """Words how the inputs differ from their declared shapes, if they do."""
        misfits = (spec.misfit(name, inputs[name]) for name, spec in self.inputs.items())
        return " ".join(filter(None, misfits))

    def run(self, inputs: NamedTensors) -> NamedTensors:
        try:
            outputs = self._function(**{name: tf.constant(array) for name, array in inputs.items()})
        except tf.errors.ResourceExhaustedError as error:
            raise RefusedError(503, "The model ran out of memory. Send a smaller batch.") from error
        except (tf.errors.OpError, TypeError, ValueError) as error:
            misfit = self.misfit(inputs)
            if not (misfit or isinstance(error, tf.errors.InvalidArgumentError)):
                raise
            reason = first_line(str(error).partition("<stack traces unavailable>")[2] or error)
            raise bad_request(misfit or f"The model cannot take this input: {reason}.") from error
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

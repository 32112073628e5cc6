"""LiteRT files, with or without signatures, and quantised or not."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.files import damaged
from tfinv.loading.adapters.adapter import first_bytes
from tfinv.loading.adapters.stored_graph import (
    Arrays,
    GraphAdapter,
    TensorType,
    by_preference,
    cannot_run,
    first_with_images,
    import_runtime,
    metadata_or_none,
)
from tfinv.loading.metadata.metadata import Metadata

Details: TypeAlias = dict[str, Any]
"""What the interpreter says of one tensor."""

_ACCELERATORS = {"edgetpu-custom-op": "the Edge TPU", "ethos-u": "Arm's Ethos-U"}
_QUANTISED_AXIS = 16  # the field `quantized_dimension`, in its flatbuffer's table


class LiteRtAdapter(GraphAdapter):
    words = "a .tflite file"
    suffixes = (".tflite",)
    why_unsavable = "a LiteRT file cannot be built on"

    def __init__(self, path: Path) -> None:
        graphs = _graphs_of(_open_interpreter(path))
        shapes = {
            key: {name: tensor["shape_signature"].tolist() for name, tensor in graph.inputs.items()}
            for key, graph in graphs.items()
        }
        key = first_with_images(shapes)
        super().__init__(path, shapes[key])
        self._graph = graphs[key]
        self.input_type = _type_of(self._graph.inputs[self.input_name])

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        return first_bytes(path)[4:8] == b"TFL3"

    @classmethod
    def read_metadata(cls, path: Path) -> Metadata:
        schema = _import_schema(path)

        from tfinv.loading.metadata.litert import read_litert_metadata

        def read(file: Path) -> Metadata:
            return read_litert_metadata(schema.Model.GetRootAs(_content(file)), file)

        return metadata_or_none(read, path)

    def run(self, batch: NDArray[Any]) -> Arrays:
        outputs = self._graph.run({self.input_name: batch})
        return {
            name: _type_of(self._graph.outputs[name]).dequantise(levels)
            for name, levels in outputs.items()
        }


@dataclass(frozen=True)
class LiteRtGraph:
    """One graph of a file: its inputs and outputs by name, and a function between their levels."""

    inputs: dict[str, Details]
    outputs: dict[str, Details]
    run: Callable[[Arrays], Arrays]


def _open_interpreter(path: Path) -> Any:
    litert = import_runtime("ai_edge_litert.interpreter", "litert", path)
    content = _content(path)
    try:
        interpreter = litert.Interpreter(model_content=content)
    except (ValueError, RuntimeError) as error:
        if "builtin opcode" in str(error) or "builtin_code out of range" in str(error):
            raise cannot_run("LiteRT", path, error) from error
        raise damaged(path, error) from error
    try:
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:  # such as an operation of its own
        if names := [name for key, name in _ACCELERATORS.items() if key in str(error)]:
            raise InputError(
                f"{path} is compiled for {names[0]}, and runs only there. Give the .tflite file "
                "that it was compiled from."
            ) from error
        raise cannot_run("LiteRT", path, error) from error
    return interpreter


def _import_schema(path: Path) -> Any:
    return import_runtime("ai_edge_litert.schema_py_generated", "litert", path)


def _content(path: Path) -> bytes:
    """Early converters gave a bias its kernel's quantised axis, which LiteRT now refuses."""
    schema = _import_schema(path)
    try:
        content = bytearray(path.read_bytes())
        model = schema.Model.GetRootAs(content)
        for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
            for tensor in map(graph.Tensors, range(graph.TensorsLength())):
                levels = tensor.Quantization()
                if tensor.ShapeLength() == 1 and levels and levels.QuantizedDimension():
                    table = levels._tab
                    struct.pack_into("<i", content, table.Pos + table.Offset(_QUANTISED_AXIS), 0)
    except (OSError, struct.error, TypeError, ValueError) as error:
        raise damaged(path, error) from error
    return bytes(content)


def _graphs_of(interpreter: Any) -> dict[str, LiteRtGraph]:
    """Returns the file's graphs, the preferred one first."""
    signatures = by_preference(interpreter.get_signature_list())
    runners = [interpreter.get_signature_runner(key) for key in signatures]
    if len(runners) > 1:
        return dict(zip(signatures, map(_signature_graph, runners), strict=True))
    return {"main": _main_graph(interpreter, runners[0].get_output_details() if runners else {})}


def _type_of(tensor: Details) -> TensorType:
    scale, zero_point = tensor["quantization"]
    dtype = np.dtype(tensor["dtype"])
    # The scale is 0 for a tensor that is not quantised.
    is_quantised = scale and dtype.kind in "iu"
    return TensorType(dtype, scale, zero_point) if is_quantised else TensorType(dtype)


def _signature_graph(runner: Any) -> LiteRtGraph:
    inputs = runner.get_input_details()
    outputs = runner.get_output_details()
    return LiteRtGraph(inputs, outputs, lambda arrays: runner(**arrays))


def _main_graph(interpreter: Any, named_outputs: dict[str, Details]) -> LiteRtGraph:
    """Some converters add steps at both ends and leave the signature on the tensors within them.

    So the graph's own ends are used, and the signature only lends its names to the outputs.
    """
    inputs = {tensor["name"]: tensor for tensor in interpreter.get_input_details()}
    outputs = {tensor["name"]: tensor for tensor in interpreter.get_output_details()}
    if _indices(named_outputs) == _indices(outputs):
        outputs = named_outputs

    def run(arrays: Arrays) -> Arrays:
        for name, array in arrays.items():
            interpreter.resize_tensor_input(inputs[name]["index"], array.shape)
        interpreter.allocate_tensors()
        interpreter.reset_all_variables()  # or an LSTM would remember the image before
        for name, array in arrays.items():
            interpreter.set_tensor(inputs[name]["index"], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(tensor["index"]) for name, tensor in outputs.items()}

    return LiteRtGraph(inputs, outputs, run)


def _indices(tensors: dict[str, Details]) -> set[int]:
    return {tensor["index"] for tensor in tensors.values()}

"""LiteRT files, with or without signatures, and quantised or not."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
)

Details: TypeAlias = dict[str, Any]
"""What the interpreter says of one tensor."""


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
    try:
        interpreter = litert.Interpreter(model_content=path.read_bytes())
    except (OSError, ValueError, RuntimeError) as error:
        if "builtin opcode" in str(error) or "builtin_code out of range" in str(error):
            raise cannot_run("LiteRT", path, error) from error
        raise damaged(path, error) from error
    try:
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:  # such as an accelerator's own operation
        raise cannot_run("LiteRT", path, error) from error
    return interpreter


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
        for name, array in arrays.items():
            interpreter.set_tensor(inputs[name]["index"], array)
        interpreter.invoke()
        return {name: interpreter.get_tensor(tensor["index"]) for name, tensor in outputs.items()}

    return LiteRtGraph(inputs, outputs, run)


def _indices(tensors: dict[str, Details]) -> set[int]:
    return {tensor["index"] for tensor in tensors.values()}

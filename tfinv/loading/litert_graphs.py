"""Finds the way into and out of a LiteRT file, with or without its signatures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.loading.quantisation import Quantisation

Details: TypeAlias = dict[str, Any]
"""What the interpreter says of one tensor."""
Arrays: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class LiteRtGraph:
    """One graph of a file: its inputs and outputs by name, and a function between their levels."""

    inputs: dict[str, Details]
    outputs: dict[str, Details]
    run: Callable[[Arrays], Arrays]


def graphs_of(interpreter: Any, signatures: Sequence[str]) -> dict[str, LiteRtGraph]:
    """Returns the file's graphs, in the order of these signatures."""
    runners = [interpreter.get_signature_runner(key) for key in signatures]
    if len(runners) > 1:
        return dict(zip(signatures, map(_signature_graph, runners), strict=True))
    return {"main": _main_graph(interpreter, runners[0].get_output_details() if runners else {})}


def quantisation_of(tensor: Details) -> Quantisation:
    scale, zero_point = tensor["quantization"]
    dtype = np.dtype(tensor["dtype"])
    # The scale is 0 for a tensor that is not quantised.
    is_quantised = scale and dtype.kind in "iu"
    return Quantisation(dtype, scale, zero_point) if is_quantised else Quantisation(dtype)


def _signature_graph(runner: Any) -> LiteRtGraph:
    inputs, outputs = runner.get_input_details(), runner.get_output_details()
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

"""From a traced graph to an ONNX or a LiteRT file.

The converters are native code that can crash, so each conversion has a process of its own, in
which this file is the program.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from tfinv.errors import InputError, first_line
from tfinv.files import is_disk_full, no_scratch_space

_ONNX_OPSET = 17
_MOST_ROUNDS = 3
_REASON_FILE = "reason.txt"
_NO_ROOM = 74  # the exit code for a full disk, on which no reason can be written


def write_file(
    function: tf.types.experimental.PolymorphicFunction,
    name: str,
    file_format: str,
    path: Path,
    opset: int = _ONNX_OPSET,
) -> None:
    """Converts a function that has an input signature. `name` is its model's."""
    with tempfile.TemporaryDirectory() as folder:
        module = tf.Module()
        module.function = function
        module.weights = list(function.get_concrete_function().variables)
        try:
            tf.saved_model.save(module, folder, function.get_concrete_function())
        except tf.errors.OpError as error:
            if is_disk_full(error):
                raise no_scratch_space(f"Converting {name}") from error
            raise
        converted = Path(folder, file_format)
        reason = Path(folder, _REASON_FILE)
        exit_code = _run_apart(file_format, folder, str(opset))
        if exit_code == _NO_ROOM:
            raise no_scratch_space(f"Converting {name}")
        if exit_code or reason.exists():
            cause = (
                reason.read_text("utf-8")
                if reason.exists()
                else f"the converter crashed with code {exit_code}"
            )
            raise InputError(
                f"{name} cannot be converted to {file_format} ({cause}). Replace the layer that "
                "uses that operation, or export a SavedModel."
            )
        path.write_bytes(converted.read_bytes())


def _run_apart(*arguments: str) -> int:
    command = [sys.executable, "-P", "-m", __name__, *arguments]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "CUDA_VISIBLE_DEVICES": "",
    }
    # In a process group of its own, a Ctrl-C that the caller defers does not end it.
    done = subprocess.run(command, capture_output=True, env=environment, process_group=0)
    return done.returncode


def convert(file_format: str, folder: str, opset: str) -> int:
    """Adds the converted file to the folder of a SavedModel, or else the reason why not.

    Returns the exit code.
    """
    try:
        content = _onnx(folder, int(opset)) if file_format == "onnx" else _litert(folder)
        Path(folder, file_format).write_bytes(content)
    except Exception as error:  # each converter has its own kinds
        if is_disk_full(error):
            return _NO_ROOM
        Path(folder, _REASON_FILE).write_text(first_line(error), "utf-8")
    return 0


def _onnx(folder: str, opset: int) -> bytes:
    import tf2onnx
    from tf2onnx.optimizer import TransposeOptimizer, _optimizers

    class Transposes(TransposeOptimizer):
        """tf2onnx's own can move the transposes of turned views in a circle, and never end."""

        def optimize(self, graph: object, iteration: int) -> object:
            return super().optimize(graph, iteration) if iteration < _MOST_ROUNDS else graph

    _round_integers_down()
    module = tf.saved_model.load(folder)
    function = module.function.get_concrete_function()
    # tf2onnx's `from_function` would make inputs of captured tensors, such as a Normalization's.
    inputs = [tensor.name for tensor in function.inputs[: len(module.function.input_signature)]]
    outputs = [tensor.name for tensor in function.outputs]
    names = tf2onnx.convert.tensor_names_from_structed(function, inputs, outputs)
    graph = tf2onnx.tf_loader.from_function(function, inputs, outputs)
    with mock.patch.dict(_optimizers, optimize_transpose=Transposes):
        model, _ = tf2onnx.convert.from_graph_def(
            graph, function.name, inputs, outputs, opset, tensors_to_rename=names
        )
    return bytes(model.SerializeToString())


def _round_integers_down() -> None:
    """Mends tf2onnx, whose integer `//` and `%` round towards zero and so misread an edge."""
    from tf2onnx.handler import tf_op
    from tf2onnx.onnx_opset.math import FloorDiv, FloorMod
    from tf2onnx.utils import map_onnx_to_numpy_type

    def is_integer(graph: Any, node: Any) -> bool:
        return np.issubdtype(map_onnx_to_numpy_type(graph.get_dtype(node.input[0])), np.integer)

    @tf_op("FloorMod")
    class Remainder:
        @classmethod
        def version_10(cls, graph: Any, node: Any, **options: Any) -> None:
            if is_integer(graph, node):
                node.type = "Mod"
            else:
                FloorMod.version_7(graph, node, **options)

    @tf_op("FloorDiv")
    class Quotient:
        @classmethod
        def version_10(cls, graph: Any, node: Any, **options: Any) -> None:
            if is_integer(graph, node):
                remainder = graph.make_node("Mod", node.input)
                multiple = graph.make_node("Sub", [node.input[0], remainder.output[0]])
                graph.replace_input(node, node.input[0], multiple.output[0], 0)
            FloorDiv.version_6(graph, node, **options)


def _litert(folder: str) -> bytes:
    return bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


if __name__ == "__main__":
    sys.exit(convert(*sys.argv[1:]))

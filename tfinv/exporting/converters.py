"""From a traced graph to an ONNX or a LiteRT file."""

import contextlib
import io
import warnings
from pathlib import Path

import tensorflow as tf

from tfinv.errors import InputError, first_line
from tfinv.exporting.signatures import Graph

_ONNX_OPSET = 17


def write_file(graph: Graph, file_format: str, path: Path) -> None:
    convert = _onnx if file_format == "onnx" else _litert
    try:
        # The converters print as they go, and stdout is for results.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            content = convert(graph)
    except Exception as error:  # each converter has its own kinds
        raise InputError(
            f"{graph.classifier.name} cannot be converted to {file_format} ({first_line(error)}). "
            "Replace the layer that uses that operation, or export a SavedModel."
        ) from error
    path.write_bytes(content)


def _onnx(graph: Graph) -> bytes:
    import tf2onnx

    model, _ = tf2onnx.convert.from_function(
        graph.numeric_function(), [graph.images_spec], opset=_ONNX_OPSET
    )
    return bytes(model.SerializeToString())


def _litert(graph: Graph) -> bytes:
    function = graph.numeric_function().get_concrete_function()
    module = tf.Module()
    module.weights = list(function.variables)
    return bytes(tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert())

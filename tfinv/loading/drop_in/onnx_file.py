"""An ONNX file's repair: the wrappers are converted, and its own graph goes where they call it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx.compose
import onnx.inliner
import onnx.version_converter
import tensorflow as tf

from tfinv.backend import Tensor
from tfinv.errors import InputError, first_line
from tfinv.graph.converters import write_file
from tfinv.loading.adapters.onnx_file import OnnxAdapter
from tfinv.loading.drop_in.interface import DropIn, Saved
from tfinv.loading.drop_in.stored_graph import outputs_of, traced_network
from tfinv.loading.export_layout import card_beside
from tfinv.runs.run import ONNX_FILE

_OPSETS = (13, 18)  # the oldest that has the wrappers' operations, and the converter's newest
_CALL = "PyFunc"  # the converter knows no such operation, and so leaves it in place
_DOMAIN = "tfinv"
_LARGEST_FILE = 2**31 - 2**26  # protobuf's limit, less room for the wrappers


def read_original(path: Path) -> onnx.ModelProto:
    """Returns the model with any external weights inside, at an opset that suits the wrappers."""
    model = onnx.load(path)
    if sum(len(weight.raw_data) for weight in model.graph.initializer) > _LARGEST_FILE:
        raise InputError("its weights exceed the 2 GB that one ONNX file holds")
    return _at_least(_OPSETS[0], model)


def save(drop_in: DropIn, folder: Path) -> Saved:
    model = read_original(drop_in.core.adapter.source)
    _free_the_batch(model.graph, drop_in.core.adapter.fixed_batch)
    _compose(model, _at_least(_opset(model), _wrappers(drop_in, model)), drop_in)
    path = folder / ONNX_FILE
    onnx.save(onnx.inliner.inline_selected_functions(model, [(_DOMAIN, _CALL)]), path)
    card_beside(path).write_bytes(drop_in.card.to_bytes(keep_paths=True))
    return Saved(path, drop_in.run_by(OnnxAdapter(path)), "onnxruntime", drop_in.remarks)


def _free_the_batch(graph: onnx.GraphProto, size: int | None) -> None:
    """An original may declare any batch and work on one size. Its repair does take any."""
    batch = _input_of(graph).type.tensor_type.shape.dim[0]
    for output in graph.output if size and batch.dim_value <= 0 else ():
        sides = output.type.tensor_type.shape.dim
        if len(sides) > 1 and sides[0].dim_value == size:
            sides[0].CopyFrom(batch)


def _wrappers(drop_in: DropIn, original: onnx.ModelProto) -> onnx.ModelProto:
    """Returns their graph, with a `_CALL` for each call of the original.

    Its outputs are those of `drop_in.forms` that follow from the scores, in that order.
    """
    images = _input_of(original.graph)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(images.type.tensor_type.elem_type).name
    shapes = {output.name: _shape_of(output) for output in original.graph.output}
    sides = _shape_of(images).as_list()
    preprocessing = drop_in.core.preprocessing
    if len(sides) == 4:  # it may leave the channels open
        sides[1 if preprocessing.layout == "channels_first" else 3] = preprocessing.channels
    forms = drop_in.forms
    scores_form = forms[drop_in.card.score_output or ""]
    assert scores_form is not None

    def call(batch: Tensor) -> Tensor:
        return tf.numpy_function(lambda _: None, [batch], scores_form.dtype)

    network = traced_network(drop_in, call, dtype)
    function = tf.function(
        lambda fed: tuple(outputs_of(network(drop_in.canvases_of(fed)), forms, shapes).values()),
        [tf.TensorSpec(sides, dtype)],
        autograph=False,
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, ONNX_FILE)
        write_file(function, drop_in.core.name, "onnx", path, min(_opset(original), _OPSETS[1]))
        wrappers = onnx.load(path)
    for node in _nodes(wrappers.graph):
        if node.op_type == _CALL:
            node.domain = _DOMAIN
    wrappers.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    return wrappers


def _compose(model: onnx.ModelProto, wrappers: onnx.ModelProto, drop_in: DropIn) -> None:
    """Makes the model's nodes a function, which the wrappers call. Its weights stay, once."""
    graph = model.graph
    images = _input_of(graph).name
    weights = [weight.name for weight in graph.initializer]
    names = [output.name for output in graph.output]
    model.functions.append(
        onnx.helper.make_function(
            _DOMAIN, _CALL, [images, *weights], names, graph.node, model.opset_import
        )
    )
    model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))

    def call(batch: str, outputs: dict[str, str], label: str) -> onnx.NodeProto:
        results = [outputs.get(name, f"{label}/unused/{name}") for name in names]
        return onnx.helper.make_node(_CALL, [batch, *weights], results, label, domain=_DOMAIN)

    # A repair may be repaired again, and its names must not meet these.
    outer = onnx.compose.add_prefix_graph(wrappers.graph, f"repair{len(graph.node)}/")
    for node in _nodes(outer):
        if node.op_type == _CALL:
            scores = {drop_in.card.score_output or "": node.output[0]}
            node.CopyFrom(call(node.input[0], scores, node.output[0]))
    repaired = [name for name, form in drop_in.forms.items() if form]
    ends = zip(outer.output, repaired, strict=True)
    nodes = [
        onnx.helper.make_node("Identity", [images], [outer.input[0].name]),
        *outer.node,
        *(onnx.helper.make_node("Identity", [end.name], [name]) for end, name in ends),
    ]
    if others := {name: name for name in names if name not in repaired}:
        nodes.append(call(images, others, "unrepaired"))
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.initializer.extend(outer.initializer)


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yields those in the bodies of its branches and loops too."""
    for node in graph.node:
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
        yield node


def _input_of(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    weights = {weight.name for weight in graph.initializer}  # old files list them as inputs too
    images: onnx.ValueInfoProto = next(each for each in graph.input if each.name not in weights)
    return images


def _shape_of(value: onnx.ValueInfoProto) -> Any:
    declared = value.type.tensor_type
    sides = [side.dim_value if side.dim_value > 0 else None for side in declared.shape.dim]
    return tf.TensorShape(sides if declared.HasField("shape") else None)


def _opset(model: onnx.ModelProto) -> int:
    return next(int(each.version) for each in model.opset_import if each.domain in ("", "ai.onnx"))


def _at_least(opset: int, model: onnx.ModelProto) -> onnx.ModelProto:
    if _opset(model) >= opset:
        return model
    try:
        model = onnx.version_converter.convert_version(model, opset)
    except Exception as error:  # it has several kinds
        raise InputError(
            f"its opset {_opset(model)} cannot be raised to {opset} ({first_line(error)})"
        ) from error
    model.ir_version = max(
        model.ir_version, onnx.helper.find_min_ir_version_for(model.opset_import[:1])
    )
    return model

"""What the nodes of an ONNX graph show of its ends, where the declared shapes do not."""

from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.files import damaged
from tfinv.loading.adapters.stored_graph import import_runtime

if TYPE_CHECKING:
    import onnx

_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}  # with the place of the kernel
_KEEPING_THE_AXES = {
    *("Add", "Sub", "Mul", "Div", "Clip", "BatchNormalization", "Cast", "Identity", "Pad"),
    *("Resize", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
}


def read_graph(path: Path) -> "onnx.ModelProto":
    """Returns the model without any weights that lie in other files."""
    library = import_runtime("onnx", "onnx", path)
    try:
        model: onnx.ModelProto = library.load(path, "protobuf", load_external_data=False)
    except Exception as error:  # protobuf's own, or the system's
        raise damaged(path, error) from error
    return model


def first_convolution(graph: "onnx.GraphProto", images: str) -> tuple[int, int | None] | None:
    """Returns which axis of the input it takes for channels, and how many if its kernel tells."""
    axes = {images: [0, 1, 2, 3]}
    kernels = {weight.name: weight.dims for weight in graph.initializer}
    for node in graph.node:
        attributes = {each.name: each for each in node.attribute}
        sources = [axes[name] for name in node.input if name in axes]
        if not sources:
            if node.op_type in _KEEPING_THE_AXES and node.input[0] in kernels:
                kernels[node.output[0]] = kernels[node.input[0]]
        elif node.op_type in _KEEPING_THE_AXES:
            axes[node.output[0]] = sources[0]
        elif node.op_type == "Transpose" and "perm" in attributes:
            axes[node.output[0]] = [sources[0][axis] for axis in attributes["perm"].ints]
        elif node.op_type in _CONVOLUTIONS:
            kernel = kernels.get(node.input[_CONVOLUTIONS[node.op_type]])
            groups = attributes["group"].i if "group" in attributes else 1
            return sources[0][1], kernel[1] * groups if kernel else None
    return None


def ends_in_sigmoid(graph: "onnx.GraphProto") -> bool:
    """Tells it of a graph with one output."""
    makers = {name: node for node in graph.node for name in node.output}
    node = makers.get(graph.output[0].name) if len(graph.output) == 1 else None
    while node and node.op_type in ("Identity", "Cast", "Reshape", "Squeeze", "Flatten"):
        node = makers.get(node.input[0])
    return node is not None and node.op_type == "Sigmoid"


def first_sides_of_reshapes(graph: "onnx.GraphProto") -> set[int]:
    """A batch size that was traced into the graph is among these."""
    from onnx.numpy_helper import to_array

    constants = {weight.name: weight for weight in graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    shapes = (constants.get(node.input[-1]) for node in graph.node if node.op_type == "Reshape")
    inside = (each for each in shapes if each and each.dims and not each.external_data)
    return {int(side) for each in inside for side in to_array(each)[:1] if side > 0}

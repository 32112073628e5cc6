"""The arithmetic between layers, such as `preprocess_input` leaves, by the names that files use."""

import operator
from collections.abc import Callable
from typing import Any

from keras import ops

from tfinv.backend import Function, Tensor


def _binary(function: Function) -> Function:
    def apply(x: Tensor, y: Tensor) -> Tensor:
        return function(_constant(x), _constant(y))

    return apply


def _constant(value: Any) -> Tensor:
    """Keras would take a list for several inputs."""
    return ops.convert_to_tensor(value, "float32") if isinstance(value, list | tuple) else value


def _bias_add(x: Tensor, bias: Tensor, data_format: str | None = None) -> Tensor:
    if data_format not in (None, "NHWC"):
        raise ValueError(f"it adds a bias in the layout {data_format}")
    return ops.add(x, _constant(bias))


def _l2_normalize(x: Tensor, axis: Any = None, epsilon: float = 1e-12) -> Tensor:
    return x * ops.rsqrt(ops.maximum(ops.sum(ops.square(x), axis, keepdims=True), epsilon))


def _slice(x: Tensor, slice_spec: Any, var: None = None) -> Tensor:
    parts = slice_spec if isinstance(slice_spec, list | tuple) else [slice_spec]
    return x[
        tuple(slice(p["start"], p["stop"], p["step"]) if type(p) is dict else p for p in parts)
    ]


_ADD = _binary(ops.add)
_SUBTRACT = _binary(ops.subtract)
_MULTIPLY = _binary(ops.multiply)
_DIVIDE = _binary(ops.true_divide)

TENSORFLOW_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "__operators__.add": _ADD,
    "__operators__.getitem": _slice,
    "cast": lambda x, dtype: ops.cast(x, dtype),
    "clip_by_value": lambda x, clip_value_min, clip_value_max: ops.clip(
        x, clip_value_min, clip_value_max
    ),
    "concat": ops.concatenate,
    "expand_dims": ops.expand_dims,
    "identity": lambda x: x,
    "math.add": _ADD,
    "math.divide": _DIVIDE,
    "math.l2_normalize": _l2_normalize,
    "math.multiply": _MULTIPLY,
    "math.reduce_max": ops.max,
    "math.reduce_mean": ops.mean,
    "math.reduce_sum": ops.sum,
    "math.sigmoid": ops.sigmoid,
    "math.subtract": _SUBTRACT,
    "math.tanh": ops.tanh,
    "math.truediv": _DIVIDE,
    "nn.bias_add": _bias_add,
    "nn.relu": ops.relu,
    "nn.relu6": ops.relu6,
    "nn.silu": ops.silu,
    "nn.softmax": lambda x, axis=None: ops.softmax(x, -1 if axis is None else axis),
    "reshape": lambda x, shape: ops.reshape(x, shape),
    "squeeze": ops.squeeze,
    "stack": ops.stack,
}
"""What Keras 2 stores as a `TFOpLambda` or a `SlicingOpLambda`."""

GRAPH_NODES: dict[str, Callable[..., Tensor]] = {
    "Add": _ADD,
    "AddV2": _ADD,
    "Mul": _MULTIPLY,
    "RealDiv": _DIVIDE,
    "Relu": ops.relu,
    "Relu6": ops.relu6,
    "Sigmoid": ops.sigmoid,
    "Sub": _SUBTRACT,
}
"""What it stored as a `TensorFlowOpLayer` until TensorFlow 2.3."""

KERAS_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "Add": ops.add,
    "Cast": ops.cast,
    "Clip": ops.clip,
    "Concatenate": ops.concatenate,
    "Divide": ops.divide,
    "ExpandDims": ops.expand_dims,
    "Flip": ops.flip,
    "GetItem": lambda x, key: operator.getitem(x, tuple(key) if isinstance(key, list) else key),
    "Max": ops.max,
    "Mean": ops.mean,
    "Multiply": ops.multiply,
    "Negative": ops.negative,
    "Relu": ops.relu,
    "Relu6": ops.relu6,
    "Reshape": ops.reshape,
    "Sigmoid": ops.sigmoid,
    "Silu": ops.silu,
    "Softmax": ops.softmax,
    "Squeeze": ops.squeeze,
    "Stack": ops.stack,
    "Subtract": ops.subtract,
    "Sum": ops.sum,
    "Tanh": ops.tanh,
    "Transpose": ops.transpose,
    "TrueDivide": ops.true_divide,
}
"""What Keras 3 writes to an `.h5` file, and cannot read back."""

"""Cuts a Keras model after its longest opening chain of layers that never see the border."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import layers, ops

from tfinv.graph.layer_kinds import CONVOLUTIONS, POOLS, is_pointwise, window_of
from tfinv.graph.taps import can_tap, replay
from tfinv.layers import PrimaryCapsules, squash


@dataclass(frozen=True)
class Cut:
    """`head(prefix(x))` is the model. Each layer of the prefix is unpadded or pointwise."""

    prefix: list[Any]
    head: Callable[[Any], Any] | None


def cut_after_prefix(model: keras.Model) -> Cut:
    """Follows the input, into nested models too, until it meets another layer or branches."""
    steps: list[tuple[Any, list[Any], Any]] = []

    def record(operation: Any, *args: Any, **kwargs: Any) -> Any:
        tensors = list(filter(keras.backend.is_keras_tensor, keras.tree.flatten((args, kwargs))))
        steps.append((operation, tensors, operation(*args, **kwargs)))
        return steps[-1][2]

    clone = replay(model, record)
    uses = Counter(map(id, [*clone.outputs, *(x for _, tensors, _ in steps for x in tensors)]))
    prefix: list[Any] = []
    tensor = clone.inputs[0]
    partial = None
    for operation, tensors, output in steps:
        is_chain = [id(x) for x in tensors] == [id(tensor)] and uses[id(tensor)] == 1
        inner = _cut_of(operation) if is_chain and keras.backend.is_keras_tensor(output) else None
        if inner is None or not inner.prefix:
            break
        prefix = [*prefix, *inner.prefix]
        tensor = output
        partial = inner.head
        if partial:
            break
    if tensor is clone.output:
        return Cut(prefix, partial)
    rest = keras.Model(tensor, clone.output)
    return Cut(prefix, lambda x: rest(partial(x) if partial else x, training=False))


def _cut_of(operation: Any) -> Cut | None:
    if can_tap(operation):
        return cut_after_prefix(operation)
    if type(operation) is PrimaryCapsules and _is_unpadded(operation.convolution):

        def capsules(features: Any) -> Any:
            _, rows, columns, _ = features.shape
            count = rows * columns * operation.num_types
            return squash(ops.reshape(features, (-1, count, operation.capsule_dim)))

        return Cut([operation.convolution], capsules)
    return Cut([operation], None) if _is_unpadded(operation) or is_pointwise(operation) else None


def _is_unpadded(layer: layers.Layer) -> bool:
    if type(layer) not in CONVOLUTIONS + POOLS or layer.data_format != "channels_last":
        return False
    return len(layer.strides) == 2 and (layer.padding == "valid" or window_of(layer) == (1, 1))

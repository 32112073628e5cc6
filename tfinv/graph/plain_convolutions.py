"""Rewrites a network of `RotationConv2D` layers as a plain one, for inference.

Exports use it, so that they neither expand the kernels on each call nor hold maps with five axes,
which keep a runtime from fusing a convolution with its batch norm and activation.
"""

import itertools
from typing import Any

import keras
import numpy as np
from keras import activations, layers, ops

from tfinv.backend import Tensor
from tfinv.graph.layer_kinds import has_orientations
from tfinv.graph.taps import can_tap, replay
from tfinv.layers import BlurPool2D, RotationConv2D

# These do the same whether or not orientations and channels are one axis.
_INDIFFERENT_LAYERS = (layers.ReLU, layers.LeakyReLU, layers.ELU, layers.Dropout, layers.Add)
_INDIFFERENT_ACTIVATIONS = tuple(
    map(activations.get, ("linear", "relu", "relu6", "elu", "gelu", "silu", "sigmoid", "tanh"))
)


def with_plain_convolutions(model: keras.Model) -> keras.Model:
    """Returns a model with the same outputs, or the model itself if there is nothing to rewrite.

    A layer inside a custom layer or a subclassed model stays as it is, and so does one with
    channels first or an open size.
    """
    if not can_tap(model) or not has_orientations(model):
        return model
    return replay(model, _Rewriter().call)


class _Rewriter:
    """Runs each layer on flat maps, which have orientations and channels as one axis, if it can.

    Every flat result is also reshaped to five axes for the layers that need that. A reshape that
    none of them uses is not part of the finished model.
    """

    def __init__(self) -> None:
        # By the id of a map with five axes. The map is kept, so that the id stays its own.
        self._flat_twins: dict[int, tuple[Tensor, Tensor]] = {}
        self._names = (f"plain_{number}" for number in itertools.count(1))

    def call(self, operation: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
        if can_tap(operation):
            return with_plain_convolutions(operation)(*args, **kwargs)
        inputs = keras.tree.flatten(args)
        is_last = getattr(operation, "data_format", "channels_last") == "channels_last"
        if not is_last or not inputs or not all(map(_has_fixed_size, inputs)):
            return operation(*args, **kwargs)
        if type(operation) is RotationConv2D:
            return self._convolve(operation, inputs[0])

        shape = inputs[0].shape
        if all(id(x) in self._flat_twins and x.shape == shape for x in inputs):
            flat_args = keras.tree.map_structure(self._flat, args)
            if _is_indifferent(operation):
                return self._oriented(operation(*flat_args, **kwargs), shape[3])
            if type(operation) is layers.BatchNormalization and operation.axis in (-1, 4):
                config = {**operation.get_config(), "axis": -1, "name": next(self._names)}
                twin = layers.BatchNormalization.from_config(config)
                outputs = twin(*flat_args, **kwargs)
                twin.set_weights([np.tile(weight, shape[3]) for weight in operation.get_weights()])
                return self._oriented(outputs, shape[3])
        return operation(*args, **kwargs)

    def _convolve(self, layer: RotationConv2D, inputs: Tensor) -> Tensor:
        twin = layers.Conv2D(
            layer.group.order * layer.filters,
            layer.kernel_size,
            padding=layer.padding,
            data_format="channels_last",
            use_bias=layer.use_bias,
            **self._like(layer),
        )
        outputs = self._oriented(twin(self._flat(inputs)), layer.group.order)
        twin.set_weights([ops.convert_to_numpy(weight) for weight in layer.plain_weights()])
        return self.call(layers.Activation(layer.activation, **self._like(layer)), outputs)

    def _like(self, layer: layers.Layer) -> dict[str, object]:
        return {"name": next(self._names), "dtype": layer.dtype_policy}

    def _flat(self, maps: Tensor) -> Tensor:
        if id(maps) in self._flat_twins:
            return self._flat_twins[id(maps)][1]
        return maps if len(maps.shape) == 4 else self._reshaped(maps, (-1,))

    def _oriented(self, flat: Tensor, orientations: int) -> Tensor:
        maps = self._reshaped(flat, (orientations, -1))
        self._flat_twins[id(maps)] = (maps, flat)
        return maps

    def _reshaped(self, maps: Tensor, last_axes: tuple[int, ...]) -> Tensor:
        shape = (*maps.shape[1:3], *last_axes)
        return layers.Reshape(shape, name=next(self._names), dtype=maps.dtype)(maps)


def _has_fixed_size(value: object) -> bool:
    return isinstance(value, keras.KerasTensor) and None not in value.shape[1:]


def _is_indifferent(operation: object) -> bool:
    if isinstance(operation, layers.Activation):
        return operation.activation in _INDIFFERENT_ACTIVATIONS
    return type(operation) in (*_INDIFFERENT_LAYERS, BlurPool2D)

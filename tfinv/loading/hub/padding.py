"""Makes a converted model pad its strided layers as PyTorch does.

Keras' "same" pads an even side only at its end, and timm pads both ends. With a stride, every
output then sits one pixel from where the weights learned it.
"""

from typing import Any

import keras
from keras import layers

from tfinv.backend import Tensor
from tfinv.graph.copying import sublayers
from tfinv.graph.taps import replay


def with_symmetric_padding(model: keras.Model) -> keras.Model:
    """Returns a model of the same layers. It changes them, so `model` is of no use afterwards."""
    return _rebuilt(model, model.name) if _holds_asymmetric(model) else model


def _rebuilt(model: keras.Model, name: str) -> keras.Model:
    clone = replay(model, _call)
    return keras.Model(clone.input, clone.output, name=name)


def _call(operation: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
    if not _holds_asymmetric(operation):
        return operation(*args, **kwargs)
    (maps,) = args
    if _is_asymmetric(operation):
        # Zeros are right for a max pool too, since the models that load have a ReLU before theirs.
        margins = [side // 2 for side in _window(operation)]
        operation.padding = "valid"
        return operation(layers.ZeroPadding2D(margins, name=f"{operation.name}_pad")(maps))
    graph = operation
    if not isinstance(operation, keras.Model):
        # A block's config would not record the change, so its layers take its place.
        inputs = keras.Input(maps.shape[1:])
        graph = keras.Model(inputs, operation.call(inputs))
    return _rebuilt(graph, operation.name)(maps)


def _holds_asymmetric(operation: Any) -> bool:
    return any(map(_is_asymmetric, sublayers(operation)))


def _is_asymmetric(layer: Any) -> bool:
    return (
        isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D | layers.MaxPooling2D)
        and layer.padding == "same"
        and min(max(layer.strides), max(_window(layer))) > 1
    )


def _window(layer: layers.Layer) -> tuple[int, ...]:
    return tuple(getattr(layer, "kernel_size", None) or layer.pool_size)

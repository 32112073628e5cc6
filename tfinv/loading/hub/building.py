"""Builds a Keras model from the files of a hub's model, with keras-hub's converters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
from keras import layers

from tfinv.backend import Tensor
from tfinv.errors import first_line
from tfinv.graph.copying import sublayers
from tfinv.graph.hub_tasks import with_front
from tfinv.graph.layer_kinds import window_of
from tfinv.graph.taps import replay
from tfinv.loading.hub.cache import converted
from tfinv.loading.hub.client import WEIGHTS_FILE, HubRepository, import_keras_hub
from tfinv.loading.hub.config import HubConfig, read_hub_config, unconvertible


def load_from_hub(repository: HubRepository) -> keras.Model:
    """Returns a model that takes pixels in [0, 1] or, for a preset of keras-hub, its own."""
    if (config := read_hub_config(repository)) is None:
        with _converting(repository) as models:
            return models.ImageClassifier.from_preset(str(repository))
    if (weights := repository.fetch(WEIGHTS_FILE)) is None:
        reason = f"it has no {WEIGHTS_FILE}, and reading PyTorch's own format can run code"
        raise unconvertible(repository, reason)
    return converted(repository, weights, lambda: _convert(repository, config, str(weights.parent)))


@contextmanager
def _converting(repository: HubRepository) -> Iterator[Any]:
    """Yields keras-hub's models."""
    models = import_keras_hub().models
    try:
        yield models
    except Exception as error:  # keras-hub, safetensors and the client each have their own kinds
        raise unconvertible(repository, first_line(error)) from error


def _convert(repository: HubRepository, config: HubConfig, folder: str) -> keras.Model:
    with _converting(repository) as models:
        backbone = models.Backbone.from_preset(folder, **config.backbone_arguments)
        task = models.ImageClassifier.from_preset(folder, backbone=backbone, preprocessor=None)
    normalise = config.preprocessing.normalising_layer("normalise")
    model = _with_symmetric_padding(with_front(task, [normalise]))
    if config.is_multi_label:
        tags = layers.Activation("sigmoid", name="tags")(model.output)
        return keras.Model(model.input, tags, name=model.name)
    return model


def _with_symmetric_padding(model: keras.Model) -> keras.Model:
    """Pads strided layers as PyTorch does. It changes them, so `model` is of no use afterwards.

    Keras' "same" pads an even side only at its end, and timm pads both ends. With a stride, every
    output then sits one pixel from where the weights learned it.
    """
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
        margins = [side // 2 for side in window_of(operation)]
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
        and min(max(layer.strides), max(window_of(layer))) > 1
    )

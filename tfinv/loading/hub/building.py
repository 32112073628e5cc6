"""Builds a Keras model from the files of a hub's model, with keras-hub's converters."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, cast

import keras
from keras import layers

from tfinv.backend import Tensor
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError, first_line
from tfinv.graph.copying import sublayers
from tfinv.graph.hub_tasks import with_front, without_preprocessor
from tfinv.graph.layer_kinds import window_of
from tfinv.graph.taps import replay
from tfinv.loading.hub.cache import converted
from tfinv.loading.hub.client import HubRepository
from tfinv.loading.hub.config import HubConfig, read_hub_config
from tfinv.loading.hub.libraries import import_library, quietly

_PRESET_FILES = (
    *("metadata.json", "task.json", "preprocessor.json", "image_converter.json"),
    *("model.weights.h5", "task.weights.h5"),
)
_OTHER_TASKS = ("ObjectDetector", "ImageSegmenter")
_VIT_EPSILON = 1e-12  # transformers' default


def load_from_hub(repository: HubRepository) -> keras.Model:
    """Returns a model that takes pixels in [0, 1] or, for a preset of keras-hub, its own."""
    if (config := read_hub_config(repository)) is None:
        for name in _PRESET_FILES:
            repository.fetch(name)
        stated = str((repository.read_json("task.json") or {}).get("class_name"))
        task = next((each for each in _OTHER_TASKS if stated.endswith(each)), "ImageClassifier")
        with _converting(repository, "hub") as models:
            return getattr(models, task).from_preset(str(repository.folder))
    if not find_spec("keras_hub"):
        import_library(
            "keras_hub", "hub", config.library
        )  # says what to install, before a download
    repository.fetch_weights()
    return converted(repository, lambda: _convert(repository, config))


def without_head(classifier: keras.Model) -> keras.Model:
    """Returns a model of the pooled features that the last layer gets."""
    model = without_preprocessor(classifier)
    *_, last = (layer for layer in model.layers if layer.weights)
    if not isinstance(last, layers.Dense):
        raise InputError(
            f"{model.name} ends in no dense layer that tfinv could take off. Give a model that "
            "returns its features."
        )
    plain = replay(
        model,
        lambda step, *args, **kw: (
            args[0] if step is last or step.name == "tags" else step(*args, **kw)
        ),
    )
    return keras.Model(plain.input, plain.output, name=model.name)


@contextmanager
def _converting(repository: HubRepository, *extras: str) -> Iterator[Any]:
    """Yields keras-hub's models."""
    models = import_library("keras_hub", *extras).models
    try:
        with quietly():
            yield models
    except Exception as error:  # keras-hub and safetensors each have their own kinds
        raise InputError(
            f"{repository} cannot be loaded into Keras ({first_line(error)}). Export it to ONNX "
            "with its own library and give that file, or pass its PyTorch module in Python."
        ) from error


def _convert(repository: HubRepository, config: HubConfig) -> keras.Model:
    folder = str(repository.folder)
    unread = {}  # by keras-hub's converter
    if config.library == "transformers":
        unread["layer_norm_epsilon"] = config.values.get("layer_norm_eps", _VIT_EPSILON)
    with _converting(repository, "hub", config.library) as models:
        backbone = models.Backbone.from_preset(folder, **unread)
        task = models.ImageClassifier.from_preset(folder, backbone=backbone, preprocessor=None)
    normalise = cast(Preprocessing, config.preprocessing).normalising_layer("normalise")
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

"""keras-hub's classifiers and segmenters as ordinary functional models.

keras-hub preprocesses in `predict` and `fit`, but not when the model is called. A layer tap, a
training step and an export would each see other values than scoring does. So its preprocessing
becomes layers of the graph.
"""

import sys
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from tfinv.backend import Tensor
from tfinv.errors import InputError
from tfinv.graph.layer_kinds import is_from_keras
from tfinv.graph.taps import replay
from tfinv.spelling import spell


def is_hub_task(model: keras.Model, name: str) -> bool:
    keras_hub = sys.modules.get("keras_hub")
    return keras_hub is not None and isinstance(model, getattr(keras_hub.models, name))


def is_segmenter(model: keras.Model) -> bool:
    """Segment Anything, which also takes prompts, does not count."""
    return is_hub_task(model, "ImageSegmenter") and len(model.inputs) == 1


def without_preprocessor(model: keras.Model) -> keras.Model:
    """Returns a model whose call is such a model's `predict`, and any other as it is."""
    keras_hub = sys.modules.get("keras_hub")
    if keras_hub is None or not (is_segmenter(model) or is_hub_task(model, "ImageClassifier")):
        return model
    converter = getattr(model.preprocessor, "image_converter", None)
    if converter is None:
        return with_front(model, [])
    parts = [(converter, keras_hub.layers.ImageConverter)]
    if is_segmenter(model):
        parts.append((model.preprocessor, keras_hub.models.ImageSegmenterPreprocessor))
    for part, usual in parts:
        if type(part).call is not usual.call:
            raise InputError(
                f"{model.name} has a {type(part).__name__} with steps of its own. Set its "
                f"`preprocessor` to None, and describe its input with {spell('input_range')}, "
                f"{spell('mean')} and {spell('std')}."
            )
    scale = np.array(1.0 if converter.scale is None else converter.scale)
    offset = np.array(0.0 if converter.offset is None else converter.offset)
    front = [layers.Rescaling(scale.tolist(), offset.tolist(), name="hub_image_converter")]
    if converter.image_size:
        front.insert(0, layers.Resizing.from_config(converter.resizing.get_config()))
    return with_front(model, front)


def with_front(task: keras.Model, front: Sequence[layers.Layer]) -> keras.Model:
    """Puts `front` before the backbone.

    A backbone of Keras' own layers, such as a ResNet, becomes a plain model, which loads without
    keras-hub. Another keeps its class: a ViT's layers cannot be restored from a file by themselves.
    """
    backbone = task.backbone
    if all(is_from_keras(layer) for layer in backbone.layers):
        backbone = keras.Model(backbone.input, backbone.output, name="backbone")

    def call(operation: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
        if operation is not task.backbone:
            return operation(*args, **kwargs)
        (images,) = args
        for layer in front:
            images = layer(images)
        return backbone(images)

    shape = task.input.shape[1:]
    if any(isinstance(layer, layers.Resizing) for layer in front):
        shape = (None, None, shape[-1])
    plain = replay(task, call, keras.Input(shape, name="images"))
    return keras.Model(plain.input, plain.output, name=task.name)

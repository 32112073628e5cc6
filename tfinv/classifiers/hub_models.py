"""keras-hub's classifiers as ordinary functional models.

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
from tfinv.classifiers.hub_client import WEIGHTS_FILE, Repository, import_keras_hub
from tfinv.classifiers.hub_config import HubConfig, unconvertible
from tfinv.classifiers.input_spec import InputSpec
from tfinv.errors import InputError, first_line
from tfinv.graph.taps import replay

# A converter that divides by more than this was written for pixels from 0 to 255.
_LEAST_EIGHT_BIT_DIVISOR = 20


def load_from_hub(repository: Repository, config: HubConfig | None) -> keras.Model:
    """Returns a model that takes pixels in [0, 1] or, with no `config`, keras-hub's own."""
    from_preset = import_keras_hub().models.ImageClassifier.from_preset
    weights = repository.fetch(WEIGHTS_FILE) if config else None
    if config and weights is None:
        reason = f"it has no {WEIGHTS_FILE}, and reading PyTorch's own format can run code"
        raise unconvertible(repository, reason)
    location = weights.parent if weights else repository
    try:
        task = from_preset(str(location), **({"preprocessor": None} if config else {}))
    except Exception as error:  # keras-hub, safetensors and the client each have their own kinds
        raise unconvertible(repository, first_line(error)) from error
    if config is None:
        return task
    return _plain(task, [layers.Rescaling(config.scale, config.offset, name="normalise")])


def is_hub_task(model: keras.Model) -> bool:
    keras_hub = sys.modules.get("keras_hub")
    return keras_hub is not None and isinstance(model, keras_hub.models.ImageClassifier)


def unwrap_task(task: keras.Model) -> tuple[keras.Model, InputSpec]:
    """Returns a model that shares the task's weights, and the range of pixels that it takes."""
    converter = getattr(task.preprocessor, "image_converter", None)
    if converter is None:
        return _plain(task, []), InputSpec()
    if type(converter).call is not import_keras_hub().layers.ImageConverter.call:
        raise InputError(
            f"{task.name} has a {type(converter).__name__} with steps of its own. Set its "
            "`preprocessor` to None, and describe its input with `input_range`, `mean` and `std`."
        )
    scale = np.array(1.0 if converter.scale is None else converter.scale)
    offset = np.array(0.0 if converter.offset is None else converter.offset)
    front = [layers.Rescaling(scale.tolist(), offset.tolist(), name="normalise")]
    if converter.image_size:
        front.insert(0, layers.Resizing.from_config(converter.resizing.get_config()))
    takes_bytes = np.abs(scale).max() < 1 / _LEAST_EIGHT_BIT_DIVISOR
    return _plain(task, front), InputSpec(input_range=(0, 255 if takes_bytes else 1))


def _plain(task: keras.Model, front: Sequence[layers.Layer]) -> keras.Model:
    """Puts `front` before the backbone. A ResNet is then made of Keras' own layers alone."""
    backbone = keras.Model(task.backbone.input, task.backbone.output, name="backbone")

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

"""What the two ends of a Keras model show: the images that go in, and the scores that come out."""

import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.errors import InputError
from tfinv.graph.copying import sublayers
from tfinv.layers import CapsuleLength
from tfinv.loading.adapters.adapter import Reached
from tfinv.tasks.task import Head

_SCALING_LAYERS = (layers.Normalization, layers.BatchNormalization)
_RESHAPING = (layers.Flatten, layers.Reshape, layers.Dropout, layers.Identity)


def declared_shape(model: keras.Model) -> tuple[int | None, ...]:
    """Returns the shape of one image as the model declares it, with `None` for what is open."""
    inputs = getattr(model, "inputs", None)
    if inputs is None:
        return None, None, None
    if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4):
        raise InputError(
            f"{model.name} must take one batch of images (batch, height, width, channels), but "
            f"takes {', '.join(str(tensor.shape) for tensor in inputs)}. Wrap it in a model that "
            "does."
        )
    return tuple(inputs[0].shape[1:])


def as_its_input(model: keras.Layer, images: Tensor) -> Any:
    """Puts images into the dict or the list of one in which the model declares its input."""
    if not isinstance(model, keras.Function):
        return images
    return keras.tree.map_structure(lambda _: images, model.input)


def output_names(model: keras.Model) -> Sequence[str]:
    if isinstance(model, keras.Sequential):
        return [model.layers[-1].name]
    return getattr(model, "output_names", None) or ()


def input_type(model: keras.Model) -> str:
    inputs = getattr(model, "inputs", None)
    return str(inputs[0].dtype) if inputs else "float32"


def first_resizing(model: keras.Model) -> layers.Resizing | None:
    """Returns the layer by which a model of any size resizes its input before it looks at it."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            return first_resizing(layer)
        if isinstance(layer, layers.Resizing):
            return None if layer.pad_to_aspect_ratio else layer
        if not isinstance(layer, layers.InputLayer | layers.Rescaling):
            break
    return None


def has_scaling_layer(model: keras.Model) -> bool:
    return any(
        isinstance(layer, (layers.Rescaling, *_SCALING_LAYERS)) for layer in sublayers(model)
    )


def run_stem(model: keras.Model, batch: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns what the model's first learned layer gets of a batch."""

    def stop(inputs: Tensor, *_: Any, **__: Any) -> NoReturn:
        raise Reached(inputs)

    learned = list(filter(_is_learned, sublayers(model)))
    for layer in learned:
        vars(layer)["call"] = stop
    try:
        model(as_its_input(model, keras.ops.convert_to_tensor(batch)), training=False)
    except Reached as reached:
        return np.asarray(keras.ops.convert_to_numpy(reached.args[0]), np.float32)
    finally:
        for layer in learned:
            del vars(layer)["call"]
    return batch


def head_of(model: keras.Model) -> Head:
    last = _last_layer(model)
    has_several_outputs = len(getattr(model, "outputs", None) or ()) > 1
    own = None if has_several_outputs else last
    activation = getattr(getattr(own, "activation", None), "__name__", None)
    return Head(
        activation=activation,
        is_linear=activation == "linear" and hasattr(own, "kernel"),
        gives_lengths=isinstance(last, CapsuleLength),
        loss=_loss_name(model),
    )


def _is_learned(layer: layers.Layer) -> bool:
    inner = itertools.islice(sublayers(layer), 1, None)
    is_innermost = bool(layer.weights) and not any(each.weights for each in inner)
    return is_innermost and not isinstance(layer, _SCALING_LAYERS)


def _last_layer(model: keras.Model) -> Any:
    """Returns the last that changes any value."""
    steps = model.operations if isinstance(model, keras.Function) else model.layers
    last = next((step for step in reversed(steps) if not _keeps_values(step)), None)
    return _last_layer(last) if isinstance(last, keras.Model) else last


def _keeps_values(step: Any) -> bool:
    is_cast = isinstance(step, layers.Activation) and step.activation is keras.activations.linear
    return is_cast or isinstance(step, _RESHAPING)


def _loss_name(model: keras.Model) -> str:
    loss = getattr(model, "loss", None)
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", getattr(loss, "name", ""))
    return str(name).lower()

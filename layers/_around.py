"""What the layers that call a trained model share."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import keras
from keras import ops

from tfinv.layers._common import Shape, Tensor, bad_argument, resolve_data_format

Run: TypeAlias = Callable[[Tensor], Tensor]
"""From a batch of images to the model's scores."""

_LEAST_PROBABILITY = 1e-30


class AroundModel(keras.layers.Layer):
    """Holds a model of images, and is saved with it."""

    def __init__(self, model: keras.Model, data_format: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(model, keras.Model):
            raise bad_argument("model", "a Keras model", model)
        self.model = model
        self.data_format = resolve_data_format(data_format)
        self.input_spec = keras.InputSpec(ndim=4)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "model": keras.saving.serialize_keras_object(self.model),
            "data_format": self.data_format,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{**config, "model": keras.saving.deserialize_keras_object(config["model"])})


class AroundClassifier(AroundModel):
    """Holds a classifier, and returns the same kind of scores as that does."""

    def __init__(
        self, model: keras.Model, from_logits: bool, data_format: str | None, **kwargs: Any
    ) -> None:
        super().__init__(model, data_format, **kwargs)
        self.from_logits = bool(from_logits)

    def build(self, input_shape: Shape) -> None:
        scores = self.model(keras.KerasTensor((None, *input_shape[1:]), self.compute_dtype))
        is_table = keras.backend.is_keras_tensor(scores) and len(scores.shape) == 2
        if not is_table or (scores.shape[1] or 0) < 2:
            raise ValueError(
                "`model` must return one tensor of shape (batch, classes), with a score for each "
                f"of two or more classes. Wrap it in a model that does. Received: {scores}"
            )
        if self.from_logits and _ends_in_softmax(self.model):
            raise ValueError("The model ends in a softmax. Pass from_logits=False.")
        self.num_classes = scores.shape[1]

    def _log_probabilities(self, outputs: Tensor) -> Tensor:
        if self.from_logits:
            return ops.log_softmax(outputs)
        return ops.log(ops.maximum(outputs, _LEAST_PROBABILITY))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.num_classes)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "from_logits": self.from_logits}


def level_of(logits: Tensor) -> Tensor:
    """Returns what a softmax forgets: how far the logits lie above their log probabilities."""
    peak = ops.max(logits, axis=-1, keepdims=True)
    return peak - ops.max(ops.log_softmax(logits), axis=-1, keepdims=True)


def can_skip_images() -> bool:
    """JAX needs every shape ahead of time. So does XLA, which such a layer must switch off."""
    return bool(keras.backend.backend() != "jax")


def only_where(is_needed: Tensor, function: Run, images: Tensor) -> Tensor:
    """Like `function(images)`, for the one or more images that are needed.

    Any other gets the row of one of those, which the caller must give no weight.
    """
    if not can_skip_images():
        return function(images)
    outputs = function(images[is_needed])
    places = ops.cumsum(ops.cast(is_needed, "int32"), axis=0) - 1
    return ops.take(outputs, ops.maximum(places, 0), axis=0)


def if_any(is_needed: Tensor, compute: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
    """Spares a model an empty batch, on which many fail."""
    if not can_skip_images():
        return compute()
    return ops.cond(ops.any(is_needed), compute, lambda: otherwise)


def _ends_in_softmax(layer: object) -> bool:
    """Reads the graph. Of a subclassed model, only its outputs can tell."""
    if isinstance(layer, keras.Sequential):
        return _ends_in_softmax(layer.layers[-1])
    if isinstance(layer, keras.Function):
        return _ends_in_softmax(layer.operations[-1])
    if isinstance(layer, keras.layers.Dense | keras.layers.Activation):
        return layer.activation is keras.activations.softmax
    return isinstance(layer, keras.layers.Softmax)

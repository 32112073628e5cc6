"""Which weights of a trained model move, and how fast."""

from collections.abc import Iterable, Iterator

import keras
import numpy as np

from tfinv.errors import InputError
from tfinv.graph.copying import sublayers
from tfinv.loading.model import Model
from tfinv.runs.recipe import Recipe
from tfinv.training.starting_point import Start

_USUAL_RATE = 1e-4
# Under batch norm, as shares of a kernel's size. A new task has further to go than the old one.
_STEP_FOR_NEW_CLASSES = 0.01
_STEP_FOR_SAME_CLASSES = 0.002


def with_suitable_rate(recipe: Recipe, start: Start) -> Recipe:
    """Gives a trained model its default rate, unless the user or a resumed run has named one.

    Adam moves a weight by about the rate, whatever its size. Batch norm makes that size arbitrary,
    and published models differ in it more than tenfold, so there the rate goes by the weights.
    """
    if not start.is_trained or "learning_rate" in recipe.model_fields_set:
        return recipe
    layers = [layer for layer in _with_weights(start.model) if layer is not start.new_head]
    size = typical_weight(layers)
    has_batch_norm = any(
        isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
        for layer in sublayers(start.model)
    )
    rate = _USUAL_RATE
    if has_batch_norm and size:
        step = _STEP_FOR_NEW_CLASSES if start.new_head else _STEP_FOR_SAME_CLASSES
        rate = float(f"{step * size:.0e}")
    return recipe.model_copy(update={"learning_rate": rate})


def typical_weight(layers: Iterable[keras.layers.Layer]) -> float:
    """Returns the median root mean square of their trainable kernels, or 0 if they have none."""
    kernels = [w.numpy() for layer in layers for w in layer.trainable_weights if len(w.shape) > 1]
    sizes = [np.sqrt(np.mean(np.square(kernel))) for kernel in kernels if kernel.any()]
    return float(np.median(sizes)) if sizes else 0.0


def freeze_first(model: keras.Model, share: float) -> list[keras.layers.Layer]:
    """Freezes a share of the layers with weights, never the last. Returns those that it changed."""
    layers = list(dict.fromkeys(_with_weights(model)))[:-1]
    first = layers[: round(share * len(layers))]
    # A layer of which a part is frozen already would come back from this as wholly trainable.
    frozen = [layer for layer in first if all(part.trainable for part in sublayers(layer))]
    for layer in frozen:
        layer.trainable = False
    if not model.trainable_weights:
        raise InputError(
            "No weight of this model can train: all are frozen. Set `trainable` to True on the "
            "layers that should, and save it again."
        )
    return frozen


def blended(start: Model, end: Model, share: float) -> Model:
    """Returns a model whose weights lie that share of the way from `start` to `end`."""
    pairs = zip(start.adapter.get_weights(), end.adapter.get_weights(), strict=True)
    return end.with_weights([a + share * (b - a) if a.dtype.kind == "f" else b for a, b in pairs])


def _with_weights(model: keras.Model) -> Iterator[keras.layers.Layer]:
    """Yields the layers from the input to the output, those of nested models in their place."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from _with_weights(layer)
        elif layer.weights:
            yield layer

"""A model of any framework, with Keras layers in front of it or around it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from tfinv.backend import Tensor, as_graph
from tfinv.loading.adapters.adapter import Adapter, Batch

if TYPE_CHECKING:
    import keras

    from tfinv.loading.model import Model

LayerAround: TypeAlias = Callable[["keras.Model"], "keras.Layer"]
"""Makes the layer that holds a network and calls it. It is called anew for each format."""


@dataclass(frozen=True)
class Wrapper:
    """A layer that canvases pass first, or one that calls the model, or both.

    Attributes:
        suffix: Tells the new network's name from that of the one within.
        most_passes: How many passes of the model an image costs at worst.
        shrinks: Whether it also runs the model on smaller images.
    """

    suffix: str
    front: "keras.Layer | None" = None
    around: LayerAround | None = None
    most_passes: float = 1
    shrinks: bool = False


def composed(network: "keras.Model", wrappers: Sequence[Wrapper]) -> "keras.Model":
    """Returns the network within the wrappers, of which the first is the innermost."""
    from tfinv.loading.keras_networks import chained

    for wrapper in wrappers:
        steps = [] if wrapper.front is None else [wrapper.front]
        steps.append(wrapper.around(network) if wrapper.around else network)
        network = chained(steps, network.input_shape[1:], f"{network.name}_{wrapper.suffix}")
    return network


def _with_traced_front(wrapper: Wrapper) -> Wrapper:
    """Run eagerly, a layer in front would take longer than a small model does."""
    from keras import layers

    if (front := wrapper.front) is None:
        return wrapper
    traced = as_graph(front)
    return replace(wrapper, front=layers.Lambda(lambda x: traced(x), output_shape=lambda s: s))


class WrappedAdapter(Adapter):
    """Takes canvases. Keras runs the wrappers, and `core` runs in its own framework or engine.

    Attributes:
        core: The model within, which has its original's interface.
        network: All of it as one Keras network, which can only run eagerly.
    """

    def __init__(self, core: "Model", wrappers: Sequence[Wrapper]) -> None:
        from tfinv.loading.keras_networks import calling

        super().__init__(core)
        self.core = core
        self.wrappers = tuple(wrappers)
        self.why_untrainable = core.why_untrainable
        self.why_unsavable = core.why_unsavable
        shape = (None, None, core.preprocessing.channels)
        calls_core = calling(self._score, shape, core.output_shape)
        self.network = composed(calls_core, list(map(_with_traced_front, wrappers)))
        self._pixels_given = 0
        self._pixels_scored = 0

    @property
    def mean_passes(self) -> float:
        """What an image has cost so far. A smaller one counts by its pixels."""
        return self._pixels_scored / self._pixels_given if self._pixels_given else self.most_passes

    @property
    def most_passes(self) -> float:
        return math.prod(wrapper.most_passes for wrapper in self.wrappers)

    def predict(self, batch: Batch) -> object:
        from keras import ops

        self._pixels_given += math.prod(batch.shape[:3])
        return ops.convert_to_numpy(self.network(batch, training=False))

    def _score(self, canvases: Tensor) -> Tensor:
        from keras import ops

        self._pixels_scored += math.prod(canvases.shape[:3])
        is_whole = tuple(canvases.shape[1:3]) == self.core.preprocessing.canvas
        core = self.core if is_whole else self.core.at_any_size
        return ops.convert_to_tensor(core.score(canvases))

    def get_weights(self) -> list[np.ndarray]:
        return self.core.adapter.get_weights()

    def with_weights(self, weights: Sequence[np.ndarray]) -> Adapter:
        return WrappedAdapter(self.core.with_weights(weights), self.wrappers)

    def trainable_copy(self, model: "Model", precision: str) -> "keras.Model":
        return composed(self.core.trainable_copy(precision), self.wrappers)

"""Batch-norm statistics that fit the weights.

Keras keeps moving averages. Early in a run they still hold much of what they began with, so a
model that does well in training can fail on every test image.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import keras
import numpy as np

from tfinv.backend import as_graph
from tfinv.data.feeding.pipeline import Batches
from tfinv.graph.copying import sublayers

# A first variance of 1 swamps a true one of 0.001 unless its share of the average is this small.
_NEGLIGIBLE_SHARE = 1e-4
_IMAGES = 512


class BatchNorm:
    """The batch-norm layers of a model that train. A frozen one keeps its statistics."""

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._layers = [
            layer
            for layer in sublayers(model)
            if isinstance(layer, keras.layers.BatchNormalization)
            and layer.trainable
            and layer.built
        ]
        self._forward = as_graph(lambda x: model(x, training=True))

    def is_stale_after(self, steps: int) -> bool:
        return any(layer.momentum**steps > _NEGLIGIBLE_SHARE for layer in self._layers)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Puts the present statistics back at the end."""
        with _kept([v for x in self._layers for v in (x.moving_mean, x.moving_variance)]):
            yield

    def refit(self, batches: Batches) -> None:
        """Sets the statistics to those of the first batches, and changes nothing else."""
        if not self._layers:
            return
        sizes = []
        moments = []
        with _kept(self._model.non_trainable_variables), self._without_momentum():
            for canvases, _ in batches:
                self._forward(canvases)
                sizes.append(len(canvases))
                moments.append(
                    [(x.moving_mean.numpy(), x.moving_variance.numpy()) for x in self._layers]
                )
                if sum(sizes) >= _IMAGES:
                    break
        for layer, own in zip(self._layers, zip(*moments, strict=True), strict=True):
            means, variances = np.array(own, np.float64).swapaxes(0, 1)
            mean = np.average(means, axis=0, weights=sizes)
            layer.moving_mean.assign(mean)
            about_mean = variances + (means - mean) ** 2
            layer.moving_variance.assign(np.average(about_mean, axis=0, weights=sizes))

    @contextmanager
    def _without_momentum(self) -> Iterator[None]:
        """A layer's averages are then the moments of its last batch."""
        momenta = [layer.momentum for layer in self._layers]
        try:
            for layer in self._layers:
                layer.momentum = 0.0
            yield
        finally:
            for layer, momentum in zip(self._layers, momenta, strict=True):
                layer.momentum = momentum


@contextmanager
def _kept(variables: Sequence[keras.Variable]) -> Iterator[None]:
    values = [variable.numpy() for variable in variables]
    yield
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)

"""TensorFlow with constants for weights: it can then fold each batch norm into its convolution."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tfinv.backend import Tensor, least_batch, never_alone
from tfinv.engines.engine import Engine, Forward, Variant
from tfinv.loading.model import Model

_MOST_WEIGHTS = 2**26  # TensorFlow copies a graph several times as it optimises it


class FrozenTensorFlow(Engine):
    name = "tensorflow"
    packages = ("tensorflow",)
    formats = ("tensorflow",)

    @classmethod
    def obstacle(cls, model: Model) -> str | None:
        if model.keras_model is None:
            return "it takes only Keras models"
        if model.keras_model.count_params() > _MOST_WEIGHTS:
            return f"it takes at most {_MOST_WEIGHTS:,} weights"
        return super().obstacle(model)

    def variants(self) -> Iterator[Variant]:
        yield Variant(self._frozen, seconds=6, speedup=1.4)

    def _frozen(self) -> Forward:
        import keras
        import tensorflow as tf

        from tfinv.graph.copying import sublayers
        from tfinv.graph.layer_kinds import CONVOLUTIONS
        from tfinv.graph.winograd import tiled_convolutions

        network = self.adapter.keras_model
        assert network is not None
        values = network.get_weights()

        def forward(batch: Tensor) -> list[Tensor]:
            constants = list(zip(network.weights, map(tf.constant, values), strict=True))
            with keras.StatelessScope(constants), tiled_convolutions(network):
                return list(keras.tree.flatten(network(batch, training=False)))

        spec = tf.TensorSpec((None, *self.probe.batch.shape[1:]))
        graph = tf.function(forward, autograph=False).get_concrete_function(spec)
        place = self.probe.place_among(never_alone(graph)(self.probe.batch))
        has_convolutions = any(isinstance(layer, CONVOLUTIONS) for layer in sublayers(network))

        def run(batch: Tensor) -> Tensor:
            if not has_convolutions or len(batch) < 2 * least_batch():
                return graph(batch)[place].numpy()
            # Side by side, each half fills the gaps that the other's small operations leave.
            with ThreadPoolExecutor(2) as pool:
                halves = pool.map(graph, np.array_split(batch, 2))
            return np.concatenate([half[place] for half in halves])

        return never_alone(run)

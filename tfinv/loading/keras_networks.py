"""Keras networks from canvases in [0, 1] to one score a class: what is trained and exported."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import keras
from keras import layers, ops

from tfinv.backend import Tensor
from tfinv.graph.capsule_parts import without_decoder
from tfinv.graph.copying import copy_at_precision
from tfinv.graph.taps import can_tap
from tfinv.loading.outputs import pick_output
from tfinv.tasks.class_scores import both_classes

if TYPE_CHECKING:
    from tfinv.loading.model import Model


def standardised(network: keras.Model, model: "Model") -> keras.Model:
    """Does inside the graph what `Model.score` does around `network`, with the same weights.

    So a run or an export needs no options. A network that needs no such step is returned as it is.
    """
    canvases = keras.Input(model.preprocessing.canvas_shape, name="canvases")
    fed = model.preprocessing.feed_in_graph(canvases)
    answer = network(fed)
    scores = _scores(answer, model)
    if fed is canvases and scores is answer:
        return network
    return keras.Model(canvases, scores, name=f"{network.name}_adapted")


def functional_copy(network: keras.Model, shape: tuple[int, ...], precision: str) -> keras.Model:
    network = without_decoder(network)
    if not can_tap(network):  # a subclassed model, which declares no shapes
        network = chained([network], shape)
    return copy_at_precision(network, precision)


def calling(model: "Model") -> keras.Model:
    """Returns a network that calls a model of any framework. It can only run eagerly."""
    network = chained([_Calls(model)], model.preprocessing.canvas_shape)
    network.run_eagerly = True
    return network


def chained(
    steps: Sequence[keras.Layer], shape: tuple[int, ...], name: str | None = None
) -> keras.Model:
    """Returns a network that passes images of this shape through the layers in order."""
    canvases = keras.Input(shape)
    outputs = canvases
    for step in steps:
        outputs = step(outputs)
    return keras.Model(canvases, outputs, name=name)


class _Calls(layers.Layer):
    def __init__(self, model: "Model") -> None:
        super().__init__()
        self._score = model.score
        self._classes = model.class_count

    def call(self, canvases: Tensor) -> Tensor:
        return ops.convert_to_tensor(self._score(canvases))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, int]:
        return input_shape[0], self._classes


def _scores(answer: Tensor, model: "Model") -> Tensor:
    if isinstance(answer, Mapping | tuple | list):
        answer = pick_output(model, answer)
    if len(answer.shape) != 2:
        answer = layers.Flatten(name="class_scores")(answer)
    if answer.shape[1] != 1:
        return answer
    return ops.concatenate(both_classes(answer, model.classification.output), axis=1)

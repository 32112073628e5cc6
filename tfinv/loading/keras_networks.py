"""Keras networks from canvases in [0, 1] to a model's scores: what is trained and exported."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import keras
import numpy as np
from keras import layers, ops

from tfinv.backend import Function, Tensor
from tfinv.graph.capsule_parts import without_decoder
from tfinv.graph.copying import copy_at_precision
from tfinv.graph.taps import can_tap
from tfinv.loading.keras_ends import as_its_input, input_type
from tfinv.loading.outputs import pick_output
from tfinv.tasks.class_scores import both_classes
from tfinv.tasks.classification import Classification

if TYPE_CHECKING:
    from tfinv.loading.model import Model


def standardised(
    network: keras.Layer, model: "Model", sides: tuple[int | None, ...] | None = None
) -> keras.Model:
    """Does inside the graph what `Model.score` does around `network`, with the same weights.

    So a run or an export needs no options. A network that needs no such step is returned as it is.

    Args:
        sides: The height and width to declare, in place of the canvas's.
    """
    preprocessing = model.preprocessing
    shape = (*(sides or preprocessing.canvas), preprocessing.channels)
    canvases = keras.Input(shape, name="canvases")
    fed = as_type(preprocessing.feed_in_graph(canvases), input_type(network))
    answer = network(as_its_input(network, fed))
    scores = read_in_graph(answer, model)
    is_plain = fed is canvases and as_its_input(network, fed) is fed and scores is answer
    if is_plain and (can_tap(network) or not sides):
        return network
    return keras.Model(canvases, scores, name=f"{network.name}_adapted")


def functional_copy(network: keras.Model, model: "Model") -> keras.Model:
    """Returns a copy that is fed and read as `model` is."""
    network = without_decoder(network)
    if can_tap(network):
        return copy_at_precision(network, "float32")
    # A subclassed model declares no shapes, and may or may not take other sizes.
    *sides, channels = model.preprocessing.canvas_shape
    try:
        return copy_at_precision(chained([network], (None, None, channels)), "float32")
    except Exception:  # its own code may raise anything
        return copy_at_precision(chained([network], (*sides, channels)), "float32")


def calling(
    score: Function, shape: tuple[int | None, ...], output_shape: tuple[int | None, ...]
) -> keras.Model:
    """Returns a network that calls a function from canvases to scores. It cannot be saved."""
    network = chained([_Calls(score, output_shape)], shape, "model")
    network.run_eagerly = True
    return network


def chained(
    steps: Sequence[keras.Layer], shape: tuple[int | None, ...], name: str | None = None
) -> keras.Model:
    """Returns a network that passes images of this shape through the layers in order."""
    canvases = keras.Input(shape)
    outputs = canvases
    for step in steps:
        outputs = step(outputs)
    return keras.Model(canvases, outputs, name=name)


def as_type(values: Tensor, dtype: str) -> Tensor:
    """Casts them, if need be, to the nearest value that the type has."""
    if ops.dtype(values) == dtype:
        return values
    if "int" in dtype and "float" in ops.dtype(values):
        limits = np.iinfo(dtype)
        values = ops.clip(ops.round(values), float(limits.min), float(limits.max))
    return ops.cast(values, dtype)


def read_in_graph(answer: Tensor, model: "Model") -> Tensor:
    """Like `Model.read`, for the tensors of a graph."""
    if isinstance(answer, Mapping | tuple | list):
        answer = pick_output(model, answer)
    if model.map_layout:
        return model.map_layout.read(answer)
    if len(answer.shape) != 2:
        answer = layers.Flatten(name="class_scores")(answer)
    if answer.shape[1] != 1 or not isinstance(model.task, Classification):
        return answer
    return ops.concatenate(both_classes(answer, model.classification.output), axis=1)


class _Calls(layers.Layer):
    def __init__(self, score: Function, shape: tuple[int | None, ...]) -> None:
        super().__init__()
        self._score = score
        self._shape = shape

    def call(self, canvases: Tensor) -> Tensor:
        return self._score(canvases)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int | None, ...]:
        return input_shape[0], *self._shape

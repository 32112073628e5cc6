"""Faster ways to run a Keras model during one measurement: frozen weights, and bfloat16."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import keras
import numpy as np

from tfinv.backend import Function, Tensor, is_tensorflow, least_batch, never_alone
from tfinv.errors import InputError, first_line
from tfinv.evaluation.scoring.shifts import scores_agree
from tfinv.graph.copying import copy_at_precision, sublayers
from tfinv.graph.layer_kinds import CONVOLUTIONS
from tfinv.graph.winograd import tiled_convolutions
from tfinv.loading.model import Model
from tfinv.matching.comparison import Comparison
from tfinv.spelling import spell

# The choice goes by counts and not by the clock, so that one command always gives one result.
_PIXELS_THAT_REPAY_FREEZING = 2**25
_MOST_FROZEN_WEIGHTS = 2**26  # TensorFlow copies a graph several times as it optimises it


def sped_up(comparison: Comparison, passes: int, precision: str) -> Comparison:
    """Returns the comparison with the fastest form of each model, for `passes` of each.

    A frozen model no longer follows its weights, so the result must not outlive the measurement.
    """
    groups = [
        replace(group, seeds=[_fastest(seed, passes, precision) for seed in group.seeds])
        for group in comparison.groups
    ]
    return replace(comparison, groups=groups)


def frozen(model: keras.Model, image_shape: tuple[int, ...]) -> Function:
    """Returns the model as a graph with constants for weights.

    TensorFlow can then fold each batch norm into its convolution, and lay out each kernel once.
    """
    import tensorflow as tf

    values = model.get_weights()

    def forward(batch: Tensor) -> Tensor:
        constants = list(zip(model.weights, map(tf.constant, values), strict=True))
        with keras.StatelessScope(constants), tiled_convolutions(model):
            return model(batch, training=False)

    graph = tf.function(forward, [tf.TensorSpec((None, *image_shape))], autograph=False)
    has_convolutions = any(isinstance(layer, CONVOLUTIONS) for layer in sublayers(model))

    def run(batch: Tensor) -> Tensor:
        if not has_convolutions or len(batch) < 2 * least_batch():
            return keras.tree.map_structure(np.asarray, graph(batch))
        graph.get_concrete_function()  # so that two threads never trace it at once
        # Side by side, each half fills the gaps that the other's small operations leave.
        with ThreadPoolExecutor(2) as pool:
            halves = pool.map(graph, np.array_split(batch, 2))
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *halves)

    return run


def _fastest(model: Model, passes: int, precision: str) -> Model:
    if precision != "float32":
        rounded = _at_precision(model, precision)
        return model.with_engine(never_alone(rounded.predict_on_batch))
    network = model.model
    pixels = passes * math.prod(model.preprocessing.canvas)
    if network is None or not is_tensorflow() or pixels < _PIXELS_THAT_REPAY_FREEZING:
        return model
    if network.count_params() > _MOST_FROZEN_WEIGHTS:
        return model
    return _frozen_if_it_agrees(model)


def _frozen_if_it_agrees(plain: Model) -> Model:
    noise = np.random.default_rng(0).random((2, *plain.preprocessing.canvas_shape), np.float32)
    expected = plain.score(noise)
    try:
        forward = frozen(plain.model, plain.feed(noise).shape[1:])
        found = (fast := plain.with_engine(never_alone(forward))).score(noise)
    except Exception:  # a user's layer may need its weights to be variables
        return plain
    return fast if scores_agree(found, expected) else plain


def _at_precision(model: Model, precision: str) -> keras.Model:
    if model.model is None:
        raise InputError(f"{model.name} is no Keras model, so leave {spell('precision')} out.")
    try:
        return copy_at_precision(model.model, precision)
    except Exception as error:  # a custom layer may raise anything
        raise InputError(
            f"Keras cannot copy {model.name} ({first_line(error)}), so leave "
            f"{spell('precision')} out."
        ) from error

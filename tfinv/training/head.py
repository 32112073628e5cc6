"""A new head: the last layer of a trained model, replaced and fitted for other classes."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from tfinv.backend import Tensor
from tfinv.graph.taps import can_tap, replay
from tfinv.training.loop.trainer import Objective

MOST_HEAD_IMAGES = 20_000
_WEIGHT_PENALTY = 0.03
_ITERATIONS = 100


def with_new_head(model: keras.Model, shape: tuple[int, ...], classes: int) -> keras.Model | None:
    """Returns a model that shares all weights but the last layer's, or None if it finds no head."""
    canvases = keras.Input(shape, name="canvases")
    if (features := _input_of_head(model, canvases)) is None:
        return None
    if len(features.shape) == 4 and math.prod(features.shape[1:3]) > 1:
        features = layers.GlobalAveragePooling2D("channels_last", name="head_pool")(features)
    if len(features.shape) > 2:
        features = layers.Flatten(name="head_features")(features)
    head = layers.Dense(classes, kernel_initializer="zeros", name=f"head_of_{classes}")
    return keras.Model(canvases, head(features), name=model.name)


def _input_of_head(model: keras.Model, inputs: Tensor) -> Tensor | None:
    """Runs a model on `inputs`, a `keras.Input`, up to its last layer with weights."""
    if not can_tap(model) or len(model.outputs) > 1:
        return None
    weighted: list[tuple[Any, Tensor]] = []

    def record(operation: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
        if getattr(operation, "weights", None):
            weighted.append((operation, keras.tree.flatten((args, kwargs))[0]))
        return operation(*args, **kwargs)

    replay(model, record, inputs)
    if not weighted:
        return None
    last, seen = weighted[-1]
    if isinstance(last, layers.Dense | layers.Conv2D):
        return seen
    if not isinstance(last, keras.Model):
        return None
    inner = keras.Input(seen.shape[1:])
    if (features := _input_of_head(last, inner)) is None:
        return None
    return seen if features is inner else keras.Model(inner, features, name=last.name)(seen)


def fit_head(
    head: layers.Dense,
    features: NDArray[np.float32],
    labels: NDArray[np.int64],
    objective: Objective,
) -> None:
    """Sets the head's weights by logistic regression, which takes a second or so."""
    centre = features.mean(axis=0)
    spread = float((features - centre).std()) or 1.0  # so that one penalty suits any backbone
    standard = np.hstack([(features - centre) / spread, np.ones((len(features), 1), np.float32)])
    targets = np.full((len(labels), head.units), objective.label_smoothing / head.units)
    targets[np.arange(len(labels)), labels] += 1 - objective.label_smoothing
    shares = np.array(objective.class_weights or [1.0] * head.units)[labels, None] / len(labels)

    def loss_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = flat.reshape(-1, head.units)
        log_probabilities = log_softmax(standard @ weights, axis=1)
        loss = -np.sum(shares * targets * log_probabilities)
        gradient = standard.T @ (shares * (np.exp(log_probabilities) - targets))
        kernel = weights[:-1]  # the last row is the bias, which has no penalty
        gradient[:-1] += _WEIGHT_PENALTY * kernel
        return loss + _WEIGHT_PENALTY / 2 * np.sum(kernel**2), gradient.ravel()

    zeros = np.zeros(standard.shape[1] * head.units)
    limit = {"maxiter": _ITERATIONS}
    found = minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=limit)
    weights = found.x.reshape(-1, head.units)
    kernel = weights[:-1] / spread
    head.set_weights([kernel, weights[-1] - centre @ kernel])

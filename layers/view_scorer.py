"""Fits the linear map with which `Canonicalize` tells an upright view from the others."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Tried from the strongest down, each fit starting from the one before.
_PENALTIES = (10.0, 1.0, 0.1, 0.01, 0.001)
_HELD_OUT_EVERY = 5
_STEPS = 200

FEWEST_IMAGES = 2 * _HELD_OUT_EVERY


def fit_scorer(features: Array, upright: NDArray[np.int64]) -> tuple[Array, float]:
    """Returns weights under which the upright view tends to score highest, and how often it does.

    This is logistic regression over an image's views. A model may have more outputs than there
    are images, so the weights get a ridge penalty, whose strength is chosen on every fifth image.

    Args:
        features: Shape `(images, views, features)`.
        upright: For each image, the index of its upright view.
    """
    # Only the differences between an image's views matter.
    features = features - features.mean(axis=1, keepdims=True)
    spread = features.std(axis=(0, 1))
    spread = np.where(spread > 1e-6, spread, np.inf)  # what never varies gets no weight
    features = features / spread

    held_out = np.arange(len(features)) % _HELD_OUT_EVERY == 0
    weights, trials = np.zeros(features.shape[-1]), []
    for penalty in _PENALTIES:
        weights = _minimize(features[~held_out], upright[~held_out], penalty, weights)
        loss, _ = _loss_and_gradient(features[held_out], upright[held_out], 0, weights)
        trials.append((loss, penalty, weights))
    _, penalty, weights = min(trials, key=lambda trial: trial[0])
    scores = features[held_out] @ weights
    is_best = scores == scores.max(axis=1, keepdims=True)  # a tie counts as a guess
    chances = is_best[np.arange(len(scores)), upright[held_out]] / is_best.sum(axis=1)
    return _minimize(features, upright, penalty, weights) / spread, float(chances.mean())


def _minimize(features: Array, upright: NDArray[np.int64], penalty: float, start: Array) -> Array:
    """Runs gradient descent with Nesterov's momentum, halving the step whenever it is too long."""
    weights = previous = start
    rate = 1.0
    for step in range(_STEPS):
        ahead = weights + step / (step + 3) * (weights - previous)
        loss, gradient = _loss_and_gradient(features, upright, penalty, ahead)
        squared_slope = gradient @ gradient
        if squared_slope < 1e-10:
            return ahead
        while (
            _loss_and_gradient(features, upright, penalty, ahead - rate * gradient)[0]
            > loss - rate * squared_slope / 2
        ):
            rate /= 2
        previous, weights = weights, ahead - rate * gradient
    return weights


def _loss_and_gradient(
    features: Array, upright: NDArray[np.int64], penalty: float, weights: Array
) -> tuple[float, Array]:
    scores = features @ weights
    log_shares = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    is_upright = np.arange(scores.shape[1]) == upright[:, None]
    loss = -log_shares[is_upright].mean() + penalty * (weights @ weights) / 2
    errors = (np.exp(log_shares) - is_upright) / len(features)
    return float(loss), np.tensordot(errors, features, 2) + penalty * weights

"""Wraps a foreign Keras model, so that it is fed and read like one of tfinv's own."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from tfinv.models.classifier import Classifier


def standard_model(classifier: Classifier) -> keras.Model:
    """Returns a model from canvases in [0, 1] to one score a class, with the same weights.

    It does inside the graph what `Classifier.score` does around it, so that a run or an export
    needs no options. A model that already has this form is returned as it is.
    """
    model: Any = classifier.model
    canvases = keras.Input(classifier.preprocessing.canvas_shape, name="canvases")
    fed = _fed(canvases, classifier)
    answer = model(fed)
    scores = _scores(answer, classifier)
    if fed is canvases and scores is answer:
        return model
    return keras.Model(canvases, scores, name=f"{model.name}_adapted")


def _fed(x: Any, classifier: Classifier) -> Any:
    conventions = classifier.conventions
    if conventions.bgr:
        x = ops.flip(x, axis=-1)
    (low, high), std = conventions.input_range, np.array(conventions.std)
    scale, offset = np.broadcast_arrays(
        (high - low) / std, (low - np.array(conventions.mean)) / std
    )
    if (scale != 1).any() or offset.any():
        x = layers.Rescaling(scale.tolist(), offset.tolist(), name="input_range")(x)
    if classifier.lacks_channel_axis:
        return x[..., 0]
    return ops.transpose(x, (0, 3, 1, 2)) if classifier.is_channels_first else x


def _scores(answer: Any, classifier: Classifier) -> Any:
    if isinstance(answer, Mapping | tuple | list):
        answer = classifier.pick_output(answer)
    if len(answer.shape) != 2:
        answer = layers.Flatten(name="class_scores")(answer)
    if answer.shape[1] != 1:
        return answer
    halves = [-answer / 2, answer / 2] if classifier.output == "logits" else [1 - answer, answer]
    return ops.concatenate(halves, axis=1)

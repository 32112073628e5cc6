"""Wraps a foreign Keras model, so that it is fed and read like one of tfinv's own."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import layers, ops

from tfinv.backend import Tensor
from tfinv.loading.model import Model


def standard_model(classifier: Model) -> keras.Model:
    """Returns a model from canvases in [0, 1] to one score a class, with the same weights.

    It does inside the graph what `Model.score` does around it, so that a run or an export
    needs no options. A model that already has this form is returned as it is.
    """
    model: keras.Model = classifier.model
    canvases = keras.Input(classifier.preprocessing.canvas_shape, name="canvases")
    fed = _fed(canvases, classifier)
    answer = model(fed)
    scores = _scores(answer, classifier)
    if fed is canvases and scores is answer:
        return model
    return keras.Model(canvases, scores, name=f"{model.name}_adapted")


def _fed(x: Tensor, classifier: Model) -> Tensor:
    input_spec = classifier.input_spec
    if input_spec.bgr:
        x = ops.flip(x, axis=-1)
    (low, high), std = input_spec.input_range, np.array(input_spec.std)
    scale, offset = np.broadcast_arrays((high - low) / std, (low - np.array(input_spec.mean)) / std)
    if (scale != 1).any() or offset.any():
        x = layers.Rescaling(scale.tolist(), offset.tolist(), name="input_range")(x)
    if classifier.lacks_channel_axis:
        return x[..., 0]
    return ops.transpose(x, (0, 3, 1, 2)) if classifier.is_channels_first else x


def _scores(answer: Tensor, classifier: Model) -> Tensor:
    if isinstance(answer, Mapping | tuple | list):
        answer = classifier.pick_output(answer)
    if len(answer.shape) != 2:
        answer = layers.Flatten(name="class_scores")(answer)
    if answer.shape[1] != 1:
        return answer
    is_logit = classifier.output in ("logits", "values")
    halves = [-answer / 2, answer / 2] if is_logit else [1 - answer, answer]
    return ops.concatenate(halves, axis=1)

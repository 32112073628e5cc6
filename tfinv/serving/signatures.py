"""The graph of an export: its signatures, and each weight once."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfinv.loading.runtimes import CANVAS_SIGNATURE
from tfinv.models.capsule_parts import without_decoder
from tfinv.models.classifier import Classifier


def serving_module(classifier: Classifier) -> tuple[tf.Module, dict[str, Any]]:
    """Returns the object to save, and its signatures."""
    model = without_decoder(classifier.model)
    preprocessing = classifier.preprocessing

    def answer(canvases: Any) -> dict[str, Any]:
        scores = tf.cast(model(canvases, training=False), tf.float32)
        scores = tf.reshape(scores, (-1, math.prod(scores.shape[1:])))
        if scores.shape[1] == 1:  # a binary model, widened as `two_class_scores` does
            is_logit = classifier.output == "logits"
            scores = tf.concat([-scores / 2, scores / 2] if is_logit else [1 - scores, scores], 1)
        class_id = tf.argmax(scores, axis=-1)
        return {
            "scores": scores,
            "probabilities": _probabilities(scores, classifier.output),
            "class_id": class_id,
            "class_name": tf.gather(tf.constant(classifier.class_names), class_id),
        }

    def traced(function: Any, name: str, shape: tuple[int, ...]) -> Any:
        spec = tf.TensorSpec((None, *shape), tf.float32, name=name)
        return tf.function(function, autograph=False).get_concrete_function(spec)

    signatures = {
        "serving_default": traced(
            lambda images: answer(preprocessing(images)), "images", preprocessing.image_shape
        ),
        CANVAS_SIGNATURE: traced(answer, "canvases", preprocessing.canvas_shape),
    }
    module = tf.Module()
    # TensorFlow's own variables: tracking Keras' wrappers as well would store each weight twice.
    module.weights = list(signatures[CANVAS_SIGNATURE].variables)
    return module, signatures


def _probabilities(scores: Any, kind: str | None) -> Any:
    if kind == "logits":
        return tf.nn.softmax(scores)
    if kind == "lengths":
        lengths = scores + keras.config.epsilon() ** 2  # a blank image can give all zeros
        return lengths / tf.reduce_sum(lengths, axis=-1, keepdims=True)
    return tf.identity(scores)

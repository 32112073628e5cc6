"""The TensorFlow function of a repair, around a graph that is fixed but can be called."""

from collections.abc import Callable, Mapping

import keras
import tensorflow as tf

from tfinv.backend import Tensor
from tfinv.loading.adapters.wrapped import composed
from tfinv.loading.drop_in.interface import DropIn, OutputForm
from tfinv.loading.keras_networks import as_type, calling, class_scores


def traced_network(drop_in: DropIn, run: Callable[[Tensor], Tensor], dtype: str) -> keras.Model:
    """Returns the repair from canvases to scores.

    Args:
        run: From a batch of the graph's own size and `dtype` to its output of scores.
    """
    core = drop_in.core
    size = core.adapter.fixed_batch
    width = drop_in.width

    def rows(batch: Tensor) -> Tensor:
        return tf.reshape(tf.cast(run(batch), tf.float32), (-1, width))

    def in_parts(batch: Tensor) -> Tensor:
        count = tf.shape(batch)[0]
        places = tf.minimum(tf.range((count + size - 1) // size * size), count - 1)
        parts = tf.gather(batch, tf.reshape(places, (-1, size)))
        scores = tf.map_fn(rows, parts, fn_output_signature=tf.TensorSpec((None, width)))
        return tf.reshape(scores, (-1, width))[:count]

    def score(canvases: Tensor) -> Tensor:
        fed = as_type(core.preprocessing.feed_in_graph(canvases), dtype)
        return class_scores(in_parts(fed) if size else rows(fed), core)

    shape = (None, None, core.preprocessing.channels)
    return composed(calling(score, shape, core.class_count), drop_in.wrappers)


def outputs_of(
    scores: Tensor, forms: Mapping[str, OutputForm | None], shapes: Mapping[str, tf.TensorShape]
) -> dict[str, Tensor]:
    """Returns those that follow from the scores. A graph of one image may have no batch axis."""
    outputs = {name: form(scores) for name, form in forms.items() if form}
    return {
        name: tf.reshape(value, shapes[name]) if shapes[name].is_fully_defined() else value
        for name, value in outputs.items()
    }

"""The TensorFlow function of a repair, around a graph that is fixed but can be called."""

from collections.abc import Callable, Mapping

import keras
import tensorflow as tf

from tfinv.backend import Tensor
from tfinv.loading.adapters.wrapped import composed
from tfinv.loading.drop_in.interface import DropIn
from tfinv.loading.drop_in.output_forms import OutputForm
from tfinv.loading.keras_networks import as_type, calling, read_in_graph


def traced_network(drop_in: DropIn, run: Callable[[Tensor], Tensor], dtype: str) -> keras.Model:
    """Returns the repair from canvases to scores.

    Args:
        run: From a batch of the graph's own size and `dtype` to its output of scores.
    """
    core = drop_in.core
    size = core.adapter.fixed_batch
    own: list[int | None] = [drop_in.width]
    if maps := core.map_layout:  # their height and width follow the images'
        axis = {"channels_first": 0, "channels_last": 2}.get(maps.layout)
        own = [side if n == axis else None for n, side in enumerate(maps.own_shape)]

    def by_image(values: Tensor) -> Tensor:
        """Puts any axes of images, or none, into one."""
        if not maps:
            return tf.reshape(values, (-1, *own))
        sides = tf.shape(values)[-len(own) :]
        return tf.ensure_shape(tf.reshape(values, tf.concat([[-1], sides], 0)), (None, *own))

    def rows(batch: Tensor) -> Tensor:
        return by_image(tf.cast(run(batch), tf.float32))

    def in_parts(batch: Tensor) -> Tensor:
        count = tf.shape(batch)[0]
        places = tf.minimum(tf.range((count + size - 1) // size * size), count - 1)
        parts = tf.gather(batch, tf.reshape(places, (-1, size)))
        scores = tf.map_fn(rows, parts, fn_output_signature=tf.TensorSpec((None, *own)))
        return by_image(scores)[:count]

    def score(canvases: Tensor) -> Tensor:
        fed = as_type(core.preprocessing.feed_in_graph(canvases), dtype)
        return read_in_graph(in_parts(fed) if size else rows(fed), core)

    shape = (None, None, core.preprocessing.channels)
    return composed(calling(score, shape, core.output_shape), drop_in.wrappers)


def outputs_of(
    scores: Tensor, forms: Mapping[str, OutputForm | None], shapes: Mapping[str, tf.TensorShape]
) -> dict[str, Tensor]:
    """Returns those that follow from the scores. A graph of one image may have no batch axis."""
    outputs = {name: form(scores) for name, form in forms.items() if form}
    return {
        name: tf.reshape(value, shapes[name]) if shapes[name].is_fully_defined() else value
        for name, value in outputs.items()
    }

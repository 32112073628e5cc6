"""Resizing inside a TensorFlow graph, where an image's size is not known until it runs."""

import tensorflow as tf

from tfinv.backend import Tensor
from tfinv.data.image_form import ImageForm

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


def resize_in_graph(image: Tensor, form: ImageForm) -> Tensor:
    """Follows `ImageForm.placement` for one float image, and computes only the part that stays."""
    own = tf.shape(image, tf.int64)[:2]
    resized = tf.constant(form.uncropped_size, tf.int64)
    if form.resize == "crop":
        resized = tf.maximum(resized, own * resized[::-1] // own[::-1])
    corner = tf.round(tf.cast(resized - form.size, tf.float32) / 2)
    batch = tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=form.size,
        scale=tf.cast(resized, tf.float32) / tf.cast(own, tf.float32),
        translation=-corner,
        kernel_type=_KERNELS[form.resampling],
        antialias=True,
    )
    return batch[0]

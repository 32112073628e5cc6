"""Training's random transforms as a step in a user's own tf.data pipeline."""

from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.feeding.canvases import Warping
from tfinv.data.feeding.edges import IMAGES_TO_LOOK_AT, describe_choice, fitted
from tfinv.data.images.arrays import has_channels_first
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError
from tfinv.progress import Progress
from tfinv.spelling import spell
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.sampling import sample_together
from tfinv.transforms.table import matrices_of
from tfinv.transforms.transform import GeometricTransform


def augmented(
    dataset: tf.data.Dataset, ranges: Ranges, seed: int, progress: Progress
) -> tf.data.Dataset:
    height, width, channels = _image_shape(dataset)
    for each in ranges.asked:
        if not isinstance(each, GeometricTransform):
            raise InputError(
                "`augment` takes pixels in any range, so it can only move them. Leave "
                f"{spell(each.option.name)} out."
            )
    if ranges.leaves_gaps and not ranges.names_edge:
        ranges, reason = fitted(ranges, _first_images(dataset))
        progress.say(describe_choice(ranges, reason))
    warping = Warping.of(Preprocessing((height, width), channels), ranges)
    max_magnitudes = ranges.max_magnitudes((height, width))

    def move(pixels: NDArray[np.float32], key: int) -> NDArray[np.float32]:
        amounts = sample_together(max_magnitudes, len(pixels), np.random.default_rng(int(key)))
        return warping.canvases(pixels, matrices_of(amounts))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def transform(batch: Any, key: Tensor) -> Any:
        images, *rest = batch if isinstance(batch, tuple) else [batch]
        pixels = tf.cast(images, tf.float32)
        moved = tf.numpy_function(move, [pixels, key], tf.float32, stateful=False)
        moved = tf.ensure_shape(moved, images.shape)
        return (moved, *rest) if rest else moved

    # One key a batch, so that the result does not depend on which thread warps it.
    keys = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    return tf.data.Dataset.zip(dataset, keys).map(transform)


def _first_images(dataset: tf.data.Dataset) -> NDArray[np.float32]:
    """Returns them scaled to span 1. Zero stays zero, since that is what `"zeros"` fills in."""
    images: list[NDArray[Any]] = []
    for batch in dataset:  # it may have no end
        images += list(np.asarray(batch[0] if isinstance(batch, tuple) else batch))
        if len(images) >= IMAGES_TO_LOOK_AT:
            break
    if not images:
        raise InputError("`dataset` gives no images. Check its files and its filters.")
    sample = np.array(images[:IMAGES_TO_LOOK_AT], np.float32)
    return np.asarray(sample / (np.ptp(sample) or 1), np.float32)


def _image_shape(dataset: object) -> tuple[int, int, int]:
    if not isinstance(dataset, tf.data.Dataset):
        raise InputError(f"`dataset` must be a tf.data.Dataset, not {type(dataset).__name__}.")
    spec = dataset.element_spec
    images = spec[0] if isinstance(spec, tuple) else spec
    shape = tuple(images.shape) if isinstance(images, tf.TensorSpec) and images.shape else ()
    if len(shape) != 4 or None in shape[1:] or has_channels_first(shape[1:]):
        raise InputError(
            "`dataset` must give batches of shape (batch, height, width, channels) with a known "
            f"size, alone or first in a tuple, but gives {shape or images}. Resize and batch its "
            "images first."
        )
    return shape[1], shape[2], shape[3]

"""Steadier predictions from a trained model, by test-time augmentation where it is unsure."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from tfinv.layers._around import AroundClassifier, can_skip_images, if_any, level_of, only_where
from tfinv.layers._common import (
    Tensor,
    bad_argument,
    from_channels_last,
    one_of,
    positive,
    serializable,
    to_channels_last,
)
from tfinv.layers.edges import PADDING_MODES
from tfinv.layers.sampling import interpolate_pixels

# The moves fade in over this share of the margin, so that rounding cannot make the scores jump.
_FADE = 0.25


@serializable
class AveragedMoves(AroundClassifier):
    """Averages a classifier's probabilities over an image and a few small moves of it.

    Small shifts, rotations and changes of size then change fewer predictions, though not none. The
    weights stay as they are. An image costs one pass of the model, and one more for each move if
    the model is unsure of it. On JAX every image costs them all.

    Args:
        model: A Keras model from a batch of images to `(batch, classes)` scores.
        moves: Each is `(degrees, zoom, right, down)`: a clockwise rotation and a zoom about the
            centre, and then a shift in pixels.
        margin: The model counts as unsure if its best class leads the next by less than this, in
            logits. Any other image keeps the model's own scores. With None, all are averaged.
        image_weight: How many moves the image itself counts for.
        padding_mode: What a move brings in from outside, as in `bilinear_sample`.
        from_logits: Whether the model returns logits, rather than probabilities. The layer
            returns the same kind.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first.

    Output shape:
        `(batch, classes)`.

    Example:

    >>> pixels = keras.Sequential([keras.layers.Flatten()])
    >>> layer = AveragedMoves(pixels, [(0, 1, 1, 0)], padding_mode="zeros", from_logits=False)
    >>> keras.ops.convert_to_numpy(layer(np.array([1.0, 0.0]).reshape(1, 1, 2, 1)))
    array([[0.5, 0.5]], dtype=float32)
    """

    def __init__(
        self,
        model: keras.Model,
        moves: Sequence[Sequence[float]],
        margin: float | None = None,
        image_weight: float = 1.0,
        padding_mode: str = "reflect",
        from_logits: bool = True,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, from_logits, data_format, **kwargs)
        self.moves = checked_moves(moves)
        self.margin = None if margin is None else positive("margin", margin)
        self.image_weight = positive("image_weight", image_weight)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)
        self.supports_jit = margin is None or not can_skip_images()

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        def probabilities(outputs: Tensor) -> Tensor:
            return ops.softmax(outputs) if self.from_logits else outputs

        def of_the_moves(images: Tensor) -> Tensor:
            copies = moved(
                to_channels_last(images, self.data_format), self.moves, self.padding_mode
            )
            outputs = self.model(from_channels_last(copies, self.data_format), training=training)
            each = probabilities(ops.cast(outputs, "float32"))
            return ops.sum(ops.reshape(each, (len(self.moves), -1, self.num_classes)), axis=0)

        images = ops.cast(inputs, self.compute_dtype)
        own = ops.cast(self.model(images, training=training), "float32")
        doubt = self._doubt(own)
        is_unsure = doubt[:, 0] > 0
        if self.margin is None:
            summed = of_the_moves(images)
        else:
            summed = if_any(is_unsure, lambda: only_where(is_unsure, of_the_moves, images), own)
        total = self.image_weight + doubt * len(self.moves)
        mean = (self.image_weight * probabilities(own) + doubt * summed) / total
        if self.from_logits:
            mean = ops.log(ops.maximum(mean, np.finfo("float32").tiny)) + level_of(own)
        return ops.cast(ops.where(doubt > 0, mean, own), self.compute_dtype)

    def _doubt(self, outputs: Tensor) -> Tensor:
        """Returns the weight of each image's moves, from 0 to 1, as a column."""
        if self.margin is None:
            return ops.ones_like(outputs[:, :1])
        best, _ = ops.top_k(self._log_probabilities(ops.stop_gradient(outputs)), 2)
        lead = best[:, :1] - best[:, 1:]
        return ops.clip((1 - lead / self.margin) / _FADE, 0, 1)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "moves": self.moves,
            "margin": self.margin,
            "image_weight": self.image_weight,
            "padding_mode": self.padding_mode,
        }


def moved(images: Tensor, moves: Sequence[Sequence[float]], padding_mode: str) -> Tensor:
    """Returns one batch of all the channels-last images after the first move, then the next."""
    _, height, width, channels = ops.shape(images)
    degrees, zoom, right, down = np.array(moves, "float64").T[..., None, None]
    cos, sin = (wave(np.radians(degrees)).round(12) / zoom for wave in (np.cos, np.sin))
    cos, sin, right, down = (
        ops.convert_to_tensor(each.astype("float32")) for each in (cos, sin, right, down)
    )
    rows, columns = (ops.cast(ops.arange(side), "float32") for side in (height, width))
    y = (rows - rows[-1] / 2)[:, None] - down
    x = columns - columns[-1] / 2 - right
    sources = (cos * x + sin * y + columns[-1] / 2, cos * y - sin * x + rows[-1] / 2)
    # All images share the points to read, so they go as the channels of one.
    stacked = ops.reshape(ops.transpose(images, (1, 2, 0, 3)), (1, height, width, -1))
    x, y = (ops.reshape(source, (1, -1, width)) for source in sources)
    sampled = interpolate_pixels(stacked, x, y, padding_mode)
    by_move = ops.reshape(sampled, (len(moves), height * width, -1, channels))
    return ops.reshape(ops.transpose(by_move, (0, 2, 1, 3)), (-1, height, width, channels))


def checked_moves(moves: Sequence[Sequence[float]]) -> tuple[tuple[float, ...], ...]:
    try:
        table = np.array(moves, "float64")
    except (TypeError, ValueError):
        table = np.zeros(0)
    if table.shape[1:] != (4,) or not np.isfinite(table).all() or not (table[:, 1] > 0).all():
        expected = "one or more of (degrees, zoom, right, down), each with a zoom above 0"
        raise bad_argument("moves", expected, moves)
    return tuple(map(tuple, table.tolist()))

"""Test-time augmentation for a trained model of any kind: of tags, embeddings or masks."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfinv.layers._around import AroundModel, Run
from tfinv.layers._common import (
    Shape,
    Tensor,
    bad_argument,
    from_channels_last,
    is_integer,
    one_of,
    positive,
    serializable,
    spatial_axes,
    to_channels_last,
)
from tfinv.layers.averaged_moves import checked_moves, moved
from tfinv.layers.edges import PADDING_MODES
from tfinv.layers.groups import Group
from tfinv.layers.views import from_view, to_view


@serializable
class AveragedViews(AroundModel):
    """Averages a trained model's outputs over an image's turns and mirror images.

    A row of numbers then does not depend on how the image is turned. A map, such as a mask, is
    turned back before the mean, and so turns with the image. Each value's views are sorted first,
    so that not even the rounding of their sum depends on which came first.

    Outputs are averaged as they are, so logits stay logits. It costs one pass for each view, times
    one more than the number of `moves`.

    Args:
        model: A Keras model from a batch of images to `(batch, width)` rows, or to maps.
        rotations: 4 for quarter turns, 2 for half turns, 1 for none.
        mirrors: Whether to add the mirror image of each rotation.
        moves: Small moves of each view to average over too, as `AveragedMoves` takes them. A map
            is moved back, and counts where it stayed in the frame.
        combine: `"mean"`; `"direction"`, which gives the mean the mean length of its parts, so that
            embeddings of length 1 stay so; or `"vote"`, which takes the commonest value, and the
            lowest of those that tie. That suits a map of class numbers, and takes no `moves`.
        padding_mode: What a move brings in from outside, as in `bilinear_sample`.
        stride: How many of the image's pixels one of a map spans. Only shifts need it.
        data_format: `"channels_last"` or `"channels_first"`. Defaults to Keras' setting.

    Input shape:
        `(batch, height, width, channels)`, or channels first. For 4 rotations it must be square,
        unless the model returns maps and declares no size.

    Output shape:
        That of the model.

    Example:

    >>> model = keras.Sequential([keras.layers.Conv2D(2, 3, padding="same")])
    >>> layer = AveragedViews(model, rotations=4, mirrors=True)
    >>> image = np.random.default_rng(0).random((1, 5, 5, 1), "float32")
    >>> turned = np.rot90(image, axes=(1, 2)).copy()
    >>> mask, of_turned = (keras.ops.convert_to_numpy(layer(x)) for x in (image, turned))
    >>> np.array_equal(np.rot90(mask, axes=(1, 2)), of_turned)
    True
    """

    def __init__(
        self,
        model: keras.Model,
        rotations: int = 4,
        mirrors: bool = False,
        moves: Sequence[Sequence[float]] = (),
        combine: str = "mean",
        padding_mode: str = "reflect",
        stride: float = 1,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, data_format, **kwargs)
        if not is_integer(rotations, least=1) or rotations not in (1, 2, 4):
            raise bad_argument("rotations", "1, 2 or 4", rotations)
        self.rotations = int(rotations)
        self.mirrors = bool(mirrors)
        self.moves = checked_moves(moves) if len(moves) else ()
        self.combine = one_of("combine", combine, ("mean", "direction", "vote"))
        if self.moves and self.combine == "vote":
            raise bad_argument("moves", 'empty with combine="vote"', moves)
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)
        self.stride = positive("stride", stride)

    def build(self, input_shape: Shape) -> None:
        self._gives_maps = len(self.compute_output_shape(input_shape)) == 4

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        def run(images: Tensor) -> Tensor:
            outputs = self.model(from_channels_last(images, self.data_format), training=training)
            outputs = ops.cast(outputs, "float32")
            return to_channels_last(outputs, self.data_format) if self._gives_maps else outputs

        images = to_channels_last(ops.cast(inputs, self.compute_dtype), self.data_format)
        group = Group(self.rotations, self.mirrors)
        views = [to_view(images, group, element) for element in range(group.order)]
        if not self._gives_maps:
            return ops.cast(self._combined(self._rows(views, run)), self.compute_dtype)
        # A pass for each view takes less memory, and keeps an image's place in the batch, by which
        # a model may round.
        maps = [from_view(self._map(view, run), group, n) for n, view in enumerate(views)]
        combined = from_channels_last(self._combined(maps), self.data_format)
        return ops.cast(combined, self.compute_dtype)

    def _rows(self, views: Sequence[Tensor], run: Run) -> list[Tensor]:
        images = ops.concatenate(views, axis=0)
        if self.moves:
            images = ops.concatenate([images, moved(images, self.moves, self.padding_mode)], axis=0)
        return list(ops.split(run(images), len(views) * (1 + len(self.moves)), axis=0))

    def _map(self, images: Tensor, run: Run) -> Tensor:
        total = run(images)
        ones = count = ops.ones_like(total[..., :1])
        for move in self.moves:
            back = [_undoing(move, self.stride)]
            total += moved(run(moved(images, [move], self.padding_mode)), back, "zeros")
            count += moved(ones, back, "zeros")
        return total / count if self.moves else total

    def _combined(self, outputs: Sequence[Tensor]) -> Tensor:
        if self.combine == "vote":
            return _commonest(outputs)
        mean = _mean(outputs)
        if self.combine == "mean":
            return mean
        own, *lengths = (
            ops.sqrt(ops.sum(each * each, -1, keepdims=True)) for each in (mean, *outputs)
        )
        return mean * ops.divide_no_nan(_mean(lengths), own)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        height, width = (input_shape[axis] for axis in spatial_axes(self.data_format))
        if self.rotations == 4 and None not in (height, width) and height != width:
            raise ValueError(
                "With rotations=4 the images must be square. Pad or crop them, or use rotations=2 "
                f"for half turns. Received: input shape {tuple(input_shape)}"
            )
        outputs = self.model(keras.KerasTensor((None, *input_shape[1:]), self.compute_dtype))
        if not keras.backend.is_keras_tensor(outputs) or len(outputs.shape) not in (2, 4):
            raise ValueError(
                "`model` must return one tensor: of shape (batch, width), or maps with four axes. "
                f"Wrap it in a model that does. Received: {outputs}"
            )
        return (input_shape[0], *outputs.shape[1:])

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "rotations": self.rotations,
            "mirrors": self.mirrors,
            "moves": self.moves,
            "combine": self.combine,
            "padding_mode": self.padding_mode,
            "stride": self.stride,
        }


def _undoing(move: Sequence[float], stride: float) -> tuple[float, ...]:
    """Returns the opposite move, in the pixels of a map."""
    degrees, zoom, right, down = move
    cos, sin = (wave(math.radians(degrees)) / (zoom * stride) for wave in (math.cos, math.sin))
    return -degrees, 1 / zoom, -cos * right - sin * down, sin * right - cos * down


def _sorted(values: Sequence[Tensor]) -> list[Tensor]:
    """Sorts each element across the tensors. On whole maps, `ops.sort` is many times slower."""
    ordered: list[Tensor] = []
    for largest in values:
        for place, other in enumerate(ordered):
            ordered[place], largest = ops.minimum(other, largest), ops.maximum(other, largest)
        ordered.append(largest)
    return ordered


def _mean(values: Sequence[Tensor]) -> Tensor:
    return functools.reduce(ops.add, _sorted(values)) / len(values)


def _commonest(values: Sequence[Tensor]) -> Tensor:
    ordered = _sorted(values)
    winner = ordered[0]
    votes = most = ops.ones_like(winner)
    for earlier, value in itertools.pairwise(ordered):
        votes = ops.where(value == earlier, votes + 1, 1.0)
        winner, most = ops.where(votes > most, value, winner), ops.maximum(votes, most)
    return winner

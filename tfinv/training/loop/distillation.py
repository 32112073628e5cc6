"""Teaches a model on transformed images what a teacher gave the plain ones. It needs no labels."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.tasks.embeddings import Embeddings
from tfinv.tasks.masks import Masks
from tfinv.tasks.task import Task
from tfinv.transforms.table import matrices_of
from tfinv.transforms.transform import Amounts
from tfinv.transforms.warp import warp

_WHOLLY_INSIDE = 0.999
_WEIGHT_OF_THE_LENGTH = 0.1


@dataclass(frozen=True)
class Distillation:
    """The loss of a batch of tags, embeddings or masks, against `targets` of a teacher's."""

    task: Task

    def targets(self, outputs: NDArray[Any], amounts: Amounts) -> NDArray[np.float32]:
        """Masks move with their images. A further channel marks what came from within the frame."""
        outputs = outputs.astype(np.float32)
        if not isinstance(self.task, Masks):
            return outputs
        maps = np.concatenate([outputs, np.ones_like(outputs[..., :1])], axis=3)
        if (matrices := matrices_of(amounts)) is not None:
            strides = self.task.strides(maps.shape[1:3])[::-1]  # a matrix has x first
            maps = warp(maps, matrices * [*strides, 1] / strides[:, None], "bilinear", "zeros")
            maps[..., -1] = maps[..., -1] > _WHOLLY_INSIDE
        return maps

    def __call__(self, targets: Tensor, scores: Tensor) -> Tensor:
        scores = ops.cast(scores, "float32")
        if isinstance(self.task, Embeddings):
            return ops.mean(_distance(targets, scores))
        if not isinstance(self.task, Masks):
            return ops.mean(self._cross_entropy(targets, scores))
        counts = targets[..., -1]
        losses = self._cross_entropy(targets[..., :-1], scores)
        return ops.sum(counts * losses) / ops.maximum(ops.sum(counts), 1)

    def _cross_entropy(self, targets: Tensor, scores: Tensor) -> Tensor:
        kind = str(self.task.output)
        from_logits = kind.endswith("logits")
        if kind in ("mask_logits", "mask_probabilities") and scores.shape[-1] > 1:
            targets = ops.softmax(targets) if from_logits else targets
            return keras.losses.categorical_crossentropy(targets, scores, from_logits)
        targets = ops.sigmoid(targets) if from_logits else targets
        return keras.losses.binary_crossentropy(targets, scores, from_logits)


def _distance(targets: Tensor, vectors: Tensor) -> Tensor:
    """One less the cosine. That alone would let the lengths drift, which some indexes go by."""
    squares = [ops.sum(each * each, axis=1) + 1e-12 for each in (targets, vectors)]
    cosines = ops.sum(targets * vectors, axis=1) * ops.rsqrt(squares[0]) * ops.rsqrt(squares[1])
    return 1 - cosines + _WEIGHT_OF_THE_LENGTH * ops.log(squares[1] / squares[0]) ** 2

"""The Keras model that `fit` runs: a model with its losses, at a precision, on devices."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from tfinv.backend import Tensor
from tfinv.graph.capsule_parts import has_decoder, split_at_capsules
from tfinv.graph.copying import copy_at_precision
from tfinv.graph.winograd import tiled_convolutions
from tfinv.layers import MarginLoss
from tfinv.layers.capsule_head import CapsuleHead
from tfinv.tasks.class_scores import OutputKind
from tfinv.training.loop.devices import ONE_DEVICE, Devices
from tfinv.training.loop.distillation import Distillation

RECONSTRUCTION_WEIGHT = 0.0005


@dataclass(frozen=True)
class Objective:
    """The classification loss of a batch, against labels or against a teacher's probabilities.

    Class weights and smoothing are for labels. So is a CapsNet's margin loss.
    """

    output: OutputKind
    class_weights: Sequence[float] | None = None
    label_smoothing: float = 0.0

    def __call__(self, targets: Tensor, scores: Tensor) -> Tensor:
        weights = None
        if self.class_weights is not None:
            weights = ops.take(np.array(self.class_weights, np.float32), targets)
        if self.output == "lengths":
            return MarginLoss()(targets, scores, weights)
        from_logits = self.output == "logits"
        if _are_labels(targets):
            if not self.label_smoothing:
                sparse = keras.losses.SparseCategoricalCrossentropy(from_logits)
                return sparse(targets, scores, weights)
            targets = ops.one_hot(targets, scores.shape[-1], dtype="float32")
        loss = keras.losses.CategoricalCrossentropy(from_logits, self.label_smoothing)
        return loss(targets, scores, weights)


def _are_labels(targets: Tensor) -> bool:
    return len(targets.shape) == 1


class Trainer(keras.Model):
    """Trains `classifier`, and the decoder too if it is a CapsNet."""

    def __init__(
        self, classifier: keras.Model, objective: Objective | Distillation, replicas: int = 1
    ) -> None:
        super().__init__(dtype="float32")
        self.classifier = classifier
        self.encoder = classifier
        self.head: CapsuleHead | None = None
        if has_decoder(classifier):
            self.encoder, self.head = split_at_capsules(classifier)
        self.class_loss = objective
        self.replicas = replicas
        self.built = True

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        with tiled_convolutions(self.encoder):
            return self.encoder(images, training=training)

    def _scores(self, encoded: Tensor) -> Tensor:
        return encoded if self.head is None else self.head(encoded)

    def compute_loss(
        self,
        x: Tensor,
        y: Tensor,
        y_pred: Tensor,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        penalties = [ops.sum(ops.cast(loss, "float32")) for loss in self.losses]
        if self.head is not None:
            error = ops.cast(self.head.reconstruct(y_pred, y), "float32") - x
            penalties.append(RECONSTRUCTION_WEIGHT * ops.mean(ops.sum(error**2, axis=(1, 2, 3))))
        # Replicas' gradients are summed. Keras scales its own losses for that, but not these.
        return self.class_loss(y, self._scores(y_pred)) + sum(penalties) / self.replicas

    def compute_metrics(
        self, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        labels = y if _are_labels(y) else ops.argmax(y, axis=-1)
        return super().compute_metrics(x, labels, self._scores(y_pred), sample_weight)

    @property
    def training_state(self) -> list[keras.Variable]:
        """Every variable that the next epoch depends on. A `.keras` file lacks the seed states."""
        return [*self.classifier.variables, *self.optimizer.variables]


def make_trainer(
    model: keras.Model,
    objective: Objective | Distillation,
    precision: str = "float32",
    devices: Devices = ONE_DEVICE,
) -> Trainer:
    """Returns a compiled trainer.

    On several devices or at a mixed precision it trains a copy, so that `model` itself stays an
    ordinary one that any machine can load.
    """
    with devices.scope():
        if precision != "float32" or devices.count > 1:
            model = copy_at_precision(model, precision)
        trainer = Trainer(model, objective, devices.count)
        optimizer = keras.optimizers.Adam()
        if precision == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        accuracy = keras.metrics.SparseCategoricalAccuracy(name="accuracy")
        trainer.compile(optimizer, metrics=[accuracy] if isinstance(objective, Objective) else None)
        optimizer.build(trainer.trainable_weights)
    return trainer

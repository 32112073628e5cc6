"""The Keras model that `fit` runs: a classifier with its losses, at a precision, on devices."""

import keras
import tensorflow as tf
from keras import ops

from tfinv.backend import Tensor
from tfinv.graph.capsule_parts import has_decoder, split_at_capsules
from tfinv.graph.copying import copy_at_precision
from tfinv.layers import MarginLoss
from tfinv.layers.capsule_head import CapsuleHead
from tfinv.runs.card import OutputKind

RECONSTRUCTION_WEIGHT = 0.0005


def loss_for(output: OutputKind) -> keras.losses.Loss:
    if output == "lengths":
        return MarginLoss()
    return keras.losses.SparseCategoricalCrossentropy(from_logits=output == "logits")


class Trainer(keras.Model):
    """Trains `classifier`, and the decoder too if it is a CapsNet."""

    def __init__(self, classifier: keras.Model, output: OutputKind) -> None:
        super().__init__(dtype="float32")
        self.classifier = classifier
        self.encoder = classifier
        self.head: CapsuleHead | None = None
        if has_decoder(classifier):
            self.encoder, self.head = split_at_capsules(classifier)
        self.class_loss = loss_for(output)
        self.built = True

    def call(self, images: Tensor, training: bool = False) -> Tensor:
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
        replicas = self.distribute_strategy.num_replicas_in_sync
        return self.class_loss(y, self._scores(y_pred)) + sum(penalties) / replicas

    def compute_metrics(
        self, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        return super().compute_metrics(x, y, self._scores(y_pred), sample_weight)

    @property
    def training_state(self) -> list[keras.Variable]:
        """Every variable that the next epoch depends on. A `.keras` file lacks the seed states."""
        return [*self.classifier.variables, *self.optimizer.variables]


def make_trainer(
    model: keras.Model, output: OutputKind, precision: str, strategy: tf.distribute.Strategy
) -> Trainer:
    """Returns a compiled trainer of `model` or, on several devices or at a mixed precision, of a
    copy. `model` itself stays an ordinary one that any machine can load."""
    with strategy.scope():
        if precision != "float32" or strategy.num_replicas_in_sync > 1:
            model = copy_at_precision(model, precision)
        trainer = Trainer(model, output)
        optimizer = keras.optimizers.Adam()
        if precision == "mixed_float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        accuracy = keras.metrics.SparseCategoricalAccuracy(name="accuracy")
        trainer.compile(optimizer, metrics=[accuracy])
        optimizer.build(trainer.trainable_weights)
    return trainer

"""The loop over epochs, with a checkpoint after each."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfinv.classifiers.keras_file import save_model
from tfinv.data.canvases import Warping
from tfinv.data.image_set import ImageSet
from tfinv.data.pipeline import batches
from tfinv.errors import InputError
from tfinv.progress import Progress, duration
from tfinv.runs.run import CHECKPOINT_FILE, MEASURED_FILE, MODEL_FILE, Outcome, Run
from tfinv.training.checkpoint import Checkpoint
from tfinv.training.devices import Devices
from tfinv.training.health import require_finite, warn_of_lost_transformer
from tfinv.training.trainer import loss_for, make_trainer
from tfinv.transforms.augmentation import crop_margin, draw_for_training
from tfinv.transforms.kinds import interpolation_for, kinds_in, matrices_of

# Each use of randomness has its own stream, keyed by the seed and the epoch.
_ORDER, _TRAINING_WARPS, _VALIDATION_WARPS = range(3)


class Fitting:
    """Trains one run's model, from its start or from a checkpoint."""

    def __init__(
        self,
        run: Run,
        model: keras.Model,
        data: ImageSet,
        validation: ImageSet | None,
        devices: Devices,
        progress: Progress,
    ) -> None:
        self.run, self.model, self.devices, self.progress = run, model, devices, progress
        self.recipe = recipe = run.settings.recipe
        self.training, self.validation = data, validation
        if held_out := recipe.validation_count(len(data)):
            self.training, self.validation = data.hold_out(held_out)
        interpolation = interpolation_for(kinds_in(recipe), recipe.interpolation)
        margin = crop_margin(recipe, run.preprocessing.canvas)
        self.warping = Warping(run.preprocessing, interpolation, recipe.edge, margin)
        self.trainer = make_trainer(model, run.output, recipe.precision, devices.strategy)
        self._score = tf.function(lambda x: model(x, training=False), reduce_retracing=True)

    def train(self, checkpoint: Checkpoint, before_first_save: Callable[[], None]) -> None:
        """Trains the epochs that are left, then gives `model` the weights to keep."""
        history = checkpoint.history
        if history:
            self._restore(checkpoint)
        transformer_is_lost = False
        while len(history) < (planned := self.recipe.planned_epochs(history)):
            row = self._train_epoch(len(history) + 1, planned)
            history.append(row)
            checkpoint.state = [variable.numpy() for variable in self.trainer.training_state]
            if self.recipe.keep == "best" and self.recipe.kept_epoch(history) == len(history):
                checkpoint.best_weights = self.model.get_weights()
            if len(history) == 1:
                before_first_save()
            checkpoint.save(self.run.path / CHECKPOINT_FILE)
            self.run.write_history(history)
            self.progress.say(_summary(row, self.recipe.planned_epochs(history)))
            transformer_is_lost = transformer_is_lost or warn_of_lost_transformer(
                self.model, self.run.preprocessing(self.training.images[:32]), row["learning_rate"]
            )
        self.model.set_weights(checkpoint.best_weights or self.trainer.classifier.get_weights())

    def finish(self, checkpoint: Checkpoint, test: ImageSet) -> Run:
        """Tests and saves the model. The record comes last, so a finished run is a whole one."""
        history = checkpoint.history
        outcome = Outcome(
            epochs=len(history),
            kept_epoch=self.recipe.kept_epoch(history),
            test_accuracy=self._assess(test, None, "Testing")[1],
            test_images=len(test),
            parameters=self.model.count_params(),
            device=self.devices.description,
        )
        run = replace(self.run, finished=True, outcome=outcome)
        (run.path / MEASURED_FILE).unlink(missing_ok=True)  # it spoke of earlier weights
        save_model(self.model, run.path / MODEL_FILE, run.card)
        run.write_history(history)
        run.write()
        return run

    def _restore(self, checkpoint: Checkpoint) -> None:
        variables = self.trainer.training_state
        if [tuple(v.shape) for v in variables] != [array.shape for array in checkpoint.state]:
            raise InputError(
                f"The checkpoint in {self.run.path} does not fit the model in its record. Start "
                "again with `overwrite=True`."
            )
        for variable, value in zip(variables, checkpoint.state, strict=True):
            variable.assign(value)

    def _train_epoch(self, epoch: int, planned: int) -> dict[str, float]:
        started = time.monotonic()
        rate = self.recipe.rate_at(epoch)
        self.trainer.optimizer.learning_rate = rate
        dataset = self.epoch_batches(epoch)
        steps = len(dataset)
        with self.progress.task(
            f"Epoch {epoch}/{planned}", steps * (planned - epoch + 1)
        ) as advance:

            def after_batch(_: int, logs: dict[str, float]) -> None:
                require_finite([logs["loss"]], "the loss", epoch, rate)
                advance(1, f"loss {logs['loss']:.4f}  accuracy {logs['accuracy']:.2%}")

            callback = keras.callbacks.LambdaCallback(on_train_batch_end=after_batch)
            try:
                logs = self.trainer.fit(dataset, shuffle=False, verbose=0, callbacks=[callback])
            except tf.errors.ResourceExhaustedError as error:
                raise InputError(
                    f"A batch of {self.recipe.batch_size} does not fit in the device's memory. "
                    "Lower `batch_size` or `image_size`."
                ) from error

        row = {"epoch": epoch, **{key: logs.history[key][0] for key in ("loss", "accuracy")}}
        if self.trainer.classifier is not self.model:
            self.model.set_weights(self.trainer.classifier.get_weights())
        # The loss does not show the last step, nor a NaN that a ReLU turns into 0.
        require_finite(self.model.get_weights(), "a weight", epoch, rate)
        if self.validation is not None:
            warps = self._warps(self.validation, _VALIDATION_WARPS, epoch=0)
            row["val_loss"], row["val_accuracy"] = self._assess(
                self.validation, warps, "Validating"
            )
        return {**row, "learning_rate": rate, "seconds": time.monotonic() - started}

    def epoch_batches(self, epoch: int) -> tf.data.Dataset:
        """Returns an epoch's shuffled and warped batches, which earlier epochs do not affect."""
        size = self.recipe.batch_size
        order = np.random.default_rng(self._key(_ORDER, epoch)).permutation(len(self.training))
        if self.recipe.devices > 1:
            # A short last batch can leave a device with no image, so fill it from the start.
            order = np.resize(order, math.ceil(len(order) / size) * size)
        drawn_at = epoch if self.recipe.draw == "epoch" else 0
        warps = self._warps(self.training, _TRAINING_WARPS, drawn_at)
        return batches(self.training, self.warping, size, order, warps)

    def _warps(self, data: ImageSet, stream: int, epoch: int) -> NDArray[np.float32] | None:
        if not kinds_in(self.recipe):
            return None
        canvas, key = self.run.preprocessing.canvas, self._key(stream, epoch)
        return matrices_of(draw_for_training(self.recipe, len(data), canvas, key))

    def _key(self, stream: int, epoch: int) -> list[int]:
        return [self.run.settings.seed, stream, epoch]

    def _assess(
        self, data: ImageSet, warps: NDArray[np.float32] | None, title: str
    ) -> tuple[float, float]:
        """Returns the classification loss and the accuracy."""
        parts, warping = [], Warping(self.run.preprocessing) if warps is None else self.warping
        size = self.recipe.batch_size // self.recipe.devices
        with self.progress.task(title, len(data)) as advance:
            for canvases, _ in batches(data, warping, size, matrices=warps):
                parts.append(np.asarray(self._score(canvases), np.float32))
                advance(len(canvases), "")
        scores = np.concatenate(parts)
        loss = float(loss_for(self.run.output)(data.known_labels, scores))
        return loss, float(np.mean(scores.argmax(axis=1) == data.known_labels))


def _summary(row: dict[str, float], planned: int) -> str:
    parts = [
        f"Epoch {row['epoch']}/{planned}",
        f"loss {row['loss']:.4f}",
        f"accuracy {row['accuracy']:.2%}",
    ]
    if "val_accuracy" in row:
        parts.append(f"validation {row['val_accuracy']:.2%}")
    parts.append(f"took {duration(row['seconds'])}")
    if left := planned - row["epoch"]:
        parts.append(f"{duration(left * row['seconds'])} left")
    return "  ".join(parts)

"""The loop over epochs, with a checkpoint after each."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor, as_graph
from tfinv.data.canvases import Warping
from tfinv.data.image_set import ImageSet
from tfinv.data.pipeline import Batches, batches
from tfinv.errors import InputError
from tfinv.loading.keras_file import save_model
from tfinv.progress import Progress, duration
from tfinv.runs.recipe import History
from tfinv.runs.run import (
    CHECKPOINT_FILE,
    HISTORY_FILE,
    MEASURED_FILE,
    MODEL_FILE,
    RECORD_FILE,
    Outcome,
    Run,
    write_history,
)
from tfinv.spelling import spell
from tfinv.storage import updating
from tfinv.training.batch_norm import BatchNorm
from tfinv.training.callbacks import Callbacks
from tfinv.training.checkpoint import Checkpoint
from tfinv.training.devices import Devices, is_out_of_memory
from tfinv.training.fine_tuning import freeze_first
from tfinv.training.head import MOST_HEAD_IMAGES, fit_head
from tfinv.training.health import compare_with_start, require_finite, warn_of_lost_transformer
from tfinv.training.starting_point import Start
from tfinv.training.trainer import Objective, loss_for, make_trainer
from tfinv.transforms.augmentation import crop_margin, draw_for_training
from tfinv.transforms.table import interpolation_for, matrices_of, transforms_in

# Each use of randomness has its own stream, keyed by the seed and the epoch.
_ORDER, _TRAINING_WARPS, _VALIDATION_WARPS = range(3)


class Fitting:
    """Trains one run's model, from its start or from a checkpoint."""

    def __init__(
        self,
        run: Run,
        start: Start,
        data: ImageSet,
        validation: ImageSet | None,
        devices: Devices,
        progress: Progress,
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> None:
        self.run, self.start, self.devices, self.progress = run, start, devices, progress
        self.model, self.recipe = model, recipe = start.model, run.settings.recipe
        self.training, self.validation = data, validation
        if held_out := recipe.validation_count(len(data)):
            self.training, self.validation = data.hold_out(held_out)
        self.steps = math.ceil(len(self.training) / recipe.batch_size)
        interpolation = interpolation_for(transforms_in(recipe), recipe.interpolation)
        margin = crop_margin(recipe, run.preprocessing.canvas)
        self.warping = Warping(run.preprocessing, interpolation, recipe.edge, margin)
        if recipe.label_smoothing and run.output == "lengths":
            raise InputError(
                f"A CapsNet's margin loss takes no smoothing. Add {spell('label_smoothing', 0)}."
            )
        counts = np.bincount(self.training.known_labels, minlength=len(run.class_names))
        class_weights = recipe.weights_of(run.class_names, counts.tolist())
        self.objective = Objective(run.output, class_weights, recipe.label_smoothing)
        self._frozen = freeze_first(model, recipe.frozen_share)
        self.trainer = make_trainer(model, self.objective, recipe.precision, devices)
        self.batch_norm = BatchNorm(model)
        self.callbacks = Callbacks(callbacks, model, self.trainer)
        self._score = as_graph(lambda x: model(x, training=False))

    def describe_fine_tuning(self) -> str:
        training = sum(math.prod(weight.shape) for weight in self.model.trainable_weights)
        return (
            f"{training:,} of {self.model.count_params():,} weights train, at a rate of up to "
            f"{self.recipe.learning_rate:g}, by the recipe {self.recipe.name}."
        )

    def train(
        self,
        checkpoint: Checkpoint,
        test: ImageSet,
        after_save: Callable[[History], None],
    ) -> None:
        """Trains the epochs that are left, then gives `model` the weights to keep."""
        history = checkpoint.history
        if history:
            self._restore(checkpoint)
        elif self.start.is_trained:
            if self.start.new_head:
                self._fit_new_head()
            checkpoint.right_at_start = self._right(test, "Testing the start").tolist()
        transformer_is_lost = False
        with self.callbacks.training(checkpoint, self.recipe.epochs, self.steps):
            while len(history) < self._planned_epochs(history):
                self._add_epoch(checkpoint)
                checkpoint.state = [variable.numpy() for variable in self.trainer.training_state]
                with updating(self.run.path, [CHECKPOINT_FILE, HISTORY_FILE]) as staging:
                    checkpoint.save(staging / CHECKPOINT_FILE)
                    write_history(staging, history)
                after_save(history)
                self.progress.say(_summary(history[-1], self._planned_epochs(history)))
                transformer_is_lost = transformer_is_lost or warn_of_lost_transformer(
                    self.model,
                    self.run.preprocessing(self.training.images[:32]),
                    history[-1]["learning_rate"],
                )
            if self.recipe.is_out_of_patience(history):
                self.progress.say(
                    f"Stopping: validation accuracy has not risen for {self.recipe.patience} "
                    "epoch(s)."
                )
            self.model.set_weights(checkpoint.best_weights or self.trainer.classifier.get_weights())
            if not checkpoint.best_weights:
                self._refit_statistics(len(history))
        for layer in self._frozen:
            layer.trainable = True

    def finish(self, checkpoint: Checkpoint, test: ImageSet) -> Run:
        """Tests and saves the model."""
        history, right = checkpoint.history, self._right(test, "Testing")
        outcome = Outcome(
            epochs=len(history),
            kept_epoch=self.callbacks.restored_epoch or self.recipe.kept_epoch(history),
            test_accuracy=float(right.mean()),
            test_images=len(test),
            parameters=self.model.count_params(),
            device=self.devices.description,
        )
        run = replace(self.run, finished=True, outcome=outcome)
        # What was measured spoke of earlier weights, and is removed.
        with updating(run.path, [MODEL_FILE, RECORD_FILE, MEASURED_FILE]) as staging:
            save_model(self.model, staging / MODEL_FILE, run.card)
            run.write(staging)
        if len(before := np.array(checkpoint.right_at_start)) == len(right):
            self.progress.say(compare_with_start(before, right, self.recipe.learning_rate))
        return run

    def _planned_epochs(self, history: History) -> int:
        return len(history) if self.callbacks.ask_to_stop else self.recipe.planned_epochs(history)

    def _fit_new_head(self) -> None:
        """A random head would send large, useless gradients into the trained layers."""
        self.batch_norm.refit(self.epoch_batches(0))  # so that it sees what training will show it
        data, head = self.training.sample(MOST_HEAD_IMAGES), self.start.new_head
        body = keras.Model(self.model.input, head.input)  # type: ignore[union-attr]
        features_of = as_graph(lambda x: body(x, training=False))
        features = self._outputs(features_of, data, None, "Fitting a new head")
        fit_head(head, features, data.known_labels, self.objective)
        self.trainer.classifier.set_weights(self.model.get_weights())
        self.progress.say(f"Fitted a new head for {len(self.run.class_names):,} classes.")

    def _refit_statistics(self, epoch: int) -> None:
        if self.recipe.is_transfer or self.batch_norm.is_stale_after(epoch * self.steps):
            self.batch_norm.refit(self.epoch_batches(epoch))

    def _restore(self, checkpoint: Checkpoint) -> None:
        variables = self.trainer.training_state
        if [tuple(v.shape) for v in variables] != [array.shape for array in checkpoint.state]:
            raise InputError(
                f"The checkpoint in {self.run.path} does not fit the model in its record. Start "
                f"again with {spell('overwrite', True)}."
            )
        for variable, value in zip(variables, checkpoint.state, strict=True):
            variable.assign(value)

    def _add_epoch(self, checkpoint: Checkpoint) -> None:
        """Trains and validates one more epoch, and notes it in the checkpoint."""
        started, history = time.monotonic(), checkpoint.history
        epoch = len(history) + 1
        logs, rate = self._train_epoch(epoch, self.recipe.planned_epochs(history))
        # Refitted statistics are for whoever looks at this epoch. Training goes on with its own.
        with self.batch_norm.restored():
            if self.validation is not None or self.callbacks:
                self._refit_statistics(epoch)
            if self.validation is not None:
                logs["val_loss"], logs["val_accuracy"] = self._validate(self.validation)
            logs["learning_rate"] = rate
            added = self.callbacks.end_epoch(epoch, logs)
            history.append({"epoch": epoch, **logs, "seconds": time.monotonic() - started, **added})
            if self.recipe.keep == "best" and self.recipe.kept_epoch(history) == epoch:
                checkpoint.best_weights = self.model.get_weights()
        checkpoint.callback_sets_rate = self.callbacks.set_the_rate

    def _train_epoch(self, epoch: int, planned: int) -> tuple[dict[str, float], float]:
        """Returns the epoch's loss and accuracy, and its highest rate."""
        dataset = self.epoch_batches(epoch)
        rates: list[float] = []
        self.callbacks.begin_epoch(epoch, self.recipe.rate_at(epoch, 0, self.steps))
        steps_left = self.steps * (planned - epoch + 1)
        with self.progress.task(f"Epoch {epoch}/{planned}", steps_left) as advance:

            def before_batch(step: int, logs: object) -> None:
                _fetch_state(callback)
                scheduled = self.recipe.rate_at(epoch, step, self.steps)
                rates.append(self.callbacks.begin_batch(step, scheduled))

            def after_batch(step: int, logs: dict[str, float]) -> None:
                require_finite([logs["loss"]], "the loss", epoch, max(rates))
                advance(1, f"loss {logs['loss']:.4f}  accuracy {logs['accuracy']:.2%}")
                _fetch_state(callback)
                self.callbacks.end_batch(step, logs)

            callback = keras.callbacks.LambdaCallback(
                on_train_batch_begin=before_batch, on_train_batch_end=after_batch
            )
            try:
                logs = self.trainer.fit(dataset, shuffle=False, verbose=0, callbacks=[callback])
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                raise InputError(
                    f"A batch of {self.recipe.batch_size} does not fit in the device's memory. "
                    f"Lower {spell('batch_size')} or {spell('image_size')}."
                ) from error

        if self.trainer.classifier is not self.model:
            self.model.set_weights(self.trainer.classifier.get_weights())
        # The loss does not show the last step, nor a NaN that a ReLU turns into 0.
        require_finite(self.model.get_weights(), "a weight", epoch, max(rates))
        return {key: logs.history[key][0] for key in ("loss", "accuracy")}, max(rates)

    def epoch_batches(self, epoch: int) -> Batches:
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
        if not transforms_in(self.recipe):
            return None
        canvas, key = self.run.preprocessing.canvas, self._key(stream, epoch)
        return matrices_of(draw_for_training(self.recipe, len(data), canvas, key))

    def _key(self, stream: int, epoch: int) -> list[int]:
        return [self.run.settings.seed, stream, epoch]

    def _validate(self, data: ImageSet) -> tuple[float, float]:
        """Returns the plain classification loss and the accuracy."""
        warps = self._warps(data, _VALIDATION_WARPS, epoch=0)
        scores = self._outputs(self._score, data, warps, "Validating")
        loss = float(loss_for(self.run.output)(data.known_labels, scores))
        return loss, float(np.mean(scores.argmax(axis=1) == data.known_labels))

    def _right(self, data: ImageSet, title: str) -> NDArray[np.bool_]:
        scores = self._outputs(self._score, data, None, title)
        return np.asarray(scores.argmax(axis=1) == data.known_labels)

    def _outputs(
        self,
        forward: Callable[[Tensor], Tensor],
        data: ImageSet,
        warps: NDArray[np.float32] | None,
        title: str,
    ) -> NDArray[np.float32]:
        parts, warping = [], Warping(self.run.preprocessing) if warps is None else self.warping
        size = self.recipe.batch_size // self.recipe.devices
        with self.progress.task(title, len(data)) as advance:
            for canvases, _ in batches(data, warping, size, matrices=warps):
                parts.append(keras.ops.convert_to_numpy(forward(canvases)).astype(np.float32))
                advance(len(canvases), "")
        return np.concatenate(parts)


def _fetch_state(callback: keras.callbacks.Callback) -> None:
    """Within `fit` on JAX, the variables are empty until a callback asks for its model."""
    _ = callback.model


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

"""What `train` does around the fit loop: validation, checkpoints, batch norm and callbacks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor, as_graph, processor, usable_cores
from tfinv.clock import Clock, OutOfTimeError, now
from tfinv.data.feeding.canvases import Warping, require_applicable
from tfinv.data.feeding.pipeline import Batches, batches
from tfinv.data.image_set import ImageSet, describe_shape
from tfinv.data.splits import too_few_groups
from tfinv.errors import InputError
from tfinv.loading.keras_file import save_model
from tfinv.loading.model import batch_size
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
from tfinv.tasks.classification import Classification
from tfinv.training.batch_norm import BatchNorm
from tfinv.training.callbacks import Callbacks
from tfinv.training.checkpoint import Checkpoint
from tfinv.training.fine_tuning import freeze_first
from tfinv.training.head import MOST_HEAD_IMAGES, fit_head
from tfinv.training.health import compare_with_start, warn_of_lost_transformer
from tfinv.training.loop.devices import Devices, is_out_of_memory
from tfinv.training.loop.fit_loop import Epoch, FitLoop, Logs, Observer
from tfinv.training.loop.stopping import ByEpochs
from tfinv.training.loop.trainer import Objective, make_trainer
from tfinv.training.starting_point import Start
from tfinv.transforms.sampling import sample_together
from tfinv.transforms.table import take
from tfinv.transforms.transform import Amounts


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
        self.run = run
        self.start = start
        self.devices = devices
        self.progress = progress
        self.model = model = start.model
        self.recipe = recipe = run.settings.recipe
        self.task = Classification(run.output)
        self.training = data
        self.validation = validation
        if held_out := recipe.validation_count(len(data)):
            self.training, self.validation = data.hold_out(held_out)
            if data.groups is not None and not len(self.validation):
                remedy = f", or pass {spell('validation', 0)}"
                raise too_few_groups(data.groups, "for validation", remedy)
        self.steps = math.ceil(len(self.training) / recipe.batch_size)
        require_applicable(recipe, data.images, run.preprocessing)
        self.warping = Warping.of(run.preprocessing, recipe)
        if recipe.label_smoothing and run.output == "lengths":
            raise InputError(
                f"A CapsNet's margin loss takes no smoothing. Add {spell('label_smoothing', 0)}."
            )
        counts = np.bincount(self.training.known_labels, minlength=len(run.class_names))
        class_weights = recipe.weights_of(run.class_names, counts.tolist())
        self.objective = Objective(run.output, class_weights, recipe.label_smoothing)
        self._frozen = freeze_first(model, recipe.frozen_share)
        self.trainer = make_trainer(model, self.objective, recipe.precision, devices)
        self.loop = FitLoop(model, self.trainer, self._rate_at)
        self.batch_norm = BatchNorm(model)
        self.callbacks = Callbacks(callbacks, self.loop)
        self._score = as_graph(lambda x: model(x, training=False))

    def announce(self, test: ImageSet, sampling: str) -> None:
        """Says what will be trained, and on what. `sampling` words the transforms' choices."""
        run = self.run
        say = self.progress.say
        parameters = self.model.count_params()
        validating = f"Validating on {self.validation.size_in_words}. " if self.validation else ""
        say(f"{validating}Testing on {test.describe_as_test_set(whole=False)}.")
        say(
            f"Training {Path(run.settings.preset).name} ({parameters:,} parameters) on "
            f"{self.training.size_in_words} of {run.data_name}, canvas "
            f"{describe_shape(run.preprocessing.canvas)}, on the {self.devices.description}"
            + (f". {sampling}" if self.recipe.leaves_gaps else "")
        )
        if self.start.is_trained:
            training = sum(math.prod(weight.shape) for weight in self.model.trainable_weights)
            say(
                f"{training:,} of {parameters:,} weights train, at a rate of up to "
                f"{self.recipe.learning_rate:g}, by the recipe {self.recipe.name}."
            )

    def train(
        self,
        checkpoint: Checkpoint,
        test: ImageSet,
        after_save: Callable[[History], None],
        clock: Clock | None = None,
    ) -> None:
        """Trains the epochs that are left, then gives `model` the weights to keep.

        Raises:
            OutOfTimeError: At the last checkpoint that the clock leaves time for.
        """
        history = checkpoint.history
        if history:
            self._restore(checkpoint)
        elif self.start.is_trained:
            if self.start.new_head:
                self._fit_new_head()
            checkpoint.right_at_start = self._right(test, "Testing the start").tolist()
        rule = ByEpochs(
            self.recipe.epochs, self.steps, len(history), lambda: self._planned_epochs(history)
        )
        observer = _EpochObserver(self, history, clock)
        transformer_is_lost = False
        with self.callbacks.training(checkpoint, self.recipe.epochs, self.steps):
            for epoch in self.loop.epochs(self.epoch_batches, rule, observer):
                self._add_to_history(epoch, observer.started, checkpoint)
                self._save(checkpoint)
                after_save(history)
                self.progress.say(_summary(history[-1], self._planned_epochs(history)))
                if not transformer_is_lost:
                    count = min(32, batch_size(self.run.preprocessing.canvas))
                    canvases = self.run.preprocessing(self.training.images[:count])
                    rate = epoch.highest_rate
                    transformer_is_lost = warn_of_lost_transformer(self.model, canvases, rate)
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
        history = checkpoint.history
        right = self._right(test, "Testing")
        outcome = Outcome(
            epochs=len(history),
            kept_epoch=self.callbacks.restored_epoch or self.recipe.kept_epoch(history),
            test_accuracy=float(right.mean()),
            test_images=len(test),
            parameters=self.model.count_params(),
            device=self.devices.description,
            processor=processor("model name"),
            cores=usable_cores(),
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

    def _rate_at(self, position: float) -> float:
        finished, step = divmod(int(position * self.recipe.epochs * self.steps), self.steps)
        return self.recipe.rate_at(finished + 1, step, self.steps)

    def _fit_new_head(self) -> None:
        """A random head would send large, useless gradients into the trained layers."""
        self.batch_norm.refit(self.epoch_batches(0))  # so that it sees what training will show it
        data = self.training.sample(MOST_HEAD_IMAGES)
        head = self.start.new_head
        body = keras.Model(self.model.input, head.input)  # type: ignore[union-attr]
        features_of = as_graph(lambda x: body(x, training=False))
        features = self._outputs(features_of, data, "Fitting a new head")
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

    def _save(self, checkpoint: Checkpoint) -> None:
        checkpoint.state = [variable.numpy() for variable in self.trainer.training_state]
        checkpoint.callback_sets_rate = self.loop.rate.is_taken_over
        with updating(self.run.path, [CHECKPOINT_FILE, HISTORY_FILE]) as staging:
            checkpoint.save(staging / CHECKPOINT_FILE)
            write_history(staging, checkpoint.history)

    def _add_to_history(self, epoch: Epoch, started: float, checkpoint: Checkpoint) -> None:
        """Validates the epoch, shows it to the callbacks, and keeps the best weights."""
        logs = dict(epoch.logs)
        # Refitted statistics are for whoever looks at this epoch. Training goes on with its own.
        with self.batch_norm.restored():
            if self.validation is not None or self.callbacks:
                self._refit_statistics(epoch.number)
            if self.validation is not None:
                logs["val_loss"], logs["val_accuracy"] = self._validate(self.validation)
            logs["learning_rate"] = epoch.highest_rate
            added = self.callbacks.end_epoch(epoch.number, logs)
            history = checkpoint.history
            history.append({"epoch": epoch.number, **logs, "seconds": now() - started, **added})
            if self.recipe.keep == "best" and self.recipe.kept_epoch(history) == epoch.number:
                checkpoint.best_weights = self.model.get_weights()

    def epoch_batches(self, epoch: int) -> Batches:
        """Returns an epoch's shuffled and warped batches, which earlier epochs do not affect."""
        size = self.recipe.batch_size
        (random,) = self._random(epoch).spawn(1)  # so that the order says nothing of the amounts
        order = random.permutation(len(self.training))
        if self.recipe.devices > 1:
            # A short last batch can leave a device with no image, so fill it from the start.
            order = np.resize(order, math.ceil(len(order) / size) * size)
        amounts = self._amounts(self.training, epoch if self.recipe.draw == "epoch" else 1)
        return batches(self.training, self.warping, size, order, take(amounts, order))

    def _amounts(self, data: ImageSet, epoch: int) -> Amounts:
        """Returns each image's transforms in an epoch."""
        max_magnitudes = self.recipe.max_magnitudes(self.run.preprocessing.canvas)
        return sample_together(max_magnitudes, len(data), self._random(epoch))

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng([self.run.settings.seed, epoch])

    def _validate(self, data: ImageSet) -> tuple[float, float]:
        """Returns the plain classification loss and the accuracy."""
        amounts = self._amounts(data, epoch=0)  # the same each time, and those of no epoch
        scores = self._outputs(self._score, data, "Validating", amounts)
        loss = float(Objective(self.run.output)(data.known_labels, scores))
        return loss, float(self.task.is_right(scores, data.known_labels).mean())

    def _right(self, data: ImageSet, title: str) -> NDArray[np.bool_]:
        scores = self._outputs(self._score, data, title)
        return self.task.is_right(scores, data.known_labels)

    def _outputs(
        self,
        forward: Callable[[Tensor], Tensor],
        data: ImageSet,
        title: str,
        amounts: Amounts | None = None,
    ) -> NDArray[np.float32]:
        parts = []
        warping = self.warping if amounts else Warping(self.run.preprocessing)
        size = self.recipe.batch_size // self.recipe.devices
        with self.progress.task(title, len(data)) as advance:
            for canvases, _ in batches(data, warping, size, amounts=amounts):
                parts.append(keras.ops.convert_to_numpy(forward(canvases)).astype(np.float32))
                advance(len(canvases), "")
        return np.concatenate(parts)


class _EpochObserver(Observer):
    """Shows each epoch's progress, watches the clock, and calls the user's callbacks.

    Attributes:
        started: When the latest epoch did.
    """

    def __init__(self, fitting: Fitting, history: History, clock: Clock | None) -> None:
        self.started = now()
        self._clock = clock
        self._first = len(history) + 1
        self._fitting = fitting
        self._history = history

    @contextmanager
    def epoch(self, number: int) -> Iterator[None]:
        fitting = self._fitting
        # Only an epoch of this call tells the pace, since an earlier one may be another machine's.
        if self._clock and number > self._first and self._clock.left < now() - self.started:
            raise OutOfTimeError(f"The run has a checkpoint after epoch {number - 1}.")
        self.started = now()
        fitting.callbacks.begin_epoch(number)
        planned = fitting.recipe.planned_epochs(self._history)
        steps_left = fitting.steps * (planned - number + 1)
        try:
            with fitting.progress.task(f"Epoch {number}/{planned}", steps_left) as self._advance:
                yield
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"A batch of {fitting.recipe.batch_size} does not fit in the device's memory. "
                f"Lower {spell('batch_size')} or {spell('image_size')}."
            ) from error

    def before_step(self, step: int) -> None:
        self._fitting.callbacks.begin_batch(step)

    def after_step(self, step: int, logs: Logs) -> None:
        self._advance(1, f"loss {logs['loss']:.4f}  accuracy {logs['accuracy']:.2%}")
        self._fitting.callbacks.end_batch(step, logs)
        steps = self._fitting.steps
        if self._clock and not self._clock.left and step + 1 < steps:
            raise OutOfTimeError(
                f"Epoch {len(self._history) + 1} was given up after {step + 1:,} of {steps:,} "
                f"steps. If that happens to the first of a call, raise {spell('minutes')}."
            )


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

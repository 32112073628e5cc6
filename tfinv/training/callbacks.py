"""A user's Keras callbacks, which see one `fit` of the run's own model, and may set its rate."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real

import keras
import numpy as np

from tfinv.errors import InputError
from tfinv.training.checkpoint import Checkpoint


class Callbacks:
    """Also applies the recipe's rate, until a callback sets one of its own.

    `trainer` is fitted an epoch at a time, and is no model that a callback could save or score.
    """

    def __init__(
        self,
        callbacks: Sequence[keras.callbacks.Callback],
        model: keras.Model,
        trainer: keras.Model,
    ) -> None:
        self._all = keras.tree.flatten(callbacks or [])
        for callback in self._all:
            if not isinstance(callback, keras.callbacks.Callback):
                raise InputError(f"`callbacks` takes Keras callbacks, not {callback!r}.")
        self._model, self._trainer = model, trainer
        self._scheduled: float | None = None
        self._has_own_rate = False
        self._last_logs: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._all)

    @property
    def ask_to_stop(self) -> bool:
        return bool(getattr(self._model, "stop_training", False))

    @property
    def set_the_rate(self) -> bool:
        """Tells whether a callback has changed the rate, at any time in the run."""
        if self._all and self._scheduled is not None and self._rate != np.float32(self._scheduled):
            self._has_own_rate = True
        return self._has_own_rate

    @property
    def restored_epoch(self) -> int | None:
        """The epoch whose weights Keras' own early stopping has put back, if it has."""
        for callback in reversed(self._all):
            if isinstance(callback, keras.callbacks.EarlyStopping) and callback.best_weights:
                return int(callback.best_epoch) + 1
        return None

    @contextmanager
    def training(self, checkpoint: Checkpoint, epochs: int, steps: int) -> Iterator[None]:
        self._has_own_rate = checkpoint.callback_sets_rate and bool(self._all)
        self._model.stop_training = False
        self._model.optimizer = self._trainer.optimizer  # callbacks look for it there
        for callback in self._all:
            callback.set_model(self._model)
            callback.set_params({"epochs": epochs, "steps": steps, "verbose": 0})
            callback.on_train_begin({})
        yield
        for callback in self._all:
            callback.on_train_end(self._last_logs)
        del self._model.optimizer  # or it would be saved with the model

    def begin_epoch(self, epoch: int, rate: float) -> None:
        self._schedule(rate)
        for callback in self._all:
            callback.on_epoch_begin(epoch - 1, {})

    def begin_batch(self, step: int, rate: float) -> float:
        """Takes the recipe's rate, and returns the one that the step has."""
        self._schedule(rate)
        for callback in self._all:
            callback.on_train_batch_begin(step, {})
        return self._rate if self.set_the_rate else rate

    def end_batch(self, step: int, logs: dict[str, float]) -> None:
        for callback in self._all:
            callback.on_train_batch_end(step, logs)
        self._trainer.stop_training = self.ask_to_stop

    def end_epoch(self, epoch: int, logs: Mapping[str, float]) -> dict[str, float]:
        """Returns the figures that the callbacks added to the logs."""
        self._last_logs = dict(logs)
        for callback in self._all:
            callback.on_epoch_end(epoch - 1, self._last_logs)
        added = {key: value for key, value in self._last_logs.items() if key not in logs}
        added = {key: value for key, value in added.items() if key not in ("epoch", "seconds")}
        return {key: float(value) for key, value in added.items() if isinstance(value, Real)}

    @property
    def _rate(self) -> float:
        return float(self._trainer.optimizer.learning_rate.numpy())

    def _schedule(self, rate: float) -> None:
        if not self.set_the_rate and rate != self._scheduled:
            self._trainer.optimizer.learning_rate = self._scheduled = rate

"""The fit loop: epochs of steps, at a scheduled rate, until a stopping rule is met."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, TypeAlias

import keras
import numpy as np

from tfinv.backend import Tensor
from tfinv.data.feeding.pipeline import Batches
from tfinv.errors import InputError
from tfinv.graph.copying import copy_weights
from tfinv.spelling import spell
from tfinv.training.loop.stopping import StoppingRule
from tfinv.training.loop.trainer import Trainer

Logs: TypeAlias = dict[str, float]


class DivergenceError(InputError):
    """The loss or a weight is no longer finite."""


class Epoch(NamedTuple):
    """One that has just ended. `number` counts from 1, and `logs` has its loss and accuracy."""

    number: int
    logs: Logs
    highest_rate: float


class Observer(ABC):
    """What surrounds the loop's steps, such as a progress bar."""

    @abstractmethod
    def epoch(self, number: int) -> AbstractContextManager[None]:
        """Surrounds an epoch's steps, and the making of its batches."""

    def before_step(self, step: int) -> None:  # noqa: B027
        """`step` counts from 0 in each epoch."""

    @abstractmethod
    def after_step(self, step: int, logs: Logs) -> None:
        """`logs` has the epoch's means so far."""


class LearningRate:
    """Sets an optimiser's rate by a schedule, until a user's callback sets one of its own.

    Args:
        schedule: From a stopping rule's position to the rate.

    Attributes:
        is_watched: Whether to look for a callback's change, which makes each step wait for a GPU.
        is_taken_over: Whether one has been seen, at any time in the run.
    """

    def __init__(self, optimizer: keras.Optimizer, schedule: Callable[[float], float]) -> None:
        self.is_watched = False
        self.is_taken_over = False
        self._optimizer = optimizer
        self._schedule = schedule
        self._scheduled: float | None = None

    def follow(self, position: float) -> None:
        self.watch()
        if not self.is_taken_over and (rate := self._schedule(position)) != self._scheduled:
            self._optimizer.learning_rate = rate
            self._scheduled = rate

    def watch(self) -> None:
        if self.is_watched and self._scheduled is not None:
            self.is_taken_over |= bool(self._actual() != np.float32(self._scheduled))

    def current(self) -> float:
        self.watch()
        return self._actual() if self.is_taken_over or self._scheduled is None else self._scheduled

    def _actual(self) -> float:
        return float(self._optimizer.learning_rate.numpy())


class FitLoop:
    """Trains a model until a stopping rule is met.

    Args:
        model: It has the trained weights after each epoch.
        trainer: What `make_trainer` made of it.
        schedule: From the rule's position to the learning rate.
    """

    def __init__(
        self, model: keras.Model, trainer: Trainer, schedule: Callable[[float], float]
    ) -> None:
        self.model = model
        self.trainer = trainer
        self.rate = LearningRate(trainer.optimizer, schedule)

    def epochs(
        self, batches_of: Callable[[int], Batches], rule: StoppingRule, observer: Observer
    ) -> Iterator[Epoch]:
        """Yields after each epoch, where a caller can validate, save a checkpoint or leave.

        Raises:
            DivergenceError: If the rate is too high.
        """
        while not rule.is_met:
            number = rule.epochs + 1
            self.rate.follow(rule.position)
            with observer.epoch(number):
                logs, highest_rate = self._train_epoch(number, batches_of(number), rule, observer)
            rule.count_epoch()
            yield Epoch(number, logs, highest_rate)

    def _train_epoch(
        self, number: int, batches: Batches, rule: StoppingRule, observer: Observer
    ) -> tuple[Logs, float]:
        rates: list[float] = []

        def before_step(step: int, logs: object) -> None:
            _fetch_state(callback)
            self.rate.follow(rule.position)
            observer.before_step(step)
            rates.append(self.rate.current())

        def after_step(step: int, logs: Logs) -> None:
            _fetch_state(callback)
            _require_finite([logs["loss"]], "the loss", number, max(rates))
            rule.count_step()
            observer.after_step(step, logs)
            self.trainer.stop_training = rule.is_met

        callback = keras.callbacks.LambdaCallback(
            on_train_batch_begin=before_step, on_train_batch_end=after_step
        )
        history = self.trainer.fit(batches, shuffle=False, verbose=0, callbacks=[callback])
        if self.trainer.classifier is not self.model:
            copy_weights(self.trainer.classifier, self.model)
        # The loss does not show the last step, nor a NaN that a ReLU turns into 0.
        _require_finite(self.model.get_weights(), "a weight", number, max(rates))
        logs = history.history  # only a classifier has an accuracy
        return {key: logs[key][0] for key in ("loss", "accuracy") if key in logs}, max(rates)


def _fetch_state(callback: keras.callbacks.Callback) -> None:
    """Within `fit` on JAX, the variables are empty until a callback asks for its model."""
    _ = callback.model


def _require_finite(values: Iterable[Tensor], what: str, epoch: int, rate: float) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise DivergenceError(
            f"Training diverged in epoch {epoch}: {what} is no longer finite. Start again with a "
            f"lower {spell('learning_rate')}, such as {rate / 10:g}."
        )

"""What watches a training at the user's wish: Keras callbacks, and a log for TensorBoard."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, Self

import keras

from tfinv.backend import require_tensorflow
from tfinv.errors import InputError
from tfinv.runs.folder import LOG_FOLDER, LOG_SUFFIX, event_files
from tfinv.runs.recipe import History
from tfinv.spelling import spell
from tfinv.training.checkpoint import Checkpoint
from tfinv.training.loop.fit_loop import FitLoop, Logs


class Callbacks:
    """Shows a user's callbacks the loop's epochs as one `fit`. They may set its rate.

    Args:
        loop: Its trainer is fitted an epoch at a time, and is no model that a callback could save
            or score. So they get its model.
    """

    def __init__(self, callbacks: Sequence[keras.callbacks.Callback], loop: FitLoop) -> None:
        self._all = keras.tree.flatten(callbacks or [])
        for callback in self._all:
            if not isinstance(callback, keras.callbacks.Callback):
                raise InputError(f"{spell('callbacks')} takes Keras callbacks, not {callback!r}.")
        self._loop = loop
        self._model = loop.model
        self._last_logs: Logs = {}

    def __len__(self) -> int:
        return len(self._all)

    @property
    def ask_to_stop(self) -> bool:
        return bool(getattr(self._model, "stop_training", False))

    @property
    def restored_epoch(self) -> int | None:
        """The epoch whose weights Keras' own early stopping has put back, if it has."""
        for callback in reversed(self._all):
            if isinstance(callback, keras.callbacks.EarlyStopping) and callback.best_weights:
                return int(callback.best_epoch) + 1
        return None

    @contextmanager
    def training(self, checkpoint: Checkpoint, epochs: int, steps: int) -> Iterator[None]:
        self._loop.rate.is_watched = bool(self._all)
        self._loop.rate.is_taken_over = checkpoint.callback_sets_rate and bool(self._all)
        self._model.stop_training = False
        self._model.optimizer = self._loop.trainer.optimizer  # callbacks look for it there
        for callback in self._all:
            callback.set_model(self._model)
            callback.set_params({"epochs": epochs, "steps": steps, "verbose": 0})
            callback.on_train_begin({})
        yield
        for callback in self._all:
            callback.on_train_end(self._last_logs)
        del self._model.optimizer  # or it would be saved with the model

    def begin_epoch(self, epoch: int) -> None:
        for callback in self._all:
            callback.on_epoch_begin(epoch - 1, {})

    def begin_batch(self, step: int) -> None:
        for callback in self._all:
            callback.on_train_batch_begin(step, {})

    def end_batch(self, step: int, logs: Logs) -> None:
        for callback in self._all:
            callback.on_train_batch_end(step, logs)

    def end_epoch(self, epoch: int, logs: Mapping[str, float]) -> Logs:
        """Returns the figures that the callbacks added to the logs."""
        self._last_logs = dict(logs)
        for callback in self._all:
            callback.on_epoch_end(epoch - 1, self._last_logs)
        self._loop.rate.watch()
        added = {key: value for key, value in self._last_logs.items() if key not in logs}
        added = {key: value for key, value in added.items() if key not in ("epoch", "seconds")}
        return {key: float(value) for key, value in added.items() if isinstance(value, Real)}


class TensorBoardLog:
    """A run's history as event files. Writing them needs only TensorFlow.

    They hold each epoch once, however often the run was resumed and whenever this was switched on.
    """

    def __init__(self, run_folder: Path, is_on: bool) -> None:
        if is_on or event_files(run_folder):
            require_tensorflow("A log for TensorBoard")
        self._run_folder = run_folder
        self._is_on = is_on
        self._writer: Any = None
        self._written = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer:
            self._writer.close()

    def catch_up(self, history: History) -> None:
        """Writes the epochs that are new. A run that has a log keeps it up, even unasked."""
        if not (self._is_on or event_files(self._run_folder)):
            return

        import tensorflow as tf

        if self._writer is None:
            for file in event_files(self._run_folder):
                file.unlink()
            folder = str(self._run_folder / LOG_FOLDER)
            self._writer = tf.summary.create_file_writer(folder, filename_suffix=LOG_SUFFIX)
        with self._writer.as_default():
            for row in history[self._written :]:
                # `tf.summary.scalar` would need the tensorboard package.
                summary = tf.compat.v1.Summary()
                for name in row.keys() - {"epoch"}:
                    summary.value.add(tag=name, simple_value=row[name])
                tf.summary.experimental.write_raw_pb(summary.SerializeToString(), int(row["epoch"]))
        self._writer.flush()
        self._written = len(history)

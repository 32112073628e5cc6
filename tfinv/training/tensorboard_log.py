"""A run's history as TensorBoard's event files. Writing them needs only TensorFlow."""

from pathlib import Path
from typing import Any, Self

from tfinv.backend import require_tensorflow
from tfinv.runs.folder import LOG_FOLDER, LOG_SUFFIX, event_files
from tfinv.runs.recipe import History


class TensorBoardLog:
    """Holds each epoch once, however often the run was resumed and whenever it was switched on."""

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

"""Keeps TensorFlow's log off the terminal, unless the user has asked for it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from tfinv.import_hooks import around_import


def hide_library_logs() -> None:
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
        logging.disable(logging.ERROR)
        around_import("tensorflow", _without_stderr)


@contextmanager
def _without_stderr() -> Iterator[None]:
    """TensorFlow's libraries write to stderr as they load, before they read the log level."""
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)

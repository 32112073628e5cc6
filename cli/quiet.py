"""Keeps TensorFlow's log off the terminal, unless the user has asked for it."""

import logging
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def hide_library_logs() -> None:
    if "TF_CPP_MIN_LOG_LEVEL" not in os.environ:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
        logging.disable(logging.ERROR)
        sys.meta_path.insert(0, _TensorFlowFinder())


class _TensorFlowFinder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SilentLoader(name, spec.loader.path)
        return spec


class _SilentLoader(SourceFileLoader):
    """TensorFlow's libraries write to stderr as they load, before they read the log level."""

    def exec_module(self, module: ModuleType) -> None:
        stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 2)
        try:
            super().exec_module(module)
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            os.close(nowhere)

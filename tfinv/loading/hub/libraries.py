"""The libraries that a hub's model needs: whether they are there, and keeping them quiet."""

import importlib
import importlib.util
import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from types import ModuleType
from typing import Literal, TypeAlias

from tfinv.backend import prefer_onednn
from tfinv.errors import InputError, first_line

Library: TypeAlias = Literal["timm", "transformers"]


def is_installed(library: Library) -> bool:
    return all(importlib.util.find_spec(name) for name in (library, "torch"))


def install_command(*extras: str) -> str:
    commands = " or ".join(f'`pip install ".[{extra}]"`' for extra in extras)
    return f"In a clone of tfinv, run {commands}."


def import_library(name: str, *extras: str) -> ModuleType:
    """`extras` are those of which any would help."""
    try:
        return _import(name)
    except Exception as error:  # a release that does not suit another may raise anything
        raise InputError(
            f"Cannot import {name} ({first_line(error)}). {install_command(*extras)}"
        ) from error


def why_no_keras_hub() -> str | None:
    """Says, in a clause, why keras-hub cannot be used. Finding that out starts TensorFlow."""
    if importlib.util.find_spec("keras_hub") is None:
        return "keras-hub is not installed"
    prefer_onednn()  # which cannot be asked for afterwards
    try:
        _import("keras_hub")
    except Exception as error:
        return f"keras-hub does not import ({first_line(error)})"
    return None


@contextmanager
def quietly() -> Iterator[None]:
    """What a library prints would break `--json`. What it warns of is checked for instead."""
    was_disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(was_disabled)


def _import(name: str) -> ModuleType:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # it is read on import
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module(name)

"""Measure how image classifiers react to translation, rotation and scale; make them invariant.

Everything is imported on first use, so `import tfinv` does not load TensorFlow.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.errors import InputError, TfinvWarning
from tfinv.import_hooks import around_import

if TYPE_CHECKING:
    from tfinv import layers, measure, models
    from tfinv.api.audit import audit
    from tfinv.api.augment import augment
    from tfinv.api.callback import PTop1Logger
    from tfinv.api.evaluate import evaluate
    from tfinv.api.export import export
    from tfinv.api.fix import fix
    from tfinv.api.gti import gti
    from tfinv.api.inspect import inspect
    from tfinv.api.load import load
    from tfinv.api.train import train
    from tfinv.graph.antialiasing import antialias
    from tfinv.results.results import Results
    from tfinv.studies.running import study

__version__ = "0.2.0"

# In a clone, `cli` and `layers` lie beside this package. Git on Windows makes no links to them.
if not Path(__file__).with_name("layers").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

__all__ = [
    "InputError",
    "PTop1Logger",
    "Results",
    "TfinvWarning",
    "antialias",
    "audit",
    "augment",
    "evaluate",
    "export",
    "fix",
    "gti",
    "inspect",
    "layers",
    "load",
    "measure",
    "models",
    "study",
    "train",
]

_SUBPACKAGES = ("layers", "measure", "models")
_HOMES = {
    "PTop1Logger": "tfinv.api.callback",
    "Results": "tfinv.results.results",
    "antialias": "tfinv.graph.antialiasing",
    "study": "tfinv.studies.running",
}


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"tfinv.{name}")
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, f"tfinv.api.{name}")), name)
    raise AttributeError(f"module 'tfinv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


@contextmanager
def _then_register_layers() -> Iterator[None]:
    """`keras.saving.load_model` finds our layers only once they are imported."""
    yield
    importlib.import_module("tfinv.layers")


if sys.modules.get("keras"):
    importlib.import_module("tfinv.layers")
else:
    around_import("keras", _then_register_layers)

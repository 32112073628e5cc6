"""Measure how image classifiers react to translation, rotation and scale; make them invariant.

Everything is imported on first use, so `import tfinv` does not load TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tfinv.errors import InputError, TfinvWarning

if TYPE_CHECKING:
    from tfinv import layers, measure, models
    from tfinv.api import evaluate, export, gti, inspect, load, train
    from tfinv.models.antialiasing import antialias
    from tfinv.report.results import Results
    from tfinv.studies.running import study

__version__ = "0.1.0"

__all__ = [
    "InputError",
    "Results",
    "TfinvWarning",
    "antialias",
    "evaluate",
    "export",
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
    "Results": "tfinv.report.results",
    "antialias": "tfinv.models.antialiasing",
    "study": "tfinv.studies.running",
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"tfinv.{name}")
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "tfinv.api")), name)
    raise AttributeError(f"module 'tfinv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

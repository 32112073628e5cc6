"""Measures of invariance: NumPy batches in, rows out. They run on any Keras back end."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfinv.measure.gti_set import gti_images
    from tfinv.measure.sweep import shift_sweep

__all__ = ["gti_images", "shift_sweep"]

# Imported on first use, so that commands can check their ranges before Keras loads.
_HOMES = {"gti_images": "gti_set", "shift_sweep": "sweep"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

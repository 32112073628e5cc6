"""The library versions that runs, results and exports record."""

import os
import platform
import sys

import tfinv


def library_versions() -> dict[str, str]:
    """Returns the versions of tfinv, Python and the numerical libraries in use."""
    versions = {"tfinv": tfinv.__version__, "python": platform.python_version()}
    back_end = os.environ.get("KERAS_BACKEND", "tensorflow")
    for name in ("keras", "tensorflow", back_end, "numpy", "torch", "timm", "transformers"):
        if sys.modules.get(name):
            versions[name] = str(sys.modules[name].__version__)
    return versions

"""The library versions that runs, results and exports record."""

import os
import platform
import sys

import tfinv


def library_versions() -> dict[str, str]:
    """Returns the versions of tfinv, Python and the numerical libraries in use."""
    versions = {"tfinv": tfinv.__version__, "python": platform.python_version()}
    for name in ("keras", "tensorflow", os.environ.get("KERAS_BACKEND", "tensorflow"), "numpy"):
        if sys.modules.get(name):
            versions[name] = str(sys.modules[name].__version__)
    return versions

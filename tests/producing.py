"""Runs the matrix's producers: scripts that save files with a real tool, and know no tfinv."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CACHE = Path(os.environ.get("TFINV_MATRIX_CACHE", ROOT / ".matrix"))
PRODUCERS = ROOT / "tests" / "matrix" / "producers"


def opens(producer, form, example, *values, remark=""):
    """Returns a test's parameters, marked as one entry of the manual's table.

    Args:
        producer: The tool and its version, as in "Keras 3.4.1". A test that learns it only as it
            runs says so by `record_property("producer", ...)`.
        form: What was saved, as in "`.h5` file".
        example: Which model or data set, as in "MobileNetV2".
        remark: What a user must do or know, if anything.
    """
    mark = pytest.mark.opens(producer=producer, form=form, example=example, remark=remark)
    return pytest.param(*values, marks=mark, id=f"{producer}-{form}-{example}")


def produced(script, *arguments, requirements=()):
    """Returns the folder that a producer wrote into. It is kept until the producer changes.

    The script gets the folder and then `arguments`. It runs with exactly `requirements` installed
    or, with none, beside tfinv.
    """
    source = PRODUCERS / script
    folder = CACHE / "files" / _name(source.stem, source.read_text(), arguments, requirements)
    if not (folder / ".done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        python = _python_with(requirements) if requirements else sys.executable
        subprocess.run([python, source, folder, *arguments], check=True)
        (folder / ".done").touch()
    return folder


def _python_with(requirements):
    folder = CACHE / "environments" / _name("python", requirements)
    python = folder / "bin" / "python"
    if not (folder / ".done").exists():
        uv = [ROOT / ".venv" / "bin" / "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *requirements], check=True)
        (folder / ".done").touch()
    return python


def _name(stem, *parts):
    return f"{stem}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"

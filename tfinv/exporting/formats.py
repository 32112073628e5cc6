"""The formats of an export, and what each needs. Checking them needs no TensorFlow."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

from tfinv.errors import InputError, unknown
from tfinv.spelling import spell

SAVED_MODEL = "saved_model"


@dataclass(frozen=True)
class FileFormat:
    suffix: str
    modules: tuple[str, ...]


FILE_FORMATS = {
    "onnx": FileFormat(".onnx", ("tf2onnx", "onnxruntime")),
    "litert": FileFormat(".tflite", ("ai_edge_litert",)),
}


def format_of_file(path: Path) -> str | None:
    return next((name for name, kind in FILE_FORMATS.items() if kind.suffix == path.suffix), None)


def checked_format(name: str | None, out: Path) -> str:
    """Returns the format that is asked for, by name or by the suffix of `out`."""
    by_suffix = format_of_file(out)
    name = name or by_suffix or SAVED_MODEL
    if name != SAVED_MODEL and name not in FILE_FORMATS:
        raise unknown(spell("format"), name, (SAVED_MODEL, *FILE_FORMATS))
    if by_suffix not in (None, name):
        raise InputError(f"{out} is named like a file of {by_suffix}, not of {name}. Change one.")
    for module in FILE_FORMATS[name].modules if name in FILE_FORMATS else ():
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"The format {name} needs {module}. Install tfinv with its `{name}` extra."
            )
    return name

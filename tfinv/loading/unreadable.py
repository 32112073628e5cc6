"""Files that people give as a model and that tfinv does not read: what each is, and what to do."""

import zipfile
from pathlib import Path

from tfinv.spelling import spell

_FROM_PYTORCH = "Export the model to ONNX, or pass its PyTorch module to tfinv in Python."
_FROM_WEIGHTS = "Load them into the model in Python, and pass that model to tfinv."
_PYTORCH = f"is a PyTorch file or another pickle, and reading one can run code. {_FROM_PYTORCH}"
_CORE_ML = "is a Core ML model. Give the model that it was converted from."

_BY_START = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Run `git lfs pull`.",
    b"<!doctype html": "is a web page, not the model. Download the raw file.",
    b"<html": "is a web page, not the model. Download the raw file.",
    b"\x1f\x8b": "is a compressed archive. Unpack it, and give the model in it.",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), _PYTORCH),
}
_BY_ENDING = {
    "saved_model.pb": "is one part of a SavedModel. Give the folder that holds it.",
    ".pb": "is a bare TensorFlow graph, with no word on its input and output. Convert it to ONNX.",
    "model.json": "belongs to a TensorFlow.js model. Export the model for Keras or LiteRT.",
    ".safetensors": f"holds only weights. If a config.json lies beside it, give the folder. "
    f"Otherwise: {_FROM_WEIGHTS}",
    ".index": f"belongs to a checkpoint, which holds only weights. {_FROM_WEIGHTS}",
    ".mlmodel": _CORE_ML,
    ".mlpackage": _CORE_ML,
}
_LONGEST_START = max(map(len, _BY_START))


def why_unreadable(path: Path) -> str | None:
    """Returns the rest of a sentence that starts with the path, if it is of a known kind."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(_LONGEST_START).lower()
        if zipfile.is_zipfile(path):
            return _archive(path)
        if reasons := [reason for known, reason in _BY_START.items() if start.startswith(known)]:
            return reasons[0]
    reasons = [reason for ending, reason in _BY_ENDING.items() if path.name.endswith(ending)]
    return reasons[0] if reasons and path.exists() else None


def _archive(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return None
    if any(name.endswith("data.pkl") for name in names):
        return _PYTORCH
    if all(name.endswith(".npy") for name in names):
        return f"holds NumPy arrays, not a model. If they are images, give them as {spell('data')}."
    return "is a zip archive. Unpack it, and give the model in it."

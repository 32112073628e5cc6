"""SavedModels, ONNX files and LiteRT files as classifiers."""

import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import never_alone
from tfinv.errors import InputError
from tfinv.files import damaged
from tfinv.runs.card import Card

if TYPE_CHECKING:
    from tfinv.classifiers.classifier import Classifier

DEFAULT_SIGNATURE = "serving_default"
CANVAS_SIGNATURE = "serve_canvas"

Forward: TypeAlias = Callable[[NDArray[Any]], dict[str, Any]]

_ONNX_TYPES = {"tensor(float16)": "float16", "tensor(double)": "float64", "tensor(uint8)": "uint8"}


@dataclass(frozen=True)
class Runtime:
    """An opened model: a function from a batch to its named outputs, and one image's shape."""

    run: Forward
    shape: Sequence[int | None]

    def as_classifier(self, name: str, card: Card) -> "Classifier":
        from tfinv.classifiers.classifier import Classifier

        is_ours = card.preprocessing is not None
        forward = (lambda batch: self.run(batch)["scores"]) if is_ours else self.run
        return Classifier(name, forward, card, None, self.shape)


def open_saved_model(path: Path) -> Runtime:
    """Uses an export's canvas signature, since transforms act on the canvas; else the default."""
    import tensorflow as tf

    try:
        loaded = tf.saved_model.load(str(path))
    except Exception as error:  # protobuf, the checkpoint reader and the loader each have their own
        raise damaged(path, error) from error
    preferred = (CANVAS_SIGNATURE, DEFAULT_SIGNATURE, *sorted(loaded.signatures))
    key = next((key for key in preferred if key in loaded.signatures), None)
    if key is None:
        raise InputError(f"{path} has no signature. Export it again with one.")
    specs = loaded.signatures[key].structured_input_signature[1]
    shapes: dict[str, Sequence[Any]] = {
        key: spec.shape.as_list() if spec.shape.rank else [] for key, spec in specs.items()
    }
    input_name, shape = _image_input(path, shapes)

    def run(batch: NDArray[Any]) -> dict[str, Any]:
        # Going through `loaded` keeps it, and so the variables, alive.
        outputs = loaded.signatures[key](**{input_name: tf.constant(batch)})
        return {output: outputs[output].numpy() for output in sorted(outputs)}

    forward = _for_any_batch(run, shape[0], specs[input_name].dtype.name)
    return Runtime(forward if shape[0] else never_alone(forward), shape[1:])


def open_onnx(path: Path) -> Runtime:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it calls out by default
    onnxruntime = _extra_module("onnxruntime", "onnx", path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise damaged(path, error) from error
    input_name, shape = _image_input(path, {item.name: item.shape for item in session.get_inputs()})
    output_names = [item.name for item in session.get_outputs()]

    def run(batch: NDArray[Any]) -> dict[str, Any]:
        return dict(zip(output_names, session.run(None, {input_name: batch}), strict=True))

    dtype = _ONNX_TYPES.get(session.get_inputs()[0].type, "float32")
    return Runtime(_for_any_batch(run, shape[0], dtype), shape[1:])


def open_litert(path: Path) -> Runtime:
    litert = _extra_module("ai_edge_litert.interpreter", "litert", path)
    try:
        interpreter = litert.Interpreter(model_content=path.read_bytes())
        runner = interpreter.get_signature_runner()
    except (OSError, ValueError, RuntimeError) as error:
        raise damaged(path, error) from error
    inputs = runner.get_input_details()
    shapes = {name: item["shape_signature"].tolist() for name, item in inputs.items()}
    input_name, shape = _image_input(path, shapes)
    dtype = np.dtype(inputs[input_name]["dtype"]).name
    run = _for_any_batch(lambda batch: runner(**{input_name: batch}), shape[0], dtype)
    return Runtime(run, shape[1:])


def _extra_module(name: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{path} needs {name}. Install tfinv with its `{extra}` extra.") from error


def _image_input(path: Path, shapes: dict[str, Sequence[Any]]) -> tuple[str, list[int | None]]:
    """Returns the name and shape of the one input, with None for each open size."""
    if [len(shape) for shape in shapes.values()] != [4]:
        listed = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise InputError(
            f"{path} must take one batch of images with four axes, but takes {listed or 'none'}. "
            "Export it in that form, or wrap it in a Python function."
        )
    ((name, shape),) = shapes.items()
    return name, [side if isinstance(side, int) and side > 0 else None for side in shape]


def _for_any_batch(run: Forward, fixed_size: int | None, dtype: str) -> Forward:
    """Adapts a graph that takes another type, or that was exported for one batch size."""

    def forward(batch: NDArray[Any]) -> dict[str, Any]:
        batch = (batch.round() if "int" in dtype else batch).astype(dtype, copy=False)
        if fixed_size is None:
            return run(batch)
        filled = batch[np.arange(len(batch) + -len(batch) % fixed_size) % len(batch)]
        parts = [run(part) for part in np.split(filled, len(filled) // fixed_size)]
        return {
            key: np.concatenate([part[key] for part in parts])[: len(batch)] for key in parts[0]
        }

    return forward

"""SavedModels, ONNX files and LiteRT files as classifiers."""

import importlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import never_alone
from tfinv.errors import InputError, first_line
from tfinv.files import damaged
from tfinv.loading.litert_graphs import graphs_of, quantisation_of
from tfinv.loading.quantisation import Quantisation
from tfinv.runs.card import Card

if TYPE_CHECKING:
    from tfinv.loading.model import Model

DEFAULT_SIGNATURE = "serving_default"
CANVAS_SIGNATURE = "serve_canvas"

Forward: TypeAlias = Callable[[NDArray[Any]], dict[str, Any]]
_Shapes: TypeAlias = Mapping[str, Sequence[Any]]

_ONNX_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
# Its errors open with the file's name and with the C++ function that raised them.
_ONNX_PREAMBLE = re.compile(r"^.*? failed:(\S+:\d+ .*?\) )?")
_IMAGE_AXES = (3, 4)  # grey images may lack the channel axis


@dataclass(frozen=True)
class Runtime:
    """An opened model.

    Attributes:
        run: From a batch of real values to the named outputs.
        shape: That of one image.
        input: The type that the graph takes, into which `run` converts.
    """

    run: Forward
    shape: Sequence[int | None]
    input: Quantisation

    def as_model(self, name: str, card: Card) -> "Model":
        from tfinv.loading.model import Model

        is_ours = card.preprocessing is not None
        forward = (lambda batch: self.run(batch)["scores"]) if is_ours else self.run
        return Model(name, forward, card, None, self.shape, quantisation=self.input)


def open_saved_model(path: Path) -> Runtime:
    """Uses an export's canvas signature, since transforms act on the canvas; else the default."""
    import tensorflow as tf

    from tfinv.loading.saved_models import load_saved_model

    try:
        loaded = load_saved_model(path)
    except Exception as error:  # protobuf, the checkpoint reader and the loader each have their own
        if "Op type not registered" in str(error):
            raise _cannot_run("This TensorFlow", path, error) from error
        if "MetaGraphDef associated with tags" in str(error):
            raise InputError(f"{path} has no graph tagged serve. Export it with one.") from error
        raise damaged(path, error) from error
    if not loaded.signatures:
        raise InputError(f"{path} has no signature. Export it again with one.")
    inputs = {
        key: loaded.signatures[key].structured_input_signature[1]
        for key in _by_preference(loaded.signatures)
    }
    shapes: dict[str, _Shapes] = {
        key: {name: spec.shape.as_list() if spec.shape.rank else [] for name, spec in specs.items()}
        for key, specs in inputs.items()
    }
    key = _first_with_images(shapes)
    input_name, shape = _image_input(path, shapes[key])

    def run(batch: NDArray[Any]) -> dict[str, Any]:
        # Going through `loaded` keeps it, and so the variables, alive.
        outputs = loaded.signatures[key](**{input_name: tf.constant(batch)})
        return {output: outputs[output].numpy() for output in sorted(outputs)}

    kind = Quantisation(np.dtype(inputs[key][input_name].dtype.as_numpy_dtype))
    forward = _for_any_batch(run, shape[0], kind)
    return Runtime(forward if shape[0] else never_alone(forward), shape[1:], kind)


def open_onnx(path: Path) -> Runtime:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it calls out by default
    onnxruntime = _extra_module("onnxruntime", "onnx", path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        if "INVALID_PROTOBUF" in str(error):
            raise damaged(path, error) from error
        reason = _ONNX_PREAMBLE.sub("", str(error))
        if "external" in reason.lower():
            raise InputError(
                f"{path} keeps its weights in another file, which cannot be read "
                f"({first_line(reason)}). Put that file beside it."
            ) from error
        raise _cannot_run("onnxruntime", path, reason) from error
    input_name, shape = _image_input(path, {item.name: item.shape for item in session.get_inputs()})
    output_names = [item.name for item in session.get_outputs()]

    def run(batch: NDArray[Any]) -> dict[str, Any]:
        return dict(zip(output_names, session.run(None, {input_name: batch}), strict=True))

    declared = session.get_inputs()[0].type
    kind = Quantisation(np.dtype(_ONNX_TYPES.get(declared, declared[len("tensor(") : -1])))
    return Runtime(_for_any_batch(run, shape[0], kind), shape[1:], kind)


def open_litert(path: Path) -> Runtime:
    litert = _extra_module("ai_edge_litert.interpreter", "litert", path)
    try:
        interpreter = litert.Interpreter(model_content=path.read_bytes())
    except (OSError, ValueError, RuntimeError) as error:
        if "builtin opcode" in str(error) or "builtin_code out of range" in str(error):
            raise _cannot_run("LiteRT", path, error) from error
        raise damaged(path, error) from error
    try:
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:  # such as an accelerator's own operation
        raise _cannot_run("LiteRT", path, error) from error
    graphs = graphs_of(interpreter, _by_preference(interpreter.get_signature_list()))
    shapes = {
        key: {name: tensor["shape_signature"].tolist() for name, tensor in graph.inputs.items()}
        for key, graph in graphs.items()
    }
    key = _first_with_images(shapes)
    graph, (input_name, shape) = graphs[key], _image_input(path, shapes[key])

    def run(batch: NDArray[Any]) -> dict[str, Any]:
        levels = graph.run({input_name: batch})
        return {name: quantisation_of(graph.outputs[name]).values(levels[name]) for name in levels}

    kind = quantisation_of(graph.inputs[input_name])
    return Runtime(_for_any_batch(run, shape[0], kind), shape[1:], kind)


def _by_preference(signatures: Iterable[str]) -> list[str]:
    return sorted(
        signatures, key=lambda key: (key != CANVAS_SIGNATURE, key != DEFAULT_SIGNATURE, key)
    )


def _cannot_run(runtime: str, path: Path, error: BaseException | str) -> InputError:
    return InputError(
        f"{runtime} cannot run {path} ({first_line(error)}). Upgrade it, or export the model with "
        "standard operations only."
    )


def _extra_module(name: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{path} needs {name}. Install tfinv with its `{extra}` extra.") from error


def _takes_images(shapes: _Shapes) -> bool:
    return len(shapes) == 1 and all(len(shape) in _IMAGE_AXES for shape in shapes.values())


def _first_with_images(signatures: Mapping[str, _Shapes]) -> str:
    """Returns the first of all if none takes images, so that its inputs can be reported."""
    return min(signatures, key=lambda key: not _takes_images(signatures[key]))


def _image_input(path: Path, shapes: _Shapes) -> tuple[str, list[int | None]]:
    """Returns the name and shape of the one input, with None for each open size."""
    if not _takes_images(shapes):
        listed = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise InputError(
            f"{path} must take one batch of images (batch, height, width, channels), but takes "
            f"{listed or 'none'}. Export it in that form, or wrap it in a Python function."
        )
    ((name, shape),) = shapes.items()
    return name, [side if isinstance(side, int) and side > 0 else None for side in shape]


def _for_any_batch(run: Forward, fixed_size: int | None, kind: Quantisation) -> Forward:
    """Adapts a graph that takes another type, or that was exported for one batch size."""

    def forward(batch: NDArray[Any]) -> dict[str, Any]:
        batch = kind.levels(batch)
        if fixed_size is None:
            return run(batch)
        filled = batch[np.arange(len(batch) + -len(batch) % fixed_size) % len(batch)]
        parts = [run(part) for part in np.split(filled, len(filled) // fixed_size)]
        return {key: joined([part[key] for part in parts], len(batch)) for key in parts[0]}

    def joined(parts: Sequence[Any], count: int) -> NDArray[Any]:
        if np.shape(parts[0])[:1] == (fixed_size,):
            return np.concatenate(parts)[:count]
        # The graph has dropped the batch axis. That is plain for one image, and refused for more.
        return np.stack(parts) if fixed_size == 1 else np.asarray(parts[0])

    return forward

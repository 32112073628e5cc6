"""ONNX files, run by onnxruntime."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError, first_line
from tfinv.files import damaged
from tfinv.loading.adapters.adapter import first_bytes
from tfinv.loading.adapters.stored_graph import (
    Arrays,
    GraphAdapter,
    TensorType,
    cannot_run,
    import_runtime,
)

_FLOAT_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
# Its errors open with the file's name and with the C++ function that raised them.
_PREAMBLE = re.compile(r"^.*? failed:(\S+:\d+ .*?\) )?")


class OnnxAdapter(GraphAdapter):
    words = "an .onnx file"
    suffixes = (".onnx",)
    runtime = "onnxruntime"

    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        inputs = self._session.get_inputs()
        super().__init__(path, {item.name: item.shape for item in inputs})
        self.output_names = [item.name for item in self._session.get_outputs()]
        declared = inputs[0].type
        dtype = _FLOAT_TYPES.get(declared, declared[len("tensor(") : -1])
        self.input_type = TensorType(np.dtype(dtype))
        self.graph_format = "onnx" if dtype == "float32" else None

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        # A protobuf that opens with ONNX's IR version, 3 or more, and then another of its fields.
        return bool(re.match(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]", first_bytes(path)))

    def run(self, batch: NDArray[Any]) -> Arrays:
        outputs = self._session.run(None, {self.input_name: batch})
        return dict(zip(self.output_names, outputs, strict=True))

    def graph(self, shape: tuple[int | None, ...]) -> Path:
        return Path(self.source)


def open_session(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it calls out by default
    onnxruntime = import_runtime("onnxruntime", "onnx", path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        if "INVALID_PROTOBUF" in str(error):
            raise damaged(path, error) from error
        reason = _PREAMBLE.sub("", str(error))
        if "external" in reason.lower():
            raise InputError(
                f"{path} keeps its weights in another file, which cannot be read "
                f"({first_line(reason)}). Put that file beside it."
            ) from error
        raise cannot_run("onnxruntime", path, reason) from error

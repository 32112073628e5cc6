"""ONNX files, run by onnxruntime."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError, first_line
from tfinv.files import damaged
from tfinv.loading.adapters.adapter import Adapter, first_bytes, why_missing, why_not_traced
from tfinv.loading.adapters.onnx_graph import (
    ends_in_sigmoid,
    first_convolution,
    first_sides_of_reshapes,
    read_graph,
)
from tfinv.loading.adapters.stored_graph import (
    Arrays,
    GraphAdapter,
    TensorType,
    cannot_run,
    import_runtime,
    known_sides,
    metadata_or_none,
)
from tfinv.loading.metadata.metadata import Metadata
from tfinv.loading.metadata.onnx_file import read_onnx_metadata
from tfinv.spelling import is_utf8
from tfinv.tasks.task import Head

if TYPE_CHECKING:
    from tfinv.loading.drop_in.interface import DropIn, Saved

_FLOAT_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_LARGEST_TRACED_BATCH = 64
_PIXEL_MASK = "pixel_mask"  # by which a DETR ignores the padding of a batch. Canvases have none
# With it, onnxruntime 1.32 ends in a segmentation fault on some convolutions in float16.
_CRASHING = ["FuseFp16InitializerToFp32NodeTransformer"]
# Its errors open with the file's name and with the C++ function that raised them.
_PREAMBLE = re.compile(r"^.*? failed:(\S+:\d+ .*?\) )?")


class OnnxAdapter(GraphAdapter):
    words = "an .onnx file"
    suffixes = (".onnx",)
    runtime = "onnxruntime"
    why_unsavable: str | None = None

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        """`content` is run in place of the file's."""
        self._session = open_session(path, content)
        inputs = self._session.get_inputs()
        self._pixel_mask = next((item for item in inputs if item.name == _PIXEL_MASK), None)
        inputs = [item for item in inputs if item is not self._pixel_mask]
        super().__init__(path, {item.name: item.shape for item in inputs})
        if len(shape := inputs[0].shape) == 4 and not {shape[1], shape[3]} & {1, 3}:
            self._find_channels(shape)
        outputs = self._session.get_outputs()
        # A ZipMap holds the scores, and the output beside it only the name of the best.
        maps = [item for item in outputs if item.type.startswith("seq(map(")]
        self._gives_maps = bool(maps)
        self.output_names = [item.name for item in maps or outputs]
        self.input_type = TensorType(_type_of(inputs[0]))
        is_plain = self.takes_float_images and not maps and not self._pixel_mask
        self.graph_format = "onnx" if is_plain else None
        if self._pixel_mask:
            self.why_unsavable = f"it also takes a {_PIXEL_MASK}"
        if maps:
            self.why_unsavable = "its scores leave it through a ZipMap"

    def _find_channels(self, shape: Sequence[Any]) -> None:
        """If no axis has 1 or 3, the first convolution or an axis' name tells where they are."""
        named = next((axis for axis in (1, 3) if "chan" in str(shape[axis]).lower()), 3)
        found = first_convolution(read_graph(self.source).graph, self.input_name)
        axis, channels = found or (named, None)
        sides = known_sides(shape)
        height, width = sides[2:] if axis == 1 else sides[1:3]
        self.layout = "channels_first" if axis == 1 else "channels_last"
        self.input_shape = (height, width, sides[axis] or channels)

    @classmethod
    def read_metadata(cls, path: Path) -> Metadata:
        return metadata_or_none(lambda file: read_onnx_metadata(read_graph(file), path), path)

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        # A protobuf that opens with ONNX's IR version, 3 or more, and then another of its fields.
        return bool(re.match(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]", first_bytes(path)))

    def run(self, batch: NDArray[Any]) -> Arrays:
        inputs = {self.input_name: batch}
        if mask := self._pixel_mask:
            sides = zip(known_sides(mask.shape), (len(batch), *batch.shape[2:]), strict=True)
            inputs[mask.name] = np.ones([fixed or own for fixed, own in sides], _type_of(mask))
        outputs = self._session.run(self.output_names, inputs)
        if self._gives_maps:
            outputs = [
                np.array([[row[k] for k in sorted(row)] for row in each]) for each in outputs
            ]
        return dict(zip(self.output_names, outputs, strict=True))

    @property
    def head(self) -> Head:
        return Head("sigmoid" if self._ends_in_sigmoid else None)

    @functools.cached_property
    def _ends_in_sigmoid(self) -> bool:
        return ends_in_sigmoid(read_graph(self.source).graph)

    def traced_batches(self) -> Iterable[int]:
        yield 1
        sides = first_sides_of_reshapes(read_graph(self.source).graph)
        yield from sorted(side for side in sides if 1 < side <= _LARGEST_TRACED_BATCH)

    def graph(self, shape: tuple[int | None, ...]) -> Path:
        return Path(self.source)

    def at_any_size(self) -> Adapter:
        import onnx

        relaxed = onnx.load(self.source)
        (images,) = (each for each in relaxed.graph.input if each.name == self.input_name)
        first = 2 if self.layout == "channels_first" else 1
        for side in images.type.tensor_type.shape.dim[first : first + 2]:
            side.Clear()
        del relaxed.graph.value_info[:]
        return OnnxAdapter(self.source, relaxed.SerializeToString())

    def why_no_wrappers(self, drop_in: "DropIn") -> str | None:
        if reason := why_missing("onnx", "onnx", "tf2onnx") or why_not_traced():
            return reason

        from tfinv.loading.drop_in.onnx_file import read_original

        try:
            read_original(self.source)
        except InputError as error:
            return str(error)
        return None

    def save(self, drop_in: "DropIn", folder: Path) -> "Saved":
        from tfinv.loading.drop_in.onnx_file import save

        return save(drop_in, folder)


def _type_of(tensor: Any) -> np.dtype[Any]:
    return np.dtype(_FLOAT_TYPES.get(tensor.type, tensor.type[len("tensor(") : -1]))


def open_session(path: Path, content: bytes | None = None) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it calls out by default
    onnxruntime = import_runtime("onnxruntime", "onnx", path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    content = content or (None if is_utf8(path) else path.read_bytes())
    try:
        return onnxruntime.InferenceSession(
            content or path, options, ["CPUExecutionProvider"], disabled_optimizers=_CRASHING
        )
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

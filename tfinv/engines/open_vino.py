"""OpenVINO, on the processor: in float32, with tiled convolutions, and in bfloat16."""

import functools
import importlib
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.engines.engine import Engine, Forward, Precision, Variant
from tfinv.loading.adapters.adapter import Batch

_TELEMETRY = "openvino_telemetry"
_TYPES = {"float32": "f32", "mixed_bfloat16": "bf16"}
_VALUES_A_REQUEST = 2**14  # fewer would spend their time in Python, and more on padding
# These jump, though their results are floats. So does whatever gives an index or a truth value.
_STEPS = ("Floor", "Ceiling", "Round", "Sign", "Mod", "FloorMod", "FakeQuantize")


class OpenVino(Engine):
    name = "openvino"
    packages = ("openvino",)
    formats = ("tensorflow", "onnx", "pytorch")

    def variants(self) -> Iterator[Variant]:
        yield Variant(lambda: self._float32, 8 if self._is_pytorch else 2, speedup=1.6)
        if self._has_tiles:
            yield Variant(self._tiled, seconds=3, speedup=1.25)
        if has_bfloat16() and is_continuous(self._graph):
            yield Variant(self._bfloat16, seconds=0.5, speedup=3, precision="mixed_bfloat16")

    @property
    def _is_pytorch(self) -> bool:
        return self.adapter.graph_format == "pytorch"

    @property
    def _has_tiles(self) -> bool:
        if (network := self.adapter.keras_model) is None or len(self.probe.batch) < 4:
            return False

        from tfinv.graph.winograd import has_tiles

        return has_tiles(network)

    @functools.cached_property
    def _graph(self) -> Any:
        """Takes one image a request, or a few small ones: their maps then stay in the cache."""
        batch = self.probe.batch
        size = min(math.ceil(_VALUES_A_REQUEST / batch[0].size), len(batch))
        return self._converted(self.adapter.fixed_batch or size)

    @functools.cached_property
    def _float32(self) -> Forward:
        return self._any_batch(self._graph, "float32")

    def _bfloat16(self) -> Forward:
        return self._any_batch(self._graph, "mixed_bfloat16")

    def _tiled(self) -> Forward:
        """A tiled kernel is four times as large, so it pays only on several images at once."""
        from tfinv.graph.winograd import tiled_convolutions

        with tiled_convolutions(self.adapter.keras_model):
            graph = self._converted(len(self.probe.batch) // 2)
        return _with_rest(_Compiled(graph, "float32", requests=2), self._float32)

    def _any_batch(self, graph: Any, precision: Precision) -> Forward:
        """Each core takes a request of its own. What is left over gets all cores together."""
        alone = _Compiled(graph, precision, requests=1)
        if (requests := len(self.probe.batch) // alone.images_at_once) < 2:
            return alone
        return _with_rest(_Compiled(graph, precision, requests), alone)

    def _converted(self, images: int) -> Any:
        """Returns the graph of the measured output alone, for this many images."""
        batch = self.probe.batch
        shape = (images, *batch.shape[1:])
        graph = _read(self.adapter.graph(shape), self.adapter.graph_format)
        graph.reshape(list(shape))
        if len(graph.results) == 1:  # the caller checks that one
            return graph
        compiled = _compile(graph, "float32", requests=1)
        outputs = compiled(np.resize(batch, shape)).to_tuple()
        rows = [each.reshape(images, -1) if not each.size % images else each for each in outputs]
        place = self.probe.place_among([each[: len(batch)] if each.ndim else each for each in rows])
        return _import().Model([graph.results[place]], graph.get_parameters())


class _Compiled:
    """Runs a graph of a fixed batch size on any batch, with up to `requests` side by side."""

    def __init__(self, graph: Any, precision: Precision, requests: int) -> None:
        compiled = _compile(graph, precision, requests)
        count = min(compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"), requests)
        self._requests = [compiled.create_infer_request() for _ in range(count)]
        self._size = int(graph.input().shape[0])
        self.images_at_once: int = self._size * count

    def __call__(self, batch: Batch) -> NDArray[Any]:
        count = len(batch)
        if spare := -count % self._size:
            batch = np.concatenate([batch, batch[-1:].repeat(spare, axis=0)])
        parts = np.split(batch, len(batch) // self._size)
        outputs = []
        running: list[Any] = []
        try:
            for number, part in enumerate(parts):
                request = self._requests[number % len(self._requests)]
                if len(running) == len(self._requests):
                    outputs.append(_awaited(running.pop(0)))
                request.start_async(part)
                running.append(request)
        finally:  # after Ctrl-C too, so that none is left busy
            outputs += map(_awaited, running)
        return np.concatenate(outputs, axis=None).reshape(len(batch), -1)[:count]


def has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def is_continuous(graph: Any) -> bool:
    """Tells whether no operation chooses by the pixels, as among views or phases.

    Rounding could change such a choice, and so the prediction, however wide its margin is.
    """
    follows_pixels: set[str] = set()
    for node in graph.get_ordered_ops():
        kind = node.get_type_name()
        sources = {value.get_node().get_name() for value in node.input_values()}
        if kind == "Parameter" or (kind != "ShapeOf" and sources & follows_pixels):
            follows_pixels.add(node.get_name())
            used = [output for output in node.outputs() if output.get_target_inputs()]
            is_discrete = any(not output.get_element_type().is_real() for output in used)
            if is_discrete or kind in (*_STEPS, "If", "Loop", "TensorIterator"):
                return False
    return True


def _with_rest(main: _Compiled, rest: Forward) -> Forward:
    """Gives `main` as many images as keep all its requests busy."""

    def run(batch: Batch) -> NDArray[Any]:
        cut = len(batch) - len(batch) % main.images_at_once
        ways: Sequence[tuple[Forward, Batch]] = ((main, batch[:cut]), (rest, batch[cut:]))
        return np.concatenate([np.asarray(way(part)) for way, part in ways if len(part)])

    return run


def _awaited(request: Any) -> NDArray[Any]:
    request.wait()
    return np.array(request.get_output_tensor().data)


def _compile(graph: Any, precision: Precision, requests: int) -> Any:
    settings = {
        "INFERENCE_PRECISION_HINT": _TYPES[precision],  # or it may round by itself
        "PERFORMANCE_HINT": "THROUGHPUT" if requests > 1 else "LATENCY",
        "PERFORMANCE_HINT_NUM_REQUESTS": requests,
        "ENABLE_CPU_PINNING": False,  # two processes would pick the same cores
    }
    return _core().compile_model(graph, "CPU", settings)


def _read(source: Any, graph_format: str | None) -> Any:
    """`convert_model` would send usage data, if the user's program has imported OpenVINO first."""
    core = _core()
    if graph_format == "onnx":
        return core.read_model(source)
    if graph_format == "pytorch":
        decoders = importlib.import_module("openvino.frontend.pytorch.fx_decoder")
        decoder = decoders.TorchFXPythonDecoder.from_exported_program(source)
    else:
        decoders = importlib.import_module("openvino.frontend.tensorflow.graph_iterator")
        graph = source.get_concrete_function().graph
        decoder = decoders.GraphIteratorTFGraph(graph, share_weights=False)
    manager = _import().frontend.FrontEndManager()
    frontend = manager.load_by_framework("pytorch" if graph_format == "pytorch" else "tf")
    return frontend.convert(frontend.load(decoder))


@functools.cache
def _core() -> Any:
    return _import().Core()


def _import() -> Any:
    """Importing it sends a usage event, unless its telemetry package cannot be imported."""
    if module := sys.modules.get("openvino"):
        return module
    telemetry = sys.modules.get(_TELEMETRY)
    sys.modules[_TELEMETRY] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        del sys.modules[_TELEMETRY]
        if telemetry:
            sys.modules[_TELEMETRY] = telemetry

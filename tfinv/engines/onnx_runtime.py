"""onnxruntime, for a TensorFlow graph. Converting one takes long, so only a long run repays it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfinv.engines.engine import Engine, Forward, Variant
from tfinv.loading.adapters.onnx_file import open_session


class OnnxRuntime(Engine):
    name = "onnxruntime"
    packages = ("onnxruntime", "tf2onnx")
    formats = ("tensorflow",)

    def variants(self) -> Iterator[Variant]:
        yield Variant(self._converted, seconds=30, speedup=1.4)

    def _converted(self) -> Forward:
        from tfinv.graph.converters import write_file

        function = self.adapter.graph((None, *self.probe.batch.shape[1:]))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            write_file(function, self.probe.model.name, "onnx", path)
            session = open_session(path)
        fed = session.get_inputs()[0].name
        place = self.probe.place_among(session.run(None, {fed: self.probe.batch}))
        wanted = [session.get_outputs()[place].name]
        return lambda batch: session.run(wanted, {fed: batch})[0]

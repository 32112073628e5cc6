"""PyTorch modules. PyTorch is imported only by whoever made one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from tfinv.backend import Tensor
from tfinv.loading.adapters.adapter import Adapter, Batch, Reached, range_of


class PyTorchAdapter(Adapter):
    layout = "channels_first"
    graph_format = "pytorch"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._torch = sys.modules["torch"]
        convolutions = (
            part for part in module.modules() if isinstance(part, self._torch.nn.Conv2d)
        )
        first = next(convolutions, None)
        if first is not None and first.in_channels in (1, 3):  # so that files are decoded for it
            self.input_shape = (None, None, first.in_channels)

    @classmethod
    def recognises_object(cls, model: object) -> bool:
        torch = sys.modules.get("torch")
        return torch is not None and isinstance(model, torch.nn.Module)

    @classmethod
    def name_of_object(cls, model: object) -> str:
        return str(getattr(model, "name", None) or type(model).__name__)

    def predict(self, batch: Batch) -> object:
        """Feeds it on its device and in its precision."""
        images = self._torch.from_numpy(batch)
        weights = (weight for weight in self.source.parameters() if weight.is_floating_point())
        with self._evaluating():
            return self.source(images.to(next(weights, images)))

    def graph(self, shape: tuple[int | None, ...]) -> Any:
        """An export refuses a branch on the pixels, of which a trace would keep one side."""
        with self._evaluating():
            return self._torch.export.export(self.source, (self._torch.zeros(shape),))

    def read_input_range(self, shape: tuple[int, ...]) -> tuple[float, float] | None:
        return range_of(self._run_stem, shape)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Leaves each part's mode as it was."""
        modes = [(part, part.training) for part in self.source.modules()]
        self.source.eval()
        try:
            with self._torch.no_grad():
                yield
        finally:
            for part, was_training in modes:
                part.training = was_training

    def _run_stem(self, batch: Batch) -> Batch:
        def stop(_: Any, inputs: tuple[Tensor, ...]) -> NoReturn:
            raise Reached(inputs[0])

        learned = (part for part in self.source.modules() if hasattr(part, "weight"))
        hooks = [part.register_forward_pre_hook(stop) for part in learned]
        try:
            self.predict(batch)
        except Reached as reached:
            return np.asarray(reached.args[0].cpu().float())
        finally:
            for hook in hooks:
                hook.remove()
        return batch

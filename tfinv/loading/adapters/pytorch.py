"""PyTorch modules. PyTorch is imported only by whoever made one."""

import copy
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.images.preprocessing import Layout
from tfinv.errors import InputError, first_line
from tfinv.loading.adapters.adapter import (
    Adapter,
    Batch,
    GraphFormat,
    Reached,
    range_of,
    why_missing,
    why_not_traced,
)
from tfinv.loading.adapters.pytorch_export import exported_input, run_in_parts
from tfinv.loading.hub.heads import SEGMENTER, head_of_architecture
from tfinv.loading.outputs import as_array, pick_output
from tfinv.tasks.task import Head

if TYPE_CHECKING:
    import keras

    from tfinv.loading.adapters.pytorch_layer import Differentiated
    from tfinv.loading.drop_in.interface import DropIn, Saved
    from tfinv.loading.model import Model


class PyTorchAdapter(Adapter):
    words = "FILE.py:FUNCTION"
    layout: Layout = "channels_first"
    graph_format: GraphFormat | None = "pytorch"
    why_untrainable: str | None = None
    why_unsavable: str | None = None

    def __init__(self, module: Any) -> None:
        self._torch = sys.modules["torch"]
        if not isinstance(module, self._torch.nn.Module):  # an exported program
            module = module.module()
        super().__init__(module)
        self.own_object = module
        self.why_unsavable = why_missing("torch", "safetensors")
        convolutions = (
            part for part in module.modules() if isinstance(part, self._torch.nn.Conv2d)
        )
        first = next(convolutions, None)
        if first is not None and first.in_channels in (1, 3):  # so that files are decoded for it
            self.input_shape = (None, None, first.in_channels)
        if exported := exported_input(module):
            self.fixed_batch, self.input_shape, self.layout = exported
            self.why_untrainable = "`torch.export` has fixed its graph"

    @classmethod
    def recognises_object(cls, model: object) -> bool:
        torch = sys.modules.get("torch")
        return torch is not None and isinstance(
            model, torch.nn.Module | torch.export.ExportedProgram
        )

    @classmethod
    def name_of_object(cls, model: object) -> str:
        return str(getattr(model, "name", None) or type(model).__name__)

    def predict(self, batch: Batch) -> object:
        """Feeds it on its device and in its precision."""
        images = self._torch.from_numpy(batch)
        weights = (weight for weight in self.source.parameters() if weight.is_floating_point())
        with self._evaluating():
            images = images.to(next(weights, images))
            if self.fixed_batch:
                return run_in_parts(self.source, images, self.fixed_batch)
            return self.source(images)

    def graph(self, shape: tuple[int | None, ...]) -> Any:
        """An export refuses a branch on the pixels, of which a trace would keep one side."""
        with self._evaluating():
            return self._torch.export.export(self.source, (self._torch.zeros(shape),))

    def read_input_range(self, shape: tuple[int, ...]) -> tuple[float, float] | None:
        return range_of(self._run_stem, shape)

    @property
    def head(self) -> Head:
        """Only the libraries' own classes count, since a subclass may return anything."""
        kind = type(self.source)
        if kind.__module__.startswith("torchvision.models.segmentation."):
            return SEGMENTER
        if kind.__module__.startswith("transformers.models."):
            head = head_of_architecture(kind.__name__, vars(self.source.config))
            return head if head and head.task else Head()
        return Head()

    def copy(self, model: "Model") -> Adapter:
        """Tries one step, since a module need not have gradients."""
        same = PyTorchAdapter(self.source)
        if same.why_untrainable:
            return same
        try:
            same = PyTorchAdapter(copy.deepcopy(self.source))
            same.why_untrainable = why_not_traced() or same._why_no_gradients(model)
        except Exception as error:  # the user's module may raise anything
            same.why_untrainable = f"PyTorch cannot train a copy of it ({first_line(error)})"
        return same

    def trainable_copy(self, model: "Model", precision: str) -> "keras.Model":
        from tfinv.loading.adapters.pytorch_layer import ModuleLayer
        from tfinv.loading.keras_networks import standardised

        module = self._differentiated(model, precision)
        return standardised(ModuleLayer(module, module.scores(_blank(model)).shape[1]), model)

    def get_weights(self) -> list[NDArray[Any]]:
        return [as_array(weight).copy() for weight in trained_weights(self.source)]

    def with_weights(self, weights: Sequence[NDArray[Any]]) -> Adapter:
        module = copy.deepcopy(self.source)
        with self._torch.no_grad():
            for weight, value in zip(trained_weights(module), weights, strict=True):
                weight.copy_(self._torch.tensor(value))
        return PyTorchAdapter(module)

    def why_no_wrappers(self, drop_in: "DropIn") -> str | None:
        packages = ("onnx", "onnxruntime", "onnxscript", "tf2onnx")
        if reason := why_missing("torch", *packages) or why_not_traced():
            return reason

        from tfinv.loading.drop_in.pytorch import exported

        with tempfile.TemporaryDirectory() as folder:
            try:
                return exported(drop_in, Path(folder)).adapter.why_no_wrappers(drop_in)
            except InputError as error:
                return str(error)

    def join(self, drop_in: "DropIn") -> Adapter:
        from tfinv.loading.drop_in.pytorch import Wrapped

        joined = PyTorchAdapter(Wrapped(drop_in))
        joined.graph_format = None  # PyTorch sees only a part of it
        return joined

    def save(self, drop_in: "DropIn", folder: Path) -> "Saved":
        from tfinv.loading.drop_in.pytorch import save

        return save(drop_in, folder)

    def _why_no_gradients(self, model: "Model") -> str | None:
        if not trained_weights(self.source):
            return "it has no weights"
        module = self._differentiated(model, "float32")
        module.gradients(module.scores(_blank(model)))
        return None

    def _differentiated(self, model: "Model", precision: str) -> "Differentiated":
        from tfinv.loading.adapters.pytorch_layer import Differentiated

        def pick(answer: Any) -> Tensor:
            return answer if self._torch.is_tensor(answer) else pick_output(model, answer)

        return Differentiated(self.source, pick, precision)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Leaves each part's mode as it was."""
        modes = [(part, part.training) for part in self.source.modules()]
        in_eval_mode(self.source)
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


def in_eval_mode(module: Any) -> Any:
    """A module from `torch.export` refuses `eval`, as does any that holds one."""
    try:
        return module.eval()
    except NotImplementedError:
        for part in module.modules():
            part.training = False
        return module


def trained_weights(module: Any) -> list[Any]:
    """Returns all but those of batch norm, which fine-tuning leaves alone."""
    batch_norm = sys.modules["torch"].nn.modules.batchnorm._BatchNorm  # the base of 1d, 2d and 3d
    norms = (part for part in module.modules() if isinstance(part, batch_norm))
    frozen = {id(weight) for part in norms for weight in part.parameters()}
    weights = (weight for weight in module.parameters() if weight.is_floating_point())
    return [weight for weight in weights if id(weight) not in frozen]


def _blank(model: "Model") -> Batch:
    return model.feed(np.zeros((2, *model.preprocessing.canvas_shape), np.float32))

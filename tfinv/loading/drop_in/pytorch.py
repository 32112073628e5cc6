"""A PyTorch module's repair: a module, and on disk its weights or, if it is wrapped, ONNX."""

import copy
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from keras import ops

from tfinv.errors import InputError, first_line
from tfinv.loading.adapters.onnx_file import OnnxAdapter
from tfinv.loading.adapters.pytorch import PyTorchAdapter, in_eval_mode
from tfinv.loading.adapters.pytorch_export import run_in_parts
from tfinv.loading.adapters.wrapped import WrappedAdapter
from tfinv.loading.drop_in.interface import DropIn, Saved
from tfinv.loading.model import Model
from tfinv.loading.outputs import named_outputs, with_outputs
from tfinv.runs.run import ONNX_FILE, WEIGHTS_FILE

_INPUT = "images"


class Wrapped(torch.nn.Module):
    """A module within its wrappers, for inference. Keras runs those, so no gradient passes."""

    def __init__(self, drop_in: DropIn) -> None:
        super().__init__()
        self.model = drop_in.core.adapter.source
        self._drop_in = drop_in
        self._wrapped = WrappedAdapter(drop_in.core, drop_in.wrappers)
        self.training = self.model.training

    def forward(self, images: torch.Tensor) -> Any:
        drop_in = self._drop_in
        fed = ops.convert_to_tensor(images.detach().cpu().float().numpy())
        scores = self._wrapped.network(drop_in.canvases_of(fed))
        forms = drop_in.forms
        outputs = {} if all(forms.values()) else named_outputs(drop_in.core, self._own(images))
        for name, own in named_outputs(drop_in.core, drop_in.answer).items():
            if form := forms[name]:
                values = ops.convert_to_numpy(form(scores))
                outputs[name] = torch.tensor(values, dtype=own.dtype, device=images.device)
        return with_outputs(drop_in.answer, outputs)

    def _own(self, images: torch.Tensor) -> Any:
        size = self._drop_in.core.adapter.fixed_batch
        return run_in_parts(self.model, images, size) if size else self.model(images)


def save(drop_in: DropIn, folder: Path) -> Saved:
    return _save_wrapped(drop_in, folder) if drop_in.wrappers else _save_weights(drop_in, folder)


def write_weights(module: Any, path: Path) -> None:
    from safetensors.torch import save

    # Copies, since the format refuses tied weights, and `load_state_dict` wants them all.
    state = {name: each.cpu().contiguous().clone() for name, each in module.state_dict().items()}
    path.write_bytes(save(state, {"format": "pt"}))


def _save_weights(drop_in: DropIn, folder: Path) -> Saved:
    from safetensors.torch import load_file

    module = drop_in.core.adapter.source
    path = folder / WEIGHTS_FILE
    write_weights(module, path)
    reopened = copy.deepcopy(module)
    with torch.no_grad():
        for weight in reopened.parameters():
            weight.zero_()  # so that only the file can make it right
    reopened.load_state_dict(load_file(path))
    remark = "Load it with `module.load_state_dict(safetensors.torch.load_file(path))`."
    return Saved(path, drop_in.run_by(PyTorchAdapter(reopened)), "PyTorch", [remark])


def _save_wrapped(drop_in: DropIn, folder: Path) -> Saved:
    with tempfile.TemporaryDirectory() as temporary:
        saved = replace(drop_in, core=exported(drop_in, Path(temporary))).save(folder)
    remark = (
        "A state dict cannot hold what is wrapped around the module, so the file is ONNX. Its "
        f"input is named {_INPUT}."
    )
    return saved._replace(remarks=[remark, *saved.remarks])


def exported(drop_in: DropIn, folder: Path) -> Model:
    """Returns the core as an ONNX file, of any batch and image size that the module allows."""
    core = drop_in.core
    names = {name: _as_onnx_name(name) for name in drop_in.forms}
    fed = core.feed(drop_in.canvases)
    size = core.adapter.fixed_batch
    path = folder / ONNX_FILE
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about the exporter's own code
            module = in_eval_mode(copy.deepcopy(core.adapter.source)).cpu().float()
            torch.onnx.export(
                module,
                (torch.from_numpy(np.resize(fed, (size or len(fed), *fed.shape[1:]))),),
                path,
                input_names=[_INPUT],
                output_names=list(names.values()),
                dynamic_shapes=(dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO),),
                external_data=False,
                verbose=False,
            )
    except Exception as error:  # the exporter has many kinds
        cause = first_line(error.__cause__ or error)
        raise InputError(f"PyTorch cannot export it to ONNX ({cause})") from error
    card = replace(core.card, score_output=names[drop_in.card.score_output or next(iter(names))])
    return Model(core.name, OnnxAdapter(path), card, feeding="recorded")


def _as_onnx_name(name: str) -> str:
    return f"output_{name}" if name.isdecimal() else name

"""A PyTorch module as a function of a batch. PyTorch is imported only by whoever made one."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Function


def is_torch_module(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def torch_forward(module: Any) -> Function:
    """Feeds it channels first, on its device and in its precision, and leaves its mode as it is."""
    torch = sys.modules["torch"]

    def forward(batch: NDArray[np.float32]) -> Any:
        images = torch.from_numpy(np.ascontiguousarray(np.moveaxis(batch, -1, 1)))
        weights = (weight for weight in module.parameters() if weight.is_floating_point())
        modes = [(part, part.training) for part in module.modules()]
        module.eval()
        try:
            with torch.no_grad():
                return module(images.to(next(weights, images)))
        finally:
            for part, was_training in modes:
                part.training = was_training

    return forward


def torch_channels(module: Any) -> int | None:
    """Returns 1 or 3 if the module's first convolution takes so many, to decode files for it."""
    convolution = sys.modules["torch"].nn.Conv2d
    first = next((part for part in module.modules() if isinstance(part, convolution)), None)
    return first.in_channels if first is not None and first.in_channels in (1, 3) else None

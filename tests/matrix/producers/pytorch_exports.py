"""Saves one torchvision model by each of PyTorch's exporters, with the module's own answers."""

import sys
from pathlib import Path

import numpy as np
import torch
from random_weights import depending_on
from torchvision import models

SIDE = 64
FAMILIES = {
    "ResNet": lambda: models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=5),
    "MobileNetV3": lambda: models.mobilenet_v3_small(num_classes=5, width_mult=0.5),
    "ShuffleNetV2": lambda: models.ShuffleNetV2([1, 1, 1], [8, 16, 32, 64, 64], num_classes=5),
    "ViT": lambda: models.VisionTransformer(SIDE, 16, 2, 2, 32, 64, num_classes=5),
}
AXES = {
    "fixed batch 1": (1, ()),
    "fixed batch 4": (4, ()),
    "free batch": (2, (0,)),
    "free batch, traced with 1": (1, (0,)),
    "every axis free": (2, (0, 1, 2, 3)),
    "float16": (2, (0,)),
}

folder, family, forms = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
torch.manual_seed(0)
coarse = torch.rand(16, 3, 4, 4) * torch.rand(16, 3, 1, 1)
images = torch.nn.functional.interpolate(coarse, size=SIDE, mode="bilinear")
module = depending_on(images, FAMILIES[family]())
with torch.no_grad():
    scores = module(images)
np.savez(folder / "answers.npz", images=images.permute(0, 2, 3, 1)[:7], scores=scores[:7])

for name in forms:  # float16 must be last, since it changes the module
    batch, free = AXES[name]
    kind = torch.float16 if name == "float16" else torch.float32
    example = (images[:batch].to(kind),)
    module.to(kind)
    shapes = (dict.fromkeys(free, torch.export.Dim.AUTO),) if free else None
    named = {"images": {axis: f"axis{axis}" for axis in free}}
    path = folder / f"TorchScript {name}.onnx"
    torch.onnx.export(
        module, example, path, dynamo=False, input_names=["images"], dynamic_axes=named
    )
    path = folder / f"dynamo {name}.onnx"  # its weights go to a file beside it
    torch.onnx.export(module, example, path, dynamo=True, dynamic_shapes=shapes, verbose=False)
    if name in ("fixed batch 1", "fixed batch 4", "free batch"):
        program = torch.export.export(module, example, dynamic_shapes=shapes)
        torch.export.save(program, folder / f"{name}.pt2")
        if name == "free batch":
            torch.jit.trace(module, example, check_trace=False).save(folder / "script.pt")
            torch.save(module.state_dict(), folder / "state.pth")

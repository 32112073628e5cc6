"""Saves a transformers classifier as `optimum-cli export onnx` does, with its answers for photos.

Optimum itself needs an older transformers. The names, the open axes and the files are its.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from random_weights import depending_on

SIDE = 32
LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
SQUARE, EDGE = {"height": SIDE, "width": SIDE}, {"shortest_edge": SIDE}
CROPPED = {"size": {"shortest_edge": 36}, "crop_size": SQUARE}
FAMILIES = {
    "ResNet": ({"hidden_sizes": [8, 16], "depths": [1, 1]}, "ConvNext", {"size": EDGE}),
    "ViT": ({"image_size": SIDE, **LAYERS}, "ViT", {"size": SQUARE}),
    "DeiT": (
        {"image_size": SIDE, **LAYERS},
        "DeiT",
        {"size": {"height": 36, "width": 36}, "crop_size": SQUARE},
    ),
    "MobileNetV2": ({"depth_multiplier": 0.25}, "MobileNetV2", CROPPED),
}

folder, family = Path(sys.argv[1]), sys.argv[2]
arguments, kind, settings = FAMILIES[family]
torch.manual_seed(0)
random = np.random.default_rng(0)
photos = []
(folder / "photos").mkdir(exist_ok=True)
for number in range(12):
    coarse = (255 * random.random((3, 4, 3)) * random.random(3)).astype("uint8")
    photos.append(Image.fromarray(coarse).resize((119, 72), Image.BILINEAR))
    photos[-1].save(folder / "photos" / f"{number:02}.png")

names = dict(enumerate(["cat", "dog", "bird"]))
config = getattr(transformers, f"{family}Config")(id2label=names, **arguments)
module = getattr(transformers, f"{family}ForImageClassification")(config)
processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
fed = processor(photos, return_tensors="pt")["pixel_values"]
module = depending_on(fed, module)
with torch.no_grad():
    np.savez(folder / "answers.npz", fed=fed, scores=module(fed).logits)

config.architectures = [type(module).__name__]
config.save_pretrained(folder)
processor.save_pretrained(folder)
(folder / "onnx").mkdir(exist_ok=True)
axes = dict(enumerate(["batch_size", "num_channels", "height", "width"]))
torch.onnx.export(
    module,
    (fed[:2],),
    folder / "onnx" / "model.onnx",
    dynamo=False,
    input_names=["pixel_values"],
    output_names=["logits"],
    dynamic_axes={"pixel_values": axes, "logits": {0: "batch_size"}},
)

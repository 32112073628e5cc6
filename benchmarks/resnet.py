"""An audit and an epoch of fine-tuning of resnet18, beside bare Keras and PyTorch.

    python benchmarks/resnet.py PHOTOS [--out FOLDER]

PHOTOS has `train` and `test` folders of ImageNet's classes. It needs the `hub` extra and PyTorch.
Each side has a process of its own. The audit's time is that of the whole command.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import TFINV, run
from timing import HEADER, report, seconds

MODEL, PARAMETERS = "hf://timm/resnet18.a1_in1k", 11_689_512
BATCH, TUNED_IMAGES, TUNED_SIDE = 32, 256, 160


def torch_resnet18():
    from torch import nn

    def convolution(inputs, outputs, size, stride):
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs))

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.first = convolution(inputs, outputs, 3, stride)
            self.second = convolution(outputs, outputs, 3, 1)
            self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    model = nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head)
    if sum(weight.numel() for weight in model.parameters()) != PARAMETERS:
        raise SystemExit("The peer is another net than resnet18.")
    return model


def seconds_an_image(work):
    """`work` takes one batch. The first round warms it up."""
    return statistics.median([seconds(work) for _ in range(8)][1:]) / BATCH


def keras_forward():
    import tfinv

    model, images = tfinv.load(MODEL).model, np.ones((BATCH, 224, 224, 3), np.float32)
    return seconds_an_image(lambda: model.predict_on_batch(images))


def torch_forward():
    import torch

    model, images = torch_resnet18().eval(), torch.rand(BATCH, 3, 224, 224)
    with torch.inference_mode():
        return seconds_an_image(lambda: model(images))


def torch_training():
    import torch

    model, images = torch_resnet18(), torch.rand(BATCH, 3, TUNED_SIDE, TUNED_SIDE)
    optimizer, labels = torch.optim.Adam(model.parameters()), torch.arange(BATCH)

    def step():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return seconds_an_image(step)


def peer(function):
    return float(run(sys.executable, __file__, "--peer", function.__name__))


def audit(photos, out):
    ours = seconds(lambda: run(*TFINV, "audit", MODEL, "--data", photos, "--out", out))
    passes = json.loads((out / "results.json").read_text())["about"]["passes"]
    work = f"A whole `tfinv audit` of resnet18 at 224 px, {passes:,} passes"
    report(work, "Keras' bare `predict_on_batch`", [(ours, passes * peer(keras_forward))])
    report("The same", "PyTorch's bare forward pass", [(ours, passes * peer(torch_forward))])


def fine_tuning(photos, out):
    options = f"--image-size {TUNED_SIDE} {TUNED_SIDE} --batch-size {BATCH} --limit {TUNED_IMAGES}"
    options += " --epochs 3 --freeze 0% --validation 0 --keep last --overwrite"
    run(*TFINV, "train", MODEL, "--data", photos, "--out", out, *options.split())
    history = list(csv.DictReader((out / "history.csv").read_text().splitlines()))
    ours = statistics.median(float(row["seconds"]) for row in history[1:])
    work = f"An epoch of fine-tuning all of resnet18 at {TUNED_SIDE} px, {TUNED_IMAGES} images"
    report(work, "PyTorch, not augmented", [(ours, TUNED_IMAGES * peer(torch_training))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="?")
    parser.add_argument("--out", type=Path, help="keep the audit and the run here")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        print(globals()[arguments.peer]())
    else:
        print(HEADER)
        with tempfile.TemporaryDirectory() as scratch:
            for row in (audit, fine_tuning):
                row(arguments.photos, (arguments.out or Path(scratch)) / row.__name__)

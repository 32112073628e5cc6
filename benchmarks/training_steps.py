"""A training step of tfinv's fit loop, beside the same network's in PyTorch.

    python benchmarks/training_steps.py [stn] [fine_tuning]

`fine_tuning` needs the `hub` extra. Each side has a process of its own, and they take turns.
tfinv's steps include augmenting their images, and PyTorch's do not.
"""

import statistics
import sys
import time
from contextlib import nullcontext

import numpy as np
from commands import run
from timing import HEADER, report, seconds

RESNET, RESNET_PARAMETERS = "hf://timm/resnet18.a1_in1k", 11_689_512
RESNET_BATCH, RESNET_STEPS = 32, 5
STN_BATCH, STN_STEPS = 128, 30
WARM_UP, ROUNDS = 2, 2


def tfinv_step(network, shape, batch, steps):
    """Returns the median seconds between the ends of two steps."""
    from tfinv.data.feeding.canvases import Warping
    from tfinv.data.feeding.pipeline import batches
    from tfinv.data.image_set import ImageSet
    from tfinv.data.images.preprocessing import Preprocessing
    from tfinv.training.loop.fit_loop import FitLoop, Observer
    from tfinv.training.loop.stopping import ByClock
    from tfinv.training.loop.trainer import Objective, make_trainer

    ends = []

    class Timer(Observer):
        def epoch(self, number):
            return nullcontext()

        def after_step(self, step, logs):
            ends.append(time.perf_counter())

    random, count = np.random.default_rng(0), batch * (steps + 4)  # the pipeline works ahead
    images = random.integers(0, 256, (count, *shape), np.uint8)
    data = ImageSet(images, np.arange(count) % 10, tuple("0123456789"), "noise")
    warping = Warping(Preprocessing(shape[:2], shape[2]), "bilinear", "reflect")
    moved = batches(data, warping, batch, amounts={"rotate": random.uniform(-30, 30, count)})
    loop = FitLoop(network, make_trainer(network, Objective("logits")), lambda position: 1e-5)
    list(loop.epochs(lambda epoch: moved, ByClock(1e6, most_steps=steps), Timer()))
    return statistics.median(np.diff(ends[WARM_UP - 1 :]))


def torch_step(model, images, steps, in_bfloat16=False):
    """Returns the median seconds, in whichever of its two layouts is faster."""
    import torch

    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer, labels = torch.optim.Adam(weights, 1e-5), torch.arange(len(images)) % 10

    def step():
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, in_bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()

    medians = []
    for layout in (torch.contiguous_format, torch.channels_last):
        model.to(memory_format=layout)
        images = images.contiguous(memory_format=layout)
        medians.append(statistics.median([seconds(step) for _ in range(steps)][WARM_UP:]))
    return min(medians)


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
    if sum(weight.numel() for weight in model.parameters()) != RESNET_PARAMETERS:
        raise SystemExit("The peer is another net than resnet18.")
    return model


def fine_tuning_in_tfinv():
    import tfinv
    from tfinv.backend import fastest_precision
    from tfinv.repair.remedies.tuning import student_of

    model = tfinv.load(RESNET)
    shape = model.preprocessing.canvas_shape
    student = student_of(model.fitted_to(np.zeros((2, *shape), np.uint8), "black"))
    return tfinv_step(student, shape, RESNET_BATCH, RESNET_STEPS), fastest_precision()


def fine_tuning_in_torch(precision):
    """Its batch norms stay as they are, as those of `fix` do."""
    import torch

    model = torch_resnet18()
    for part in model.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.eval().requires_grad_(False)
    images = torch.rand(RESNET_BATCH, 3, 224, 224)
    return torch_step(model, images, RESNET_STEPS, precision != "float32")


def stn_in_tfinv():
    import tfinv

    model = tfinv.models.build("stn")
    return tfinv_step(model, (40, 40, 1), STN_BATCH, STN_STEPS), model.count_params()


def stn_in_torch(parameters):
    import torch
    from torch import nn

    def block(inputs, outputs, size):
        return [nn.Conv2d(inputs, outputs, size, padding="same"), nn.ReLU(), nn.MaxPool2d(2)]

    class Transformer(nn.Sequential):
        def forward(self, images):
            theta = super().forward(images).view(-1, 2, 3) + torch.eye(2, 3)
            grid = nn.functional.affine_grid(theta, images.shape, align_corners=False)
            return nn.functional.grid_sample(images, grid, align_corners=False)

    dense = [nn.Flatten(), nn.Linear(1600, 1024), nn.ReLU(), nn.Linear(1024, 6)]
    transformer = Transformer(*block(1, 8, 7), *block(8, 16, 5), *dense)
    nn.init.zeros_(transformer[-1].weight)
    head = [nn.Linear(3200, 400), nn.ReLU(), nn.Linear(400, 200), nn.ReLU(), nn.Linear(200, 10)]
    body = [*block(1, 32, 3), *block(32, 64, 3), *block(64, 128, 3), nn.Flatten()]
    model = nn.Sequential(transformer, *body, *head)
    if sum(weight.numel() for weight in model.parameters()) != int(parameters):
        raise SystemExit(f"The peer is another net than stn, which has {parameters} parameters.")
    return torch_step(model, torch.rand(STN_BATCH, 1, 40, 40), STN_STEPS)


def row(name, work):
    pairs = []
    for _ in range(ROUNDS):
        ours, detail = run(sys.executable, __file__, f"{name}_in_tfinv").split()
        theirs = run(sys.executable, __file__, f"{name}_in_torch", detail)
        pairs.append((float(ours), float(theirs)))
    report(work.format(detail), "the same network in PyTorch", pairs)


ROWS = {
    "stn": f"A training step of `stn`, {STN_BATCH} images",
    "fine_tuning": f"A step of `fix` on resnet18, {RESNET_BATCH} images at 224 px, in {{}}",
}

if __name__ == "__main__":
    first, *rest = sys.argv[1:] or ROWS
    if first.endswith("_in_tfinv"):
        from tfinv.backend import prefer_onednn

        prefer_onednn()
        print(*globals()[first]())
    elif first.endswith("_in_torch"):
        print(globals()[first](*rest))
    else:
        print(HEADER)
        for each in (first, *rest):
            row(each, ROWS[each])

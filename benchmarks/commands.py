"""`tfinv train` beside plain Keras and PyTorch, and how soon the command answers.

Each side has a process of its own, with its library's defaults.
"""

import csv
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import report, seconds

IMAGES, EPOCHS, PARAMETERS = 1280, 6, 1_455_282
TFINV = [sys.executable, "-m", "tfinv"]


def run(*command, check=True, **environment):
    own = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    done = subprocess.run(command, env=own | environment, capture_output=True, text=True)
    if check and done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def _tfinv_epoch():
    with tempfile.TemporaryDirectory() as folder:
        options = f"--limit {IMAGES} --epochs {EPOCHS} --translate 4 --rotate 15 --scale 0.9 1.1"
        options += " --protocol mouton"
        run(*TFINV, "train", "cnn", "--data", "digits", "--out", folder, *options.split())
        history = list(csv.DictReader(Path(folder, "history.csv").read_text().splitlines()))
    return statistics.median(float(row["seconds"]) for row in history[1:])


def _keras_epoch(images, labels, tuned=False):
    import keras
    import tensorflow as tf

    import tfinv

    model = tfinv.models.build("cnn")  # Keras' own layers only
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    if not tuned:
        return model.count_params(), lambda: model.fit(images, labels, batch_size=128, verbose=0)
    options = tf.data.Options()
    options.autotune.enabled = False
    batches = tf.data.Dataset.from_tensor_slices((images, labels)).batch(128).with_options(options)
    return model.count_params(), lambda: model.fit(batches, shuffle=False, verbose=0)


def _torch_epoch(images, labels):
    import torch
    from torch import nn

    body = [
        layer
        for channels in ((1, 32), (32, 64), (64, 128))
        for layer in (nn.Conv2d(*channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
    ]
    head = [nn.Linear(3200, 400), nn.ReLU(), nn.Linear(400, 200), nn.ReLU(), nn.Linear(200, 10)]
    model = nn.Sequential(*body, nn.Flatten(), *head)
    optimizer = torch.optim.Adam(model.parameters())
    planes, targets = torch.from_numpy(images.reshape(-1, 1, 40, 40)), torch.from_numpy(labels)

    def epoch():
        for batch in torch.randperm(len(planes)).split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(planes[batch]), targets[batch]).backward()
            optimizer.step()

    return sum(weight.numel() for weight in model.parameters()), epoch


def train():
    peers = {
        "plain Keras `fit`": ("keras", {}),
        "Keras `fit` with oneDNN on and the autotuner off": (
            "tuned",
            {"TF_ENABLE_ONEDNN_OPTS": "1"},
        ),
        "PyTorch": ("torch", {}),
    }
    pairs = {name: [] for name in peers}
    for _ in range(3):
        ours = _tfinv_epoch()
        for name, (library, environment) in peers.items():
            pairs[name].append((ours, float(run(sys.executable, __file__, library, **environment))))
    for name in peers:
        work = f"An epoch of `tfinv train cnn`, {IMAGES:,} images, augmented"
        report(work, f"{name}, not augmented", pairs[name])


def start():
    for line in ("--help", "train cnn --epoks 1"):
        times = [
            seconds(lambda line=line: run(*TFINV, *line.split(), check=False)) for _ in range(9)
        ]
        print(f"| `tfinv {line}` | | {1000 * statistics.median(times):.0f} ms | | |", flush=True)


if __name__ == "__main__":
    from tfinv.data.readers.digits import read_digits

    data = read_digits("train", IMAGES)
    canvases = np.pad(data.images.astype(np.float32) / 255, [(0,), (6,), (6,), (0,)])
    tuned = functools.partial(_keras_epoch, tuned=True)
    peer = {"keras": _keras_epoch, "tuned": tuned, "torch": _torch_epoch}[sys.argv[1]]
    count, epoch = peer(canvases, data.labels)
    if count != PARAMETERS:
        raise SystemExit(f"The peer has {count:,} parameters, so it is another net")
    print(statistics.median([seconds(epoch) for _ in range(EPOCHS)][1:]))

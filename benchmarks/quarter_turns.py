"""How far a run's scores move under quarter turns: in Keras, and in each format of export.

python benchmarks/quarter_turns.py RUN DATA.npz
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import tfinv

IMAGES = 200
FILES = {"SavedModel": "saved", "ONNX": "model.onnx", "LiteRT": "model.tflite"}


def print_row(name, model, images):
    classifier = tfinv.load(model)
    scores = np.array([classifier.score(np.rot90(images, k, axes=(1, 2)).copy()) for k in range(4)])
    change = np.abs(scores[1:] - scores[0]).max()
    changed = np.any(scores.argmax(axis=2) != scores[0].argmax(axis=1), axis=0).sum()
    print(f"| {name} | {change:.1e} | {np.abs(scores).max():.1f} | {changed} |", flush=True)


def main(run, data):
    images = np.load(data)["x_test"][:IMAGES, ..., None].astype("float32") / 255
    print("| | Largest change | Largest score | Changed predictions |")
    print_row("Keras", run, images)
    with tempfile.TemporaryDirectory() as folder:
        for name, file in FILES.items():
            print_row(name, tfinv.export(run, Path(folder) / file), images)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Whether the predictions that a shift changes are those of digits that lose ink over the edge.

python benchmarks/exact_shifts.py RUN...
"""

import sys

import numpy as np

import tfinv
from tfinv.data.dataset import Dataset

LARGEST_SHIFT = 10


def shifted(canvases, shifts):
    margin, side = LARGEST_SHIFT, canvases.shape[1]
    padded = np.pad(canvases, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    corners = zip(padded, margin - shifts, strict=True)
    return np.stack([each[top : top + side, left : left + side] for each, (top, left) in corners])


def predictions(model, canvases):
    return np.concatenate([model.score(x).argmax(axis=1) for x in np.array_split(canvases, 50)])


def main(*runs):
    images = Dataset.parse("mnist").read("test").images[:]
    shifts = np.random.default_rng(0).integers(-LARGEST_SHIFT, LARGEST_SHIFT + 1, (len(images), 2))
    print("| Preset | Seed | Changed, of those that keep their ink | Of those that lose some |")
    for run in runs:
        model = tfinv.load(run)
        canvases = model.preprocessing(images)
        moved = shifted(canvases, shifts)
        is_cut = np.count_nonzero(moved, (1, 2, 3)) < np.count_nonzero(canvases, (1, 2, 3))
        changed = predictions(model, canvases) != predictions(model, moved)
        counts = (f"{changed[part].sum()} of {part.sum():,}" for part in (~is_cut, is_cut))
        print(f"| {model.card.preset} | {model.card.seed} | {' | '.join(counts)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

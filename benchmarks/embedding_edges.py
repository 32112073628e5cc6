"""Which fill of the edges leaves an embedding nearest to what a real move gives.

    python benchmarks/embedding_edges.py PHOTOS hf://facebook/dinov2-small hf://timm/resnet50.a1_in1k

A model sees the middle of each photo. That window is then shifted, or widened, by a tenth, which
brings real pixels in. Each other column has those pixels made up instead. The figures are mean
cosines with the embedding of the unmoved window.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import tfinv
from tfinv.statistics import cosine_similarity

SIDE, MOVE, PHOTOS = 224, 22, 50
WHOLE = SIDE + 2 * MOVE
FILLS = {"zeros": "constant", "replicate": "edge", "reflect": "reflect"}
MIDDLE = (MOVE, MOVE, MOVE + SIDE, MOVE + SIDE)
WINDOWS = {
    "shifted": (0, 0, SIDE, SIDE),
    "shrunk": (MOVE / 2, MOVE / 2, WHOLE - MOVE / 2, WHOLE - MOVE / 2),
}


def seen_through(window, photos):
    resized = (Image.fromarray(x).resize((SIDE, SIDE), Image.BILINEAR, window) for x in photos)
    return np.stack(list(resized))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    paths = sorted(arguments.photos.rglob("*.jpg"))
    paths = paths[:: max(len(paths) // PHOTOS, 1)][:PHOTOS]
    real = np.stack([ImageOps.fit(Image.open(x).convert("RGB"), (WHOLE, WHOLE)) for x in paths])
    middle, border = seen_through(MIDDLE, real), [(0, 0), (MOVE, MOVE), (MOVE, MOVE), (0, 0)]
    surrounded = {"real": real} | {edge: np.pad(middle, border, way) for edge, way in FILLS.items()}

    print("model", "move", *surrounded, sep="\t")
    for name in arguments.models:
        model = tfinv.load(name, task="embeddings")
        unmoved = model.score(middle / np.float32(255))
        for move, window in WINDOWS.items():
            shown = (seen_through(window, each) / np.float32(255) for each in surrounded.values())
            cosines = (cosine_similarity(unmoved, model.score(each)).mean() for each in shown)
            print(name, move, *(f"{each:.3f}" for each in cosines), sep="\t", flush=True)


if __name__ == "__main__":
    main()

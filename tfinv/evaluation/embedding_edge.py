"""Which fill of a photo's gaps disturbs an embedding least."""

from typing import TYPE_CHECKING

import numpy as np

from tfinv.data.splits import sample_positions
from tfinv.statistics import cosine_similarity
from tfinv.transforms.ranges import Edge
from tfinv.transforms.table import matrices_of
from tfinv.transforms.warp import warp

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

_IMAGES = 16
_SHRINKING = 0.9  # it leaves a gap on every side
_FILLS: dict[Edge, str] = {"reflect": "mirrored", "zeros": "black"}


def least_disturbing_edge(comparison: "Comparison") -> tuple[Edge, str]:
    """Returns it, and the reason in words.

    An embedding describes the whole picture, its made-up border too. A mirrored one upsets some
    models far more than any real move does, and a black one others.
    """
    positions = sample_positions(len(comparison.data), _IMAGES)
    matrices = matrices_of({"downscale": np.full(len(positions), _SHRINKING)})
    assert matrices is not None
    cosines = dict.fromkeys(_FILLS, 0.0)
    for model, images in zip(comparison.models, comparison.images, strict=True):
        canvases = model.preprocessing(images[positions])
        unmoved = model.score(canvases)
        for edge in _FILLS:
            shrunk = model.score(warp(canvases, matrices, "bilinear", edge))
            cosines[edge] += float(cosine_similarity(unmoved, shrunk).mean())
    best, other = sorted(_FILLS, key=lambda edge: -cosines[edge])
    return best, f"A {_FILLS[best]} border moves the embeddings less than a {_FILLS[other]} one."

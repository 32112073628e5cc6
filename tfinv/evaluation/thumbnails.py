"""Small pictures of the images that a report lists by name."""

import base64
import io
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.evaluation.evaluation import Evaluation
from tfinv.evaluation.measures.gallery import as_bytes
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.model import batch_slices
from tfinv.results.listing import listed_positions
from tfinv.results.results import Results

_SIDE = 72
_QUALITY = 60


def add_thumbnails(results: Results, evaluations: Iterable[Evaluation]) -> None:
    """Adds, for each of their models, a JPEG in base64 for each image that is listed."""
    models = {each.model: each for each in results.model_images}
    for evaluation in (each for each in evaluations if each.plan.includes("gallery")):
        for group in (each for each in evaluation.comparison.groups if each.name in models):
            images = models[group.name]
            positions = listed_positions(images, results.record, len(models))
            if pictures := dict(_thumbnails(evaluation.scorer, group.index.start, positions)):
                column = [pictures.get(position, b"") for position in range(len(images))]
                results.arrays[f"thumbnails/{group.name}"] = np.array(column)


def _thumbnails(
    scorer: Scorer, index: int, positions: NDArray[np.int64]
) -> Iterable[tuple[int, bytes]]:
    for batch in batch_slices(len(positions), scorer.models[index].preprocessing.canvas):
        canvases = scorer.canvases(index, positions[batch])
        for position, canvas in zip(positions[batch].tolist(), canvases, strict=True):
            image = Image.fromarray(as_bytes(canvas if canvas.shape[2] == 3 else canvas.mean(2)))
            image.thumbnail((_SIDE, _SIDE))
            image.save(file := io.BytesIO(), "JPEG", quality=_QUALITY, optimize=True)
            yield position, base64.b64encode(file.getvalue())

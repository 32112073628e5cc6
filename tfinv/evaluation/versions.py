"""Compares each audited model's predictions with its other versions', image by image."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tfinv.data.images.originals import files_of
from tfinv.data.splits import sample_positions
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.served_files import UNDECODABLE, served_predictions
from tfinv.results import disagreements
from tfinv.results.images import ModelImages
from tfinv.results.record import SERVE_BYTES, Disagreement
from tfinv.results.results import Results

_FILES_TO_SERVE = 64


def add_disagreements(results: Results, scorers: Mapping[str, Scorer]) -> None:
    """Sets each model against the first that has its images, and an export against its own files.

    Only the models that have a scorer are sent any files.
    """
    record = results.record
    firsts: dict[tuple[str, int], ModelImages] = {}
    for images in results.model_images:
        first = firsts.setdefault((record.audit[images.model].images, len(images)), images)
        found = [None if first is images else disagreements.between(images, first, first.model)]
        if images.model in scorers:
            found.append(_as_served(images, scorers[images.model]))
        record.disagreements += filter(None, found)


def _as_served(images: ModelImages, scorer: Scorer) -> Disagreement | None:
    positions = sample_positions(len(images), _FILES_TO_SERVE)
    files = files_of(scorer.comparison.images[0], positions)
    # Under a crop edge, the audit itself shows the model a window of each file.
    if not files or scorer.margin or not images.classifies or len(scorer.models) > 1:
        return None
    if (served := served_predictions(scorer.models[0], files)) is None:
        return None
    names = np.full(len(images), "", object)
    is_read = served != UNDECODABLE
    names[positions[is_read]] = images.named(served[is_read])
    found = disagreements.of_predictions(images, names, SERVE_BYTES)
    return replace(found, unread=int((~is_read).sum()))

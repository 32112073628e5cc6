"""What a measurement says before it starts: what the models take, and how long it will be."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.model import batch_slices
from tfinv.preflight.checking import describe
from tfinv.progress import duration

_MOST_TIMED_IMAGES = 64


def forecast(scorer: Scorer, passes: int) -> Iterator[str]:
    """Yields lines to say. The time is from one warm batch of each group's first seed."""
    groups = scorer.comparison.groups
    yield from (describe(replace(group.seeds[0], name=group.name)) for group in groups)
    pace = sum(len(group.seeds) * _seconds_a_pass(scorer, group.index.start) for group in groups)
    seconds = passes * pace / len(scorer.models)
    yield (
        f"Measuring {len(scorer.data):,} images in at most {passes:,} forward passes, which take "
        f"about {duration(max(seconds, 1))}. Ctrl-C keeps what is finished."
    )


def _seconds_a_pass(scorer: Scorer, index: int) -> float:
    model, count = scorer.models[index], min(len(scorer.data), _MOST_TIMED_IMAGES)
    positions = np.arange(next(batch_slices(count, model.preprocessing.canvas)).stop)
    for _ in ("cold", "warm"):
        started = time.perf_counter()
        model.score(scorer.canvases(index, positions, {"rotate": np.zeros(len(positions))}))
    return (time.perf_counter() - started) / len(positions)

"""What a measurement says before it starts: what the models take, and how long it will be."""

import time
from collections.abc import Iterator

import numpy as np

from tfinv.classifiers.classifier import Classifier, batch_slices
from tfinv.data.image_set import describe_shape
from tfinv.measure.scorer import Scorer
from tfinv.models.options import format_value
from tfinv.progress import duration

_MOST_TIMED_IMAGES = 128


def forecast(scorer: Scorer, passes: int) -> Iterator[str]:
    """Yields lines to say. The time is from one warm batch of each group's first seed."""
    groups = scorer.comparison.groups
    yield from (f"{group.name} takes {_input_of(group.seeds[0])}." for group in groups)
    pace = sum(len(group.seeds) * _seconds_a_pass(scorer, group.index.start) for group in groups)
    seconds = passes * pace / len(scorer.classifiers)
    yield (
        f"Measuring {len(scorer.data):,} images in at most {passes:,} forward passes, which take "
        f"about {duration(max(seconds, 1))}. Ctrl-C keeps what is finished."
    )


def _input_of(classifier: Classifier) -> str:
    spec, preprocessing = classifier.input_spec, classifier.preprocessing
    parts = [
        "{} images in {:g} to {:g}".format(
            describe_shape(preprocessing.image_shape), *spec.input_range
        ),
        f"padded by {preprocessing.pad}" if preprocessing.pad else "",
        "blue first" if spec.bgr else "",
        f"less {format_value(spec.mean)}" if any(spec.mean) else "",
        f"over {format_value(spec.std)}" if set(spec.std) != {1} else "",
        f"and returns {classifier.output}",
    ]
    return ", ".join(filter(None, parts))


def _seconds_a_pass(scorer: Scorer, index: int) -> float:
    classifier, count = scorer.classifiers[index], min(len(scorer.data), _MOST_TIMED_IMAGES)
    positions = np.arange(next(batch_slices(count, classifier.preprocessing.canvas)).stop)
    for _ in ("cold", "warm"):
        started = time.perf_counter()
        classifier.score(scorer.canvases(index, positions, {"rotate": np.zeros(len(positions))}))
    return (time.perf_counter() - started) / len(positions)

"""`--dry-run`: the runs of a study, and roughly how long each would train on this machine."""

import functools
import math
import statistics
import time
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np

from tfinv.graph.copying import copy_at_precision, sublayers
from tfinv.layers import DenseCapsules, PrimaryCapsules
from tfinv.models import build
from tfinv.progress import Progress
from tfinv.runs.settings import Settings
from tfinv.studies.budget import trainable_as
from tfinv.studies.jobs import SplitCache, jobs_of
from tfinv.studies.records.shelf import Shelf
from tfinv.studies.running import share_of, unrecorded
from tfinv.studies.store import Store
from tfinv.studies.study import PAPERS_DATA, Study

# What else costs time, in multiplications' worth.
_AN_ACTIVATION, _AN_UPDATE = 40, 40
_SECONDS_TO_START_A_RUN = 3


@dataclass(frozen=True)
class Estimate:
    """`seconds` is for the least number of epochs, and 0 for a run that is already trained."""

    name: str
    data: str
    settings: Settings
    images: int
    seconds: float


def estimate(
    plan: Study, out: Path | None, shard: str | None, progress: Progress
) -> list[Estimate]:
    """Scales each model's count of operations by a few timed steps of one of the papers' CNNs."""
    cache = SplitCache(progress)
    store, shelf = (Store(out), Shelf.of_study(out)) if out else (None, None)
    is_here = [
        replace(e, configurations=[c for c in e.configurations if not _needs_download(c.runs[0])])
        for e in plan.experiments
    ]
    jobs = jobs_of(replace(plan, experiments=is_here), cache)
    estimates = []
    work_of = functools.cache(
        lambda preset, shape, classes, options, batch: _work(
            build(preset, shape, classes, **dict(options)), batch
        )
    )
    for configuration, run in share_of(plan.runs, shard):
        if run.key not in jobs:
            available, shape = PAPERS_DATA[run.source.location]
            classes = len(run.classes or range(10))
            images, is_trained = min(available * classes // 10, run.limit or available), False
        else:
            job = jobs[run.key]
            data = job.splits.train
            images, shape, classes = len(data), data.image_shape, len(data.class_names)
            is_trained = bool(
                store and shelf and (store.find(job) or not unrecorded(job, shelf, store))
            )
        canvas = (*(side + 2 * run.pad for side in run.image_size or shape[:2]), shape[2])
        work = work_of(
            run.preset, canvas, classes, tuple(run.options.items()), run.recipe.batch_size
        )
        speed = _work_a_second(trainable_as(run, plan.budget)[0].recipe.precision)
        seconds = _SECONDS_TO_START_A_RUN + run.recipe.epochs * images * work / speed
        estimates.append(
            Estimate(
                configuration.name, configuration.data, run, images, 0 if is_trained else seconds
            )
        )
    return estimates


def _needs_download(run: Settings) -> bool:
    return run.source.location in PAPERS_DATA and not run.source.is_on_this_machine()


def _work(model: keras.Model, batch_size: int) -> float:
    """Returns the cost of training on one image."""
    work = _AN_UPDATE * model.count_params() / batch_size
    for layer in sublayers(model):
        # A layer that another calls from its code has no symbolic output; its owner counts it.
        if (output := getattr(layer, "output", None)) is None or isinstance(layer, keras.Model):
            continue
        shape = output.shape[1:]
        uses = (
            math.prod(shape[:-1])
            if isinstance(layer, keras.layers.Conv2D | keras.layers.Dense)
            else 0
        )
        if isinstance(layer, PrimaryCapsules):
            uses = shape[0] // layer.num_types
        elif isinstance(layer, DenseCapsules):
            uses = 4 * layer.iterations
        work += uses * layer.count_params() + _AN_ACTIVATION * math.prod(shape)
    return float(work)


@functools.cache
def _work_a_second(precision: str) -> float:
    """A narrow model would leave much of a wide processor idle, and overstate every time."""
    model, batch_size = copy_at_precision(build("cnn-cifar"), precision), 32
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    batch = np.ones((batch_size, *model.input_shape[1:]), np.float32), np.zeros(batch_size)
    times = []
    for _ in range(5):
        started = time.perf_counter()
        model.train_on_batch(*batch)
        times.append(time.perf_counter() - started)
    return batch_size * _work(model, batch_size) / statistics.median(times)

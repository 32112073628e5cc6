"""How often the paired test's 95% interval covers the true gap, on simulated models.

    python benchmarks/paired_coverage.py

Whether a run is right on an image, and whether its answer then changes, each follow a normal
score. It is the sum of the image's difficulty for all models, that for this configuration, the
seed's own level, and noise. The true gap is the mean over millions of fresh seeds and images.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from tfinv.results.paired import paired_gap

DRAWS = 4


@dataclass(frozen=True)
class Setting:
    """Each pair has a value for each side.

    Attributes:
        rates: Roughly the metric's mean.
        wobbles: The seeds' standard deviation on the normal scale. At a rate of one half, 0.1 is
            about 4 points.
        collapses: The chance that a seed of the first side learns nothing.
    """

    metric: str = "ptop1"
    rates: tuple[float, float] = (0.4, 0.3)
    accuracy: float = 0.75
    wobbles: tuple[float, float] = (0.0, 0.0)
    seeds: int = 3
    collapses: float = 0.0


SETTINGS = {
    "PTop1, steady seeds": Setting(),
    "PTop1, seeds about 1 point apart": Setting(wobbles=(0.03, 0.03)),
    "PTop1, seeds about 5 points apart": Setting(wobbles=(0.15, 0.15)),
    "PTop1, only one side's seeds vary": Setting(wobbles=(0.05, 0)),
    "PTop1, five seeds that vary": Setting(wobbles=(0.15, 0.15), seeds=5),
    "PTop1 of models that are 35% accurate": Setting(accuracy=0.35),
    "PTop1 of two single models": Setting(seeds=1),
    "Accuracy, steady seeds": Setting("accuracy", (0.75, 0.73)),
    "Accuracy, seeds that vary": Setting("accuracy", (0.75, 0.73), wobbles=(0.03, 0.03)),
    "MCS, steady seeds": Setting("mcs", (0.6, 0.5)),
    "MCS, seeds that vary": Setting("mcs", (0.6, 0.5), wobbles=(0.1, 0.1)),
    "PTop1 near 0.5%": Setting(rates=(0.005, 0.003), accuracy=0.99),
    "PTop1 near 0.5%, seeds that vary": Setting("ptop1", (0.005, 0.003), 0.99, (0.1, 0.1)),
    "PTop1 near 0.02%": Setting(rates=(0.0002, 0.0001), accuracy=0.99),
    "Accuracy, one seed in ten collapses": Setting("accuracy", (0.75, 0.73), collapses=0.1),
}


def simulate(setting, random, images, fresh_seeds=False):
    """Returns the arguments of `paired_gap`. With `fresh_seeds`, no two images share a seed."""
    shape = (1 if fresh_seeds else setting.seeds, images)
    by_seed = shape if fresh_seeds else (setting.seeds, 1)
    difficulty, values, masks = random.normal(size=images), [], []
    draws = 1 if setting.metric == "accuracy" else DRAWS
    common = random.normal(size=(draws, 1, images))  # both sides get the same transforms
    for side, (rate, wobble) in enumerate(zip(setting.rates, setting.wobbles, strict=True)):
        own = 0.6 * difficulty + 0.3 * random.normal(size=images)  # the rest makes a variance of 1
        masks.append(own + 0.74 * random.normal(size=shape) < ndtri(setting.accuracy))
        run = own + wobble * random.normal(size=by_seed) + 0.4 * random.normal(size=shape)
        score = run + 0.44 * (common + random.normal(size=(draws, *shape))) + ndtri(rate)
        value = np.tanh(0.5 + score / 2) if setting.metric == "mcs" else score > 0
        has_collapsed = random.random(by_seed) < setting.collapses * (side == 0)
        values.append(np.where(has_collapsed, random.random(shape) < 0.1, value.mean(axis=0)))
    return (*values, *(masks if setting.metric != "accuracy" else (None, None)))


def coverage(setting, images, repeats, truth_from=3_000_000):
    random, is_share = np.random.default_rng(0), setting.metric != "mcs"
    truth = paired_gap(*simulate(setting, random, truth_from, fresh_seeds=True)).value
    samples = (simulate(setting, random, images) for _ in range(repeats))
    gaps = (paired_gap(*sample, is_share=is_share) for sample in samples)
    return np.mean([gap.interval[0] <= truth <= gap.interval[1] for gap in gaps])


if __name__ == "__main__":
    print("| Simulated | 1,000 images | 10,000 images |\n|---|--:|--:|")
    for name, setting in SETTINGS.items():
        shares = (f"{coverage(setting, images, 2000):.1%}" for images in (1000, 10_000))
        print(f"| {' | '.join([name, *shares])} |", flush=True)

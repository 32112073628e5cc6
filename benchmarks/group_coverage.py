"""The coverage of intervals over groups: `python benchmarks/group_coverage.py [TRIALS]`."""

import sys
from dataclasses import dataclass

import numpy as np

from tfinv.results.paired import paired_gap
from tfinv.statistics import wilson_interval


@dataclass(frozen=True)
class Scenario:
    """Groups of about 12 images, in which one model changes `rate` of its predictions.

    A second model changes half as many.

    Attributes:
        likeness: The correlation between two images of one group.
        unevenness: The standard deviation of the logarithm of a group's size.
    """

    groups: int
    rate: float
    likeness: float
    unevenness: float = 0.5

    def coverage(self, trials: int, counts_groups: bool = True) -> tuple[float, float]:
        """Returns that of the first model's share, and that of the gap between the two."""
        random = np.random.default_rng(0)
        covers = []
        for _ in range(trials):
            sizes = np.ceil(12 * random.lognormal(0, self.unevenness, self.groups)).astype(int)
            group_of = np.repeat(np.arange(self.groups), sizes)
            first, second = (self._changes(r, group_of, random) for r in (self.rate, self.rate / 2))
            groups = group_of if counts_groups else None
            low, high = wilson_interval(first, groups=groups)
            least, most = paired_gap(first[None], second[None], groups=groups).interval
            covers.append((low <= self.rate <= high, least <= self.rate / 2 <= most))
        share, gap = np.mean(covers, axis=0)
        return float(share), float(gap)

    def _changes(
        self, rate: float, group_of: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        scale = 1 / max(self.likeness, 1e-6) - 1
        rates = random.beta(rate * scale, (1 - rate) * scale, self.groups)
        return random.random(len(group_of)) < rates[group_of]


SCENARIOS = {
    "40 groups of unrelated images": Scenario(40, 0.1, 0),
    "40 groups of similar images": Scenario(40, 0.1, 0.3),
    "40 groups of near copies": Scenario(40, 0.1, 0.9),
    "The same, where 2% of predictions change": Scenario(40, 0.02, 0.9),
    "10 groups of similar images": Scenario(10, 0.1, 0.3),
    "40 groups of similar images, very uneven in size": Scenario(40, 0.1, 0.3, 1.2),
    "200 groups of similar images": Scenario(200, 0.1, 0.3),
}

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 2000
    print("| Simulated | A share | A gap | A share, without groups | A gap, without groups |")
    print("|---|--:|--:|--:|--:|")
    for name, scenario in SCENARIOS.items():
        shares = (*scenario.coverage(trials), *scenario.coverage(trials, counts_groups=False))
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |")

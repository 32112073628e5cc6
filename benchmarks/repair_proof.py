"""How often `fix` calls a simulated repair proved: `python benchmarks/repair_proof.py [TRIALS]`."""

import sys
from dataclasses import dataclass

import numpy as np

from tfinv.repair.decision import RepairEvidence, decide
from tfinv.results.paired import paired_gap

ACCURACY, RATE, DRAWS, LIMIT_IN_POINTS = 0.9, 0.12, 3, 1


@dataclass(frozen=True)
class Scenario:
    """A repair of a model that is right on 90% of the images and changes 12% of its answers.

    Attributes:
        rate: The share of answers that change after it.
        loss: The accuracy that it really loses.
        churn: The share of images that it turns from right to wrong or from wrong to right.
    """

    rate: float
    loss: float
    churn: float
    images: int = 500

    def share_proved(self, trials: int, seed: int = 0) -> float:
        random = np.random.default_rng(seed)
        decisions = (decide(self._test(random), LIMIT_IN_POINTS) for _ in range(trials))
        return float(np.mean([decision.proved for decision in decisions]))

    def _test(self, random: np.random.Generator) -> RepairEvidence:
        lost, gained = (self.churn + self.loss) / 2, (self.churn - self.loss) / 2
        chances = [ACCURACY - lost, lost, gained, 1 - ACCURACY - gained]
        kind = random.choice(4, (1, self.images), p=chances)
        was_right, is_right = kind < 2, kind % 2 == 0
        before, after = (self._changes(rate, random) for rate in (RATE, self.rate))
        changes = paired_gap(after, before, None, was_right)
        original = float(before[was_right].mean())
        return RepairEvidence(self.images, changes, original, paired_gap(is_right, was_right))

    def _changes(self, rate: float, random: np.random.Generator) -> np.ndarray:
        """Some images are far more fragile than others, and not the same ones in both models."""
        fragility = random.beta(rate, 1 - rate, (1, self.images))
        return random.binomial(DRAWS, fragility) / DRAWS


def nothing(churn: float, images: int = 500) -> Scenario:
    return Scenario(RATE, 0, churn, images)


def lossy(churn: float, images: int = 500) -> Scenario:
    return Scenario(0.01, 3 * LIMIT_IN_POINTS / 100, churn, images)


def halving(churn: float, images: int = 500) -> Scenario:
    return Scenario(RATE / 2, 0, churn, images)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 20_000
    print("| Test images | Churn | Does nothing | Loses 3 points | Halves 12% at no loss |")
    print("|--:|--:|--:|--:|--:|")
    cases = [(500, 0.03), (500, 0.05), (500, 0.07), (500, 0.1), (2000, 0.1), (200, 0.05)]
    for images, churn in cases:
        shares = (kind(churn, images).share_proved(trials) for kind in (nothing, lossy, halving))
        print(f"| {images:,} | {churn:.0%} | {' | '.join(f'{share:.1%}' for share in shares)} |")

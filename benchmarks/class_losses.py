"""How often `fix` finds that a class is harmed: `python benchmarks/class_losses.py [TRIALS]`."""

import sys
from dataclasses import dataclass

import numpy as np

from tfinv.data.image_set import ImageSet
from tfinv.repair.class_losses import ClassLosses

LIMIT_IN_POINTS = 1


@dataclass(frozen=True)
class Scenario:
    """A simulated repair, on `images` test images of each class.

    Attributes:
        churn: The share of images that go from right to wrong. As many go the other way.
        loss: What the first class loses beyond that.
        copies: Each image stands for a group of this many, which all get the same answers.
    """

    classes: int
    images: int
    churn: float = 0.015
    loss: float = 0
    copies: int = 1

    def rates(self, trials: int) -> tuple[float, float]:
        """Returns how often it is refused, and how often it is at least ranked lower."""
        random = np.random.default_rng(0)
        labels = np.repeat(np.arange(self.classes), self.images * self.copies)
        groups = np.arange(len(labels)) // self.copies
        data = ImageSet(np.zeros((len(labels), 1, 1, 1)), labels, (), "", groups=groups)
        found = []
        for _ in range(trials):
            draws = random.random(self.classes * self.images)[groups]
            is_gained = draws > 1 - self.churn
            is_lost = draws < self.churn + self.loss * (labels == 0)
            before, after = (np.where(is_wrong, -1, labels) for is_wrong in (is_gained, is_lost))
            losses = ClassLosses.of(data, before, after)
            found.append((bool(losses.harmed(LIMIT_IN_POINTS)), losses.excess(LIMIT_IN_POINTS) > 0))
        refused, doubted = np.mean(found, axis=0)
        return float(refused), float(doubted)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 2000
    print("| Classes | Images of each | Churn | No loss | One class loses 5 | 10 | 20 points |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    cases = [(3, 120, 0.03), (3, 330, 0.03), (10, 33, 0.06), (10, 100, 0.06), (20, 25, 0.03)]
    for classes, images, churn in [*cases, (1000, 1, 0.06)]:
        scenarios = (Scenario(classes, images, churn / 2, loss) for loss in (0, 0.05, 0.1, 0.2))
        rates = " | ".join(f"{each.rates(trials)[0]:.1%}" for each in scenarios)
        print(f"| {classes:,} | {images} | {churn:.0%} | {rates} |")

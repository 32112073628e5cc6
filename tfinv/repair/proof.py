"""The same audit before and after, on test images that took no part in the repair."""

import numpy as np

from tfinv.classifiers.classifier import Classifier
from tfinv.classifiers.comparison import Comparison
from tfinv.data.image_set import ImageSet
from tfinv.measure.evaluation import Evaluation
from tfinv.progress import Progress
from tfinv.repair.clock import now
from tfinv.repair.request import RepairPlan
from tfinv.results import checks
from tfinv.results.attempts import AFTER, BEFORE
from tfinv.results.results import Results

_SECONDS_TO_WRITE = 5


class Proof:
    """Audits the original at once. The search is told only how long that took."""

    def __init__(
        self, original: Classifier, test: ImageSet, plan: RepairPlan, progress: Progress
    ) -> None:
        self.test, self.plan, self.progress = test, plan, progress
        evaluation, started = self._evaluation(original), now()
        self.before = evaluation.run(progress, with_forecast=False)
        pace = (now() - started) / self.before.about["passes"]
        self._seconds_a_cost: float = pace * evaluation.most_passes

    def seconds_for(self, cost: float) -> float:
        """Returns how long it will take to audit a repair of this cost, and to write it all."""
        return cost * self._seconds_a_cost + _SECONDS_TO_WRITE

    def of(self, repaired: Classifier) -> Results:
        """Returns both models' rows, their paired differences, and the flipped pictures anew."""
        before, after = self.before, self._evaluation(repaired).run(self.progress, False)
        sides = [checks.Figures(each.table(), each.arrays) for each in (after, before)]
        differences = [pair.difference_row(BEFORE) for pair in checks.paired(*sides)]
        results = Results.of(
            [*before.table(), *after.table(), *differences],
            before.arrays | after.arrays,
            dict.fromkeys([*before.about["notes"], *after.about["notes"]]),
        )
        if (pairs := before.arrays.get(f"gallery_images/{BEFORE}")) is not None:
            answers = repaired.score(pairs[:, 1] / np.float32(255)).argmax(axis=1)
            names = map(Comparison.of_one(repaired, self.test).class_name, answers)
            results.arrays[f"gallery_answers/{AFTER}"] = np.array(list(names))
        return results

    def _evaluation(self, classifier: Classifier) -> Evaluation:
        return Evaluation(Comparison.of_one(classifier, self.test), self.plan)

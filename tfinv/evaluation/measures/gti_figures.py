"""What the maps of a GTI test say. A map has a seed's prediction at each position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfinv.errors import warn
from tfinv.results.per_image import Array
from tfinv.results.results import Results
from tfinv.results.step_values import RowGroup
from tfinv.results.wording import listed
from tfinv.spelling import spell
from tfinv.statistics import interval_over_seeds

_LEAST_GAIN_OVER_CHANCE = 0.25


@dataclass(frozen=True)
class GtiMaps:
    """One group's predictions.

    Attributes:
        predictions: `(seeds, exemplars, rows, columns)`.
        labels: The output that is right for each exemplar.
        class_names: The name of every output.
        of_digits: Whether the exemplars are the paper's printed digits.
    """

    group: RowGroup
    predictions: Array
    labels: Array
    class_names: Sequence[str]
    of_digits: bool

    @property
    def is_right(self) -> Array:
        return np.asarray(self.predictions == self.labels[:, None, None])

    def add_to(self, results: Results) -> None:
        name, is_right = self.group.name, self.is_right
        # These images are all that the test has, not a sample, so only the seeds vary.
        by_image = is_right.reshape(len(is_right), -1)
        low, high = interval_over_seeds(by_image.mean(axis=1))
        row = self.group.row("gti", 0, "accuracy", by_image, ci_low=low, ci_high=high)
        results.figures.append(row)
        results.arrays |= {
            f"gti_centred_errors/{name}": 1 - _centred(is_right).mean(axis=(0, 2, 3)),
            f"gti_predictions/{name}": self.predictions,
            f"gti_labels/{name}": self.labels,
            f"gti_class_names/{name}": np.array(self.class_names, str),
        }
        if self.of_digits:
            results.record.add_notes(self._notes_on_centred_digits())

    def _notes_on_centred_digits(self) -> Iterator[str]:
        is_right, digits = _centred(self.is_right), len(self.labels)
        right = is_right.sum(axis=1).mean(axis=0).max()
        if right - 1 <= _LEAST_GAIN_OVER_CHANCE * (digits - 1):  # guessing gets one
            yield warn(
                f"{self.group.name} reads only {right:.2g} of {digits} centred digits, "
                "which is near chance. The test assumes that its classes are digits, light on "
                f"dark. If they are not, pass {spell('data')} to test it on its own images."
            )
        elif misread := self._misread(is_right):
            yield (
                f"{self.group.name} misreads {misread} at all {is_right[0, 0].size} central "
                "positions, so part of its error may be due to the font and not to position."
            )

    def _misread(self, is_right: Array) -> str:
        """Names the digits that some seed never reads. If it reads one once, position matters."""
        failures = (~is_right).all(axis=(2, 3)).sum(axis=0)
        seeds = len(is_right)
        names = [
            self.class_names[label] + f" (in {count} of {seeds} seeds)" * (seeds > 1)
            for label, count in zip(self.labels, failures, strict=True)
            if count
        ]
        return f"the digit{'s' * (len(names) > 1)} {listed(names, len(names))}" if names else ""


def _centred(maps: Array) -> Array:
    """Returns the one to four positions in the middle."""
    rows, columns = (slice((side - 1) // 2, side // 2 + 1) for side in maps.shape[-2:])
    return maps[..., rows, columns]

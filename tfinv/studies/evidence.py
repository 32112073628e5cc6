"""What the single images say of a study's claims, in few enough numbers to keep with its table."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.results.metrics import METRICS
from tfinv.results.paired import Gap, paired_gap, per_image_name
from tfinv.results.row import Row, array_name
from tfinv.results.statistics import Z_95
from tfinv.studies.claims import Case


@dataclass
class Evidence:
    """Both are by the name of a case.

    Attributes:
        gaps: The paired test of its higher side less its lower. A bare number counts as 0.
        counts: For exact invariance, how many answers changed, and of how many.
    """

    gaps: dict[str, Gap] = field(default_factory=dict)
    counts: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def gather(cls, cases: Iterable[Case], arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Leaves out the cases that `arrays` has no draws for."""
        evidence = cls()
        for case in cases:
            if not case.rows or not case.is_measured:
                continue
            if not all(draws_name(row) in arrays for row in case.rows):
                continue
            sides = [_side(row, arrays) for row in case.rows]
            draws, right = sides[0]
            if case.comparison.is_exact:
                counted = draws.transpose(0, 2, 1)[right]
                evidence.counts[_name(case)] = [int(counted.sum()), counted.size]
                continue
            if len(sides) == 1:
                nothing = np.zeros_like(draws[:1]), np.ones_like(right[:1])
                sides.insert(int(case.high is None), nothing)
            (low, low_right), (high, high_right) = sides
            is_share = METRICS[case.rows[0].metric].is_share
            evidence.gaps[_name(case)] = paired_gap(
                high.mean(axis=1), low.mean(axis=1), high_right, low_right, is_share=is_share
            )
        return evidence

    def can_compare(self, case: Case) -> bool:
        """The rows of two experiments cannot stand in for a paired test of PTop1 or MCS.

        Each counts the images that its own models get right, and those are not the same.
        """
        is_masked = any(METRICS[row.metric].over == "shared" for row in case.rows)
        experiments = {row.experiment for row in case.rows}
        return _name(case) in self.gaps or not is_masked or len(experiments) == 1

    def gap_of(self, case: Case) -> tuple[Gap, str]:
        """Returns the gap, and the name of the test that gave it."""
        if _name(case) in self.gaps:
            return self.gaps[_name(case)], "paired"
        is_fixed_set = all(row.transform == "gti" for row in case.rows)
        return _unpaired_gap(case), "over seeds" if is_fixed_set else "unpaired"

    def count_of(self, case: Case) -> list[int]:
        (row,) = case.rows
        tried = row.n * row.seeds
        return self.counts.get(_name(case), [round(row.value * tried), tried])

    def to_dict(self) -> dict[str, Any]:
        """JSON has no infinity, and the rows say as little as a gap over no image does."""
        gaps = {name: asdict(gap) for name, gap in self.gaps.items() if math.isfinite(gap.error)}
        return {"gaps": gaps, "counts": self.counts}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls({name: Gap(**gap) for name, gap in stored["gaps"].items()}, stored["counts"])


def is_drawn(row: Row) -> bool:
    """Tells whether each image has a figure of its own for each random transform."""
    return row.transform not in ("none", "gti") and bool(METRICS[stored_metric(row)].per_image)


def stored_metric(row: Row) -> str:
    return "accuracy" if row.metric == "error" else row.metric


def draws_name(row: Row) -> str:
    """Names a row's `(seeds, draws, images)` values among the arrays of a study."""
    name = per_image_name(row.transform, row.range, stored_metric(row), row.model)
    return array_name(row.experiment or "", name if row.transform == "none" else f"draws_{name}")


def _side(row: Row, arrays: Mapping[str, NDArray[Any]]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Returns its draws, and the images that count for each seed."""
    stored = arrays[draws_name(row)].astype(np.float64)
    draws = stored.reshape(len(stored), -1, stored.shape[-1])  # untransformed, there is one
    clean = draws_name(row.changed(transform="none", range=0, metric="accuracy"))
    is_masked = METRICS[row.metric].over == "shared"
    right = arrays[clean] if is_masked else np.ones(draws[:, 0].shape, bool)
    return 1 - draws if row.metric == "error" else draws, right


def _name(case: Case) -> str:
    sides = (f"{row.metric} of {draws_name(row)}" if row else "0" for row in (case.low, case.high))
    return " < ".join(sides)


def _unpaired_gap(case: Case) -> Gap:
    """From the rows alone. It cannot tell the noise of images from that of seeds, so has it twice.

    GTI's images are all that there are, so only its seeds vary, and this is Welch's test.
    """
    sampled = [row for row in case.rows if row.transform != "gti"]
    by_images = sum(((row.ci_high - row.ci_low) / 2 / Z_95) ** 2 for row in sampled)
    by_seeds = [(row.se**2, row.seeds - 1) for row in case.rows if row.se]
    variance = by_images + sum(own for own, _ in by_seeds)
    spread = sum(own**2 / freedom for own, freedom in by_seeds)
    low, high = (row.value if row else 0 for row in (case.low, case.high))
    images = min((row.n for row in case.rows), default=0)
    return Gap(
        high - low, math.sqrt(variance), variance**2 / spread if spread else math.inf, images
    )

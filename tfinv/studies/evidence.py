"""What the single images say of a study's claims, in few enough numbers to keep with its table."""

import math
from collections.abc import Iterable

import numpy as np

from tfinv.results.checks import counted_images
from tfinv.results.metrics import METRICS
from tfinv.results.paired import Gap, paired_gap
from tfinv.results.per_image import Array, CurvePoint
from tfinv.results.record import Evidence
from tfinv.results.results import Results
from tfinv.results.row import Row
from tfinv.statistics import Z_95
from tfinv.studies.claims import ClaimCase


def gather(cases: Iterable[ClaimCase], results: Results) -> Evidence:
    """Tests each case image by image, and leaves out those that have no draws in `results`."""
    evidence = Evidence()
    for case in cases:
        sides = [side for row in case.rows if (side := _side(row, results))]
        if not sides or not case.is_measured or len(sides) < len(case.rows):
            continue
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


def storable(evidence: Evidence) -> Evidence:
    """JSON has no infinity, and the rows say as little as a gap over no image does."""
    gaps = {name: gap for name, gap in evidence.gaps.items() if math.isfinite(gap.error)}
    return Evidence(gaps, evidence.counts)


def gap_of(case: ClaimCase, evidence: Evidence) -> tuple[Gap, str] | None:
    """Returns the gap, and the name of the test that gave it. None if no test can be made."""
    if _name(case) in evidence.gaps:
        return evidence.gaps[_name(case)], "paired"
    # Each experiment's PTop1 and MCS count the images that its own models get right.
    is_masked = any(METRICS[row.metric].over == "shared" for row in case.rows)
    if is_masked and len({row.experiment for row in case.rows}) > 1:
        return None
    is_fixed_set = all(row.transform == "gti" for row in case.rows)
    return _unpaired_gap(case), "over seeds" if is_fixed_set else "unpaired"


def count_of(case: ClaimCase, evidence: Evidence) -> list[int]:
    """Returns how many predictions changed, and of how many."""
    (row,) = case.rows
    tried = row.n * row.seeds
    return evidence.counts.get(_name(case), [round(row.value * tried), tried])


def stored_metric(row: Row) -> str:
    return "accuracy" if row.metric == "error" else row.metric


def _side(row: Row, results: Results) -> tuple[Array, Array] | None:
    """Returns a figure's `(seeds, draws, images)` values, and which count for each seed."""
    columns = results.per_image(CurvePoint.of(row))
    stored = (columns.values if row.transform == "none" else columns.draws).get(stored_metric(row))
    if stored is None:
        return None
    draws = stored.astype(np.float64).reshape(len(stored), -1, stored.shape[-1])
    if (right := counted_images(results, row)) is None:
        right = np.ones(draws[:, 0].shape, bool)
    return 1 - draws if row.metric == "error" else draws, right


def _name(case: ClaimCase) -> str:
    def side(row: Row) -> str:
        prefix = "" if row.transform == "none" else "draws_"
        return f"{row.metric} of {CurvePoint.of(row).array_name(stored_metric(row), prefix)}"

    return " < ".join(side(row) if row else "0" for row in (case.low, case.high))


def _unpaired_gap(case: ClaimCase) -> Gap:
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

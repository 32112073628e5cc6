"""Runs tfinv and its peer alternately, checks that they agree, and prints their times."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

HEADER = """\
| Work | Against | tfinv | Peer | Ratio |
|---|---|--:|--:|--:|"""


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def require_agreement(ours: Any, theirs: Any, tolerance: float = 1e-4) -> None:
    """Compares two lists of arrays, relative to the largest value in each."""
    for found, expected in zip(ours, theirs, strict=True):
        found, expected = np.asarray(found), np.asarray(expected)
        error = np.abs(found - expected).max() / np.abs(expected).max()
        if found.shape != expected.shape or not error <= tolerance:
            raise SystemExit(f"tfinv and its peer differ by {error:.2g}")


def race(
    work: str,
    against: str,
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    rounds: int = 15,
) -> None:
    """Times both sides, which must be warm, and prints their row."""
    report(work, against, [(seconds(ours), seconds(theirs)) for _ in range(rounds)])


def report(work: str, against: str, pairs: list[tuple[float, float]]) -> None:
    """Prints the median of each side's seconds, in milliseconds."""
    ours, theirs = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    print_row(work, against, ours, theirs, "ms")


def print_row(work: str, against: str, ours: float, theirs: float, unit: str) -> None:
    """The ratio is of the rounded figures, so that it follows from the two columns beside it."""
    ours, theirs = round(ours), round(theirs)
    cells = f"{ours:,} {unit} | {theirs:,} {unit} | {theirs / ours:.2f}x"
    print(f"| {work} | {against} | {cells} |", flush=True)

"""Runs tfinv and its peer in turn, checks that they agree, and prints the median ratio."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

HEADER = """\
| Work | Against | tfinv | Peer | Ratio | Target | |
|---|---|--:|--:|--:|--:|---|"""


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
    target: float,
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    rounds: int = 15,
) -> None:
    """Both sides must be warm. The ratio is the median over rounds of theirs to ours."""
    report(work, against, target, [(seconds(ours), seconds(theirs)) for _ in range(rounds)])


def report(work: str, against: str, target: float, pairs: list[tuple[float, float]]) -> None:
    ours, theirs = (
        f"{1000 * statistics.median(side):,.0f} ms" for side in zip(*pairs, strict=True)
    )
    ratio = statistics.median(peer / own for own, peer in pairs)
    verdict = "met" if ratio >= target else "**missed**"
    print(
        f"| {work} | {against} | {ours} | {theirs} | {ratio:.2f}x | {target:g}x | {verdict} |",
        flush=True,
    )

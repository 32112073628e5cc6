"""The stride that a sweep of shifts shows, if it shows one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_DIP = 0.7  # of the change beside it, and on each finer grid
_DIP_OF_AN_IMAGE = 0.85
_LONE_DIP = 0.5  # one dip is less evidence than a row of them
_LEAST_GAP = 0.1  # of the mean change, so that no noise among the dips makes a coarser grid
_LEAST_CHANGE = 1e-4


class Stride(NamedTuple):
    """The mean share of pixels that change at the multiples of `pixels`, and at other shifts."""

    pixels: int
    on_grid: float
    off_grid: float


def stride_of(sweep: NDArray[Any]) -> Stride | None:
    """Takes `(image, shift)` shares at 1, 2, 3... px. Of several grids, it gives the coarsest."""
    shifts, curve = 1 + np.arange(sweep.shape[1]), sweep.mean(axis=0)
    for pixels in range(len(shifts) - 1, 1, -1) if curve.mean() >= _LEAST_CHANGE else ():
        if _dips_at(pixels, sweep):
            is_on = shifts % pixels == 0
            return Stride(pixels, float(curve[is_on].mean()), float(curve[~is_on].mean()))
    return None


def _dips_at(pixels: int, sweep: NDArray[Any]) -> bool:
    """Each multiple must be a dip, each image must agree, and no finer grid may do as well."""
    shifts, curve = 1 + np.arange(sweep.shape[1]), sweep.mean(axis=0)
    is_on = shifts % pixels == 0
    dips = np.flatnonzero(is_on[:-1])
    most = _DIP if len(dips) > 1 else _LONE_DIP
    changing = sweep[sweep.any(axis=1)]
    for sides in (dips - 1, dips + 1):
        by_image = changing[:, dips].sum(axis=1) <= _DIP_OF_AN_IMAGE * changing[:, sides].sum(
            axis=1
        )
        is_deep = curve[dips].sum() <= most * curve[sides].sum()
        if not (is_deep and by_image.all() and (curve[dips] < curve[sides]).all()):
            return False
    on_grid = curve[is_on].mean()
    steps = (step for step in range(1, pixels) if pixels % step == 0)
    finer = (curve[(shifts % step == 0) & ~is_on].mean() for step in steps)
    return all(on_grid <= min(most * each, each - _LEAST_GAP * curve.mean()) for each in finer)

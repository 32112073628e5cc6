"""Charts of masks: the change at each shift, and where in the frame it happens."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np

from tfinv.report.pictures.arrays import Arrays, of_kind
from tfinv.report.pictures.drawing import Panel, Pen, plotting, png, round_ticks
from tfinv.report.stride import stride_of
from tfinv.results.row import Row, at_curve_ends, select
from tfinv.transforms.table import words_of

_SELDOM_COUNTED = 0.5  # a grey
_BRIGHTEST_FROM = 99.5  # a percentile, so that a few cells do not dim the rest


def sweep_panels(arrays: Arrays, pens: Mapping[str, Pen]) -> list[Panel]:
    panels = []
    for model, sweep in of_kind(arrays, "shift_sweep").items():
        stride, shifts = stride_of(sweep), np.arange(sweep.shape[1] + 1)
        found = f"a stride of {stride.pixels} px" if stride else "no clear stride"
        panels.append(Panel(model, f"{len(sweep)} images, and in bold their mean; {found}"))
        curves, colour = np.pad(sweep, [(0, 0), (1, 0)]), pens[model].colour
        with plotting(panels[-1], (5.4, 2.9)) as axes:
            axes.plot(shifts, curves.T, color=colour, alpha=0.25, linewidth=1)
            axes.plot(shifts, curves.mean(axis=0), color=colour, marker="o", markersize=3)
            axes.set(xlabel="Shift right and down (pixels)", ylabel="Changed pixels")
            axes.set_xticks(shifts[:: stride.pixels if stride and stride.pixels > 2 else 4])
            axes.set_ylim(np.array([-0.04, 1.08]) * (float(sweep.max()) or 0.01))
            round_ticks(axes.yaxis, percent=True)
    return panels


def change_map_panels(arrays: Arrays, rows: Sequence[Row]) -> dict[str, list[Panel]]:
    """Each map has its own scale, since a rotation would outshine the pattern of a shift."""
    panels: dict[str, list[Panel]] = {}
    for model, maps in of_kind(arrays, "change_maps").items():
        for name, shares in zip(arrays[f"change_transforms/{model}"].tolist(), maps, strict=True):
            if not (known := np.nan_to_num(shares)).any():
                continue
            top = np.percentile(known, _BRIGHTEST_FROM) or known.max()
            colours = matplotlib.colormaps["inferno"](known / top)[..., :3]
            colours[np.isnan(shares)] = _SELDOM_COUNTED
            end, *_ = at_curve_ends(select(rows, model=model, transform=name))
            title = words_of(name).condition.format(end.range)
            hint = f"black is 0, and yellow {100 * top:.3g}% or more"
            panels.setdefault(model, []).append(Panel(title, hint, png(255 * colours, colours=32)))
    return panels

"""Charts of rows: a metric against a range, and accuracy against invariance."""

from collections.abc import Mapping, Sequence

import numpy as np

from tfinv.measure.steps import IDENTITY
from tfinv.report.drawing import Panel, Pen, plotting, round_ticks
from tfinv.report.summary import condition
from tfinv.report.table import Row, at_curve_ends, distinct, select

_RANGE_LABELS = {
    "translate": "Largest shift (pixels)",
    "rotate": "Largest angle (degrees)",
    "upscale": "Largest scale factor",
    "downscale": "Smallest scale factor",
    "mixed": "Share of each range",
    "inspect": "Window (pixels)",
}
_TITLES = {
    "ptop1": ("PTop1", "lower is better"),
    "accuracy": ("Accuracy", "higher is better"),
    "mean_absolute_change": ("Change in confidence", "lower is better"),
}


def curve_panels(rows: Sequence[Row], transform: str, pens: Mapping[str, Pen]) -> list[Panel]:
    """Returns a panel for each metric, and for MCS one for each kind of output."""

    def panel(title: str, hint: str, **wanted: str) -> Panel:
        points = select(rows, transform=transform, **wanted)
        curves = [select(points, model=model) for model in distinct(points, "model")]
        lines = [(pens[curve[0]["model"]], [_start(rows, curve[0]), *curve]) for curve in curves]
        return draw_curves(Panel(title, hint), lines)

    panels = [
        panel(*_TITLES[key], metric=key) for key in _TITLES if key in distinct(rows, "metric")
    ]
    return panels + [
        panel(
            f"MCS of {kind.replace('lengths', 'capsule lengths')}",
            "higher is better",
            metric="mcs",
            output=kind,
        )
        for kind in distinct(rows, "output")
    ]


def _start(rows: Sequence[Row], first: Row) -> Row:
    """Returns the untransformed point. There nothing has changed, by definition."""
    value = float(first["metric"] == "mcs")
    figures: Row = {"value": value, "ci_low": value, "ci_high": value, "se": None}
    if first["metric"] == "accuracy":
        (figures,) = select(rows, model=first["model"], transform="none")
    return {**figures, "range": IDENTITY[first["transform"]]}


def draw_curves(panel: Panel, lines: Sequence[tuple[Pen, Sequence[Row]]]) -> Panel:
    last = lines[0][1][-1]
    with plotting(panel) as axes:
        for pen, points in lines:
            reach, value, low, high, spread = (
                [point[key] or 0 for point in points]
                for key in ("range", "value", "ci_low", "ci_high", "se")
            )
            axes.fill_between(reach, low, high, color=pen.colour, alpha=0.15, linewidth=0)
            axes.plot(
                reach, value, color=pen.colour, marker=pen.marker, markersize=4, linewidth=1.5
            )
            if any(spread):
                axes.errorbar(reach, value, spread, fmt="none", ecolor=pen.colour, capsize=2, lw=1)
        axes.set_xlabel(_RANGE_LABELS[last["transform"]])
        axes.xaxis.set_inverted(last["transform"] == "downscale")
        round_ticks(axes.xaxis, integer=last["transform"] in ("translate", "inspect"))
        round_ticks(axes.yaxis, percent=last["metric"] in _TITLES)
        bottom, top = axes.get_ylim()
        # A flat curve must look flat, not be magnified into its rounding noise.
        axes.set_ylim(*((-0.0005, 0.0105) if top < 0.01 else (min(bottom, top - 0.01), top)))
    return panel


def trade_off_panels(rows: Sequence[Row], pens: Mapping[str, Pen]) -> list[Panel]:
    """Returns, for each transform, plain accuracy against PTop1 at the end of the curve."""
    plain = {row["model"]: row for row in select(rows, transform="none")}
    changes = select(at_curve_ends(rows), metric="ptop1") if plain else []
    panels = []
    for transform in distinct(changes, "transform"):
        points = select(changes, transform=transform)
        panels.append(Panel(condition(points[0]), "the upper left is best"))
        with plotting(panels[-1]) as axes:
            for change in points:
                accuracy, pen = plain[change["model"]], pens[change["model"]]
                across, up = (
                    np.abs([[row[end] - row["value"]] for end in ("ci_low", "ci_high")])
                    for row in (change, accuracy)
                )
                axes.errorbar(
                    change["value"],
                    accuracy["value"],
                    up,
                    across,
                    pen.marker,
                    color=pen.colour,
                    lw=1,
                )
            axes.set(xlabel="PTop1", ylabel="Untransformed accuracy")
            axes.set_xlim(left=-0.03 * axes.get_xlim()[1])
            round_ticks(axes.xaxis, percent=True)
            round_ticks(axes.yaxis, percent=True)
    return panels

"""Curves of a metric against a transform's range.

No text of the user's goes into a figure: the page draws the legend, in any script and as text.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfinv.measure.steps import IDENTITY
from tfinv.report.summary import Row, distinct

# Okabe and Ito's colours, which colour-blind readers can tell apart. Seven colours and five
# markers repeat as a pair only after 35 models.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))
_RANGE_LABELS = {
    "translate": "Largest shift (pixels)",
    "rotate": "Largest angle (degrees)",
    "upscale": "Largest scale factor",
    "downscale": "Smallest scale factor",
}
_STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "svg.hashsalt": "tfinv",  # the same results give the same file
}


@dataclass(frozen=True)
class Pen:
    colour: str
    marker: str
    symbol: str


@dataclass(frozen=True)
class Panel:
    title: str
    hint: str
    source: str


def pens_for(models: Sequence[str]) -> dict[str, Pen]:
    return {
        model: Pen(_COLOURS[index % len(_COLOURS)], *_MARKERS[index % len(_MARKERS)])
        for index, model in enumerate(models)
    }


def curve_panels(rows: Sequence[Row], transform: str, pens: Mapping[str, Pen]) -> list[Panel]:
    """Returns PTop1, accuracy, and MCS apart for each kind of output."""
    plain = {row["model"]: row for row in rows if row["transform"] == "none"}

    def panel(title: str, hint: str, metric: str, kind: str | None = None) -> Panel:
        curves = {}
        for model, start in plain.items():
            if kind in (None, start["output"]):
                key = (model, transform, metric)
                points = [r for r in rows if (r["model"], r["transform"], r["metric"]) == key]
                curves[model] = [_start_of_curve(start, transform, metric), *points]
        return Panel(title, hint, _draw(curves, transform, metric, pens))

    return [
        panel("PTop1", "lower is better", "ptop1"),
        panel("Accuracy", "higher is better", "accuracy"),
        *(
            panel(
                f"MCS of {kind.replace('lengths', 'capsule lengths')}",
                "higher is better",
                "mcs",
                kind,
            )
            for kind in distinct(rows, "output")
        ),
    ]


def _start_of_curve(plain: Row, transform: str, metric: str) -> Row:
    """Returns the untransformed point. There PTop1 is 0 and MCS is 1, by definition."""
    start = {**plain, "range": IDENTITY[transform]}
    if metric == "accuracy":
        return start
    value = float(metric == "mcs")
    return {**start, "value": value, "ci_low": value, "ci_high": value, "se": None}


def _draw(
    curves: Mapping[str, Sequence[Row]], transform: str, metric: str, pens: Mapping[str, Pen]
) -> str:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(3.6, 2.8), layout="constrained")
        axes = figure.subplots()
        for model, points in curves.items():
            reach, value, low, high, spread = (
                [point[key] or 0 for point in points]
                for key in ("range", "value", "ci_low", "ci_high", "se")
            )
            pen = pens[model]
            axes.fill_between(reach, low, high, color=pen.colour, alpha=0.15, linewidth=0)
            axes.plot(
                reach, value, color=pen.colour, marker=pen.marker, markersize=4, linewidth=1.5
            )
            if any(spread):
                axes.errorbar(reach, value, spread, fmt="none", ecolor=pen.colour, capsize=2, lw=1)
        axes.set_xlabel(_RANGE_LABELS[transform])
        axes.xaxis.set_major_locator(
            MaxNLocator(7, integer=transform == "translate", steps=[1, 2, 5, 10])
        )
        axes.xaxis.set_inverted(transform == "downscale")
        if metric != "mcs":
            axes.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):zg}%")
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        bottom, top = axes.get_ylim()
        # A flat curve must look flat, not be magnified into its rounding noise.
        axes.set_ylim(*((-0.0005, 0.0105) if top < 0.01 else (min(bottom, top - 0.01), top)))
        drawing = io.BytesIO()
        figure.savefig(
            drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return data_uri("image/svg+xml", drawing.getvalue())


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"

"""Charts of rows: a metric against a range, accuracy against invariance, and gain against cost."""

from collections.abc import Mapping, Sequence

import numpy as np

from tfinv.report.pictures.drawing import Panel, Pen, pens_for, plotting, round_ticks
from tfinv.results.metrics import METRICS, metric_named
from tfinv.results.record import RepairRecord
from tfinv.results.row import Row, distinct, select
from tfinv.results.selector import Selector
from tfinv.transforms.table import WORDS, identity_of


def curve_panels(rows: Sequence[Row], transform: str, pens: Mapping[str, Pen]) -> list[Panel]:
    """Returns a panel for each metric, or for each kind of output where that changes the metric."""
    by_title: dict[str, list[Row]] = {}
    for row in sorted(select(rows, transform=transform), key=lambda row: row.metric != "ptop1"):
        if (metric := METRICS[row.metric]).per_image:
            output = f" of {row.output}".replace("lengths", "capsule lengths")
            is_of_scores = metric.depends_on_output or (
                row.output == "lengths" and row.metric == "mean_absolute_change"
            )
            by_title.setdefault(metric.title + output * is_of_scores, []).append(row)
    panels = []
    for title, points in by_title.items():
        curves = [select(points, model=model) for model in distinct(points, "model")]
        lines = [(pens[curve[0].model], [_start(rows, curve[0]), *curve]) for curve in curves]
        metric = METRICS[points[0].metric]
        panel = Panel(title, f"{metric.meaning}; {metric.better} is better")
        panels.append(draw_curves(panel, lines, WORDS[transform].axis))
    return panels


def _start(rows: Sequence[Row], first: Row) -> Row:
    """Returns the untransformed point."""
    value = first.untransformed or METRICS[first.metric].unchanged
    if value is None:
        (start,) = select(rows, model=first.model, transform="none", metric="accuracy")
    else:
        start = first.changed(value=value, ci_low=value, ci_high=value, se=None)
    return start.changed(range=identity_of(first.transform))


def draw_curves(
    panel: Panel,
    lines: Sequence[tuple[Pen, Sequence[Row]]],
    axis: str,
    limits: tuple[float, float] | None = None,
) -> Panel:
    first = lines[0][1][0]
    last = lines[0][1][-1]
    with plotting(panel) as axes:
        for pen, points in lines:
            ranges, value, low, high, spread = np.transpose(
                [(row.range, row.value, row.ci_low, row.ci_high, row.se or 0) for row in points]
            )
            axes.fill_between(ranges, low, high, color=pen.colour, alpha=0.15, linewidth=0)
            axes.plot(
                ranges, value, color=pen.colour, marker=pen.marker, markersize=4, linewidth=1.5
            )
            if any(spread):
                axes.errorbar(ranges, value, spread, fmt="none", ecolor=pen.colour, capsize=2, lw=1)
        axes.set_xlabel(axis)
        axes.xaxis.set_inverted(last.range < first.range)
        round_ticks(axes.xaxis, integer=all(float(x).is_integer() for x in ranges))
        round_ticks(axes.yaxis, percent=metric_named(last.metric).is_share)
        bottom, top = axes.get_ylim()
        # A flat curve must look flat, not be magnified into its rounding noise.
        axes.set_ylim(*((-0.0005, 0.0105) if top < 0.01 else (min(bottom, top - 0.01), top)))
        axes.set_ylim(limits)
    return panel


def trade_off_panels(rows: Sequence[Row], pens: Mapping[str, Pen]) -> list[Panel]:
    """Returns, for each transform, plain accuracy against PTop1 at the end of the curve."""
    plain = {row.model: row for row in select(rows, transform="none")}
    changes = Selector("ptop1").pick(rows) if plain else []
    panels = []
    for transform in distinct(changes, "transform"):
        points = select(changes, transform=transform)
        panels.append(Panel(points[0].condition, "the upper left is best"))
        with plotting(panels[-1]) as axes:
            for change in points:
                accuracy = plain[change.model]
                pen = pens[change.model]
                across, up = (
                    np.abs([[row.ci_low - row.value], [row.ci_high - row.value]])
                    for row in (change, accuracy)
                )
                axes.errorbar(
                    change.value,
                    accuracy.value,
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


def gain_against_cost(record: RepairRecord) -> Panel | None:
    """Draws each candidate that was judged, by its number in the table of attempts."""
    judged = [each for each in record.attempts if each.flips is not None]
    if not judged or record.original_flips is None:
        return None
    panel = Panel("Gain against cost", "on the validation images; the lower left is best")
    points = [(1.0, record.original_flips, "original", 2)]
    for number, each in enumerate(judged, 1):
        points.append((each.cost or 1, each.flips or 0, str(number), int(each is not record.kept)))
    pens = list(pens_for(["kept", "other", "original"]).values())
    highest = max(changes for _, changes, _, _ in points) or 1
    dearest = 1.15 * max(cost for cost, *_ in points)
    reach = (0.12 * (dearest - 0.9), 0.07 * highest)  # about the size of a label
    labels: dict[tuple[float, float], list[str]] = {}
    with plotting(panel, (4.8, 3.2)) as axes:
        for cost, changes, label, kind in sorted(points, reverse=True):
            axes.plot(cost, changes, pens[kind].marker, color=pens[kind].colour, zorder=4 - kind)
            near = (at for at in labels if all(np.abs(np.subtract(at, (cost, changes))) < reach))
            place = next(near, (cost, changes))
            labels.setdefault(place, []).append(label + " (kept)" * (not kind))
        for place, names in labels.items():  # points that lie together share one, on their right
            axes.annotate(
                ", ".join(sorted(names)), place, xytext=(6, 3), textcoords="offset points"
            )
        axes.set(xlabel="Cost, in times the original's", ylabel="Prediction changes")
        axes.set_xlim(0.9, dearest)
        axes.set_ylim(-0.05 * highest, 1.15 * highest)
        round_ticks(axes.xaxis)
        round_ticks(axes.yaxis, percent=True)
    return panel

"""Charts of rows: a metric against a range, accuracy against invariance, and gain against cost."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tfinv.report.pictures.drawing import Panel, Pen, pens_for, plotting, round_ticks
from tfinv.results.metrics import metric_named
from tfinv.results.record import RepairRecord
from tfinv.results.row import Row, by_task, distinct, select
from tfinv.results.selector import Selector
from tfinv.results.verdicts import fragile_from, is_judged, is_main
from tfinv.transforms.table import WORDS, identity_of

_Lines: TypeAlias = Sequence[tuple[Pen, Sequence[Row]]]
_STYLES = {"--": "dashed", ":": "dotted"}
_NO_PANEL = ("vanished", "appeared", "unrelated_similarity")  # each is part of another's


def curve_panels(rows: Sequence[Row], transform: str, pens: Mapping[str, Pen]) -> list[Panel]:
    """Returns a panel for each metric, or for each kind of output where that changes the metric."""
    by_title: dict[tuple[str, str], list[Row]] = {}
    for row in sorted(select(rows, transform=transform), key=lambda row: not is_main(row)):
        if row.metric in row.task.metrics and row.metric not in _NO_PANEL:
            metric = row.task.metrics[row.metric]
            output = f" of {row.output}".replace("lengths", "capsule lengths")
            is_of_scores = metric.depends_on_output or (
                row.output == "lengths" and row.metric == "mean_absolute_change"
            )
            title = metric.title + output * is_of_scores
            by_title.setdefault((row.task.name, title), []).append(row)
    panels = []
    for (_, title), points in by_title.items():
        lines, metric = _lines(points, rows, pens), points[0].task.metrics[points[0].metric]
        guides = _guides(lines, rows, pens)
        named = "".join(f"; {_STYLES[style]}: {words}" for style, (words, _) in guides.items())
        panel = Panel(title, f"{metric.meaning}; {metric.better} is better{named}")
        beside = {style: own for style, (_, own) in guides.items()}
        panels.append(draw_curves(panel, lines, WORDS[transform].axis, guides=beside))
    return panels


def _lines(points: Sequence[Row], rows: Sequence[Row], pens: Mapping[str, Pen]) -> _Lines:
    curves = [select(points, model=model) for model in distinct(points, "model")]
    return [(pens[curve[0].model], [*_start(rows, curve[0]), *curve]) for curve in curves]


def _start(rows: Sequence[Row], first: Row) -> list[Row]:
    """Returns the untransformed point, if there is one."""
    value = first.untransformed or first.task.metrics[first.metric].unchanged
    if value is None:
        starts = select(rows, model=first.model, transform="none", metric=first.metric)
    else:
        starts = [first.changed(value=value, ci_low=value, ci_high=value, se=None, floor=None)]
    return [start.changed(range=identity_of(first.transform)) for start in starts]


def _guides(
    lines: _Lines, rows: Sequence[Row], pens: Mapping[str, Pen]
) -> dict[str, tuple[str, _Lines]]:
    """Returns what curves must be read beside, and its name, by the style of its line."""

    def along(height: Callable[[Row], float]) -> _Lines:
        return [(pen, [row.changed(value=height(row)) for row in own]) for pen, own in lines]

    last, guides = lines[0][1][-1], {}
    if last.metric == "similarity":
        others = select(rows, transform=last.transform, metric="unrelated_similarity")
        guides["--"] = ("with unrelated images", _lines(others, rows, pens))
    if any(row.floor for _, own in lines for row in own):
        guides["--"] = ("the floor", along(lambda row: row.floor or 0))
    if is_main(last) and is_judged(last) and not last.task.classifies:
        guides[":"] = ("fragile from here", along(fragile_from))
    return guides


def draw_curves(
    panel: Panel,
    lines: _Lines,
    axis: str,
    limits: tuple[float, float] | None = None,
    guides: Mapping[str, _Lines] | None = None,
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
        for style, own in (guides or {}).items():
            for pen, points in own:
                heights = np.transpose([(row.range, row.value) for row in points])
                axes.plot(*heights, style, color=pen.colour, linewidth=1.2)
        axes.set_xlabel(axis)
        axes.xaxis.set_inverted(last.range < first.range)
        round_ticks(axes.xaxis, integer=all(float(x).is_integer() for x in ranges))
        round_ticks(axes.yaxis, percent=metric_named(last.metric).is_share)
        bottom, top = axes.get_ylim()
        # A flat curve must look flat, not be magnified into its rounding noise.
        if not last.line:  # a mask's own line gives the scale, however small its objects are
            axes.set_ylim(*((-0.0005, 0.0105) if top < 0.01 else (min(bottom, top - 0.01), top)))
        axes.set_ylim(limits)
    return panel


def trade_off_panels(rows: Sequence[Row], pens: Mapping[str, Pen]) -> list[Panel]:
    """Returns, for each transform, plain accuracy against the main metric at the curve's end."""
    return [panel for alike in by_task(rows) for panel in _trade_offs(alike, pens)]


def _trade_offs(rows: Sequence[Row], pens: Mapping[str, Pen]) -> list[Panel]:
    task, untransformed = rows[0].task, select(rows, transform="none")
    plain = {row.model: row for row in untransformed if metric_named(row.metric).needs_labels}
    if not task.classifies and len(plain) < 2:
        return []
    changes = [row for row in Selector(task.main_metric).pick(rows) if row.model in plain]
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
            quality = "accuracy" if task.classifies else task.metrics[accuracy.metric].title.lower()
            axes.set(xlabel=task.metrics[change.metric].title, ylabel=f"Untransformed {quality}")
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
        axes.set(xlabel="Cost, in times the original's", ylabel=record.words.changes.capitalize())
        axes.set_xlim(0.9, dearest)
        axes.set_ylim(-0.05 * highest, 1.15 * highest)
        round_ticks(axes.xaxis)
        round_ticks(axes.yaxis, percent=True)
    return panel

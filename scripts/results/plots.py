"""Our counterpart of each plot in the papers, with the values that they print drawn in."""

from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tfinv.report.pictures.drawing import STYLE, pens_for, round_ticks
from tfinv.results.metrics import METRICS
from tfinv.results.row import distinct, select
from tfinv.results.selector import Selector
from tfinv.transforms.table import WORDS, identity_of

PUBLISHED = {"marker": "*", "markersize": 13, "markeredgecolor": "black", "linestyle": "none"}


@dataclass(frozen=True)
class Curves:
    """One experiment's curves. Each of `panels` gets the models whose name has those words."""

    source: str
    study: str
    experiment: str
    figure: str
    panels: Sequence[str] = ("",)

    def measured(self, study):
        (experiment,) = (each for each in study.plan.experiments if each.name == self.experiment)
        return experiment, *study.rows_of(experiment)

    def can_draw(self, study):
        return bool(Selector.parse(self.figure).pick(self.measured(study)[2]))

    def caption(self, study):
        experiment, budget, rows = self.measured(study)
        end = Selector.parse(self.figure).pick(rows)[0]
        words = (
            f"{self.experiment}, at the {budget} budget. The last point is over the {end.n:,} test "
            "images that every run gets right, and the others over those among the first "
            f"{experiment.protocol.curve_limit:,}"
        )
        lacking = [c.name for c in experiment.configurations if not select(rows, model=c.name)]
        return f"{words}. These have not been run: {'; '.join(lacking)}" if lacking else words

    def draw(self, study):
        experiment, _, rows = self.measured(study)
        shown = Selector.parse(self.figure)
        rows = select(rows, transform=shown.transform, metric=shown.metric)
        titles = [words for words in self.panels if any(words in row.model for row in rows)]
        figure, panels = small_multiples(len(titles))
        end = shown.pick(rows)[0].range
        handles = {}
        for axes, words in zip(panels, titles, strict=True):
            models = [model for model in distinct(rows, "model") if words in model]
            for model, pen in pens_for(models).items():
                label = model.replace(words, "").strip(", ") or "plain"
                handles[label] = curve(axes, select(rows, model=model), shown, pen)
                for reach, value in published_points(experiment, shown, model):
                    axes.plot(reach or end, value, color=pen.colour, clip_on=False, **PUBLISHED)
                    handles["published"] = Line2D([], [], color="white", **PUBLISHED)
            axes.set(title=words, xlabel=WORDS[shown.transform].axis)
            axes.xaxis.set_inverted(end < identity_of(shown.transform))
            round_ticks(axes.xaxis)
        panels[0].set_ylabel(METRICS[shown.metric].title)
        round_ticks(panels[0].yaxis, percent=METRICS[shown.metric].is_share)
        labels = sorted(handles, key="published".__eq__)
        figure.legend([handles[label] for label in labels], labels, loc="outside right center")
        return figure


class ByStride(Curves):
    """The ends of the curves, against the stride that each model's name begins with."""

    def can_draw(self, study):
        models = distinct(self.measured(study)[2], "model")
        return all(sum(words in model for model in models) > 1 for words in self.panels)

    def draw(self, study):
        experiment, _, rows = self.measured(study)
        shown = Selector.parse(self.figure)
        figure, panels = small_multiples(len(self.panels))
        for axes, words in zip(panels, self.panels, strict=True):
            own = [row for row in shown.pick(rows) if words in row.model]
            strides = [row.model.split(",")[0].removeprefix("stride ") for row in own]
            values, errors = zip(*((row.value, row.se) for row in own), strict=True)
            printed = [next(published_points(experiment, shown, row.model))[1] for row in own]
            axes.errorbar(strides, values, errors, marker="o", label="ours")
            axes.plot(strides, printed, color="grey", label="published", **PUBLISHED)
            axes.set(title=words, xlabel="Stride")
        panels[0].set_ylabel(f"{METRICS[shown.metric].title}, {own[0].condition.lower()}")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        return figure


class AccuracyOnGti:
    source = "GTI Figure 5"
    study = "gti"

    def can_draw(self, study):
        return any(study.rows_of(experiment)[1] for experiment in study.plan.experiments)

    def caption(self, study):
        return "Accuracy on the GTI set. Our glyphs are not the paper's"

    def draw(self, study):
        error = Selector.parse("gti.error")
        figure, panels = small_multiples(2)
        alone, beside = study.plan.experiments
        labels = {alone.name: "ours, alone", beside.name: "ours, at the CapsNet's epochs"}
        tables = [table for table in beside.published if table.figure == error]
        for axes, table in zip(panels, tables, strict=True):
            family = next(iter(table.values)).split()[0]
            for experiment, pen in zip(
                (alone, beside), pens_for(list(labels)).values(), strict=True
            ):
                rows = [
                    r for r in error.pick(study.rows_of(experiment)[1]) if r.model in table.values
                ]
                points = {row.model: (1 - row.value, row.se or 0) for row in rows}
                by_shift(axes, points, labels[experiment.name], color=pen.colour, marker=pen.marker)
            printed = {name: (1 - x, table.spreads[name]) for name, x in table.values.items()}
            by_shift(axes, printed, "published", color="grey", **PUBLISHED)
            axes.set(title=family, xlabel="Training shift (%)")
        panels[0].set_ylabel("Accuracy")
        round_ticks(panels[0].yaxis, percent=True)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        return figure


def by_shift(axes, points, label, **style):
    """`points` has a value and its error for each name such as "CNN 10%"."""
    if points:
        shifts = [float(name.split()[-1].rstrip("%")) for name in points]
        axes.errorbar(shifts, *np.transpose(list(points.values())), label=label, **style)


def small_multiples(count):
    figure = Figure(figsize=(max(2.5 * count, 4.4) + 1.8, 3.2), layout="constrained")
    return figure, figure.subplots(1, count, sharey=True, squeeze=False)[0]


def curve(axes, rows, shown, pen):
    """It starts at the untransformed image. The band is one standard error over seeds."""
    start = identity_of(shown.transform), float(shown.metric == "mcs"), 0
    x, y, error = np.transpose(sorted([start, *((r.range, r.value, r.se or 0) for r in rows)]))
    axes.fill_between(x, y - error, y + error, color=pen.colour, alpha=0.2, linewidth=0)
    return axes.plot(x, y, color=pen.colour, marker=pen.marker, markersize=3.5)[0]


def published_points(experiment, shown, model):
    """Yields a range, or None for the curve's end, and the value there."""
    for table in experiment.published:
        is_shown = (table.figure.transform, table.figure.metric) == (shown.transform, shown.metric)
        if is_shown and model in table.values:
            yield table.figure.range, table.values[model]


def file_of(plot):
    words = [plot.source, *([plot.experiment] if "Table" in plot.source else [])]
    return f"{'-'.join(words).lower().replace(' ', '-').replace('.', '-')}.svg"


def save(plot, study, folder):
    if not plot.can_draw(study):
        (folder / file_of(plot)).unlink(missing_ok=True)
        return
    with matplotlib.rc_context(STYLE | {"svg.fonttype": "none", "legend.frameon": False}):
        no_metadata = dict.fromkeys(("Date", "Creator", "Type", "Format"))
        plot.draw(study).savefig(folder / file_of(plot), metadata=no_metadata)


STRIDES = [f"stride {n}" for n in (1, 4, 8)]
POOLS = [f"pool {n}" for n in (2, 3, 4, 5)]
PLAIN = "Trained on plain images"
PLOTS = [
    AccuracyOnGti(),
    Curves("Figure 5.1", "subsampling", "MNIST", "translate.mcs"),
    ByStride("Table 5.3", "subsampling", "CIFAR-10", "translate.mcs", POOLS),
    Curves("Table 5.4", "antialiasing", "MNIST", "translate.mcs", STRIDES),
    Curves("Table 5.4", "antialiasing", "CIFAR-10", "translate.mcs", STRIDES),
    Curves("Figure 5.5", "learned", "MNIST", "translate.mcs"),
    Curves("Figure 5.6", "learned", "CIFAR-10", "translate.mcs"),
    Curves("Figure 5.7", "architectures", "MNIST", "translate.ptop1"),
    Curves("Figure 5.8", "architectures", "CIFAR-10", "translate.ptop1"),
    Curves("Figure 6.2", "translation", PLAIN, "translate.ptop1"),
    Curves("Figure 6.3", "translation", "Trained on 5 px shifts", "translate.ptop1"),
    Curves("Figure 6.4", "rotation", "MNIST, trained on plain images", "rotate.ptop1"),
    Curves("Figure 6.6", "rotation", "MNIST, trained on 45 degrees", "rotate.ptop1"),
    Curves("Figure 6.7", "rotation", "CIFAR-10, trained on plain images", "rotate.ptop1"),
    Curves("Figure 6.9", "rotation", "CIFAR-10, trained on 45 degrees", "rotate.ptop1"),
    Curves("Figure 6.10", "scale", PLAIN, "upscale.ptop1"),
    Curves("Figure 6.11", "scale", "Trained up to 1.5x", "upscale.ptop1"),
    Curves("Figure 6.12", "scale", PLAIN, "downscale.ptop1"),
    Curves("Figure 6.13", "scale", "Trained down to 0.75x", "downscale.ptop1"),
]

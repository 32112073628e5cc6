"""From the values of single images to rows. It needs no model, so it serves stored values too."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.splits import Mask, Positions
from tfinv.results.metrics import METRICS, metric_named
from tfinv.results.paired import difference_row, paired_gap
from tfinv.results.per_image import Array, CurvePoint, ImageColumns
from tfinv.results.results import Results
from tfinv.results.row import Row
from tfinv.statistics import ImageGroups, Weights, groups_at, summarise
from tfinv.tasks.task import Metric

StepRole: TypeAlias = Literal["step", "end", "worst case"]
"""The untransformed images count as an end. A step only gives rows."""


@dataclass(frozen=True)
class RowGroup:
    """The seeds of one configuration, whose figures are averaged in each of its rows.

    Attributes:
        index: Their places in any array that has one for each model.
    """

    name: str
    index: slice
    canvas: tuple[int, int]
    output: str | None

    def row(
        self,
        transform: str,
        max_magnitude: float,
        metric: str,
        values: Array,
        weights: Weights = None,
        image_groups: ImageGroups = None,
        **columns: Any,
    ) -> Row:
        """Returns a row of the results table, from `(seeds, images)` values."""
        if weights is not None and metric_named(metric).is_compared:
            columns["weighting"] = "classes"
        return Row(
            model=self.name,
            transform=transform,
            range=max_magnitude,
            metric=metric,
            canvas=list(self.canvas),
            output=self.output,
            **summarise(values, metric_named(metric).interval, weights, image_groups) | columns,
        )


@dataclass(frozen=True)
class Cohort:
    """Models and images, as far as their rows need them.

    Attributes:
        is_right: `(models, images)`, untransformed. None without labels.
        is_shared: The images that a metric such as PTop1 counts.
        classes: Each image's label or, without labels, the first model's prediction.
        weights: How much each image counts in accuracy and PTop1, unless all count alike.
        positions: Where the images stand in the whole sample, if they are only some of it.
    """

    groups: Sequence[RowGroup]
    is_right: Mask | None
    is_shared: Mask
    classes: NDArray[np.int64] | None
    class_names: Sequence[str]
    image_groups: ImageGroups = None
    weights: Weights = None
    positions: Positions | None = None

    def take(self, positions: Positions, weights: Weights = None) -> Self:
        return replace(
            self,
            is_right=None if self.is_right is None else self.is_right[:, positions],
            is_shared=self.is_shared[positions],
            classes=groups_at(self.classes, positions),
            image_groups=groups_at(self.image_groups, positions),
            weights=weights,
            positions=positions,
        )


@dataclass(frozen=True)
class StepValues:
    """What one step of a curve, or one worst case, did to each model on each image.

    Attributes:
        values: `(models, draws, images)`, by metric. The rows are those of the first draw.
        columns: What all its rows have in common, such as their `edge`.
    """

    cohort: Cohort
    transform: str
    range: int | float
    values: Mapping[str, Array]
    columns: Mapping[str, str] = field(default_factory=dict)
    role: StepRole = "step"

    def add_to(
        self, results: Results, per_class: bool = False, misclassified: bool = False
    ) -> None:
        """Adds its rows, and the values of single images that a later paired test needs."""
        rows = list(self.rows())
        results.figures += rows
        if self.role == "end":
            if misclassified and self.transform != "none":
                results.figures += self._misclassified_rows()
            if per_class:
                results.figures += self._class_rows()
            results.figures += self._difference_rows()
        for group in self.cohort.groups:
            point = CurvePoint(group.name, self.transform, self.range)
            weighted = [row.metric for row in rows if row.weighting and row.model == group.name]
            results.add_per_image(point, self._per_image(group, weighted))

    def rows(self, among: Mask | bool = True, **columns: str) -> Iterator[Row]:
        """Yields each metric's rows, over those of its images that `among` marks."""
        cohort = self.cohort
        for metric, values, image_groups in self._counted(among):
            weights = cohort.weights if among is True else None
            weights = weights_of(METRICS[metric], weights, cohort.is_shared)
            for group in cohort.groups:
                more = columns | (self._start(group, metric) if among is True else {})
                own = values[group.index]
                yield self._row(group, metric, own, image_groups, weights=weights, **more)

    def _start(self, group: RowGroup, metric: str) -> dict[str, Any]:
        """Gives an accuracy over only some of the images the untransformed one over the same."""
        cohort = self.cohort
        is_accuracy = metric in ("accuracy", "worst_accuracy") and "resizer" not in self.columns
        if not is_accuracy or cohort.positions is None or cohort.is_right is None:
            return {}
        by_image = cohort.is_right[group.index].mean(axis=0)
        return {"untransformed": float(np.average(by_image, weights=cohort.weights))}

    def _class_rows(self) -> Iterator[Row]:
        classes, names = self.cohort.classes, self.cohort.class_names
        for label in () if classes is None else np.unique(classes).tolist():
            name = names[label] if label < len(names) else str(label)
            yield from self.rows(classes == label, class_name=name)

    def _misclassified_rows(self) -> Iterator[Row]:
        """Yields each group's rows over the images that all its seeds get wrong untransformed."""
        if (is_right := self.cohort.is_right) is None:
            return
        for group in self.cohort.groups:
            wrong = is_right[group.index].sum(axis=0) == 0
            image_groups = groups_at(self.cohort.image_groups, wrong)
            for metric in filter(self.values.__contains__, METRICS) if wrong.any() else ():
                values = self.values[metric][group.index, 0, wrong]
                yield self._row(group, metric, values, image_groups, subset="misclassified")

    def _difference_rows(self) -> Iterator[Row]:
        """Yields, for each pair of groups, the first's figure less the second's, image by image."""
        compared = [each for each in self._counted(True) if METRICS[each[0]].is_compared]
        for first, second in itertools.combinations(self.cohort.groups, 2):
            for metric, values, image_groups in compared:
                ours, theirs = values[first.index], values[second.index]
                rows = self._row(first, metric, ours, None), self._row(second, metric, theirs, None)
                yield difference_row(*rows, paired_gap(ours, theirs, groups=image_groups))

    def _per_image(self, group: RowGroup, weighted: Sequence[str]) -> ImageColumns:
        own = {name: compact(name, each[group.index]) for name, each in self.values.items()}
        draws = {name: each for name, each in own.items() if each.shape[1] > 1}
        if self.role == "step":
            return ImageColumns(draws=draws)
        cohort = self.cohort
        first = {name: each[:, 0] for name, each in own.items() if METRICS[name].is_headline}
        return ImageColumns(
            values=first,
            weights={} if cohort.weights is None else dict.fromkeys(weighted, cohort.weights),
            draws=draws,
            groups=numbered_groups(first, cohort.image_groups),
            positions=cohort.positions if self.role == "end" else None,
        )

    def _counted(self, among: Mask | bool) -> Iterator[tuple[str, Array, ImageGroups]]:
        """Yields each metric that has images to count, with their values and groups."""
        for name, metric in METRICS.items():
            counted = (self.cohort.is_shared | (metric.over == "all")) & among
            if name in self.values and counted.any():
                values = self.values[name][:, 0, counted].astype(np.float64)
                yield name, values, groups_at(self.cohort.image_groups, counted)

    def _row(
        self, group: RowGroup, metric: str, values: Array, image_groups: ImageGroups, **more: Any
    ) -> Row:
        more |= self.columns
        return group.row(
            self.transform, self.range, metric, values, image_groups=image_groups, **more
        )


def weights_of(metric: Metric, weights: Weights, is_shared: Mask) -> Weights:
    """Returns those of the images that a metric counts, if it is one that takes weights."""
    if weights is None or not metric.is_compared:
        return None
    return weights if metric.over == "all" else weights[is_shared]


def numbered_groups(metrics: Mapping[str, Array], image_groups: ImageGroups) -> dict[str, Array]:
    """Returns each metric's column of groups. They are numbers, since a name may be a patient's."""
    if image_groups is None:
        return {}
    return dict.fromkeys(metrics, np.unique(image_groups, return_inverse=True)[1])


def compact(metric: str, values: Array) -> Array:
    """Stores what is true or false of each image as such."""
    return values.astype(bool if METRICS[metric].is_count else np.float32)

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
from tfinv.statistics import ImageGroups, Weights, groups_at, linearised, summarise, wilson_bounds
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Metric, Task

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
        if weights is not None and metric_named(metric, self.output).is_compared:
            columns["weighting"] = "classes"
        return Row(
            model=self.name,
            transform=transform,
            range=max_magnitude,
            metric=metric,
            canvas=list(self.canvas),
            output=self.output,
            **summarise(values, metric_named(metric, self.output).interval, weights, image_groups)
            | columns,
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
        task: That of all the models.
    """

    groups: Sequence[RowGroup]
    is_right: Mask | None
    is_shared: Mask
    classes: NDArray[np.int64] | None
    class_names: Sequence[str]
    image_groups: ImageGroups = None
    weights: Weights = None
    positions: Positions | None = None
    task: Task = field(default_factory=lambda: Classification(None))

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
        values: `(models, draws, images)`, as `Task.compare` names them. The rows are those of
            the first draw.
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
            results.figures += self._part_rows()
            results.figures += self._difference_rows()
        for group in self.cohort.groups:
            point = CurvePoint(group.name, self.transform, self.range)
            weighted = [row.metric for row in rows if row.weighting and row.model == group.name]
            results.add_per_image(point, self._per_image(group, weighted))

    def rows(self, among: Mask | bool = True, **columns: str) -> Iterator[Row]:
        """Yields each metric's rows, over those of its images that `among` marks."""
        cohort = self.cohort
        for metric, counted in self._counted(among):
            weights = cohort.weights if among is True else None
            weights = weights_of(self._metric(metric), weights, cohort.is_shared)
            for group in cohort.groups:
                more = columns | (self._start(group, metric) if among is True else {})
                more |= self._line_and_floor(group) if metric == cohort.task.main_metric else {}
                yield from self._row(group, metric, counted, weights=weights, **more)

    def _line_and_floor(self, group: RowGroup) -> dict[str, float]:
        own = (name for name in ("floor", "line") if name in self.values)
        return {name: float(self._linear(name)[group.index, 0].mean()) for name in own}

    def _part_rows(self) -> Iterator[Row]:
        """Yields the rows of each class or size of object that the images have."""
        task = self.cohort.task
        for name in (name for name in self.values if "/" in name and not name.endswith(" count")):
            part = {task.part_column: task.part_name(int(name.partition("/")[2]))}
            for group in self.cohort.groups:
                yield from self._row(group, name, np.ones_like(self.cohort.is_shared), **part)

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
            for metric in filter(self.values.__contains__, METRICS):
                yield from self._row(group, metric, wrong, subset="misclassified")

    def _difference_rows(self) -> Iterator[Row]:
        """Yields, for each pair of groups, the first's figure less the second's, image by image."""
        compared = [each for each in self._counted(True) if self._metric(each[0]).is_compared]
        for first, second in itertools.combinations(self.cohort.groups, 2):
            for metric, counted in compared:
                values = self._linear(metric)[:, 0, counted].astype(np.float64)
                gap = paired_gap(
                    values[first.index],
                    values[second.index],
                    is_share=self._metric(metric).is_count,
                    groups=groups_at(self.cohort.image_groups, counted),
                )
                rows = [row for each in (first, second) for row in self._row(each, metric, counted)]
                if len(rows) == 2:
                    ours, theirs = rows
                    yield difference_row(ours, theirs, gap)

    def _per_image(self, group: RowGroup, weighted: Sequence[str]) -> ImageColumns:
        own = {
            name: compact(self._metric(name), self._linear(name)[group.index])
            for name in filter(self.values.__contains__, METRICS)
        }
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

    def _metric(self, name: str) -> Metric:
        return metric_named(name, self.cohort.task.output)

    def _linear(self, name: str) -> Array:
        """Returns its values so that their plain mean is the figure."""
        values, counts = self.values[name], self.values.get(f"{name} count")
        return values if counts is None else linearised(values, counts)

    def _counted(self, among: Mask | bool) -> Iterator[tuple[str, Mask]]:
        """Yields each metric that has images to count, with those."""
        for name in filter(self.values.__contains__, METRICS):
            counted = (self.cohort.is_shared | (self._metric(name).over == "all")) & among
            if counted.any():
                yield name, counted

    def _row(self, group: RowGroup, name: str, counted: Mask, **more: Any) -> Iterator[Row]:
        """Yields it over those of the images that have any pixel or box that it counts."""
        metric, values = name.partition("/")[0], self.values[name][group.index, 0]
        if (counts := self.values.get(f"{name} count")) is not None:
            counts = counts[group.index, 0]
            counted = counted & counts.any(axis=0)
        if not counted.any():
            return
        values = values[:, counted].astype(np.float64)
        if counts is not None:
            values = linearised(values, counts[:, counted])
        more |= {**self.columns, "image_groups": groups_at(self.cohort.image_groups, counted)}
        row = group.row(self.transform, self.range, metric, values, **more)
        if counts is not None and self._metric(metric).counts_events:
            # Images that all agree show no spread. Even independent boxes would leave this much.
            low, high = wilson_bounds(row.value, float(counts[:, counted].sum(axis=1).mean()))
            row = row.changed(ci_low=min(row.ci_low, low), ci_high=max(row.ci_high, high))
        yield row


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


def compact(metric: Metric, values: Array) -> Array:
    """Stores what is true or false of each image as such."""
    return values.astype(bool if metric.is_count else np.float32)

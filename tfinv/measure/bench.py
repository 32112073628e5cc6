"""Models and images set up for measuring: scores under any warp, and the untransformed ones."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import Images, ImageSet
from tfinv.errors import InputError
from tfinv.measure.comparison import Group, Row, make_group, members
from tfinv.measure.plan import Plan
from tfinv.measure.statistics import Interval, wilson_interval
from tfinv.measure.steps import Step
from tfinv.models.classifier import Classifier, batch_slices
from tfinv.progress import Advance
from tfinv.transforms import warp


class Bench:
    """Runs every model over the same images. Arrays have one row a model, in the groups' order.

    Attributes:
        clean: Each model's untransformed scores. It and the next three are set by `start`.
        clean_top: The untransformed top classes.
        is_right: Whether those are the labels; None without labels.
        is_shared: The images that every model gets right; without labels, all.
    """

    def __init__(
        self,
        models: Mapping[str, Sequence[Classifier]],
        images: Sequence[Images],
        data: ImageSet,
        plan: Plan,
    ) -> None:
        self.groups = [make_group(name, seeds) for name, seeds in models.items()]
        self.classifiers = list(members(self.groups))
        self.images, self.data, self.plan = images, data, plan
        self.advance: Advance = lambda amount, status: None

    def start(self) -> None:
        parts: list[list[NDArray[np.float32]]] = [[] for _ in self.classifiers]
        for index, _, scores in self.scores(np.arange(len(self.data)), None, "untransformed"):
            self._require_known_labels(scores, self.classifiers[index].name)
            parts[index].append(scores)
        self.clean = [np.concatenate(batches) for batches in parts]
        self.clean_top = np.stack([scores.argmax(axis=1) for scores in self.clean])
        labels = self.data.labels
        self.is_right = None if labels is None else self.clean_top == labels
        is_right = np.ones_like(self.clean_top, bool) if self.is_right is None else self.is_right
        self.is_shared: NDArray[np.bool_] = np.asarray(is_right.all(axis=0))

    def scores(
        self, positions: NDArray[np.int64], matrices: NDArray[np.float32] | None, status: str
    ) -> Iterator[tuple[int, slice, NDArray[np.float32]]]:
        """Yields `(model, part of positions, scores)`. `matrices` has one warp a position."""
        keys = [
            (id(x), c.preprocessing) for x, c in zip(self.images, self.classifiers, strict=True)
        ]
        for key in dict.fromkeys(keys):
            sharing = [index for index, other in enumerate(keys) if other == key]
            for batch in batch_slices(len(positions), key[1].canvas):
                warps = None if matrices is None else matrices[batch]
                canvases = self.canvases(sharing[0], positions[batch], warps)
                for index in sharing:
                    yield index, batch, self.classifiers[index].score(canvases)
                    self.advance(len(canvases), status)

    def top_classes(
        self, positions: NDArray[np.int64], matrices: NDArray[np.float32], status: str
    ) -> NDArray[np.int64]:
        top = np.empty((len(self.classifiers), len(positions)), np.int64)
        for index, batch, scores in self.scores(positions, matrices, status):
            top[index, batch] = scores.argmax(axis=1)
        return top

    def canvases(
        self, index: int, positions: NDArray[np.int64], matrices: NDArray[np.float32] | None
    ) -> Any:
        """Returns what one model is shown."""
        preprocessing, plan = self.classifiers[index].preprocessing, self.plan
        pixels = self.images[index][positions]
        if not (margin := plan.margin):
            canvases = preprocessing(pixels)
            return (
                canvases
                if matrices is None
                else warp(canvases, matrices, plan.interpolation, plan.edge)
            )
        # A window of the model's size moves over a larger copy, so no pixel is made up.
        height, width = preprocessing.image_size
        larger = replace(
            preprocessing, image_size=(height + 2 * margin, width + 2 * margin), pad=0
        )(pixels)
        moved = larger if matrices is None else warp(larger, matrices)
        return preprocessing(moved[:, margin:-margin, margin:-margin])

    def by_group(self) -> Iterator[tuple[Group, slice]]:
        """Yields each group with its rows of any array."""
        ends = itertools.accumulate(len(group.seeds) for group in self.groups)
        for group, end in zip(self.groups, ends, strict=True):
            yield group, slice(end - len(group.seeds), end)

    def rows(
        self, step: Step, metric: str, values: NDArray[Any], interval: Interval = wilson_interval
    ) -> list[Row]:
        """Turns `(models, images)` values into a row for each group."""
        return [
            self.row(group, step, metric, values[seeds], interval)
            for group, seeds in self.by_group()
        ]

    def row(
        self, group: Group, step: Step, metric: str, values: NDArray[Any], interval: Interval
    ) -> Row:
        row = group.row(step.transform, step.range, metric, values, interval)
        if step.transform == "none" and not self.plan.margin:
            return row
        return {**row, "edge": self.plan.edge, "interpolation": self.plan.interpolation}

    def class_name(self, index: int) -> str:
        names = self.data.class_names
        return names[index] if index < len(names) else str(index)

    def _require_known_labels(self, scores: NDArray[np.float32], name: str) -> None:
        if self.data.labels is not None and (highest := self.data.labels.max()) >= scores.shape[1]:
            raise InputError(
                f"{name} has {scores.shape[1]} outputs, but {self.data.name} has labels up to "
                f"{highest}. Use the data that it was trained for."
            )

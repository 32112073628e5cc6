"""Models and images set up for measuring: scores under any warp, and the untransformed ones."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import as_graph
from tfinv.data.image_set import Images, ImageSet
from tfinv.data.preprocessing import Preprocessing
from tfinv.errors import InputError
from tfinv.measure.comparison import Group, Row, make_group, members
from tfinv.measure.plan import Plan
from tfinv.measure.shifts import Shifter
from tfinv.measure.statistics import Interval, wilson_interval
from tfinv.measure.steps import Step
from tfinv.models.classifier import Classifier, batch_slices
from tfinv.progress import Advance
from tfinv.transforms import warp, warp_matrices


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
        for models in self._alike():
            canvas = self.classifiers[models[0]].preprocessing.canvas
            for batch in batch_slices(len(positions), canvas):
                warps = None if matrices is None else matrices[batch]
                canvases = self.canvases(models[0], positions[batch], warps)
                for index in models:
                    yield index, batch, self.classifiers[index].score(canvases)
                    self.advance(len(canvases), status)

    def shifted_scores(
        self, positions: NDArray[np.int64], shifts: NDArray[np.int64], status: str
    ) -> Iterator[tuple[int, Any, NDArray[np.float32]]]:
        """Like `scores`, for one `(down, right)` shift a position. The positions are sorted."""
        if not self.shifters:
            yield from self.scores(positions, warp_matrices(shifts[:, 1], shifts[:, 0]), status)
            return
        distinct, image = np.unique(positions, return_inverse=True)
        for models in self._alike():
            canvas = self.classifiers[models[0]].preprocessing.canvas
            for batch in batch_slices(len(distinct), canvas):
                canvases = ops.convert_to_numpy(self.canvases(models[0], distinct[batch], None))
                wanted = np.arange(*np.searchsorted(image, [batch.start, batch.stop]))
                for index in models:
                    moves = (image[wanted] - batch.start, shifts[wanted])
                    for part, scores in self.shifters[index].scores(canvases, *moves):
                        yield index, wanted[part], scores
                        self.advance(len(part), status)

    @functools.cached_property
    def shifters(self) -> list[Shifter]:
        """One a model; none for crop shifts, which move the image within its padding."""
        return [Shifter(c, self.plan.edge) for c in self.classifiers if not self.plan.margin]

    def _alike(self) -> list[list[int]]:
        """Returns the models in groups that are shown the same canvases."""
        groups = defaultdict(list)
        for index, classifier in enumerate(self.classifiers):
            groups[id(self.images[index]), classifier.preprocessing].append(index)
        return list(groups.values())

    def canvases(
        self, index: int, positions: NDArray[np.int64], matrices: NDArray[np.float32] | None
    ) -> Any:
        """Returns what one model is shown."""
        preprocessing, plan = self.classifiers[index].preprocessing, self.plan
        pixels = self.images[index][positions]
        if not (margin := plan.margin):
            if matrices is None:
                return preprocessing(pixels)
            warped = _warping(preprocessing, plan.interpolation, plan.edge)
            return warped(ops.convert_to_tensor(pixels), ops.convert_to_tensor(matrices))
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


@functools.lru_cache(maxsize=16)
def _warping(preprocessing: Preprocessing, interpolation: str, edge: str) -> Callable[..., Any]:
    return as_graph(
        lambda pixels, matrices: warp(preprocessing(pixels), matrices, interpolation, edge)
    )

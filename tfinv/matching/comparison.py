"""The models under comparison, in named groups of seeds, and the images that they are shown."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet, describe_shape
from tfinv.data.images.spool import Images, subset
from tfinv.data.splits import Positions
from tfinv.errors import InputError, warn
from tfinv.loading.model import Model
from tfinv.matching.targets import has_targets, targets_of
from tfinv.results.step_values import RowGroup
from tfinv.spelling import spell
from tfinv.tasks.task import Task


@dataclass(frozen=True)
class SeedGroup(RowGroup):
    """The seeds of one configuration, loaded."""

    seeds: Sequence[Model]


@dataclass(frozen=True)
class Comparison:
    """Loaded models and their test data.

    Attributes:
        images: The images for each model in turn. Files are decoded at each model's size.
        data: The labels, class names and file names that all of them share.
        targets: For each model in turn, the true tags, masks or boxes, in the form of its task's
            labels. None for classifiers, and for images that have none.
        margin: That of `edge="crop"`, for which the targets hold.
    """

    groups: Sequence[SeedGroup]
    images: Sequence[Images]
    data: ImageSet
    targets: Sequence[NDArray[Any]] | None = None
    margin: int = 0

    @classmethod
    def of_one(cls, model: Model, data: ImageSet, name: str | None = None) -> Self:
        groups = make_groups([model], {name or model.name: 1})
        return cls(groups, [data.images], data).with_targets()

    def with_targets(self, margin: int = 0) -> Self:
        """Returns it with the data's annotations as targets, if they are of the models' task."""
        is_done = self.targets is not None and margin == self.margin
        if is_done or not has_targets(self.models[0], self.data):
            return self
        pairs = zip(self.models, self.images, strict=True)
        targets = [targets_of(model, self.data, images, margin) for model, images in pairs]
        return replace(self, targets=targets, margin=margin)

    @functools.cached_property
    def models(self) -> list[Model]:
        return [model for group in self.groups for model in group.seeds]

    @property
    def task(self) -> Task:
        """That of the first model. The others differ at most in their kind of output."""
        return self.models[0].task

    def labels_of(self, model: int) -> NDArray[Any] | None:
        return self.data.labels if self.targets is None else self.targets[model]

    @property
    def canvas(self) -> tuple[int, int]:
        """The smallest. A shift that is given as a share is a share of this."""
        return min((model.preprocessing.canvas for model in self.models), key=max)

    def with_models(self, models: Sequence[Model]) -> Self:
        """Returns it with other forms of the same models, in their order."""
        groups = [replace(group, seeds=models[group.index]) for group in self.groups]
        return replace(self, groups=groups)

    def take(self, positions: Positions) -> Self:
        """Returns it with only these images, in rising order. Models that shared them still do."""
        if len(positions) == len(self.data):
            return self
        taken = {id(images): subset(images, positions) for images in self.images}
        images = [taken[id(images)] for images in self.images]
        targets = self.targets and [each[positions] for each in self.targets]
        return replace(self, images=images, data=self.data.take(positions), targets=targets)

    def class_name(self, index: int) -> str:
        names = self.data.class_names
        return names[index] if index < len(names) else str(index)


def make_groups(models: Sequence[Model], sizes: Mapping[str, int]) -> list[SeedGroup]:
    """Cuts the models, in turn, into groups of these names and sizes."""
    bounds = itertools.pairwise(itertools.accumulate(sizes.values(), initial=0))
    groups = [
        SeedGroup(
            name,
            slice(start, stop),
            models[start].preprocessing.canvas,
            models[start].output,
            models[start:stop],
        )
        for name, (start, stop) in zip(sizes, bounds, strict=True)
    ]
    for group in groups:
        # The pixel range describes the files, and only some releases record one for all of them.
        kinds = {
            (replace(seed.preprocessing.unnormalised, pixel_range=None), seed.output)
            for seed in group.seeds
        }
        if len(kinds) > 1:
            raise InputError(
                f"The models listed as {group.name!r} differ in canvas or in kind of output, so "
                "they are not seeds of one configuration. Give each its own name."
            )
    return groups


def warn_of_unlike_canvases(groups: Sequence[RowGroup]) -> list[str]:
    names: dict[str, list[str]] = {}
    for group in groups:
        names.setdefault(describe_shape(group.canvas), []).append(group.name)
    listed = "; ".join(f"{canvas}: {', '.join(models)}" for canvas, models in names.items())
    note = (
        f"The canvases differ ({listed}), and a smaller one crops more of a transformed image. "
        f"For a fair comparison, train all models with one {spell('pad')}."
    )
    return [warn(note)] if len(names) > 1 else []

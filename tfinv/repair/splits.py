"""The three sets of images of a repair, which share none: to train, to choose and to test."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfinv.classifiers.groups import LazyModel
from tfinv.classifiers.matching_data import match
from tfinv.data.image_set import ImageSet, Split
from tfinv.data.sources import Source
from tfinv.errors import InputError
from tfinv.progress import SILENT
from tfinv.repair.budget import Budget

_LARGEST_SHARE_TO_VALIDATE = 1 / 5


@dataclass(frozen=True)
class Splits:
    """Every image has a name in `files`: its file's, or its split and its position there."""

    training: ImageSet
    validation: ImageSet
    test: ImageSet

    @classmethod
    def read(cls, model: LazyModel, source: Source, budget: Budget) -> Self:
        """Tests on the images that `train` and `audit` test on, so no run has trained on them."""

        def read(split: Split, limit: int | None, whole: bool = False) -> ImageSet:
            groups, ignore_labels = {model.name: [model]}, budget.plan.ignore_labels
            comparison = match(
                groups,
                source,
                limit,
                SILENT,
                ignore_labels=ignore_labels,
                by_class=split != "train",
                split=split,
                whole=whole,
            )
            return _named(comparison.data, "" if whole else f"{split} ")

        to_train, to_validate = budget.training_images, budget.validation_images
        if source.kind == "memory":  # split here, so that positions are those of the user's array
            everything = read("test", None, whole=True)
            rest, test = everything.hold_out(math.ceil(len(everything) / 10))
            test = test.sample(budget.test_images, by_class=True)
            rest = rest.sample(to_train + to_validate)
        else:
            test, rest = read("test", budget.test_images), read("train", to_train + to_validate)
        if source.has_validation_split():
            return cls(rest, read("validation", to_validate), test)
        held_out = min(to_validate, int(_LARGEST_SHARE_TO_VALIDATE * len(rest)))
        if held_out < 2:
            raise InputError(
                f"{rest.name} has {len(rest)} training images, too few to repair a model on some "
                "and choose on the others. Give a few hundred or more."
            )
        return cls(*rest.hold_out(held_out), test)

    def names(self) -> dict[str, list[str]]:
        return {part: list(data.files) for part, data in vars(self).items()}


def _named(data: ImageSet, prefix: str) -> ImageSet:
    if data.files is not None:
        return data
    return replace(data, files=np.array([f"{prefix}image {n}" for n in range(len(data))], object))

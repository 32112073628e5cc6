"""The three sets of images of a repair, which share none: to train, to choose and to test."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet, labels_or_zeros
from tfinv.data.readers.array_reader import ArrayReader
from tfinv.data.splits import ONE_IN, Split, one_in_each_class, places_in_class
from tfinv.errors import InputError, warn
from tfinv.loading.finding import LazyModel
from tfinv.matching.comparison import Comparison
from tfinv.matching.held_out import was_trained_on
from tfinv.matching.test_set import match
from tfinv.progress import SILENT, Progress
from tfinv.repair.budget import RepairBudget
from tfinv.repair.request import ProofProtocol
from tfinv.results.verdicts import FEWEST_IMAGES

_PARTS = 3  # where one set must serve two ends, every third image is set aside
_LARGEST_SHARE_TO_VALIDATE = 1 / 5
_NO_TEST_SPLIT = (
    "The data has no test split, so the original may have been trained on these images, or on "
    "others of the same objects."
)


@dataclass(frozen=True)
class RepairSplits:
    """The images to train on, to choose a remedy on, and to test it on.

    Every image has a name in `files`: its file's, or its split and its position there.

    Attributes:
        provenance: What is known of whether the original was trained on them, in sentences.
        data_a_test_image: How many images the test split, or all of unsplit data, needs for each.
    """

    training: ImageSet
    validation: ImageSet
    test: ImageSet
    provenance: str
    data_a_test_image: float = 1

    @classmethod
    def read(cls, model: LazyModel, source: Dataset, budget: RepairBudget, look: ImageSet) -> Self:
        """The test is an audit's own sample wherever other unseen images are left to choose on.

        Args:
            look: A few images of the source, which tell what it holds.
        """
        reader = _DistinctImages(model, source, budget)
        if look.contents.test_split is None and not was_trained_on(model.card, source):
            test = reader.third_of_all(sum(look.contents.counts.values()))
            known = f"{_NO_TEST_SPLIT} An audit of all the data gives other figures."
            return cls(*reader.training_and_validation(test), test, known, _PARTS)
        known = "They are of the test split."
        data_a_test_image = 1.0
        if look.contents.test_split is None:
            is_trained_run = model.card.configuration is not None  # and not a repair
            known = "The original's run held them out." if is_trained_run else _NO_TEST_SPLIT
            data_a_test_image = ONE_IN
        test = reader.distinct("test", budget.test_images)
        if source.has_validation_split():
            validation = reader.distinct("validation", budget.validation_images, test)
        elif len(test) * (_PARTS - 1) < _PARTS * FEWEST_IMAGES and not reader.has_more():
            warn(
                "There are too few test images to spare any, so the repair is chosen on training "
                "images, which the original may have seen. Give the data a validation split."
            )
            return cls(*reader.training_and_validation(test), test, known, data_a_test_image)
        else:
            validation, test, how = reader.from_the_test_split(test)
            known += how
            data_a_test_image *= _PARTS / (_PARTS - 1)
        training = reader.distinct("train", budget.training_images, test, validation)
        return cls(training, validation, test, known, data_a_test_image)

    def __post_init__(self) -> None:
        if min(len(self.training), len(self.validation), len(self.test)) < 2:
            counts = ", ".join(f"{len(data):,} for {part}" for part, data in self.parts.items())
            raise InputError(
                f"{self.test.name} has too few different images for a repair: {counts}. Give a "
                "few hundred or more that are no copies of each other."
            )

    @property
    def parts(self) -> dict[str, ImageSet]:
        return {"training": self.training, "validation": self.validation, "test": self.test}

    def data_for(self, more_images: int) -> str:
        """Words what data a test of so many more images takes."""
        count = math.ceil((len(self.test) + more_images) * self.data_a_test_image)
        return f"{count:,} images{' in the test split' if self.test.contents.test_split else ''}"

    def names(self) -> dict[str, list[str]]:
        return {
            part: [f"{part} image {n}" for n in range(len(data))]
            if data.files is None
            else list(data.files)
            for part, data in self.parts.items()
        }


def read_split(
    model: LazyModel,
    source: Dataset,
    protocol: ProofProtocol,
    split: Split,
    limit: int,
    whole: bool | None = False,
    progress: Progress = SILENT,
) -> Comparison:
    """Reads images as the model takes them. All but training images are sampled as an audit's."""
    return match(
        {model.name: [model]},
        source,
        limit,
        progress,
        ignore_labels=protocol.ignore_labels,
        by_class=split != "train",
        split=split,
        whole=whole,
    )


@dataclass(frozen=True)
class _DistinctImages:
    """Reads parts of the data as the model takes them, with no image twice."""

    model: LazyModel
    source: Dataset
    budget: RepairBudget

    def distinct(self, split: Split, limit: int, *used: ImageSet, whole: bool = False) -> ImageSet:
        return self._named(_without(self._read(split, limit, whole), *used), split)

    def has_more(self) -> bool:
        """Tells whether `limit` has left some of the test split unread."""
        return len(self._read("test", self.budget.test_images + 1)) > self.budget.test_images

    def third_of_all(self, count: int) -> ImageSet:
        """Leaves at least half of each class to train and choose on."""
        limit = min(self.budget.test_images, max(count // _PARTS, 1))
        test = self.distinct("test", limit, whole=True)
        if test.labels is None or not test.class_counts:
            return test
        most = np.array(test.class_counts)[test.labels] / 2
        return test.take(np.flatnonzero(places_in_class(_labels(test)) < most))

    def training_and_validation(self, test: ImageSet) -> tuple[ImageSet, ImageSet]:
        """Both come from the training split, so a later audit's tenth is in neither."""
        wanted = self.budget.training_images + self.budget.validation_images
        rest = self.distinct("train", wanted + len(test), test).sample(wanted)
        count = min(self.budget.validation_images, int(_LARGEST_SHARE_TO_VALIDATE * len(rest)))
        return rest.hold_out(max(count, 1))

    def from_the_test_split(self, test: ImageSet) -> tuple[ImageSet, ImageSet, str]:
        """Returns the images to choose on, those to test on, and a remark if they are fewer."""
        wanted = self.budget.validation_images
        pool = self.distinct("test", self.budget.test_images + wanted)
        spare = _without(pool, test)
        lacks_a_class = test.labels is not None and bool(
            set(test.labels[places_in_class(_labels(test)) >= _PARTS]) - set(spare.known_labels)
        )
        if len(spare) >= max(min(wanted, len(test) // _PARTS), 2) and not lacks_a_class:
            return spare, test, ""
        rest, validation = pool.divide(one_in_each_class(_labels(pool), _PARTS))
        return (
            validation.sample(wanted, by_class=True),
            rest.sample(self.budget.test_images, by_class=True),
            " A third of those was set aside for choosing a remedy, so an audit of the whole "
            "gives other figures. A validation split would leave it whole.",
        )

    def _read(self, split: Split, limit: int, whole: bool = False) -> ImageSet:
        return read_split(self.model, self.source, self.budget.protocol, split, limit, whole).data

    def _named(self, data: ImageSet, split: Split) -> ImageSet:
        """Names an array's images by their positions in it."""
        if not isinstance(self.source.reader, ArrayReader) or data.positions is None:
            return data
        prefix = f"{split} " if data.contents.test_split else ""
        names = [f"{prefix}image {position}" for position in data.positions]
        return replace(data, files=np.array(names, object))


def _without(data: ImageSet, *used: ImageSet) -> ImageSet:
    """Leaves out its repeats, and any copy of an image that is `used` already."""
    ids, first = np.unique(data.pixel_ids(), return_index=True)
    taken = np.concatenate([ids[:0], *(each.pixel_ids() for each in used)])
    return data.take(np.sort(first[~np.isin(ids, taken)]))


def _labels(data: ImageSet) -> NDArray[np.int64]:
    return labels_or_zeros(data.labels, len(data))

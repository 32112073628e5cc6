"""The three sets of images of a repair, which share no image and no group."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.dataset import Dataset
from tfinv.data.grouping import count_groups
from tfinv.data.image_set import ImageSet, labels_or_zeros
from tfinv.data.readers.array_reader import ArrayReader
from tfinv.data.splits import (
    ONE_IN,
    Mask,
    Split,
    one_in_each_class,
    places_in_class,
    set_aside_groups,
)
from tfinv.errors import InputError, warn
from tfinv.evaluation.audit_protocol import Weighting
from tfinv.loading.finding import LazyModel
from tfinv.matching.comparison import Comparison
from tfinv.matching.held_out import was_trained_on
from tfinv.matching.test_set import match
from tfinv.progress import SILENT, Progress
from tfinv.repair.budget import RepairBudget
from tfinv.repair.request import ProofProtocol
from tfinv.spelling import spell

_PARTS = 3  # where one set must serve two ends, every third image is set aside
_LARGEST_SHARE_TO_VALIDATE = 1 / 5
_GROUPS_TO_VALIDATE = 1 / 4  # more, since a rare class gets no more than its groups have
_NO_TEST_SPLIT = (
    "The data has no test split, so the original may have been trained on these images, or on "
    "others of the same objects."
)
_OTHER_GROUPS = (
    "The original's run did not hold out these groups, so it was trained on most of these images."
)


@dataclass(frozen=True)
class RepairSplits:
    """The images to train on, to choose a remedy on, and to test it on.

    Every image has a name in `files`: its file's, or its split and its position there.

    Attributes:
        provenance: What is known of whether the original was trained on them, in sentences.
        data_a_test_image: How many images the test split, or all of unsplit data, needs for each.
        chooses_on_seen_images: Whether the original may have seen those, but not the test's.
    """

    training: ImageSet
    validation: ImageSet
    test: ImageSet
    provenance: str
    data_a_test_image: float = 1
    chooses_on_seen_images: bool = False

    @classmethod
    def read(cls, model: LazyModel, source: Dataset, budget: RepairBudget, look: ImageSet) -> Self:
        """The test is an audit's own sample wherever other unseen images are left to choose on.

        Args:
            look: A few images of the source, which tell what it holds.
        """
        reader = _DistinctImages(model, source, budget)
        own = model.card.source if was_trained_on(model.card, source) else None
        if look.contents.test_split is None and (own is None or own.group_by != source.group_by):
            test = reader.third_of_all(sum(look.contents.counts.values()))
            known = f"{_NO_TEST_SPLIT} An audit of all the data gives other figures."
            if own:
                known = _OTHER_GROUPS
                warn(f"{known} Train it again with {spell('group_by', source.group_by)}.")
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
        elif not reader.can_spare_some_of(test):
            warn(
                "There are too few test images to spare any, so the repair is chosen on training "
                "images, which the original may have seen. Give the data a validation split."
            )
            return cls(*reader.training_and_validation(test), test, known, data_a_test_image, True)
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
        if self.group_counts.get("test") == 1:
            raise InputError(
                f"All the test images of {self.test.name} are of one group, which can prove "
                "nothing. Add images of other groups, or choose smaller groups with "
                f"{spell('group_by')}."
            )

    @property
    def group_counts(self) -> dict[str, int]:
        counts = {part: count_groups(data.groups) for part, data in self.parts.items()}
        return {part: count for part, count in counts.items() if count}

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
    *,
    by_class: bool = False,
    without_groups: Collection[str] = (),
    share_of_groups: float | None = None,
) -> Comparison:
    """Reads images as the model takes them. Only training images keep the data's mix of classes."""
    return match(
        {model.name: [model]},
        source,
        limit,
        progress,
        ignore_labels=protocol.ignore_labels,
        by_class=by_class or split != "train",
        split=split,
        whole=whole,
        without_groups=without_groups,
        share_of_groups=share_of_groups,
    )


@dataclass(frozen=True)
class _DistinctImages:
    """Reads parts of the data as the model takes them, with no image twice."""

    model: LazyModel
    source: Dataset
    budget: RepairBudget

    def distinct(
        self,
        split: Split,
        limit: int,
        *used: ImageSet,
        whole: bool = False,
        by_class: bool = False,
        share_of_groups: float | None = None,
    ) -> ImageSet:
        data = read_split(
            self.model,
            self.source,
            self.budget.protocol,
            split,
            limit,
            whole,
            by_class=by_class,
            without_groups=_groups_of(used),
            share_of_groups=share_of_groups,
        ).data
        return self._named(_without(data, *used), split)

    def can_spare_some_of(self, test: ImageSet) -> bool:
        """Tells whether the test split has images, and groups, enough to choose on some."""
        if test.groups is not None:
            is_spared = _third(test)
            if not is_spared.any() or count_groups(test.groups[~is_spared]) == 1:
                return False
        if len(test) * (_PARTS - 1) >= _PARTS * self.budget.task.fewest_images:
            return True
        limit = self.budget.test_images
        more = read_split(self.model, self.source, self.budget.protocol, "test", limit + 1)
        return len(more.data) > limit

    def third_of_all(self, count: int) -> ImageSet:
        """Leaves at least half of each class to train and choose on."""
        limit = min(self.budget.test_images, max(count // _PARTS, 1))
        test = self.distinct("test", limit, whole=True, share_of_groups=1 / _PARTS)
        if test.labels is None or test.groups is not None or not test.class_counts:
            return test
        most = np.array(test.class_counts)[test.labels] / 2
        return test.take(np.flatnonzero(places_in_class(_labels(test)) < most))

    def training_and_validation(self, test: ImageSet) -> tuple[ImageSet, ImageSet]:
        """Both come from the training split, so a later audit's tenth is in neither."""
        budget = self.budget
        if test.groups is not None:
            validation = self.distinct(
                "train",
                budget.validation_images,
                test,
                by_class=True,
                share_of_groups=_GROUPS_TO_VALIDATE,
            )
            return self.distinct("train", budget.training_images, test, validation), validation
        wanted = budget.training_images + budget.validation_images
        rest = self.distinct("train", wanted + len(test), test).sample(wanted)
        count = max(min(budget.validation_images, int(_LARGEST_SHARE_TO_VALIDATE * len(rest))), 1)
        if not rest.class_counts or Weighting.of(rest).by_image is None:
            return rest.hold_out(count)
        # The classes are uneven. A rare one gets an equal part, up to a third of what it has left.
        pool = self.distinct("train", count + len(test), test, by_class=True)
        left = rest.class_counts - np.bincount(_labels(test), minlength=len(rest.class_counts))
        is_spared = places_in_class(_labels(pool)) < left[_labels(pool)] // _PARTS
        validation = pool.take(np.flatnonzero(is_spared)).sample(count, by_class=True)
        if 2 * len(validation) < count:  # most classes have an image or two
            return rest.hold_out(count)
        return _without(rest, validation), validation

    def from_the_test_split(self, test: ImageSet) -> tuple[ImageSet, ImageSet, str]:
        """Returns the images to choose on, those to test on, and a remark if they are fewer."""
        wanted = self.budget.validation_images
        pool = self.distinct("test", self.budget.test_images + wanted)
        spare = _without(pool, test)
        is_enough = len(spare) >= max(min(wanted, len(test) // _PARTS), 2)
        if is_enough and not _lacks_a_class(spare, test, wanted):
            return spare, test, ""
        rest, validation = pool.divide(_third(pool))
        return (
            validation.sample(wanted, by_class=True),
            rest.sample(self.budget.test_images, by_class=True),
            " A third of that split was set aside for choosing a remedy, so an audit of the whole "
            "gives other figures. A validation split would leave it whole.",
        )

    def _named(self, data: ImageSet, split: Split) -> ImageSet:
        """Names an array's images by their positions in it."""
        if not isinstance(self.source.reader, ArrayReader) or data.positions is None:
            return data
        prefix = f"{split} " if data.contents.test_split else ""
        names = [f"{prefix}image {position}" for position in data.positions]
        return replace(data, files=np.array(names, object))


def _without(data: ImageSet, *used: ImageSet) -> ImageSet:
    """Leaves out its repeats, and any copy of an image that is `used` already, or of its group."""
    ids, first = np.unique(data.pixel_ids(), return_index=True)
    taken = np.concatenate([ids[:0], *(each.pixel_ids() for each in used)])
    kept = np.sort(first[~np.isin(ids, taken)])
    if data.groups is not None:
        kept = kept[~np.isin(data.groups[kept], _groups_of(used))]
    return data.take(kept)


def _groups_of(sets: Sequence[ImageSet]) -> list[str]:
    return sorted({str(name) for each in sets if each.groups is not None for name in each.groups})


def _third(data: ImageSet) -> Mask:
    if data.groups is None:
        return one_in_each_class(_labels(data), _PARTS)
    return set_aside_groups(data.groups, _labels(data), 1 / _PARTS)


def _lacks_a_class(spare: ImageSet, test: ImageSet, wanted: int) -> bool:
    """Tells whether some class has under half of what a third of the test would give it."""
    tested = np.bincount(_labels(test))
    spared = np.bincount(_labels(spare), minlength=len(tested))[: len(tested)]
    due = np.clip(tested // _PARTS, 1, max(wanted // int(np.count_nonzero(tested)), 1))
    return bool(((tested > _PARTS) & (2 * spared < due)).any())


def _labels(data: ImageSet) -> NDArray[np.int64]:
    return labels_or_zeros(data.labels, len(data))

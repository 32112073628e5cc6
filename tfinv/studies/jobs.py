"""A run with its data in hand, named by a digest of both."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet, Split
from tfinv.progress import SILENT, Progress
from tfinv.runs.settings import Settings
from tfinv.training.starting_point import read_data

# Raise it when the same settings come to give other weights, so that old runs are not served.
_TRAINING_REVISION = 1


@dataclass(frozen=True)
class Splits:
    """What a run reads of its data, and a digest of every pixel and label of it."""

    sets: Mapping[str, ImageSet]
    digest: str

    def in_memory(self) -> Self:
        """Returns a copy that can be sent to another machine."""
        sets = {name: replace(data, images=data.images[:]) for name, data in self.sets.items()}
        return replace(self, sets=sets)


@dataclass(frozen=True)
class Job:
    title: str
    settings: Settings
    splits: Splits

    @functools.cached_property
    def key(self) -> str:
        """Where the data lies is left out, so that it may move."""
        settings = self.settings
        recipe, _ = settings.recipe.fitted_to(self.splits.sets["train"].images, settings.pad)
        described = {**settings.to_dict(), "recipe": recipe.to_dict(), "source": self.splits.digest}
        text = json.dumps([_TRAINING_REVISION, described], sort_keys=True)
        return f"{self.settings.preset}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


class SplitCache:
    """Reads each form of each data set once."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._splits: dict[Any, Splits] = {}

    def splits_for(self, settings: Settings) -> Splits:
        has_own = settings.recipe.validation == "own"
        form = (settings.source, settings.limit, settings.classes, settings.image_form, has_own)
        if form not in self._splits:
            read = zip(
                ("train", "validation", "test"),
                read_data(settings, None, self._progress),
                strict=True,
            )
            sets = {name: data for name, data in read if data is not None}
            digest = repr([(data.fingerprint(), data.class_names) for data in sets.values()])
            self._splits[form] = Splits(sets, digest)
        return self._splits[form]


def with_splits(settings: Settings, splits: Splits) -> Settings:
    """Returns settings that train on these images, and still record where they came from."""
    return settings.model_copy(update={"source": _ReadSource(settings.source, splits)})


def held_out(source: Dataset) -> Dataset:
    """Returns a source that is never measured whole, whatever name the runs knew it by."""
    return _HeldOutSource(**asdict(source))


class _HeldOutSource(Dataset):
    def read(
        self, split: Split, progress: Progress = SILENT, announce: bool = False, **choices: Any
    ) -> ImageSet:
        return super().read(split, progress, announce, **{**choices, "whole": False})


class _ReadSource(Dataset):
    def __init__(self, source: Dataset, splits: Splits) -> None:
        super().__init__(**asdict(source))
        self._splits = splits

    def read(
        self, split: Split, progress: Progress = SILENT, announce: bool = False, **choices: Any
    ) -> ImageSet:
        return self._splits.sets[split]

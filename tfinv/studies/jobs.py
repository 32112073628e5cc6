"""A run with its data in hand, and how a stored run is known to be that run."""

import functools
from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet, Selection
from tfinv.data.splits import Split
from tfinv.progress import SILENT, Progress
from tfinv.runs.run import Run
from tfinv.runs.settings import Settings, short_digest
from tfinv.studies.study import Study
from tfinv.training.starting_point import RunData, read_data

_EVERYTHING = Selection()


@dataclass(frozen=True)
class Job:
    """One run that a study needs."""

    title: str
    settings: Settings
    splits: RunData

    @functools.cached_property
    def identity(self) -> str:
        """Equals `identity_of` a run that was trained for it."""
        train = self.splits.train
        settings, _ = self.settings.fitted_to(train)
        return _identity(settings, self.splits.fingerprint, train.class_names)

    @property
    def key(self) -> str:
        """Is the same for jobs that one run serves, and names that run's folder if it is new."""
        digest = short_digest([self.identity, self.splits.validation_fingerprint])
        return f"{self.settings.preset}-{digest}"


def identity_of(run: Run) -> str:
    """Returns a digest of a run's settings and training data, whichever release stored it."""
    return _identity(run.settings, run.fingerprint, run.class_names)


def _identity(settings: Settings, fingerprint: str, class_names: tuple[str, ...]) -> str:
    """Where the data lies is left out, so that it may move."""
    choices = settings.model_dump(include={"seed", "limit", "classes"})
    return short_digest([settings.configuration(fingerprint), choices, class_names])


class SplitCache:
    """Reads each form of each data set once."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._splits: dict[Hashable, RunData] = {}

    def splits_for(self, settings: Settings) -> RunData:
        has_own = settings.recipe.validation == "own"
        form = (settings.source, settings.limit, settings.classes, settings.image_form, has_own)
        if form not in self._splits:
            self._splits[form] = read_data(settings, None, self._progress)
        return self._splits[form]


def jobs_of(plan: Study, cache: SplitCache) -> dict[str, Job]:
    """Returns a study's jobs by the `key` of their settings."""
    return {
        run.key: Job(f"{configuration.name}, seed {run.seed}", run, cache.splits_for(run))
        for configuration, run in plan.runs
    }


def held_out(source: Dataset) -> Dataset:
    """Returns a data set that is never measured whole, whatever name the runs knew it by."""
    return _HeldOutDataset(**asdict(source))


class _HeldOutDataset(Dataset):
    def read(
        self, split: Split, selection: Selection = _EVERYTHING, progress: Progress = SILENT
    ) -> ImageSet:
        return super().read(split, replace(selection, whole=False), progress)

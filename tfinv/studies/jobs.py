"""A run with its data in hand, and how a stored run is known to be that run."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tfinv.data.image_set import ImageSet, Selection
from tfinv.paths import shareable
from tfinv.progress import Progress
from tfinv.runs.run import Run
from tfinv.runs.settings import Settings, short_digest
from tfinv.studies.budget import trainable_as
from tfinv.studies.records.protocol import RunProtocol
from tfinv.studies.records.record import RecordedData, key_of, request_of, settings_as_recorded
from tfinv.studies.study import Configuration, Experiment, Study
from tfinv.training.starting_point import RunData, form_for_testing, read_data


@dataclass(frozen=True)
class Measurement:
    """One record that a study wants of a run.

    Attributes:
        settings: The run's, as the record will have them.
        data_name: As the study file has it.
    """

    request: str
    settings: dict[str, Any]
    protocol: RunProtocol
    data_name: str
    data: RecordedData
    test: ImageSet

    @property
    def key(self) -> str:
        return key_of(self.settings["preset"], self.request, self.data)

    @property
    def needs_files(self) -> bool:
        """Whether it decodes the test images again, at another size or with other resizers."""
        protocol = self.protocol
        return bool(self.test.decoder) and (protocol.has("resizer") or protocol.edge == "crop")


@dataclass(frozen=True)
class Job:
    """One run that a study needs, and all that is to be measured of it.

    Attributes:
        choices: The settings that serve. A new run gets the first.
    """

    title: str
    choices: Sequence[Settings]
    splits: RunData
    measurements: Sequence[Measurement] = ()

    @property
    def settings(self) -> Settings:
        return self.choices[0]

    @functools.cached_property
    def identities(self) -> list[str]:
        """For each of the choices, `identity_of` a run that was trained by it."""
        train = self.splits.train
        fitted = (settings.fitted_to(train)[0] for settings in self.choices)
        return [_identity(each, self.splits.fingerprint, train.class_names) for each in fitted]

    @property
    def key(self) -> str:
        """Is the same for jobs that one run serves, and names that run's folder if it is new."""
        digest = short_digest([self.identities[0], self.splits.validation_fingerprint])
        return f"{self.settings.preset}-{digest}"

    def measuring(self, measurements: Sequence[Measurement]) -> Self:
        return replace(self, measurements=measurements)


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
        self._tests: dict[Hashable, tuple[ImageSet, str]] = {}

    def splits_for(self, settings: Settings) -> RunData:
        has_own = settings.recipe.validation == "own"
        form = (settings.source, settings.limit, settings.classes, settings.image_form, has_own)
        if form not in self._splits:
            self._splits[form] = read_data(settings, None, self._progress)
        return self._splits[form]

    def test_for(self, settings: Settings, protocol: RunProtocol) -> tuple[ImageSet, str]:
        """Returns the images to measure on, and their digest. A run's `limit` does not cut them."""
        source = settings.source
        form = form_for_testing(source, settings.image_form, self.splits_for(settings).train)
        selection = Selection(protocol.limit, settings.classes, form, is_repeat=True)
        wanted = (source, protocol.limit, settings.classes, form)
        if wanted not in self._tests:
            test = source.read("test", selection, self._progress)
            self._tests[wanted] = test, source.hash_of(test)
        test, digest = self._tests[wanted]
        unlabelled = replace(test, labels=None, class_names=(), class_counts=None)
        return unlabelled if protocol.ignore_labels else test, digest


def jobs_of(plan: Study, cache: SplitCache) -> dict[str, Job]:
    """Returns a study's jobs by the `key` of their settings, in the order of `plan.runs`."""
    measurements: dict[str, dict[str, Measurement]] = defaultdict(dict)
    for experiment, configuration, run in plan.measurements:
        measurement = _measurement(experiment, configuration, run, cache)
        if earlier := measurements[run.key].get(measurement.request):
            measurement = replace(measurement, protocol=measurement.protocol.also(earlier.protocol))
        measurements[run.key][measurement.request] = measurement
    return {
        run.key: Job(
            f"{configuration.name}, seed {run.seed}",
            trainable_as(run, plan.budget),
            cache.splits_for(run),
            list(measurements[run.key].values()),
        )
        for configuration, run in plan.runs
    }


def _measurement(
    experiment: Experiment, configuration: Configuration, run: Settings, cache: SplitCache
) -> Measurement:
    protocol, splits, source = experiment.protocol, cache.splits_for(run), run.source
    if protocol.frames:
        canvases = (_canvas(each.runs[0], cache) for each in experiment.configurations)
        protocol = protocol.model_copy(update={"smallest_canvas": min(canvases, key=max)})
    test, test_digest = cache.test_for(run, protocol)
    training = [splits.fingerprint, splits.validation_fingerprint, splits.train.class_names]
    data = RecordedData(
        name=shareable(configuration.data),
        title=test.name,
        kind=source.kind,
        has_validation_split=source.has_validation_split(),
        training=short_digest(training),
        test=test_digest,
    )
    request, settings = request_of(run, protocol), settings_as_recorded(run)
    return Measurement(request, settings, protocol, configuration.data, data, test)


def _canvas(run: Settings, cache: SplitCache) -> tuple[int, int]:
    height, width = run.image_size or cache.splits_for(run).train.image_shape[:2]
    return height + 2 * run.pad, width + 2 * run.pad

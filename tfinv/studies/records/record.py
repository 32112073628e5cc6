"""`RunRecord`: all that a study's figures and claims need of one run, without its weights."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tfinv.models.presets import resolve_options
from tfinv.results.per_image import Array
from tfinv.results.record import Doubt
from tfinv.results.results import is_picture
from tfinv.results.row import Row
from tfinv.results.step_values import StepRole
from tfinv.runs.recipe import Recipe
from tfinv.runs.run import Outcome
from tfinv.runs.settings import DataChoices, Settings, short_digest
from tfinv.studies.records.protocol import RunProtocol
from tfinv.transforms.ranges import MOUTON_SAMPLING


@dataclass(frozen=True)
class RecordedData:
    """The images of a run.

    Attributes:
        name: As the study file has it, without any folders of an absolute path.
        title: What to call the images that it stood for.
        kind: That of its reader. With `has_validation_split`, it decides some defaults.
        training: A digest of the training and the validation images, and of the classes' names.
        test: A digest of the test images.
    """

    name: str
    title: str
    kind: str
    has_validation_split: bool
    training: str
    test: str


@dataclass(frozen=True)
class Training:
    """How a run was trained. `seconds` is the time on the clock, over all its epochs."""

    outcome: Outcome
    precision: str
    seconds: float
    versions: dict[str, str]


@dataclass(frozen=True)
class Measuring:
    """Where a run was measured, and how long that took on the clock."""

    processor: str
    seconds: float
    versions: dict[str, str]


@dataclass(frozen=True)
class RecordedStep:
    """One step of a curve, or one worst case. `StepValues` says what the fields hold."""

    transform: str
    range: int | float
    role: StepRole
    columns: dict[str, str]
    metrics: list[str]


@dataclass(frozen=True)
class RecordHeader:
    """The part of a record that is JSON.

    Attributes:
        settings: As the study asked for them. `settings_as_recorded` gives the form.
        protocol: Likewise, from `RunProtocol.as_recorded`.
        layer_rows: Those of the layer profile and of `inspect`.
        gti_of_digits: Whether its GTI test showed the paper's digits.
    """

    settings: dict[str, Any]
    protocol: dict[str, Any]
    data: RecordedData
    training: Training
    measuring: Measuring
    canvas: tuple[int, int]
    output: str | None
    class_names: tuple[str, ...]
    steps: list[RecordedStep]
    layer_rows: list[Row] = field(default_factory=list)
    gti_of_digits: bool = False
    doubt: Doubt | None = None
    notes: list[str] = field(default_factory=list)

    @functools.cached_property
    def run(self) -> str:
        """A digest of its settings. An option that they lack is newer, and takes its default."""
        stored = self.settings
        options = resolve_options(stored["preset"], stored["options"])
        recipe = Recipe.of(stored["recipe"])
        return short_digest(_dumped(DataChoices.of(stored), stored["preset"], options, recipe))

    @functools.cached_property
    def request(self) -> str:
        """Equals `request_of` the settings and the protocol that it answers."""
        return short_digest([self.run, RunProtocol.of(self.protocol).as_requested()])

    def has_all_of(self, protocol: RunProtocol) -> bool:
        return protocol.is_served_by(RunProtocol.of(self.protocol))

    @property
    def key(self) -> str:
        return key_of(self.settings["preset"], self.request, self.data)


@dataclass(frozen=True)
class RunRecord:
    """One run, measured by one protocol.

    Attributes:
        arrays: Those of the steps, by `step_array`; the images' `classes` and `groups`; and
            the maps and pictures, by the kind that they have among a study's arrays.
    """

    header: RecordHeader
    arrays: Mapping[str, Array]

    def without_pictures(self) -> Self:
        """Returns it with no pixel of the measured images."""
        kept = {kind: array for kind, array in self.arrays.items() if not is_picture(f"{kind}/")}
        return replace(self, arrays=kept)


def step_array(number: int, content: str) -> str:
    """Names a step's `(draws, images)` values of a metric, or which image `is_drawn`."""
    return f"steps/{number}/{content}"


def settings_as_recorded(settings: Settings) -> dict[str, Any]:
    """Returns all that was asked of a run but its data."""
    return _dumped(settings, settings.preset, settings.options, settings.recipe)


def request_of(settings: Settings, protocol: RunProtocol) -> str:
    """Returns a digest of what is asked of a record. It needs no data."""
    return short_digest([short_digest(settings_as_recorded(settings)), protocol.as_requested()])


def key_of(preset: str, request: str, data: RecordedData) -> str:
    """Names a new record's file. A stored one is known by what it holds, whatever its name."""
    return f"{preset}-{short_digest([request, data.training, data.test])}"


def total_seconds(headers: Sequence[RecordHeader]) -> float:
    """Counts the training of a run once, though several records rest on it."""
    trainings = {(each.run, each.data.training): each.training.seconds for each in headers}
    return sum(trainings.values()) + sum(each.measuring.seconds for each in headers)


def _dumped(
    choices: DataChoices, preset: str, options: Mapping[str, Any], recipe: Recipe
) -> dict[str, Any]:
    """Sampling that is not named is yet to be chosen, so it is not the same as its default."""
    unnamed = MOUTON_SAMPLING.keys() - recipe.model_fields_set
    return choices.model_dump(mode="json", include=set(DataChoices.model_fields)) | {
        "preset": preset,
        "options": dict(options),
        "recipe": recipe.model_dump(mode="json", exclude=unnamed),
    }

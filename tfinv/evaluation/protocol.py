"""A protocol says what is measured, on which images. Checking one needs no TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, TypeAlias

from pydantic import BeforeValidator, model_validator

from tfinv.data.feeding.canvases import require_applicable
from tfinv.data.feeding.edges import describe_choice, fitted
from tfinv.engines.table import EngineOptions
from tfinv.errors import InputError
from tfinv.evaluation.embedding_edge import least_disturbing_edge
from tfinv.options import Count, Seed, Switch, between, option, split_list, two
from tfinv.results.metrics import METRICS
from tfinv.results.requirements import Requirement
from tfinv.results.selector import Planned
from tfinv.spelling import spell
from tfinv.tasks.classification import Classification
from tfinv.tasks.embeddings import Embeddings
from tfinv.tasks.table import TASKS
from tfinv.tasks.task import Task
from tfinv.transforms.files import Resizers
from tfinv.transforms.geometric import Symmetry
from tfinv.transforms.ranges import TRANSFORM_OPTIONS, ProtocolRanges
from tfinv.transforms.steps import Step, curve, mixed_curve
from tfinv.transforms.table import TRANSFORMS

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

MOUTON_RANGES = {"translate": 10, "rotate": 70, "scale": (0.5, 2)}
ENGSTROM_RANGES = {"translate": "10%", "rotate": 30}
_MOST_WORST_CASE_IMAGES = 1000

Extra: TypeAlias = Literal["consistency", "worst", "map", "gallery", "layers", "all"]
_Points: TypeAlias = Annotated[int, between(2, 65)]
_Angles: TypeAlias = Annotated[int, between(2, 361)]


class Protocol(EngineOptions, ProtocolRanges):
    """What `evaluate` measures: a whole curve for each transform, for all models side by side.

    An audit, the proof of a repair and a study each change some of this in a subclass.

    Attributes:
        balances_classes: Whether the sample is spread over the classes, and each counts alike.
        is_repeatable: Whether the results can be a baseline. Each model is then measured by itself,
            and its `choices` and random numbers are kept.
        forecasts: Whether it first says how long it will take.
        pools_draws: Whether it adds one figure over the draws at the ends of all curves.
        maps_classifiers: Whether a classifier may get a sensitivity map.
        maps_any_image: Whether the sensitivity map may take images that a model gets wrong.
    """

    balances_classes: ClassVar[bool] = False
    is_repeatable: ClassVar[bool] = False
    forecasts: ClassVar[bool] = True
    pools_draws: ClassVar[bool] = False
    maps_classifiers: ClassVar[bool] = True
    maps_any_image: ClassVar[bool] = False

    limit: Count | None = option(None, "At most this many images.", "N")
    ignore_labels: Switch = option(False, "Measure as if the images had none.")
    mixed: Switch = option(False, "Also apply the transforms all at once.")
    joint: Annotated[tuple[_Points, _Angles], two("5 and 31")] | None = option(
        None,
        "The worst case over SHIFTS x SHIFTS x ANGLES together. Unless they are named, its ranges "
        "are Engstrom's: shifts to 10% and rotations to 30 degrees.",
        "SHIFTS ANGLES",
    )
    per_class: Switch = option(False, "Add rows for each class.")
    misclassified: Switch = option(False, "Add rows for the images that a model gets wrong.")
    grid: _Points = option(5, "Worst-case points along each axis.", "N")
    skip: Annotated[tuple[Extra, ...], BeforeValidator(split_list)] = option(
        (), "Leave out any of consistency, worst, map, gallery and layers, or all.", "LIST"
    )
    seed: Seed = option(0, "Decides the draws. Default 0.", "N")

    @model_validator(mode="before")
    @classmethod
    def _with_default_ranges(cls, given: Mapping[str, object]) -> Mapping[str, object]:
        if given.get("joint") is not None:
            return {**ENGSTROM_RANGES, **given}
        if any(given.get(name, False) is not False for name in TRANSFORM_OPTIONS):
            return given
        is_cropped = given.get("edge") == "crop"
        return {**given, **({"translate": 10} if is_cropped else MOUTON_RANGES)}

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        self.require_shifts_if_cropped()
        least, largest = self.value_of("upscale")
        if not least <= 1 <= largest:
            raise InputError(
                f"{spell('scale')} takes a factor up to 1, then one from 1, such as "
                f"{spell('scale', (0.5, 2))}, not {least:g} and {largest:g}."
            )
        if self.joint and not (self.has("translate") and self.has("rotate")):
            raise InputError(
                f"{spell('joint')} needs a {spell('translate')} and a {spell('rotate')} above 0."
            )
        return self

    @property
    def image_count(self) -> int | None:
        """The most images to measure on."""
        return self.limit

    def for_task(self, task: Task) -> Self:
        """Returns it as it suits the models' task, which may take other images."""
        return self

    def fitted_to(self, comparison: "Comparison") -> tuple[Self, str]:
        """Returns the protocol with an edge that fits the images, and its choices in words."""
        protocol, reason = fitted(self, comparison.images[0], self.least_pad(comparison))
        is_open = not self.names_edge and protocol.edge == "reflect" and self.moves_pixels
        if is_open and isinstance(comparison.task, Embeddings):
            edge, reason = least_disturbing_edge(comparison)
            protocol = protocol.model_copy(update={"edge": edge})
        for model, images in zip(comparison.models, comparison.images, strict=True):
            require_applicable(protocol, images, model.preprocessing)
        choices = protocol.describe(comparison.canvas)
        return protocol, choices and f"{reason} {choices}".strip()

    def least_pad(self, comparison: "Comparison") -> int:
        return min(model.preprocessing.pad for model in comparison.models)

    def for_requirements(self, requirements: Sequence[Requirement]) -> Self:
        """A threshold on a figure that is no count must not depend on the processor."""
        if all(METRICS[each.figure.metric].is_count for each in requirements):
            return self
        return self.model_copy(update={"precision": "float32"})

    def why_no_resizers(self, comparison: "Comparison") -> str | None:
        """Says, in a clause, why it will leave them out. Those that were named, it never does."""
        return None

    def choices(self) -> dict[str, object]:
        """Returns all that decides the images, and the transform that each gets."""
        others = {"per_class", "misclassified", "grid", "skip", *EngineOptions.model_fields}
        return self.model_dump(mode="json", exclude=others)

    def describe(self, canvas: tuple[int, int]) -> str:
        return describe_choice(self, reason="") if self.moves_pixels else ""

    def curves(self, canvas: tuple[int, int]) -> dict[str, list[Step]]:
        """Returns the steps of each transform, for images of this size."""
        ends = self.max_magnitudes(canvas)
        curves = {transform.name: curve(transform, end) for transform, end in ends.items()}
        parts = {part: end for part, end in ends.items() if self.is_mixed_in(part.name)}
        return curves | ({"mixed": mixed_curve(parts)} if parts else {})

    def is_mixed_in(self, transform: str) -> bool:
        return self.mixed

    def further_seeds(self, step: Step, is_end: bool) -> range:
        """Returns the seeds of the draws that a step of a curve gets after its first."""
        return range(0)

    def passes_an_image(self, canvas: tuple[int, int]) -> dict[str, int]:
        """Returns the forward passes that each curve's draws take.

        The worst case has already seen every view of a further draw.
        """
        passes = {}
        for name, steps in self.curves(canvas).items():
            passes[name] = len(steps) * (TRANSFORMS[name].passes if name in TRANSFORMS else 1)
            if not all(isinstance(part, Symmetry | Resizers) for part in steps[-1].parts):
                passes[name] += sum(len(self.further_seeds(x, x is steps[-1])) for x in steps)
        return passes

    def images_for(self, step: Step, is_end: bool) -> int | None:
        """Returns how many images get this step of a curve, if not all do."""
        return None

    def has_consistency(self, transform: str) -> bool:
        """No deployed model meets two random resizers."""
        return self.includes("consistency") and transform != "resizer"

    def includes(self, extra: Extra) -> bool:
        return not {extra, "all"} & set(self.skip)

    def is_searched(self, transform: str) -> bool:
        """Tells whether its worst case is measured."""
        return self.includes("worst") and transform in TRANSFORMS

    def is_apart(self, transform: str) -> bool:
        """Tells whether it is only shown, and no model is judged by it."""
        return False

    def worst_case_images(self, count: int, points: int) -> int:
        """Returns on how many of `count` images to search a grid of so many points."""
        return min(count, _MOST_WORST_CASE_IMAGES)

    def figures(
        self, canvas: tuple[int, int] | None = None, task: Task | None = None
    ) -> list[Planned]:
        """Returns all that it measures on labelled images, of a model with this task or any."""
        tasks = [task] if task else TASKS
        metrics = {name: metric for each in tasks for name, metric in each.metrics.items()}
        figures = [Planned("none", name, 0) for name in metrics if metrics[name].unchanged is None]
        awaits_canvas = not canvas and isinstance(self.value_of("translate"), str)
        for name, steps in self.curves(canvas or (100, 100)).items():
            is_unknown = name == "translate" and awaits_canvas
            ranges = [None if is_unknown else step.range for step in steps]
            figures += [Planned(name, metric, each) for each in ranges for metric in metrics]
            if self.has_consistency(name):
                figures.append(Planned(name, "consistency", ranges[-1]))
            if self.is_searched(name):
                figures.append(Planned(name, "worst_accuracy", ranges[-1]))
        if task and not isinstance(task, Classification):  # the other figures rest on class scores
            return [figure for figure in figures if figure.metric in metrics]
        return [*figures, Planned("joint", "worst_accuracy", 1)] if self.joint else figures

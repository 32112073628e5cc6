"""What an evaluation is asked to measure. Checking it needs no TensorFlow."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal, Self, TypeAlias

from pydantic import BeforeValidator, model_validator

from tfinv.data.edges import describe_choice, fitted
from tfinv.errors import InputError
from tfinv.options import Seed, Switch, between, option, split_list, two
from tfinv.results.metrics import METRICS
from tfinv.results.selector import Planned
from tfinv.spelling import spell
from tfinv.transforms.ranges import TRANSFORM_OPTIONS, ProtocolRanges
from tfinv.transforms.steps import Step, curve, mixed_curve
from tfinv.transforms.table import TRANSFORMS

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

__all__ = ["TRANSFORM_OPTIONS", "Extra", "Plan"]  # SHIM
MOUTON_RANGES = {"translate": 10, "rotate": 70, "scale": (0.5, 2)}
ENGSTROM_RANGES = {"translate": "10%", "rotate": 30}

Extra: TypeAlias = Literal["consistency", "worst", "map", "gallery", "layers", "all"]
_Points: TypeAlias = Annotated[int, between(2, 65)]
_Angles: TypeAlias = Annotated[int, between(2, 361)]


class Plan(ProtocolRanges):
    """The arguments of `tfinv.evaluate` that shape the measurement."""

    mixed: Switch = option(False, "Also apply the transforms all at once.")
    joint: Annotated[tuple[_Points, _Angles], two("5 and 31")] | None = option(
        None, "The worst case over SHIFTS x SHIFTS x ANGLES together.", "SHIFTS ANGLES"
    )
    per_class: Switch = option(False, "Add rows for each class.")
    misclassified: Switch = option(False, "Add rows for the images that a model gets wrong.")
    grid: _Points = option(5, "Worst-case points along each axis.", "N")
    skip: Annotated[tuple[Extra, ...], BeforeValidator(split_list)] = option(
        (), "Leave out any of consistency, worst, map, gallery and layers, or all.", "LIST"
    )
    seed: Seed = option(0, "Decides the draws. Default 0.", "N")
    precision: Literal["float32", "mixed_bfloat16"] = option(
        "float32", "mixed_bfloat16 can be twice as fast, but its rounding flips answers.", "POLICY"
    )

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

    def fitted_to(self, comparison: "Comparison") -> tuple[Self, str]:
        """Returns the plan with one edge for all the models, and that choice in words."""
        pad = min(each.preprocessing.pad for each in comparison.classifiers)
        plan, reason = fitted(self, comparison.images[0], pad)
        return plan, describe_choice(plan, reason)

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
        return min(count, 1000)

    def margin(self, canvas: tuple[int, int]) -> int:
        return self.crop_margin(canvas)

    def curves(self, canvas: tuple[int, int]) -> dict[str, list[Step]]:
        """Returns the steps of each transform, for images of this size."""
        ends = self.max_magnitudes(canvas)
        curves = {kind.name: curve(kind, end) for kind, end in ends.items()}
        return curves | ({"mixed": mixed_curve(ends)} if self.mixed and ends else {})

    def figures(self, canvas: tuple[int, int] | None = None) -> list[Planned]:
        """Returns all that it measures on labelled images."""
        figures = [Planned("none", "accuracy", 0)]
        for name, steps in self.curves(canvas or (100, 100)).items():
            is_share = (
                name == "translate" and not canvas and isinstance(self.value_of("translate"), str)
            )
            ranges = [None if is_share else step.range for step in steps]
            drawn = [metric for metric in METRICS if METRICS[metric].per_image]
            figures += [Planned(name, metric, reach) for reach in ranges for metric in drawn]
            if self.includes("consistency"):
                figures.append(Planned(name, "consistency", ranges[-1]))
            if self.is_searched(name):
                figures.append(Planned(name, "worst_accuracy", ranges[-1]))
        return [*figures, Planned("joint", "worst_accuracy", 1)] if self.joint else figures

"""What an audit measures: ranges that fit the images, within a budget of forward passes."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field

from tfinv.evaluation.plan import Extra, Plan
from tfinv.options import Count, Switch, option
from tfinv.transforms.steps import Step, tidy
from tfinv.transforms.table import TRANSFORMS, WORDS

MOST_PASSES = 8000
"""For each model, unless `limit` or `joint` asks for more."""

_SHIFTS = {"subpixel": True, "translate": "10%"}
PHOTO_RANGES = {**_SHIFTS, "rotate": 30, "scale": (0.8, 1.25)}
_SYMMETRIES = {"flip": True, "turns": True}
# Most passes go to the draws, whose intervals decide the verdict. The worst case gets what is left
# after the layer profile, the timing, and any search for the right input convention.
_PASSES_FOR_DRAWS, _PASSES_FOR_THE_REST = 5500, 900
_FEWEST_WORST_CASE_IMAGES = 20


class AuditPlan(Plan):
    """Few steps on many images, where `evaluate` draws whole curves."""

    protocol: None = Field(None, exclude=True)  # without a description, it is no flag
    grid: int = 3
    skip: tuple[Extra, ...] = ("consistency", "map")
    limit: Count | None = option(None, "Images. Default 500; more narrow the intervals.", "N")
    ignore_labels: Switch = option(False, "Measure as if the images had none.")
    apart: tuple[str, ...] = ()

    @classmethod
    def choose(cls, given: Mapping[str, object], **for_these_images: object) -> Self:
        """Takes the defaults wherever the caller has not overruled them."""
        given = {name: value for name, value in given.items() if value is not None}
        defaults = _SHIFTS if given.get("edge") == "crop" else PHOTO_RANGES | _SYMMETRIES
        # A right answer may change under these, so only one who asks for them is judged by them.
        apart = [
            name for name in TRANSFORMS if TRANSFORMS[name].may_change_class and name not in given
        ]
        unnamed = {**defaults, "apart": apart, **for_these_images}
        return cls.of(unnamed | given)

    def curves(self, canvas: tuple[int, int]) -> dict[str, list[Step]]:
        """Keeps each end. Shifts and turns also get their middle, and shifts a single pixel."""
        curves = {}
        for name, (*_, end) in super().curves(canvas).items():
            half = end.range // 2 if name == "translate" else tidy(end.range / 2)
            inner = {"translate": {1, half}, "rotate": {half}}.get(name, set()) - {0, end.range}
            steps = [Step(name, reach, dict.fromkeys(end.parts, reach)) for reach in sorted(inner)]
            curves[name] = [*steps, end]
        return curves

    def is_searched(self, transform: str) -> bool:
        return transform == "translate"

    def is_apart(self, transform: str) -> bool:
        return transform in self.apart

    def worst_case_images(self, count: int, points: int) -> int:
        """More images than the default buy a larger search too."""
        budget = (MOST_PASSES - _PASSES_FOR_THE_REST) * max(count / self._default_count, 1)
        affordable = int(budget - count * self._passes_an_image) // max(points, 1)
        return min(max(affordable, _FEWEST_WORST_CASE_IMAGES), count)

    @property
    def image_count(self) -> int:
        return self.limit or self._default_count

    @property
    def _default_count(self) -> int:
        return min(_PASSES_FOR_DRAWS // self._passes_an_image, 1000)

    @property
    def _passes_an_image(self) -> int:
        """At most: a small canvas has fewer shifts."""
        return 1 + sum(map(len, self.curves((1000, 1000)).values()))

    def choices(self) -> dict[str, object]:
        """Returns all that decides the images, and the transform that each gets."""
        return self.model_dump(mode="json", exclude={"per_class", "misclassified", "grid", "skip"})

    def describe(self, canvas: tuple[int, int]) -> str:
        ends = {name: steps[-1].range for name, steps in self.curves(canvas).items()}
        done = {name: WORDS[name].done.format(reach) for name, reach in ends.items()}
        main = "; ".join(words for name, words in done.items() if name not in self.apart)
        apart = "; ".join(words for name, words in done.items() if name in self.apart)
        if not self.transforms:
            return "No transform is measured."
        return f"Images are {main or 'left as they are'}, with {self.describe_sampling()}." + (
            f" Shown apart, since the class may change: {apart}." if apart else ""
        )

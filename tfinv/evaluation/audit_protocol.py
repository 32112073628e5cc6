"""The protocol of an audit: ranges that fit the images, within a budget of forward passes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from tfinv.data.image_set import ImageSet
from tfinv.evaluation.protocol import Extra, Protocol
from tfinv.options import Count, Switch, option
from tfinv.statistics import Weights, class_weights
from tfinv.transforms.steps import Step, tidy
from tfinv.transforms.table import TRANSFORMS, WORDS

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

MOST_PASSES = 8000
"""For each model, unless `limit` or `joint` asks for more."""

_SHIFTS = {"subpixel": True, "translate": "10%"}
PHOTO_RANGES = {**_SHIFTS, "rotate": 30, "scale": (0.8, 1.25)}
_SYMMETRIES = {"flip": True, "turns": True}
# Most passes go to the draws, whose intervals decide the verdict. The worst case gets what is left
# after the layer profile, the timing, and any search for the right input convention.
_PASSES_FOR_DRAWS = 5500
_PASSES_FOR_THE_REST = 900
_FEWEST_WORST_CASE_IMAGES = 20
_MOST_DEFAULT_IMAGES = 1000
_NOTABLE_UNEVENNESS = 1.5  # the commonest class's images over the rarest's


class AuditProtocol(Protocol):
    """What `audit` measures: few steps on many images, for each model by itself.

    Attributes:
        apart: The transforms that are shown, but not judged.
        named: The options that the caller gave, which no default and no baseline overrules.
    """

    balances_classes = True
    is_repeatable = True

    limit: Count | None = option(None, "Images. Default 500; more narrow the intervals.", "N")
    ignore_labels: Switch = option(False, "Measure as if the images had none.")
    # A field without a description is no option.
    protocol: None = Field(None, exclude=True)
    misclassified: bool = False
    grid: int = 3
    skip: tuple[Extra, ...] = ("consistency", "map")
    apart: tuple[str, ...] = ()
    named: frozenset[str] = Field(frozenset(), exclude=True)

    @classmethod
    def choose(cls, given: Mapping[str, object]) -> Self:
        """Takes the defaults wherever the caller has not overruled them."""
        given = cls.own(given)
        defaults = _SHIFTS if given.get("edge") == "crop" else PHOTO_RANGES | _SYMMETRIES
        # A right answer may change under these, so only one who asks for them is judged by them.
        apart = [n for n, each in TRANSFORMS.items() if each.may_change_class and n not in given]
        return cls.of({**defaults, "apart": apart, **given}, named=given.keys())

    def repeating(self, choices: Mapping[str, object]) -> Self:
        """Returns the protocol of an earlier audit, with the options that are named now."""
        own = {name: getattr(self, name) for name in self.named}
        apart = [name for name in self.of(choices).apart if name not in own]
        return self.choose({**choices, **own, "apart": apart})

    @property
    def image_count(self) -> int:
        return self.limit or self._default_count

    @property
    def reads_labels(self) -> bool:
        return not self.ignore_labels

    def fitted_to(self, comparison: "Comparison") -> tuple[Self, str]:
        settled: dict[str, object] = {"limit": self.image_count}
        height, width = comparison.canvas
        if height != width and "turns" not in self.named:  # a quarter turn would cut off its ends
            settled["turns"] = False
        return super(AuditProtocol, self.model_copy(update=settled)).fitted_to(comparison)

    def describe(self, canvas: tuple[int, int]) -> str:
        if not self.transforms:
            return "No transform is measured."
        ends = {name: steps[-1].range for name, steps in self.curves(canvas).items()}
        done = {name: WORDS[name].done.format(end) for name, end in ends.items()}
        main = "; ".join(words for name, words in done.items() if name not in self.apart)
        apart = "; ".join(words for name, words in done.items() if name in self.apart)
        return f"Images are {main or 'left as they are'}, with {self.describe_sampling()}." + (
            f" Shown apart, since the class may change: {apart}." if apart else ""
        )

    def curves(self, canvas: tuple[int, int]) -> dict[str, list[Step]]:
        """Keeps each end. Shifts and rotations also get their middle, and shifts a single pixel."""
        curves = {}
        for name, (*_, end) in super().curves(canvas).items():
            half = end.range // 2 if name == "translate" else tidy(end.range / 2)
            inner = {"translate": {1, half}, "rotate": {half}}.get(name, set()) - {0, end.range}
            steps = [Step(name, each, dict.fromkeys(end.parts, each)) for each in sorted(inner)]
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
    def _default_count(self) -> int:
        return min(_PASSES_FOR_DRAWS // self._passes_an_image, _MOST_DEFAULT_IMAGES)

    @property
    def _passes_an_image(self) -> int:
        """At most: a small canvas has fewer shifts."""
        return 1 + sum(map(len, self.curves((1000, 1000)).values()))


@dataclass(frozen=True)
class Weighting:
    """An audit spreads its sample over the classes, but a rare one may not fill its part.

    Attributes:
        by_class: For the mean over the classes. None if the sample is as even as can be.
        by_image: For the data's own mix of classes. None if that is about even.
    """

    by_class: Weights = None
    by_image: Weights = None

    @classmethod
    def of(cls, data: ImageSet) -> Self:
        if (labels := data.labels) is None:
            return cls()
        by_class = class_weights(labels)
        sizes = np.array(data.class_counts or np.bincount(labels))[labels]
        return cls(
            by_class if np.ptp(np.unique(labels, return_counts=True)[1]) > 1 else None,
            by_class * sizes if sizes.max() > _NOTABLE_UNEVENNESS * sizes.min() else None,
        )

"""The protocol of an audit: ranges that fit the images, within a budget of forward passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from tfinv.data.image_set import ImageSet
from tfinv.data.images.originals import why_not_resizable
from tfinv.evaluation.protocol import Extra, Protocol
from tfinv.options import Count, option
from tfinv.results.requirements import Requirement
from tfinv.statistics import Weights, class_weights
from tfinv.tasks.task import Task
from tfinv.transforms.steps import Step, tidy
from tfinv.transforms.table import TRANSFORMS, words_of

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

MOST_PASSES = 8000
"""For each model, unless `limit` or `joint` asks for more."""

_SHIFTS = {"subpixel": True, "translate": "10%"}
PHOTO_RANGES = {**_SHIFTS, "rotate": 30, "scale": (0.8, 1.25)}
_SYMMETRIES = {"flip": True, "turns": True}
PRODUCTION = {"brightness": 0.3, "jpeg": 50, "resizers": True}
"""What most often happens to a picture between a notebook and a deployed model."""
# Most passes go to the draws, whose intervals decide the verdict. The worst case gets what is left
# after the layer profile, the timing, and any search for the right input convention.
_PASSES_FOR_DRAWS = 5500
_PASSES_FOR_THE_REST = 900
_FEWEST_WORST_CASE_IMAGES = 20
_FEWEST_IMAGES_APART = 60
_MOST_DEFAULT_IMAGES = 1000
_NOTABLE_UNEVENNESS = 1.5  # the commonest class's images over the rarest's


class AuditProtocol(Protocol):
    """What `audit` measures: few steps on many images, for each model by itself.

    Attributes:
        apart: The transforms that are shown, but not judged.
        sampled: Those that were not named, with the number of images that the budget gives each.
            None until the images are known.
        searched_images: Those of the worst case. Likewise.
        required: The transforms and the metrics that a requirement names.
        named: The options that the caller gave, which no default and no baseline overrules.
    """

    balances_classes = True
    is_repeatable = True
    maps_classifiers = False

    limit: Count | None = option(
        None, "Images. Default 500, or 100 for masks and boxes; more narrow the intervals.", "N"
    )
    # A field without a description is no option.
    protocol: None = Field(None, exclude=True)
    misclassified: bool = False
    grid: int = 3
    skip: tuple[Extra, ...] = ("consistency",)
    apart: tuple[str, ...] = ()
    sampled: dict[str, Count | None] = Field(default_factory=dict)
    searched_images: Count | None = None
    required: frozenset[str] = Field(frozenset(), exclude=True)
    named: frozenset[str] = Field(frozenset(), exclude=True)

    @classmethod
    def choose(cls, given: Mapping[str, object]) -> Self:
        """Takes the defaults wherever the caller has not overruled them."""
        given = cls.own(given)
        # A right answer may change under a symmetry, and production may spare a picture the rest.
        # So only one who asks for them is judged by them.
        shown = {} if given.get("edge") == "crop" else _SYMMETRIES | PRODUCTION
        judged = _SHIFTS if given.get("edge") == "crop" else PHOTO_RANGES
        unnamed = shown.keys() - given.keys()
        apart = [name for name, each in TRANSFORMS.items() if each.option.name in unnamed]
        defaults = {**judged, **shown, "apart": apart, "sampled": dict.fromkeys(apart)}
        return cls.of(defaults | given, named=given.keys())

    def repeating(self, choices: Mapping[str, object]) -> Self:
        """Returns the protocol of an earlier audit, with the options that are named now."""
        own = {name: getattr(self, name) for name in self.named}
        earlier = self.of(choices)
        apart = [name for name in earlier.apart if TRANSFORMS[name].option.name not in own]
        return self.choose({**earlier.choices(), "transforms": (), **own, "apart": apart})

    def for_requirements(self, requirements: Sequence[Requirement]) -> Self:
        figures = [each.figure for each in requirements]
        required = frozenset(name for each in figures for name in (each.transform, each.metric))
        return super().for_requirements(requirements).model_copy(update={"required": required})

    def for_task(self, task: Task) -> Self:
        return self.model_copy(update={"limit": self.limit or task.usual_images})

    @property
    def image_count(self) -> int:
        return self.limit or self._default_count

    def fitted_to(self, comparison: "Comparison") -> tuple[Self, str]:
        settled: dict[str, object] = {"limit": self.image_count}
        height, width = comparison.canvas
        if height != width and "turns" not in self.named:  # a quarter turn would cut off its ends
            settled["turns"] = False
        if self.why_no_resizers(comparison):
            settled["resizers"] = False
        protocol = self.model_copy(update=settled)
        protocol = protocol.model_copy(update=protocol._within_the_budget(comparison))
        return super(AuditProtocol, protocol).fitted_to(comparison)

    def why_no_resizers(self, comparison: "Comparison") -> str | None:
        if not (self.has("resizer") and self.is_apart("resizer")) or "resizer" in self.required:
            return None
        return why_not_resizable(comparison.images[0], comparison.models[0].preprocessing.form)

    def describe(self, canvas: tuple[int, int]) -> str:
        if not self.asked:
            return "No transform is measured."
        ends = {name: steps[-1].range for name, steps in self.curves(canvas).items()}
        done = {name: words_of(name).done.format(end) for name, end in ends.items()}
        main = "; ".join(words for name, words in done.items() if name not in self.apart)
        apart = "; ".join(words for name, words in done.items() if name in self.apart)
        sampling = f", with {self.describe_sampling()}" * self.moves_pixels
        return f"Images are {main or 'left as they are'}{sampling}." + (
            f" Shown apart, and not judged: {apart}." if apart else ""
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

    def is_mixed_in(self, transform: str) -> bool:
        return self.mixed and not self._is_extra(transform)

    def images_for(self, step: Step, is_end: bool) -> int | None:
        return self.sampled.get(step.transform)

    def worst_case_images(self, count: int, points: int) -> int:
        if self.searched_images:
            return min(self.searched_images, count)
        affordable = (self._budget(count) - count * self._passes_an_image) // max(points, 1)
        return min(max(affordable, _FEWEST_WORST_CASE_IMAGES), count)

    def _within_the_budget(self, comparison: "Comparison") -> dict[str, object]:
        """Shares the passes that the judged draws leave between the worst case and what is apart.

        The worst case keeps what it has in an audit of the default size, and all that it could
        have if a requirement names it.
        """
        if None not in self.sampled.values():
            return {}
        count, passes = len(comparison.data), self.passes_an_image(comparison.canvas)
        points = self._searched_points(comparison)
        most = self.worst_case_images(count, points)
        least = self.worst_case_images(max(count, self._default_count), points)
        least = most if "worst_accuracy" in self.required else min(least, most)
        few = [name for name in passes if name in self.sampled and name not in self.required]
        cost = sum(passes[name] for name in few)
        left = self._budget(count) - count * (1 + sum(passes.values()) - cost)
        images = min(max((left - least * points) // max(cost, 1), _FEWEST_IMAGES_APART), count)
        searched = min(max((left - images * cost) // max(points, 1), least), most)
        sampled = {name: images if name in few else count for name in self.sampled}
        return {"sampled": sampled, "searched_images": searched}

    def _searched_points(self, comparison: "Comparison") -> int:
        if comparison.data.labels is None or not self.has("translate"):
            return 0
        ((shift, largest),) = self.curves(comparison.canvas)["translate"][-1].parts.items()
        return int(shift.grid(largest, self.grid).any(axis=1).sum())

    def _budget(self, count: int) -> int:
        """The passes for draws and the worst case. More images than the default buy more."""
        return int((MOST_PASSES - _PASSES_FOR_THE_REST) * max(count / self._default_count, 1))

    @property
    def _default_count(self) -> int:
        return min(_PASSES_FOR_DRAWS // self._passes_an_image, _MOST_DEFAULT_IMAGES)

    @property
    def _passes_an_image(self) -> int:
        """At most: a small canvas has fewer shifts. No extra takes an image from the others."""
        passes = self.passes_an_image((1000, 1000))
        return 1 + sum(passes[name] for name in passes if not self._is_extra(name))

    def _is_extra(self, transform: str) -> bool:
        """Tells a change of production that was not named."""
        return transform in self.sampled and TRANSFORMS[transform].option.name in PRODUCTION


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

"""What a study measures of each run. Checking it needs no TensorFlow."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator

from tfinv.engines.engine import Precision
from tfinv.errors import unknown
from tfinv.evaluation.protocol import Protocol
from tfinv.options import Count, Switch, split_list
from tfinv.results.selector import Planned
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Task
from tfinv.transforms.steps import Step
from tfinv.transforms.transform import Transform

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

DRAWS = 4
"""Of each transform that a claim can be about."""
_OF_EACH_DRAW = tuple(Classification.metrics)
# These change nothing in a record: the engine gives the same scores, and the rows are made later.
_NOT_RECORDED = {"engine", "per_class", "misclassified", "smallest_canvas"}


def _with_accuracy(metrics: tuple[str, ...]) -> tuple[str, ...]:
    for name in set(metrics) - set(_OF_EACH_DRAW):
        raise unknown("metric", name, _OF_EACH_DRAW)
    return tuple(name for name in _OF_EACH_DRAW if name in ("accuracy", *metrics))


class RunProtocol(Protocol):
    """Measures one run so that it can later be set beside the others of its experiment.

    Attributes:
        metrics: Those that the record keeps of each draw.
        curve_limit: The most images at a step that is neither cited nor the end of its curve.
        rounded: Whether the record keeps a figure that is no count in one byte.
        cited: The steps within the curves that a claim or a published table names.
        frames: The image size and pad of the experiment's models, where they differ and that
            decides a shift or an edge.
        smallest_canvas: That of the frames, once the data is known. A shift in % is a share of it.
    """

    forecasts = False
    maps_any_image = True  # so that every run's map has the same

    precision: Precision = "float32"  # claims compare small differences in MCS
    gti: Switch = False
    inspect: Switch = False
    metrics: Annotated[
        tuple[str, ...], BeforeValidator(split_list), AfterValidator(_with_accuracy)
    ] = _OF_EACH_DRAW
    curve_limit: Count | None = None
    rounded: Switch = False
    cited: tuple[tuple[str, float], ...] = ()
    frames: tuple[tuple[tuple[int, int] | None, int], ...] = ()
    smallest_canvas: tuple[int, int] | None = None

    def for_frames(self, frames: list[tuple[tuple[int, int] | None, int]]) -> Self:
        """Returns it for models that have these image sizes and pads."""
        distinct = tuple(sorted(set(frames), key=str))
        is_share = isinstance(self.value_of("translate"), str)
        chooses_edge = self.leaves_gaps and not self.names_edge
        matter = len(distinct) > 1 and (is_share or chooses_edge)
        return self.model_copy(update={"frames": distinct if matter else ()})

    def as_recorded(self) -> dict[str, Any]:
        """Returns all that decides a record. An edge that is not named is yet to be chosen."""
        unnamed = set() if self.names_edge else {"edge"}
        return self.model_dump(mode="json", exclude=_NOT_RECORDED | unnamed)

    def as_requested(self) -> dict[str, Any]:
        """Leaves out what a record may have more or less of, so that claims can change later."""
        return {k: v for k, v in self.as_recorded().items() if k not in ("cited", "metrics")}

    def is_served_by(self, other: Self) -> bool:
        """Tells whether a record of the same request has all that this one wants."""
        return set(self.cited) <= set(other.cited) and set(self.metrics) <= set(other.metrics)

    def also(self, other: Self) -> Self:
        """Returns the one that serves both, which must be of the same request."""
        cited = tuple(sorted({*self.cited, *other.cited}))
        metrics = _with_accuracy((*self.metrics, *other.metrics))
        return self.model_copy(update={"cited": cited, "metrics": metrics})

    def least_pad(self, comparison: "Comparison") -> int:
        return min([super().least_pad(comparison), *(pad for _, pad in self.frames)])

    def max_magnitudes(self, canvas: tuple[int, int]) -> dict[Transform, float]:
        return super().max_magnitudes(self.smallest_canvas or canvas)

    def crop_margin(self, canvas: tuple[int, int]) -> int:
        return super().crop_margin(self.smallest_canvas or canvas)

    def further_seeds(self, step: Step, is_end: bool) -> range:
        """Every end gets them, so that a claim which is added later needs no weights."""
        return range(self.seed + 1, self.seed + DRAWS if self._is_whole(step, is_end) else 0)

    def images_for(self, step: Step, is_end: bool) -> int | None:
        return None if self._is_whole(step, is_end) else self.curve_limit

    def figures(
        self, canvas: tuple[int, int] | None = None, task: Task | None = None
    ) -> list[Planned]:
        kept = [
            each
            for each in super().figures(canvas, task or Classification(None))
            if self.keeps(each.metric)
        ]
        return [*kept, Planned("gti", "accuracy", 0)] if self.gti else kept

    def keeps(self, metric: str) -> bool:
        return metric in self.metrics or metric not in _OF_EACH_DRAW

    def _is_whole(self, step: Step, is_end: bool) -> bool:
        return is_end or (step.transform, step.range) in self.cited

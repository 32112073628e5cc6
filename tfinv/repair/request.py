"""What a repair is asked for: the transforms to withstand, and the limits to keep."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, NewType, Self

from pydantic import BeforeValidator, Field, model_validator

from tfinv.engines.table import AUTO, PLAIN
from tfinv.errors import InputError
from tfinv.evaluation.audit_protocol import PHOTO_RANGES, AuditProtocol
from tfinv.evaluation.protocol import Extra, Protocol
from tfinv.options import Count, Options, between, option
from tfinv.spelling import spell
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import Task
from tfinv.transforms.ranges import TRANSFORM_OPTIONS, Ranges
from tfinv.transforms.steps import Step
from tfinv.transforms.table import TRANSFORMS

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison

_Points = NewType("_Points", float)  # no plain float, so that a command takes it as text
_FEWEST_DRAWS = 3
_ALL_VIEWS = 8.0


def _without_percent_sign(value: object) -> object:
    return re.sub(r"\s*%$", "", value) if isinstance(value, str) else value


class RepairLimits(Options):
    """What a repair may spend, and what the repaired model may lose."""

    minutes: Annotated[float, between(0.1, 10_000)] = option(
        10.0, "The time for the whole command. Default 10.", "N"
    )
    max_accuracy_loss: Annotated[
        _Points, between(0, 100), BeforeValidator(_without_percent_sign)
    ] = option(
        1.0,
        "The points of accuracy, overlap or agreement that it may lose, as in 2%; twice that in "
        "one class. Default 1%.",
        "POINTS",
    )
    max_cost: Annotated[float, between(1, 1000)] = option(
        4.0,
        "How many times the original's work its inference may be. Default 4, or 8 for all eight "
        "views of tags, embeddings or masks.",
        "TIMES",
    )
    learning_rate: Annotated[float, between(1e-12, 100)] | None = option(
        None, "The highest rate of fine-tuning. Default: by the model and the data.", "RATE"
    )

    def for_task(self, task: Task, ranges: Ranges) -> Self:
        """Only a classifier can be made exact under eight views with fewer passes."""
        needs_all = ranges.has("flip") and ranges.has("turns")
        if isinstance(task, Classification) or not needs_all or "max_cost" in self.model_fields_set:
            return self
        return self.model_copy(update={"max_cost": _ALL_VIEWS})


class ProofProtocol(AuditProtocol):
    """The protocol of the proof: audits before and after, of each transform and of all at once."""

    is_repeatable = False
    forecasts = False
    pools_draws = True

    skip: tuple[Extra, ...] = ("consistency", "map", "layers")
    mixed: bool = False
    per_class: bool = False
    limit: Count | None = option(None, "Test images. Default: an audit's, if the time allows.", "N")
    searched_images: Count | None = 1000
    audited_images: Count = Field(500, exclude=True)
    """How many an audit with the same options takes."""

    @classmethod
    def choose(cls, given: Mapping[str, object]) -> Self:
        """Takes the transforms that are named or, with none, those that an audit judges by."""
        given = cls.own(given)
        is_named = given.keys() & {*TRANSFORM_OPTIONS, "joint"}
        protocol = cls.of({**({} if is_named else PHOTO_RANGES), **given})
        return protocol.model_copy(
            update={"audited_images": AuditProtocol.choose(given).image_count}
        )

    @model_validator(mode="after")
    def _can_be_repaired(self) -> Self:
        if not self.asked:
            raise InputError(
                f"There is nothing to repair. Name a transform, such as {spell('rotate', 30)}."
            )
        if self.edge == "crop":
            raise InputError(
                f"A repair cannot use {spell('edge', 'crop')}. Use {spell('edge', 'reflect')} for "
                "photos."
            )
        return self

    def for_task(self, task: Task) -> Self:
        """It sets no `limit`, so that a short time may still take fewer images."""
        count = self.limit or task.usual_images or self.audited_images
        return self.model_copy(update={"audited_images": count})

    def fitted_to(self, comparison: "Comparison") -> tuple[Self, str]:
        """Fits only the edge. The minutes decide its images, and quarter turns are no default."""
        return Protocol.fitted_to(self, comparison)

    def curves(self, canvas: tuple[int, int]) -> dict[str, list[Step]]:
        together = self.model_copy(update={"mixed": len(self.asked) > 1})
        return AuditProtocol.curves(together, canvas)

    def further_seeds(self, step: Step, is_end: bool) -> range:
        """A single transform gets more draws than the audit's one. Several have enough."""
        draws = _FEWEST_DRAWS if is_end and len(self.asked) == 1 else 1
        return range(self.seed + 1, self.seed + draws)

    @property
    def for_repairs(self) -> Self:
        """An engine that was named may be unable to run a remedy's layers, and must not end it."""
        return self if self.engine == PLAIN else self.model_copy(update={"engine": AUTO})

    def whole_range(self, canvas: tuple[int, int]) -> Step:
        """Returns the step that applies every transform, each up to its end."""
        *_, steps = self.curves(canvas).values()
        return steps[-1]

    def is_searched(self, transform: str) -> bool:
        return transform in TRANSFORMS and TRANSFORMS[transform].may_change_class

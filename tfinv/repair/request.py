"""What a repair is asked for: the transforms to withstand, and the limits to keep."""

import re
from collections.abc import Mapping
from typing import Annotated, NewType, Self

from pydantic import BeforeValidator, model_validator

from tfinv.errors import InputError
from tfinv.measure.audit_plan import PHOTO_RANGES, AuditPlan
from tfinv.measure.plan import TRANSFORM_OPTIONS, Extra, Plan
from tfinv.options import Count, Options, between, option
from tfinv.transforms.kinds import KINDS, kinds_in
from tfinv.transforms.steps import Step

_Points = NewType("_Points", float)  # no plain float, so that a command takes it as text


def _without_percent_sign(value: object) -> object:
    return re.sub(r"\s*%$", "", value) if isinstance(value, str) else value


class Limits(Options):
    """What a repair may spend, and what the repaired model may lose."""

    minutes: Annotated[float, between(0.1, 10_000)] = option(
        10.0, "The time for the whole command. Default 10.", "N"
    )
    max_accuracy_loss: Annotated[
        _Points, between(0, 100), BeforeValidator(_without_percent_sign)
    ] = option(1.0, "The points of accuracy that it may lose. Default 1%.", "POINTS")
    max_cost: Annotated[float, between(1, 1000)] = option(
        4.0, "How many times as long its inference may take. Default 4.", "TIMES"
    )
    learning_rate: Annotated[float, between(1e-12, 100)] | None = option(
        None, "The highest rate of fine-tuning. Default: by the model and the data.", "RATE"
    )


class RepairPlan(AuditPlan):
    """The audit that is made before and after: each transform's end, and all of them at once."""

    skip: tuple[Extra, ...] = ("consistency", "map", "layers")
    limit: Count | None = option(None, "Test images. Default: as many as the time allows.", "N")
    searched_images: Count = 1000

    @classmethod
    def choose(cls, given: Mapping[str, object], **for_these_images: object) -> Self:
        """Takes the transforms that are named or, with none, those that an audit judges by."""
        given = {name: value for name, value in given.items() if value is not None}
        is_named = given.keys() & {*TRANSFORM_OPTIONS, "joint"}
        return cls.of({**({} if is_named else PHOTO_RANGES), **for_these_images, **given})

    @model_validator(mode="after")
    def _can_be_repaired(self) -> Self:
        if not kinds_in(self):
            raise InputError("There is nothing to repair. Name a transform, such as `rotate=30`.")
        if self.edge == "crop":
            raise InputError('A repair cannot use `edge="crop"`. Use `edge="reflect"` for photos.')
        return self

    def curves(self, canvas: tuple[int, int]) -> dict[str, list[Step]]:
        together = self.model_copy(update={"mixed": len(kinds_in(self)) > 1})
        return {name: steps[-1:] for name, steps in Plan.curves(together, canvas).items()}

    def whole_range(self, canvas: tuple[int, int]) -> Step:
        """Returns the step that applies every transform, each up to its end."""
        *_, (step,) = self.curves(canvas).values()
        return step

    def is_searched(self, transform: str) -> bool:
        return transform in KINDS and KINDS[transform].may_change_class

    def worst_case_images(self, count: int, points: int) -> int:
        return min(count, self.searched_images)

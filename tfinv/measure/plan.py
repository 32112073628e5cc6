"""What an evaluation is asked to measure. Checking it needs no TensorFlow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tfinv.errors import InputError, unknown, whole_number
from tfinv.measure.steps import MOUTON_RANGES, Step, mixed_steps, plan_steps
from tfinv.ranges import checked_seed

EDGES = ("zeros", "replicate", "reflect", "circular", "crop")
INTERPOLATIONS = ("nearest", "bilinear")
EXTRAS = ("consistency", "worst", "map", "gallery", "layers")


@dataclass(frozen=True)
class Plan:
    """The arguments of `tfinv.evaluate` that shape the measurement; its docstring explains each."""

    steps: Sequence[Step] = ()
    seed: int = 0
    edge: str = "zeros"
    interpolation: str = "nearest"
    extras: Collection[str] = ()
    grid: int = 5
    per_class: bool = False
    misclassified: bool = False

    @classmethod
    def parse(
        cls, *, translate: Any, rotate: Any, scale: Any, mixed: bool, skip: Any, **rest: Any
    ) -> Self:
        for name, choices in (("edge", EDGES), ("interpolation", INTERPOLATIONS)):
            if rest[name] not in choices:
                raise unknown(f"--{name}", rest[name], choices)
        if rest["edge"] == "crop":
            if rotate or scale or mixed:
                raise InputError("--edge crop is for shifts alone. Use reflect to rotate or scale.")
            translate = MOUTON_RANGES[0] if translate is None else translate
        skipped = skip.replace(",", " ").split() if isinstance(skip, str) else list(skip)
        for name in set(skipped) - {*EXTRAS, "all"}:
            raise unknown("--skip", name, [*EXTRAS, "all"])
        steps = plan_steps(translate, rotate, scale)
        rest |= {
            "seed": checked_seed(rest["seed"]),
            "grid": whole_number("--grid", rest["grid"], 2, 65),
        }
        return cls(
            steps=[*steps, *(mixed_steps(steps) if mixed else ())],
            extras=[name for name in EXTRAS if name not in skipped and "all" not in skipped],
            **rest,
        )

    @property
    def ends(self) -> list[Step]:
        """The last step of each curve."""
        return list({step.transform: step for step in self.steps}.values())

    @property
    def largest_shift(self) -> int:
        return next((int(step.range) for step in self.ends if step.transform == "translate"), 0)

    @property
    def margin(self) -> int:
        """The pixels of real content that crop shifts need on each side."""
        return self.largest_shift if self.edge == "crop" else 0

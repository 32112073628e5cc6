"""A draw: each image gets one random transform, and the outputs before and after are compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.scoring.evaluator import Evaluator, Trial
from tfinv.results.metrics import METRICS
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.row import Row
from tfinv.results.step_values import StepRole, StepValues, numbered_groups, weights_of
from tfinv.statistics import groups_at
from tfinv.tasks.task import Values, by_image
from tfinv.transforms.files import RESIZERS
from tfinv.transforms.steps import Step
from tfinv.transforms.transform import Amounts, GeometricTransform


def sampling_of(evaluator: Evaluator, step: Step) -> dict[str, str]:
    """Returns the columns that say how a step's images were sampled, if that matters."""
    ranges = evaluator.scorer.ranges
    if any(isinstance(part, GeometricTransform) for part in step.parts) or evaluator.scorer.margin:
        return {"edge": ranges.edge, "interpolation": ranges.interpolation_for(step.parts)}
    return {}


@dataclass(frozen=True)
class Draw:
    """One step's transforms, and what they did to each model on each image."""

    evaluator: Evaluator
    step: Step
    amounts: Amounts
    values: Values

    @staticmethod
    def untransformed(evaluator: Evaluator) -> "Draw":
        known = evaluator.untransformed
        metrics = evaluator.tasks[0].metrics
        scored = [name for name, metric in metrics.items() if metric.unchanged is None]
        values = {name: each for name, each in known.items() if _metric_in(name) in scored}
        return Draw(evaluator, Step("none", 0), {}, values)

    @staticmethod
    def at(evaluator: Evaluator, step: Step, trial: Trial) -> "Draw":
        return Draw(evaluator, step, trial.amounts, evaluator.values(trial))

    def step_values(self, role: StepRole = "step", further: Sequence["Draw"] = ()) -> StepValues:
        """`further` are other draws of the same step."""
        values = {
            name: np.stack([draw.values[name] for draw in (self, *further)], axis=1)
            for name in self.values
            if _metric_in(name) in (*METRICS, "floor", "line")
        }
        step, columns = self.step, sampling_of(self.evaluator, self.step)
        return StepValues(self.evaluator.cohort, step.transform, step.range, values, columns, role)

    def amounts_of(self, model: int) -> Amounts:
        """Each model has its own worst resizer."""
        return {"resizer": self.values["view"][model]} if "view" in self.values else self.amounts

    def of_each_resizer(self) -> Iterator[StepValues]:
        """Yields the values of each single resizer, for the draw that has tried them all."""
        for each in RESIZERS if "view" in self.values else ():
            if each.is_a_fit and self.evaluator.tasks[0].moves_with_image:
                continue
            prefix = f"{each.name}."
            own = {
                name.removeprefix(prefix): values
                for name, values in self.values.items()
                if name.startswith(prefix) and _is_compared(name.removeprefix(prefix))
            }
            step = replace(self, values=own).step_values()
            yield replace(step, columns={**step.columns, "resizer": each.name})

    def consistency(self, other: "Draw") -> StepValues:
        """Returns where two independent draws get the same class (Zhang)."""
        agrees = self.values["prediction"] == other.values["prediction"]
        return replace(self, values={"consistency": agrees}).step_values()


def _metric_in(name: str) -> str:
    """Returns the metric that a name of `Task.compare` belongs to."""
    return name.removesuffix(" count").partition("/")[0]


def _is_compared(name: str) -> bool:
    return _metric_in(name) in METRICS and METRICS[_metric_in(name)].is_compared


def mean_over_draws(draws: Sequence[Values], name: str) -> NDArray[np.float64]:
    """Returns `(models, images)`. A task that has no floor gets zeros for that."""
    if name not in draws[0]:
        return np.zeros(next(iter(draws[0].values())).shape)
    return np.asarray(np.mean([by_image(each, name) for each in draws], axis=0))


def pooled(draws: Sequence[Draw]) -> tuple[list[Row], dict[CurvePoint, ImageColumns]]:
    """Returns the main metric over all these draws together, and each image's share of changes."""
    evaluator = draws[0].evaluator
    task = evaluator.tasks[0]
    main = task.main_metric
    changes = mean_over_draws([draw.values for draw in draws], main)
    floor = mean_over_draws([draw.values for draw in draws], "floor")
    weights = weights_of(task.metrics[main], evaluator.weights, evaluator.is_shared)
    image_groups = groups_at(evaluator.data.groups, evaluator.is_shared)
    rows, per_image = [], {}
    for group in evaluator.comparison.groups:
        values = {main: changes[group.index]}
        details = {"floor": floor[group.index]} if task.moves_with_image else {}
        all_weights = {}
        if (counted := values[main][:, evaluator.is_shared]).size:
            columns = {"draws": len(draws)} | {k: float(v.mean()) for k, v in details.items()}
            rows.append(group.row("pooled", 1, main, counted, weights, image_groups, **columns))
            all_weights = {} if evaluator.weights is None else {main: evaluator.weights}
        per_image[CurvePoint(group.name, "pooled", 1)] = ImageColumns(
            values,
            all_weights,
            groups=numbered_groups(values, evaluator.data.groups),
            details=details,
        )
    return rows, per_image

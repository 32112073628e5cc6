"""The models under comparison: named groups of seeds, made to agree with the data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from tfinv.data.image_set import describe_shape
from tfinv.errors import InputError, warn
from tfinv.measure.statistics import Interval, summarise
from tfinv.models.classifier import Classifier

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """The seeds of one configuration. Their figures are averaged."""

    name: str
    seeds: Sequence[Classifier]

    def row(
        self, transform: str, reach: float, metric: str, values: NDArray[Any], interval: Interval
    ) -> Row:
        """Returns a row of the results table, from `(seeds, images)` values."""
        return {
            "model": self.name,
            "transform": transform,
            "range": reach,
            "metric": metric,
            **summarise(values, interval),
            "canvas": list(self.seeds[0].preprocessing.canvas),
            "output": self.seeds[0].output,
        }


def members(groups: Sequence[Group]) -> Iterator[Classifier]:
    return (classifier for group in groups for classifier in group.seeds)


def make_group(name: str, seeds: Sequence[Classifier]) -> Group:
    if len({(seed.preprocessing, seed.output) for seed in seeds}) > 1:
        raise InputError(
            f"The models listed as {name!r} differ in canvas or in kind of output, so they are "
            "not seeds of one configuration. Give each its own name."
        )
    return Group(name, seeds)


def caveats(groups: Sequence[Group]) -> list[str]:
    """Warns of what makes a comparison unfair, and returns the same for the report."""
    canvases = {group.name: describe_shape(group.seeds[0].preprocessing.canvas) for group in groups}
    notes = []
    if len(set(canvases.values())) > 1:
        notes.append(
            f"The canvases differ ({_by_value(canvases)}), and a smaller one crops more of a "
            "transformed image. For a fair comparison, train all models with one --pad."
        )
    for note in notes:
        warn(note)
    return notes


def _by_value(values: Mapping[str, str]) -> str:
    return "; ".join(
        f"{value}: {', '.join(name for name in values if values[name] == value)}"
        for value in dict.fromkeys(values.values())
    )

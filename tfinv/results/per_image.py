"""The figures of single images, and their names among the arrays of results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

from numpy.typing import NDArray

from tfinv.results.metrics import METRICS
from tfinv.results.row import Row, array_name

Array: TypeAlias = NDArray[Any]


class CurvePoint(NamedTuple):
    """One model under one transform at one range. Untransformed, that is `"none"` at 0."""

    model: str
    transform: str = "none"
    range: float = 0
    experiment: str | None = None

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(row.model, row.transform, row.range, row.experiment)

    @property
    def untransformed(self) -> Self:
        return self._replace(transform="none", range=0)

    def array_name(self, metric: str, prefix: str = "") -> str:
        """Returns a name such as `weights_translate.ptop1@10/model`."""
        name = f"{prefix}{self.transform}.{metric}@{self.range:g}/{self.model}"
        return array_name(self.experiment or "", name)


@dataclass(frozen=True)
class ImageColumns:
    """A table with a row for each image, at one `CurvePoint`. Each column is named by its metric.

    Attributes:
        values: `(seeds, images)`, on all the images, also those that the metric does not count.
        weights: `(images,)`, for a figure in which each class counts alike.
        draws: `(seeds, draws, images)`, where a study drew the transform several times.
        groups: `(images,)`, a number for each image's group, if the images have groups.
    """

    values: Mapping[str, Array] = field(default_factory=dict)
    weights: Mapping[str, Array] = field(default_factory=dict)
    draws: Mapping[str, Array] = field(default_factory=dict)
    groups: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], point: CurvePoint) -> Self:
        def columns(prefix: str) -> dict[str, Array]:
            names = {metric: point.array_name(metric, prefix) for metric in METRICS}
            return {metric: arrays[name] for metric, name in names.items() if name in arrays}

        weights = {metric: column[0] for metric, column in columns("weights_").items()}
        return cls(columns(""), weights, columns("draws_"), columns("groups_"))

    def to_arrays(self, point: CurvePoint) -> dict[str, Array]:
        weights = {metric: column[None] for metric, column in self.weights.items()}
        by_prefix = {
            "": self.values,
            "weights_": weights,
            "draws_": self.draws,
            "groups_": self.groups,
        }
        return {
            point.array_name(metric, prefix): column
            for prefix, columns in by_prefix.items()
            for metric, column in columns.items()
        }

"""The figures of single images, and their names among the arrays of results."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

from numpy.typing import NDArray

from tfinv.results.metrics import METRICS
from tfinv.results.row import Row, array_name

Array: TypeAlias = NDArray[Any]

DETAILS_PREFIX = "image_"
_DETAILS = (
    *("name", "label", "class_names", "confidence"),  # only of the untransformed images
    *("prediction", "changed", "amount", "change"),
    *("label_text", "prediction_text", "share"),  # of the other tasks than classes
    "floor",  # only of all draws together
)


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
        details: What `images.csv` is made from. docs/formats.md lists them.
        positions: Where the rows stand among the untransformed images, if they are only some.
    """

    values: Mapping[str, Array] = field(default_factory=dict)
    weights: Mapping[str, Array] = field(default_factory=dict)
    draws: Mapping[str, Array] = field(default_factory=dict)
    groups: Mapping[str, Array] = field(default_factory=dict)
    details: Mapping[str, Array] = field(default_factory=dict)
    positions: Array | None = None

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], point: CurvePoint) -> Self:
        def columns(prefix: str, keys: Iterable[str] = METRICS) -> dict[str, Array]:
            names = {key: point.array_name(key, prefix) for key in keys}
            return {key: arrays[name] for key, name in names.items() if name in arrays}

        return cls(
            columns(""),
            {metric: column[0] for metric, column in columns("weights_").items()},
            columns("draws_"),
            columns("groups_"),
            columns(DETAILS_PREFIX, _DETAILS),
            arrays.get(point.array_name("positions", "sample_")),
        )

    def to_arrays(self, point: CurvePoint) -> dict[str, Array]:
        weights = {metric: column[None] for metric, column in self.weights.items()}
        by_prefix = {
            "": self.values,
            "weights_": weights,
            "draws_": self.draws,
            "groups_": self.groups,
            DETAILS_PREFIX: self.details,
            "sample_": {} if self.positions is None else {"positions": self.positions},
        }
        return {
            point.array_name(metric, prefix): column
            for prefix, columns in by_prefix.items()
            for metric, column in columns.items()
        }

"""What each model answered for each image, before and after each transform."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.results.per_image import Array, CurvePoint, ImageColumns
from tfinv.results.record import Disagreement
from tfinv.results.row import Row, at_curve_ends, overall
from tfinv.results.verdicts import is_judged

SURE_FROM = 0.9
"""The confidence from which a wrong prediction casts doubt on the label."""


def image_title(name: str | int) -> str:
    """Returns what a sentence or a page calls an image."""
    return name if isinstance(name, str) else f"image {name}"


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What the draw at the end of one curve did. `row` is any figure at that point."""

    row: Row
    positions: NDArray[np.int64]
    details: Mapping[str, Array]

    @property
    def changed(self) -> NDArray[np.bool_]:
        """`(seeds, positions)`."""
        return self.details["changed"]


@dataclass(frozen=True)
class ModelImages:
    """One model's images. An array of them has a row for each seed.

    Attributes:
        details: Those of the untransformed images, as `ImageColumns` lists them.
        groups: A number for each image's group, if the images have groups.
    """

    point: CurvePoint
    details: Mapping[str, Array]
    outcomes: Sequence[Outcomes]
    groups: Array | None

    @classmethod
    def all_of(cls, rows: Sequence[Row], arrays: Mapping[str, Array]) -> list[Self]:
        """Returns those of each model that has any. The results of a study have none."""
        found = []
        ends = {CurvePoint.of(row): row for row in at_curve_ends(overall(rows))}
        for point in dict.fromkeys(each.untransformed for each in ends):
            if not (details := ImageColumns.from_arrays(arrays, point).details):
                continue
            outcomes, groups, everyone = [], None, np.arange(len(details["name"]))
            for end in (each for each in ends if each.untransformed == point):
                columns = ImageColumns.from_arrays(arrays, end)
                if "changed" in columns.details:
                    positions = everyone if columns.positions is None else columns.positions
                    outcomes.append(Outcomes(ends[end], positions, columns.details))
                if columns.positions is None and end.transform != "joint":
                    groups = next(iter(columns.groups.values()), groups)
            found.append(cls(point, details, outcomes, groups))
        return found

    def __len__(self) -> int:
        return len(self.names)

    @property
    def model(self) -> str:
        return self.point.model

    @property
    def names(self) -> Array:
        """Each image's file or, of arrays, its index."""
        return self.details["name"]

    @property
    def labels(self) -> Array | None:
        return self.details.get("label")

    @property
    def classifies(self) -> bool:
        return "prediction" in self.details

    @property
    def predictions(self) -> Array:
        return self.details["prediction"]

    @property
    def classes(self) -> Array:
        """Each image's label or, without labels, its first seed's prediction."""
        return self.predictions[0] if self.labels is None else self.labels

    def named(self, classes: Array) -> Array:
        return np.asarray(self.details["class_names"][classes])

    @cached_property
    def is_counted(self) -> NDArray[np.bool_]:
        """The images that every seed gets right untransformed. Without labels, all."""
        if self.labels is None:
            return np.ones(len(self), bool)
        return np.asarray((self.predictions == self.labels).all(axis=0))

    @property
    def judged(self) -> list[Outcomes]:
        return [each for each in self.outcomes if is_judged(each.row)]

    def is_changed_by(self, outcomes: Sequence[Outcomes]) -> NDArray[np.bool_]:
        """Returns the images whose prediction one of these changes, for any seed."""
        is_changed = np.zeros(len(self), bool)
        for each in outcomes:
            is_changed[each.positions] |= each.changed.any(axis=0)
        return is_changed

    @cached_property
    def largest_share(self) -> NDArray[np.float64]:
        """Of each image's pixels or boxes, under any judged transform. Other tasks have 0."""
        largest = np.zeros(len(self))
        for each in self.judged:
            shares = each.details.get("share", np.zeros((1, 1))).max(axis=0)
            largest[each.positions] = np.maximum(largest[each.positions], shares)
        return largest

    @cached_property
    def is_label_in_doubt(self) -> NDArray[np.bool_]:
        """The images that all seeds surely give one other class, under each judged transform."""
        if self.labels is None or not self.judged:
            return np.zeros(len(self), bool)
        is_sure = (self.details["confidence"] >= SURE_FROM) & (self.predictions != self.labels)
        is_sure &= self.predictions == self.predictions[0]
        return np.asarray(is_sure.all(axis=0) & ~self.is_changed_by(self.judged))

    def table(self, disagreements: Collection[Disagreement]) -> Iterator[dict[str, object]]:
        """Yields a row for each seed, transform and image. docs/formats.md explains the columns."""
        others: dict[int, list[str]] = {}
        for each in disagreements:
            if self.model in (each.model, each.against):
                other = each.against if each.model == self.model else each.model
                for image in each.differing:
                    others.setdefault(image.position, []).append(other)
        for seed, transform, columns in self._blocks():
            where = {"experiment": self.point.experiment} if self.point.experiment else {}
            positions = columns.pop("position")
            for position, *cells in zip(positions, *columns.values(), strict=True):
                row = dict(zip(columns, cells, strict=True))
                yield {
                    **where,
                    "model": self.model,
                    "seed": seed,
                    **{key: row.get(key) for key in ("image", "label", "prediction", "confidence")},
                    "transform": transform,
                    **{key: row.get(key) for key in _AFTER},
                    **({"share": row["share"]} if "share" in row else {}),
                    "disagrees_with": "; ".join(others.get(position, ())) or None,
                }

    def _blocks(self) -> Iterator[tuple[int, str, dict[str, list[object]]]]:
        """Yields the columns of each seed under each transform or, with none, untransformed."""
        seeds = len(self.predictions if self.classifies else self.details["prediction_text"])
        for seed in range(seeds):
            before = {"position": np.arange(len(self)), "image": self.names}
            if self.classifies:
                before["prediction"] = self.named(self.predictions[seed])
                before["confidence"] = self.details["confidence"][seed].astype(float).round(4)
            else:
                before["prediction"] = self.details["prediction_text"][seed]
            if "label_text" in self.details:
                before["label"] = self.details["label_text"]
            if self.labels is not None:
                before |= {
                    "label": self.named(self.labels),
                    "label_in_doubt": self.is_label_in_doubt,
                }
            if not self.outcomes:
                unchanged = {"changed": np.zeros(len(self), bool)}
                yield seed, "none", _listed(before | unchanged)
            for each in self.outcomes:
                amounts = each.details["amount"]
                after = {
                    "amount": np.where(np.isnan(amounts), None, amounts),  # type: ignore[call-overload]
                    "change": each.details["change"][seed],
                    "changed": each.changed[seed],
                }
                if self.classifies:
                    after["prediction_after"] = self.named(each.details["prediction"][seed])
                else:
                    after["prediction_after"] = each.details["prediction_text"][seed]
                if "share" in each.details:
                    after["share"] = each.details["share"][seed].astype(float).round(6)
                own = {key: column[each.positions] for key, column in before.items()}
                yield seed, each.row.transform, _listed(own | after)


_AFTER = ("amount", "change", "prediction_after", "changed", "label_in_doubt")


def _listed(columns: Mapping[str, Array]) -> dict[str, list[object]]:
    return {key: column.tolist() for key, column in columns.items()}

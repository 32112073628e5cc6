"""One figure of the results table. docs/formats.md explains each column."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pydantic

from tfinv.files import read_as
from tfinv.tasks.table import task_of
from tfinv.tasks.task import Task
from tfinv.transforms.table import identity_of, words_of


class Row(pydantic.BaseModel):
    """One figure. A column that does not apply is None here, and absent from the stored row."""

    # Columns from a later release are kept.
    model_config = pydantic.ConfigDict(
        frozen=True, extra="allow", validate_by_name=True, defer_build=True
    )

    experiment: str | None = None
    model: str
    transform: str
    range: int | float
    metric: str
    value: float
    ci_low: float
    ci_high: float
    n: int = 0
    groups: int | None = None
    se: float | None = None
    seeds: int = 1
    canvas: list[int] | None = None
    output: str | None = None
    edge: str | None = None
    interpolation: str | None = None
    grid: str | None = None
    untransformed: float | None = None
    floor: float | None = None
    line: float | None = None
    precision: str | None = None
    apart: bool | None = None
    weighting: str | None = None
    draws: int | None = None
    class_name: str | None = pydantic.Field(default=None, alias="class")
    subset: str | None = None
    resizer: str | None = None
    differs: bool | None = None
    against: str | None = None
    layer: str | None = None
    kind: str | None = None
    stride: int | float | None = None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_unset=True)

    def changed(self, **columns: object) -> Self:
        return self.model_copy(update=columns)

    @property
    def task(self) -> Task:
        """That of its model."""
        return task_of(self.output)

    @property
    def condition(self) -> str:
        """Names its transform and range, and its edges unless they are Mouton's."""
        if self.resizer:
            return f"The resizer {self.resizer}"
        how = (self.edge or "zeros", self.interpolation or "nearest")
        unusual = [word for word in how if word not in ("zeros", "nearest")]
        words = words_of(self.transform).condition.format(self.range)
        return f"{words} ({', '.join(unusual)})" if unusual else words


def read_rows(content: Iterable[Mapping[str, Any]], path: Path) -> list[Row]:
    return read_as(list[Row], content, path)


def array_name(experiment: str, name: str) -> str:
    """Tells apart what a study's experiments call alike."""
    return f"{experiment}: {name}" if experiment else name


def distinct(rows: Iterable[Row], column: str) -> list[Any]:
    """Returns a column's values, once each, in order of appearance."""
    return list(dict.fromkeys(getattr(row, column) for row in rows))


def select(rows: Iterable[Row], **columns: object) -> list[Row]:
    return [row for row in rows if all(getattr(row, key) == columns[key] for key in columns)]


def overall(rows: Iterable[Row], resizer: str | None = None) -> list[Row]:
    """Returns the rows of one whole model: of no class, subset, pair, layer or other resizer."""
    return select(rows, class_name=None, subset=None, resizer=resizer, against=None, layer=None)


def by_task(rows: Iterable[Row]) -> list[list[Row]]:
    """Splits rows whose metrics, though they have one name, may not mean the same."""
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row.task.name, []).append(row)
    return list(found.values())


def at_curve_ends(rows: Sequence[Row]) -> list[Row]:
    """Classifiers share their ends. In an audit, another model's canvas may give it its own."""

    def curve(row: Row) -> tuple[str | None, ...]:
        return row.experiment, row.transform, None if row.task.classifies else row.model

    by_distance = sorted(rows, key=lambda row: abs(row.range - identity_of(row.transform)))
    ends = {curve(row): row.range for row in by_distance}
    return [row for row in rows if row.range == ends[curve(row)]]

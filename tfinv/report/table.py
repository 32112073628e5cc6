"""Selections from the results table."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Row: TypeAlias = Mapping[str, Any]

_BREAKDOWNS = ("class", "subset", "against", "layer")


def distinct(rows: Sequence[Row], key: str) -> list[Any]:
    """Returns a column's values, once each, in order of appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def select(rows: Sequence[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def overall(rows: Sequence[Row]) -> list[Row]:
    """Returns the rows of one whole model on all its images: no class, subset, pair or layer."""
    return [row for row in rows if not any(key in row for key in _BREAKDOWNS)]


def at_curve_ends(rows: Sequence[Row]) -> list[Row]:
    ends = {
        transform: (min if transform == "downscale" else max)(
            row["range"] for row in select(rows, transform=transform)
        )
        for transform in distinct(rows, "transform")
    }
    return [row for row in rows if row["range"] == ends[row["transform"]]]

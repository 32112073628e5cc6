"""A model's figures by tag, by the class of a mask, or by the size of an object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from tfinv.report.summary import Summary, tabulate
from tfinv.results.row import Row, distinct, select
from tfinv.results.verdicts import is_judged, is_main

FEWEST_IMAGES_OF_A_PART = 5
_MOST_LINES = 8
_WORDS = {  # the heading, that of the first column, and what the figures are
    "tags": (
        "Which tags waver",
        "Tag",
        "How often each tag comes or goes, among the images that have it before or after.",
    ),
    "masks": (
        "Overlap by class",
        "Class",
        "Each class's IoU, with its pixels pooled over the images that have it. Under all moves "
        "but whole-pixel shifts, mirrors and quarter turns, interpolation alone lowers it too.",
    ),
    "boxes": (
        "By size of object",
        "Size",
        "Sizes are divided at 32 and 96 pixels a side, on the model's canvas. No floor is taken "
        "off these figures.",
    ),
}


def part_of(row: Row) -> str | None:
    """Returns the tag, class or size that a row is about, if its model is no classifier."""
    return None if row.task.classifies else getattr(row, row.task.part_column)


def worst_first(rows: Sequence[Row]) -> list[Row]:
    """Returns one row a part, of one transform. A part that few images have is last."""
    own = select(rows, metric="overlap") or list(filter(is_main, rows))
    harm = {id(row): row.value if is_main(row) else 1 - row.value for row in own}
    return sorted(own, key=lambda row: (row.n < FEWEST_IMAGES_OF_A_PART, -harm[id(row)]))


@dataclass(frozen=True)
class Breakdown:
    """One model's table, for the untransformed images and the transforms that it is judged by."""

    model: str
    heading: str
    column: str
    table: Summary

    @classmethod
    def all_of(cls, rows: Sequence[Row]) -> list[Self]:
        rows = [row for row in rows if part_of(row) and (is_judged(row) or row.transform == "none")]
        return [cls._of(select(rows, model=model)) for model in distinct(rows, "model")]

    @classmethod
    def _of(cls, rows: Sequence[Row]) -> Self:
        task = rows[0].task
        heading, column, note = _WORDS.get(task.name, ("Part by part", "Part", ""))
        shown, names, is_cut = [], {}, False
        for transform in distinct(rows, "transform"):
            own = select(rows, transform=transform)
            leading = worst_first(own) or sorted(own, key=lambda row: row.value)
            if task.part_column == "subset":  # sizes have their own order
                leading.sort(key=own.index)
            is_cut |= len(leading) > _MOST_LINES
            for first in leading[:_MOST_LINES]:
                part = part_of(first)
                images = "1 image" if first.n == 1 else f"{first.n:,} images"
                names[transform, part] = f"{part} (in {images})"
                shown += [row for row in own if part_of(row) == part]
        table = tabulate(shown, lambda row: names[row.transform, part_of(row)])
        cut = f" Each transform has its worst {_MOST_LINES} here, and results.csv has all."
        return cls(rows[0].model, heading, column, replace(table, footnotes=[note + cut * is_cut]))

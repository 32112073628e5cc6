"""Thresholds such as `ptop1<0.05`, with which a CI job can gate a model."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfinv.errors import InputError, unknown
from tfinv.measure.steps import IDENTITY
from tfinv.report.summary import condition
from tfinv.report.table import Row, at_curve_ends, overall, select

_FORM = re.compile(
    r"(?:(?P<transform>\w+)\.)?(?P<metric>\w+)(?:@(?P<range>\d*\.?\d+))?"
    r"(?P<sign>[<>]=?)(?P<bound>-?\d*\.?\d+(?:e-?\d+)?)(?P<percent>%?)"
)
_METRICS = ("accuracy", "ptop1", "mcs", "consistency", "worst_accuracy", "mean_absolute_change")
_TRANSFORMS = ("none", *IDENTITY, "gti")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Requirement:
    """`[TRANSFORM.]METRIC[@RANGE]<BOUND`. It holds every model to the bound."""

    text: str
    transform: str | None
    metric: str
    range: float | None
    sign: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _FORM.fullmatch("".join(text.lower().split()))):
            raise InputError(
                f"--require takes a condition such as 'ptop1<0.05' or 'rotate.accuracy@30>=90%', "
                f"in quotes, not {text!r}."
            )
        if match["metric"] not in _METRICS:
            raise unknown("metric", match["metric"], _METRICS)
        if match["transform"] not in (None, *_TRANSFORMS):
            raise unknown("transform", match["transform"], _TRANSFORMS)
        bound = float(match["bound"]) / (100 if match["percent"] else 1)
        if abs(bound) > 1:
            raise InputError(f"Figures are fractions, so {text!r} tests nothing. Write {bound:g}%.")
        reach = None if match["range"] is None else float(match["range"])
        return cls(text, match["transform"], match["metric"], reach, match["sign"], bound)

    def misses(self, rows: Sequence[Row]) -> list[str]:
        """Returns a sentence for each row that misses the bound."""
        rows = select(overall(rows), metric=self.metric)
        if self.transform:
            rows = select(rows, transform=self.transform)
        elif self.metric == "accuracy" and self.range is None:
            rows = [row for row in rows if row["transform"] in ("none", "gti")]
        rows = at_curve_ends(rows) if self.range is None else select(rows, range=self.range)
        if not rows:
            raise InputError(
                f"Nothing was measured that {self.text!r} applies to. Check the ranges."
            )
        return [
            f"{row['model']} misses {self.text}: {row['value']:.4g} ({condition(row)})"
            for row in rows
            if not _SIGNS[self.sign](row["value"], self.bound)
        ]

"""`[TRANSFORM.]METRIC[@RANGE]`: how requirements, claims and reports name figures."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from tfinv.errors import InputError, unknown
from tfinv.results.metrics import METRICS
from tfinv.results.row import Row, at_curve_ends, overall
from tfinv.transforms.files import RESIZERS, Resizers
from tfinv.transforms.table import WORDS

_FORM = re.compile(r"(?:(?P<transform>[^@]+)\.)?(?P<metric>\w+)(?:@(?P<range>\d*\.?\d+))?")


class Planned(NamedTuple):
    """A figure that a measurement will give. Its range is None until the canvas is known."""

    transform: str
    metric: str
    range: float | None


@dataclass(frozen=True)
class Selector:
    """Names some figures of results.

    With no range it means the end of a curve, and with no transform every curve that is not shown
    apart. A bare `accuracy`, `error`, `true_overlap` or `recall` is the untransformed one or GTI's.
    `resizer.opencv.ptop1` is that of one resizer.
    """

    metric: str
    transform: str | None = None
    range: float | None = None
    resizer: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _FORM.fullmatch("".join(text.lower().split()))):
            raise InputError(f"Expected a figure such as ptop1 or rotate.mcs@30, not {text!r}.")
        if match["metric"] not in METRICS:
            raise unknown("metric", match["metric"], METRICS)
        max_magnitude = float(match["range"]) if match["range"] else None
        transform, _, resizer = (match["transform"] or "").partition(".")
        if transform != Resizers.name or not resizer:
            return cls(match["metric"], match["transform"], max_magnitude)
        if resizer not in (known := [each.name for each in RESIZERS]):
            raise unknown("resizer", resizer, known)
        return cls(match["metric"], transform, max_magnitude, resizer)

    def __str__(self) -> str:
        at = "" if self.range is None else f"@{self.range:g}"
        return ".".join(filter(None, (self.transform, self.resizer, self.metric))) + at

    def pick(self, rows: Sequence[Row]) -> list[Row]:
        """Returns the matching rows of every model."""
        rows = [row for row in overall(rows, self.resizer) if self.transform or not row.apart]
        matches = self._matches([Planned(row.transform, row.metric, row.range) for row in rows])
        rows = list(itertools.compress(rows, matches))
        rows = at_curve_ends(rows) if self.range is None else rows
        return [as_error(row) for row in rows] if self.metric == "error" else rows

    def require_among(self, planned: Sequence[Planned]) -> list[Planned]:
        """Returns the matching figures, and refuses before any work if there will be none."""
        if matching := list(itertools.compress(planned, self._matches(planned))):
            return matching
        on_curve = [figure for figure in planned if _is_named(self.transform, figure)]
        if not on_curve and self.transform not in (None, *WORDS):
            known = {*WORDS, *(figure.transform for figure in planned)}
            raise unknown("transform", self.transform, sorted(known))
        if not on_curve:
            remedy = f"Measure {self.transform} too."
        elif any(Selector(self.metric, self.transform)._matches(planned)):
            steps = dict.fromkeys(f"{figure.range:g}" for figure in on_curve if figure.range)
            remedy = f"The ranges that it is measured at are among {', '.join(steps)}."
        else:
            remedy = f"Choose from: {', '.join({figure.metric: 0 for figure in on_curve})}."
        raise InputError(f"{self} will not be measured. {remedy}")

    def _matches(self, figures: Sequence[Planned]) -> list[bool]:
        metric = "accuracy" if self.metric == "error" else self.metric
        transform = self.transform
        is_score = metric in ("accuracy", "true_overlap", "recall")
        if is_score and transform is None and self.range is None:
            transform = "none" if any(figure.transform == "none" for figure in figures) else "gti"
        return [
            figure.metric == metric
            and _is_named(transform, figure)
            and (self.range is None or figure.range in (None, self.range))
            for figure in figures
        ]


def _is_named(transform: str | None, figure: Planned) -> bool:
    """A selector has neither spaces nor capitals, though the name of a user's transform may."""
    return transform in (None, figure.transform, "".join(figure.transform.lower().split()))


def as_error(row: Row) -> Row:
    """Returns a row of accuracy as one of error."""
    low = 1 - row.ci_high
    high = 1 - row.ci_low
    return row.changed(metric="error", value=1 - row.value, ci_low=low, ci_high=high)

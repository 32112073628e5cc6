"""A paper's figures and claims, and the verdict of measured rows on them."""

import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tfinv.errors import InputError, number, unknown
from tfinv.measure.statistics import student_t
from tfinv.report.summary import METRIC_NAMES, as_error, cell, condition
from tfinv.report.table import Row, at_curve_ends, overall, select
from tfinv.studies.tables import Table

HOLDS, FAILS, OPEN = "holds", "does not hold", "not resolved at this budget"

_TRANSFORMS = ("none", "translate", "rotate", "upscale", "downscale", "mixed", "gti")
_NUMBER = r"\d*\.?\d+"


@dataclass(frozen=True)
class Figure:
    """`[TRANSFORM.]METRIC[@RANGE]`. The range defaults to the end of the curve."""

    transform: str
    metric: str
    range: float | None

    @classmethod
    def read(cls, table: Table) -> Self:
        text = table.need("figure", str)
        with table.at("figure"):
            if not (match := re.fullmatch(rf"(?:(\w+)\.)?(\w+)(?:@({_NUMBER}))?", text)):
                raise InputError(f"Expected the likes of translate.ptop1@10, not {text!r}.")
            transform, metric = match[1] or "none", match[2]
            for name, choices in ((transform, _TRANSFORMS), (metric, METRIC_NAMES)):
                if name not in choices:
                    raise unknown("name", name, choices)
        return cls(transform, metric, float(match[3]) if match[3] else None)

    def rows(self, rows: Sequence[Row]) -> dict[str, Row]:
        """Returns each model's row. The error is 1 less the accuracy."""
        metric = "accuracy" if self.metric == "error" else self.metric
        found = select(overall(rows), transform=self.transform, metric=metric)
        found = at_curve_ends(found) if self.range is None else select(found, range=self.range)
        return {row["model"]: as_error(row) if self.metric == "error" else row for row in found}


@dataclass(frozen=True)
class Published:
    source: str
    figure: Figure
    values: Mapping[str, float]

    @classmethod
    def read(cls, table: Table, models: Collection[str]) -> Self:
        values = table.only(("source", "figure", "values")).table("values").only(models)
        with values.at():
            checked = {name: number(name, value, -1, 1) for name, value in values.content.items()}
        return cls(table.need("source", str), Figure.read(table), checked)

    def beside(self, rows: Sequence[Row]) -> dict[str, Any]:
        lines = _lines(self.figure, self.values, self.values, rows)
        return {"source": self.source, "figure": _title(self.figure, rows), "lines": lines}


@dataclass(frozen=True)
class _Term:
    """A model's figure plus a margin, or a bare number."""

    model: str | None
    offset: float


@dataclass(frozen=True)
class Claim:
    """It holds if, in each pair, the first term is below the second."""

    text: str
    source: str
    figure: Figure
    pairs: Sequence[tuple[_Term, _Term]]

    @classmethod
    def read(cls, table: Table, models: Collection[str]) -> Self:
        table.only(("text", "source", "figure", "holds_if"))
        with table.at("holds_if"):
            chains = [
                [_term(t.strip(), models) for t in str(c).split("<")]
                for c in table.listed("holds_if")
            ]
            if min(map(len, chains), default=0) < 2:
                raise InputError('Give comparisons, such as "stn < cnn < 0.5".')
        pairs = [pair for chain in chains for pair in itertools.pairwise(chain)]
        return cls(table.need("text", str), table.get("source", str, ""), Figure.read(table), pairs)

    def judged(
        self, rows: Sequence[Row], published: Sequence[Published], was_cut: bool
    ) -> dict[str, Any]:
        """A level that a cut run misses settles nothing: only a reversed order counts against."""
        found, verdicts = self.figure.rows(rows), set()
        for low, high in self.pairs:
            verdict = _verdict(low, high, found)
            is_level = low.model is None or high.model is None
            verdicts.add(OPEN if verdict == FAILS and is_level and was_cut else verdict)
        models = dict.fromkeys(term.model for pair in self.pairs for term in pair if term.model)
        values = {
            k: v
            for table in published
            if table.figure == self.figure
            for k, v in table.values.items()
        }
        return {
            "text": self.text,
            "source": self.source,
            "figure": _title(self.figure, rows),
            "lines": _lines(self.figure, models, values, rows),
            "verdict": next(verdict for verdict in (FAILS, OPEN, HOLDS) if verdict in verdicts),
        }


def _term(text: str, models: Collection[str]) -> _Term:
    if text in models:
        return _Term(text, 0)
    if re.fullmatch(_NUMBER, text):
        return _Term(None, float(text))
    match = re.fullmatch(rf"(.+?)\s*\+\s*({_NUMBER})", text)
    if not match or match[1] not in models:
        raise unknown("model", match[1] if match else text, models)
    return _Term(match[1], float(match[2]))


def _verdict(low: _Term, high: _Term, rows: Mapping[str, Row]) -> str:
    """Judges the 95% interval of the gap: over images, widened by Welch's t over seeds."""
    if any(term.model and term.model not in rows for term in (low, high)):
        return OPEN
    sides = [(sign, rows[term.model]) for sign, term in ((-1, low), (1, high)) if term.model]
    gap = high.offset - low.offset + sum(sign * row["value"] for sign, row in sides)
    variances = [(row["se"] ** 2, row["seeds"] - 1) for _, row in sides if row["se"]]
    total, by_seeds = sum(variance for variance, _ in variances), 0.0
    if total:
        freedom = total**2 / sum(variance**2 / own for variance, own in variances)
        by_seeds = student_t(freedom) * math.sqrt(total)

    def reach(towards: int) -> float:
        ends = (
            row["ci_high" if sign == towards else "ci_low"] - row["value"] for sign, row in sides
        )
        return math.hypot(by_seeds, *ends)

    return HOLDS if gap > reach(-1) else FAILS if -gap > reach(1) else OPEN


def _title(figure: Figure, rows: Sequence[Row]) -> str:
    row = next(iter(figure.rows(rows).values()), None)
    return METRIC_NAMES[figure.metric] + (f", {condition(row)}" if row else "")


def _lines(
    figure: Figure, models: Collection[str], values: Mapping[str, float], rows: Sequence[Row]
) -> list[dict[str, str]]:
    found, form = figure.rows(rows), "{:.3f}" if figure.metric == "mcs" else "{:.2%}"
    return [
        {
            "model": model,
            "published": form.format(values[model]) if model in values else "",
            "measured": cell(found[model]).value if model in found else "not measured",
            "interval": cell(found[model]).interval if model in found else "",
        }
        for model in models
    ]

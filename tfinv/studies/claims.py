"""A paper's figures and claims, and the verdict of measured rows on them."""

import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tfinv.errors import InputError, unknown
from tfinv.report.summary import cell
from tfinv.results.metrics import METRICS
from tfinv.results.row import Row, distinct, select
from tfinv.results.selector import Planned, Selector
from tfinv.results.statistics import student_t
from tfinv.studies.schema import ClaimTable, PublishedTable, at

HOLDS, FAILS, OPEN = "holds", "does not hold", "not resolved at this budget"

_NUMBER = r"\d*\.?\d+"


@dataclass(frozen=True)
class Published:
    source: str
    figure: Selector
    values: Mapping[str, float]

    @classmethod
    def read(
        cls, table: PublishedTable, place: str, models: Collection[str], planned: Sequence[Planned]
    ) -> Self:
        with at(f"{place}.values"):
            for name in table.values.keys() - set(models):
                raise unknown("model", name, models)
        with at(f"{place}.figure"):
            if (figure := _figure(table.figure, planned)).transform is None:
                raise InputError(f"{figure} is on several curves. Name one, as in rotate.{figure}.")
        return cls(table.source, figure, table.values)

    def beside(self, rows: Sequence[Row]) -> dict[str, Any]:
        return {"source": self.source, **_shown(self.figure, self.values, self.values, rows)}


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
    figure: Selector
    pairs: Sequence[tuple[_Term, _Term]]

    @classmethod
    def read(
        cls, table: ClaimTable, place: str, models: Collection[str], planned: Sequence[Planned]
    ) -> Self:
        with at(f"{place}.holds_if"):
            chains = [
                [_term(t.strip(), models) for t in text.split("<")] for text in table.holds_if
            ]
            if min(map(len, chains), default=0) < 2:
                raise InputError('Give comparisons, such as "stn < cnn < 0.5".')
        pairs = [pair for chain in chains for pair in itertools.pairwise(chain)]
        with at(f"{place}.figure"):
            return cls(table.text, table.source, _figure(table.figure, planned), pairs)

    def judged(
        self, rows: Sequence[Row], published: Sequence[Published], was_cut: bool
    ) -> dict[str, Any]:
        """A level that a cut run misses settles nothing: only a reversed order counts against."""
        picked, verdicts = self.figure.pick(rows), set()
        for transform, (low, high) in itertools.product(distinct(picked, "transform"), self.pairs):
            by_model = {row.model: row for row in select(picked, transform=transform)}
            verdict, is_level = _verdict(low, high, by_model), None in (low.model, high.model)
            verdicts.add(OPEN if verdict == FAILS and is_level and was_cut else verdict)
        models = dict.fromkeys(term.model for pair in self.pairs for term in pair if term.model)
        tables = [table.values for table in published if table.figure == self.figure]
        values = {model: value for table in tables for model, value in table.items()}
        return {
            "text": self.text,
            "source": self.source,
            **_shown(self.figure, models, values, rows),
            "verdict": FAILS if FAILS in verdicts else HOLDS if verdicts == {HOLDS} else OPEN,
        }


def _figure(text: str, planned: Sequence[Planned]) -> Selector:
    """Names the transform if only one matches, so that two ways to write a figure are equal."""
    figure = Selector.parse(text)
    transform, *others = {match.transform for match in figure.require_among(planned)}
    return figure if others else replace(figure, transform=transform)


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
    gap = high.offset - low.offset + sum(sign * row.value for sign, row in sides)
    variances = [(row.se**2, row.seeds - 1) for _, row in sides if row.se]
    total, by_seeds = sum(variance for variance, _ in variances), 0.0
    if total:
        freedom = total**2 / sum(variance**2 / own for variance, own in variances)
        by_seeds = student_t(freedom) * math.sqrt(total)

    def reach(towards: int) -> float:
        ends = ((row.ci_high if sign == towards else row.ci_low) - row.value for sign, row in sides)
        return math.hypot(by_seeds, *ends)

    return HOLDS if gap > reach(-1) else FAILS if -gap > reach(1) else OPEN


def _shown(
    figure: Selector, models: Collection[str], values: Mapping[str, float], rows: Sequence[Row]
) -> dict[str, Any]:
    """Returns the figure's title, and a line for each model on each of its curves."""
    picked, metric = figure.pick(rows), METRICS[figure.metric]
    conditions, form = distinct(picked, "condition"), "{:.2%}" if metric.is_share else "{:.3f}"
    lines = []
    for condition, model in itertools.product(conditions or [""], models):
        found = [cell(row) for row in select(picked, model=model, condition=condition)]
        lines.append(
            {
                "model": f"{model}: {condition}" if conditions[1:] else model,
                "published": form.format(values[model]) if model in values else "",
                "measured": found[0].value if found else "not measured",
                "interval": found[0].interval if found else "",
            }
        )
    return {"figure": ", ".join([metric.title, *conditions]), "lines": lines}

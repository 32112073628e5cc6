"""The verdict on each claim of a study, and its published figures beside the measured ones."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from tfinv.report.summary import cell, scale_of
from tfinv.results.metrics import METRICS
from tfinv.results.paired import holm
from tfinv.results.record import (
    ClaimOutcome,
    ComparisonOutcome,
    Evidence,
    FigureLine,
    PublishedOutcome,
    StudyRecord,
)
from tfinv.results.row import Row, distinct, select
from tfinv.results.selector import Selector
from tfinv.studies.budget import has_other_architecture
from tfinv.studies.claims import Claim, ClaimCase, Published, Term, row_of
from tfinv.studies.evidence import count_of, gap_of, storable
from tfinv.studies.study import Study

HOLDS = "holds"
FAILS = "does not hold"
MISSED = "missed at this budget"
OPEN = "not resolved at this budget"
ABSENT = "not measured"
WAITING = "runs are missing"
LEARNED_NOTHING = "no verdict from a run that learned nothing"
ONE_SEED = "no verdict from one seed"
OTHER_ARCHITECTURE = "no verdict from another architecture"
SMOKE_TEST = "no verdict from a smoke test"
_PRECEDENCE = (FAILS, MISSED, ABSENT, WAITING, LEARNED_NOTHING, ONE_SEED, OPEN, HOLDS)
_ONE_TAIL = 0.025  # of a 95% interval

Withheld: TypeAlias = Mapping[tuple[str, str | None], str]
"""Why a model gets no verdict, by the name of its experiment and its own."""
_NONE: Withheld = {}


def beside_the_paper(
    plan: Study, rows: Sequence[Row], evidence: Evidence, withheld: Withheld = _NONE
) -> StudyRecord:
    """Returns the verdict on each claim, and each published table with the measured figures."""
    claims = []
    published = []
    for experiment in plan.experiments:
        claims += [_outcome(plan, claim, rows, evidence, withheld) for claim in experiment.claims]
        for table in experiment.published:
            terms = [Term(model, experiment.name, model) for model in table.values]
            figure, lines = _shown(plan, experiment.name, table.figure, terms, rows, table)
            published.append(PublishedOutcome(experiment.name, table.source, figure, lines))
    return StudyRecord(plan.budget, list(plan.cuts), claims, published, storable(evidence))


def judge(
    claim: Claim, rows: Sequence[Row], evidence: Evidence, was_cut: bool, withheld: Withheld = _NONE
) -> tuple[str, list[ComparisonOutcome]]:
    """Returns the verdict on a claim, and on each of its comparisons.

    A claim needs all of its comparisons to hold, and one to fail after Holm's correction.
    """
    cases = claim.cases(rows)
    tested = [_tested(case, claim, evidence, withheld) for case in cases]
    has_curves = len(cases) > len(claim.comparisons)
    comparisons = []
    for case, (shown, _), p in zip(cases, tested, holm([p for _, p in tested]), strict=True):
        if has_curves and case.rows:
            shown = replace(shown, text=f"{shown.text} ({case.rows[0].condition})")
        if p < _ONE_TAIL:
            shown = replace(
                shown, verdict=MISSED if case.comparison.is_level and was_cut else FAILS
            )
        comparisons.append(shown)
    return min((shown.verdict for shown in comparisons), key=_PRECEDENCE.index), comparisons


def _outcome(
    plan: Study, claim: Claim, rows: Sequence[Row], evidence: Evidence, withheld: Withheld
) -> ClaimOutcome:
    cut = {e.name for e in plan.experiments if any(c.cuts for c in e.configurations)}
    was_cut = any(term.experiment in cut for term in claim.terms)
    verdict, comparisons = judge(claim, rows, evidence, was_cut, withheld)
    if reason := _why_no_verdict(plan, claim):
        verdict = reason
        comparisons = [
            c if c.verdict in (ABSENT, WAITING) else replace(c, verdict=reason) for c in comparisons
        ]
    figure, lines = _shown(plan, claim.experiment, claim.figure, claim.terms, rows)
    return ClaimOutcome(
        claim.experiment, claim.text, claim.source, figure, lines, verdict, claim.note, comparisons
    )


def _why_no_verdict(plan: Study, claim: Claim) -> str | None:
    """The quick budget trains mostly toy models, and another may replace an architecture."""
    if plan.budget == "quick":
        return SMOKE_TEST
    replaced = {
        (e.name, c.name)
        for e in plan.experiments
        for c in filter(has_other_architecture, e.configurations)
    }
    is_replaced = any((term.experiment, term.model) in replaced for term in claim.terms)
    return OTHER_ARCHITECTURE if is_replaced else None


def _tested(
    case: ClaimCase, claim: Claim, evidence: Evidence, withheld: Withheld
) -> tuple[ComparisonOutcome, float]:
    """Returns how a comparison is shown, and the p-value with which the runs contradict it."""
    comparison = case.comparison
    text = str(comparison)
    for term in (comparison.low, comparison.high):
        if reason := withheld.get((term.experiment, term.model)):
            return ComparisonOutcome(text, reason), 1.0
    if not case.is_measured:
        return ComparisonOutcome(text, ABSENT), 1.0
    if any(row.seeds == 1 for row in case.rows):
        return ComparisonOutcome(text, ONE_SEED), 1.0
    if comparison.is_exact:
        changed, tried = count_of(case, evidence)
        verdict = HOLDS if tried and not changed else OPEN
        lead = f"{changed:,} of {tried:,} predictions changed"
        return ComparisonOutcome(text, verdict, lead, test="count"), float(not changed)
    if (found := gap_of(case, evidence)) is None:
        return ComparisonOutcome(text, ABSENT), 1.0
    gap, test = found
    bar = comparison.low.offset - comparison.high.offset
    scale = scale_of(claim.figure.metric)
    lead, low, high = (scale.number(x - bar, "+") for x in (gap.value, *gap.interval))
    verdict = HOLDS if gap.p_above(bar) < _ONE_TAIL else OPEN
    shown = ComparisonOutcome(text, verdict, lead + scale.gap_unit, f"{low} to {high}", test)
    return shown, gap.p_below(bar)


def _shown(
    plan: Study,
    experiment: str,
    figure: Selector,
    terms: Sequence[Term],
    rows: Sequence[Row],
    table: Published | None = None,
) -> tuple[str, list[FigureLine]]:
    """Returns the figure's title, and a line for each model on each of its curves."""
    picked = figure.pick(select(rows, experiment=experiment or None))
    steps = {
        row.condition: Selector(figure.metric, row.transform, row.range, row.resizer)
        for row in picked
    }
    lines = []
    for (condition, step), term in itertools.product((steps or {"": figure}).items(), terms):
        name = term.model if term.experiment == experiment else f"{term.experiment}: {term.model}"
        row = row_of(term, step, rows)
        tables = [table] if table else plan.tables(term.experiment)
        lines.append(
            FigureLine(
                model=f"{name}: {condition}" if len(steps) > 1 else str(name),
                published=_published(tables, figure, str(term.model)),
                measured=cell(row).value if row else ABSENT,
                interval=cell(row).interval if row else "",
            )
        )
    return ", ".join([METRICS[figure.metric].title, *distinct(picked, "condition")]), lines


def _published(tables: Sequence[Published], figure: Selector, model: str) -> str:
    for table in tables:
        if table.figure == figure and model in table.values:
            return scale_of(figure.metric).figure(table.values[model], table.spreads.get(model))
    return ""

"""The verdict on each claim of a study, and its published figures beside the measured ones."""

import itertools
from collections.abc import Sequence
from typing import Any

from tfinv.report.summary import cell
from tfinv.results.metrics import METRICS
from tfinv.results.paired import holm
from tfinv.results.row import Row, distinct, select
from tfinv.results.selector import Selector
from tfinv.results.smoke_tests import ABSENT, without_quick_verdicts, without_verdict
from tfinv.studies.budget import has_other_architecture
from tfinv.studies.claims import Case, Claim, Published, Term, row_of
from tfinv.studies.evidence import Evidence
from tfinv.studies.study import Study

HOLDS, FAILS, MISSED = "holds", "does not hold", "missed at this budget"
OPEN, ONE_SEED = "not resolved at this budget", "no verdict from one seed"
OTHER_ARCHITECTURE = "no verdict from another architecture"
_PRECEDENCE = (FAILS, MISSED, ABSENT, ONE_SEED, OPEN, HOLDS)
_ONE_TAIL = 0.025  # of a 95% interval


def beside_the_paper(plan: Study, rows: Sequence[Row], evidence: Evidence) -> dict[str, Any]:
    """Returns the verdict on each claim, and each published table with the measured figures."""
    claims, published = [], []
    cut = {e.name for e in plan.experiments if any(c.cuts for c in e.configurations)}
    replaced = {
        (e.name, c.name)
        for e in plan.experiments
        for c in filter(has_other_architecture, e.configurations)
    }
    for experiment in plan.experiments:
        for claim in experiment.claims:
            said = {key: getattr(claim, key) for key in ("experiment", "text", "source", "note")}
            shown = _shown(plan, claim.experiment, claim.figure, claim.terms, rows)
            was_cut = any(term.experiment in cut for term in claim.terms)
            judged = judge(claim, rows, evidence, was_cut)
            if any((term.experiment, term.model) in replaced for term in claim.terms):
                judged = without_verdict(judged, OTHER_ARCHITECTURE)
            claims.append(said | shown | judged)
        for table in experiment.published:
            terms = [Term(model, experiment.name, model) for model in table.values]
            shown = _shown(plan, experiment.name, table.figure, terms, rows, table)
            published.append({"experiment": experiment.name, "source": table.source, **shown})
    return without_quick_verdicts({"budget": plan.budget, "claims": claims, "published": published})


def judge(claim: Claim, rows: Sequence[Row], evidence: Evidence, was_cut: bool) -> dict[str, Any]:
    """A claim needs all of its comparisons to hold, and one to fail after Holm's correction."""
    cases = claim.cases(rows)
    tested = [_tested(case, claim, evidence) for case in cases]
    comparisons = [shown for shown, _ in tested]
    has_curves = len(cases) > len(claim.comparisons)
    for case, shown, p in zip(cases, comparisons, holm([p for _, p in tested]), strict=True):
        if has_curves and case.rows:
            shown["text"] += f" ({case.rows[0].condition})"
        if p < _ONE_TAIL:
            shown["verdict"] = MISSED if case.comparison.is_level and was_cut else FAILS
    verdict = min((shown["verdict"] for shown in comparisons), key=_PRECEDENCE.index)
    return {"comparisons": comparisons, "verdict": verdict}


def _tested(case: Case, claim: Claim, evidence: Evidence) -> tuple[dict[str, str], float]:
    """Returns how a comparison is shown, and the p-value with which the runs contradict it."""
    comparison = case.comparison
    shown = {"text": str(comparison), "lead": "", "interval": "", "test": ""}
    if not case.is_measured:
        return shown | {"verdict": ABSENT}, 1.0
    if any(row.seeds == 1 for row in case.rows):
        return shown | {"verdict": ONE_SEED}, 1.0
    if comparison.is_exact:
        changed, tried = evidence.count_of(case)
        shown |= {"lead": f"{changed:,} of {tried:,} answers changed", "test": "count"}
        return shown | {"verdict": HOLDS if tried and not changed else OPEN}, float(not changed)
    if not evidence.can_compare(case):
        return shown | {"verdict": ABSENT}, 1.0
    gap, test = evidence.gap_of(case)
    bar = comparison.low.offset - comparison.high.offset
    is_share = METRICS[claim.figure.metric].is_share
    factor, digits, unit = (100, 2, " points") if is_share else (1, 3, "")
    lead, low, high = (f"{factor * (x - bar):+z.{digits}f}" for x in (gap.value, *gap.interval))
    shown |= {"lead": lead + unit, "interval": f"{low} to {high}", "test": test}
    return shown | {"verdict": HOLDS if gap.p_above(bar) < _ONE_TAIL else OPEN}, gap.p_below(bar)


def _shown(
    plan: Study,
    experiment: str,
    figure: Selector,
    terms: Sequence[Term],
    rows: Sequence[Row],
    table: Published | None = None,
) -> dict[str, Any]:
    """Returns the figure's title, and a line for each model on each of its curves."""
    picked = figure.pick(select(rows, experiment=experiment or None))
    steps = {row.condition: Selector(figure.metric, row.transform, row.range) for row in picked}
    lines = []
    for (condition, step), term in itertools.product((steps or {"": figure}).items(), terms):
        name = term.model if term.experiment == experiment else f"{term.experiment}: {term.model}"
        row, tables = row_of(term, step, rows), [table] if table else plan.tables(term.experiment)
        lines.append(
            {
                "model": f"{name}: {condition}" if len(steps) > 1 else name,
                "published": _published(tables, figure, str(term.model)),
                "measured": cell(row).value if row else ABSENT,
                "interval": cell(row).interval if row else "",
            }
        )
    title = METRICS[figure.metric].title
    return {"figure": ", ".join([title, *distinct(picked, "condition")]), "lines": lines}


def _published(tables: Sequence[Published], figure: Selector, model: str) -> str:
    factor, digits, unit = (100, 2, "%") if METRICS[figure.metric].is_share else (1, 3, "")
    for table in tables:
        if table.figure == figure and model in table.values:
            spread = table.spreads.get(model)
            beside = "" if spread is None else f" ±{factor * spread:.{digits}f}"
            return f"{factor * table.values[model]:.{digits}f}{unit}{beside}"
    return ""

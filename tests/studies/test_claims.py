"""Verdicts, on figures that are made up to deserve them."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import tfinv
from tfinv.cli import app
from tfinv.evaluation.protocol import Protocol
from tfinv.results.metrics import METRICS
from tfinv.results.per_image import CurvePoint, ImageColumns
from tfinv.results.record import Evidence
from tfinv.results.row import Row
from tfinv.statistics import summarise
from tfinv.studies.claims import Claim, Scope
from tfinv.studies.evidence import gather
from tfinv.studies.schema import ClaimTable
from tfinv.studies.study_file import builtin_studies, read_study
from tfinv.studies.verdicts import (
    ABSENT,
    FAILS,
    HOLDS,
    MISSED,
    ONE_SEED,
    OPEN,
    OTHER_ARCHITECTURE,
    SMOKE_TEST,
    beside_the_paper,
    judge,
)

pytestmark = pytest.mark.usefixtures("blank_figures")

VALUES = {
    "a": (0.10, 0.001),
    "b": (0.20, 0.001),
    "close": (0.11, 0.001),
    "above": (0.116, 0.001),
    "shaky": (0.20, 0.03),
    "alone": (0.9, None),
    "never": (0.0, 0.0),
}
ROWS = [
    Row(
        **{"model": model, "transform": "translate", "range": reach, "metric": "ptop1", "n": 100},
        **{"value": value, "ci_low": value - 0.01, "ci_high": value + 0.01, "se": se},
        seeds=1 if se is None else 3,
    )
    for model, (end, se) in VALUES.items()
    for reach, value in ((1, 0.5 - end), (10, end))
]


def claim_that(test, figure="translate.ptop1"):
    scope = Scope("", [*VALUES, "failed"], Protocol.of(translate=10, rotate=1).figures())
    return Claim.read(ClaimTable(text="So", figure=figure, holds_if=test), "", scope, [scope])


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ("a < b", HOLDS),
        ("b < a", FAILS),
        ("a < close", OPEN),  # 0.01 apart, and the images alone leave 0.014
        ("a < shaky", OPEN),  # 0.1 apart, and three seeds leave about 4 x 0.03
        ("close < a + 0.05", HOLDS),
        ("0.05 < a < b < 0.3", HOLDS),
        ("a < 0.105", OPEN),
        ("a < 0.05", FAILS),
        ("a + 0.05 < b < a + 0.15", HOLDS),
        (["a < b", "a < close"], OPEN),
        (["b < a", "a < close"], FAILS),
        ("above < a", FAILS),  # p = 0.014 is enough alone, but not as the best of two
        (["above < a", "a < b"], OPEN),
        ("a < failed", ABSENT),
        ("a < alone", ONE_SEED),
        ("alone < 0.1", ONE_SEED),
        ("never == 0", HOLDS),
        ("a == 0", FAILS),
    ],
)
def test_a_verdict_needs_a_gap_beyond_images_and_seeds(test, verdict):
    assert judge(claim_that(test), ROWS, Evidence(), was_cut=False)[0] == verdict


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ("b < a", FAILS),
        ("b < a + 0.01", FAILS),
        ("a == 0", FAILS),
        ("a < 0.05", MISSED),
        ("a + 0.01 < b < a + 0.05", MISSED),
    ],
)
def test_a_cut_budget_can_refute_an_order_but_not_a_level(test, verdict):
    assert judge(claim_that(test), ROWS, Evidence(), was_cut=True)[0] == verdict


def test_a_claim_with_no_transform_shows_each_curve():
    turned = [row.changed(transform="rotate") for row in ROWS if row.range == 1]
    _, comparisons = judge(claim_that("a < b", "ptop1"), ROWS + turned, Evidence(), was_cut=False)
    assert [(c.text, c.lead, c.verdict) for c in comparisons] == [
        ("a < b (Shift to 10 px)", "+10.00 points", HOLDS),
        ("a < b (Rotate to 1°)", "-10.00 points", FAILS),
    ]


def test_rows_of_two_experiments_give_no_verdict_on_images_that_they_do_not_share():
    scopes = [Scope(name, ["a", "b"], Protocol.of(translate=10).figures()) for name in "xy"]
    table = ClaimTable(text="So", figure="ptop1", holds_if="a < y: b")
    rows = [row.changed(experiment=name) for name in "xy" for row in ROWS]
    claim = Claim.read(table, "", scopes[0], scopes)
    assert judge(claim, rows, Evidence(), was_cut=False)[0] == ABSENT


def test_one_changed_answer_refutes_exactness_unless_it_was_wrong_before():
    claim, changed = claim_that("never == 0"), np.zeros((3, 4, 100), bool)
    changed[1, 3, 7] = True
    for is_right, expected in ((True, ("1 of 1,200", FAILS)), (False, ("0 of 1,196", HOLDS))):
        right = np.ones((3, 100), bool)
        right[1, 7] = is_right
        arrays = {"draws_translate.ptop1@10/never": changed, "none.accuracy@0/never": right}
        evidence = gather(claim.cases(ROWS), tfinv.Results([], arrays))
        (shown,) = judge(claim, ROWS, evidence, was_cut=True)[1]
        assert (shown.lead.removesuffix(" predictions changed"), shown.verdict) == expected


@pytest.mark.parametrize(
    ("budget", "rule", "verdicts"),
    [
        ("paper", "set = { units = [4] }", [HOLDS, FAILS]),
        ("cpu", "train = { epochs = 1 }", [HOLDS, MISSED]),
        ("cpu", 'presets = "mlp"\nset = { units = [4] }', [OTHER_ARCHITECTURE, MISSED]),
        ("cpu", 'presets = "cnn"\nuse = "cnn-gap"', [OTHER_ARCHITECTURE] * 2),
        ("quick", "train = { epochs = 1 }", [SMOKE_TEST] * 2),
    ],
)
def test_a_claim_is_judged_only_with_its_own_architectures(budget, rule, verdicts, tmp_path):
    (tmp_path / "study.toml").write_text(
        f"""
        data = "mnist"
        measure.translate = 10
        train.epochs = 2
        models = [{{ preset = "mlp", name = "a" }}, {{ preset = "cnn", name = "b" }}]
        claims = [
            {{ text = "Order", figure = "translate.ptop1", holds_if = "a < b" }},
            {{ text = "Level", figure = "translate.ptop1", holds_if = "b < 0.05" }},
        ]
        [[cpu]]
        {rule}
        """
    )
    plan = read_study(tmp_path / "study.toml", budget)
    claims = beside_the_paper(plan, ROWS, Evidence()).claims
    assert [claim.verdict for claim in claims] == verdicts
    assert [claim.comparisons[0].verdict for claim in claims] == verdicts


def test_a_quick_study_shows_no_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.arange(60) % 2
    shades = np.linspace(0.9, 1, len(labels))[:, None, None]  # so that none is a copy
    np.savez("set.npz", x=shades * np.eye(6)[labels * 4, None] * np.ones((6, 1)), y=labels)
    (tmp_path / "study.toml").write_text(
        """
        data = "set.npz"
        seeds = [0, 1]
        train = { epochs = 2, learning_rate = 0.05, batch_size = 8 }
        measure = { translate = 1, skip = "all" }
        models = ["mlp"]
        claims = { text = "It learns", figure = "error", holds_if = "mlp < 0.5" }
        quick = { set = { units = [8] } }
        """
    )
    done = CliRunner().invoke(app, ["study", "study.toml", "--budget", "quick", "--out", "out"])
    stored = [(tmp_path / "out" / name).read_text() for name in ("report.html", "results.json")]
    assert SMOKE_TEST in done.stdout
    assert all(SMOKE_TEST in text for text in stored)
    assert not any(f"{edge}{HOLDS}" in text for text in stored for edge in '">')


def test_stored_results_of_a_quick_study_show_no_verdict(tmp_path):
    stored = json.loads((Path(__file__).parents[1] / "released/v1/study/results.json").read_text())
    stored["about"]["budget"] = "quick"
    (tmp_path / "results.json").write_text(json.dumps(stored))
    results = tfinv.Results.load(tmp_path)
    assert {claim.verdict for claim in results.record.study.claims} == {SMOKE_TEST}
    assert f">{HOLDS}" not in results.save(tmp_path / "again").read_text("utf-8")


def reproduce(plan, sign, images=10_000):
    """Returns rows and arrays whose means are the published ones or, for -1, in reverse order.

    Seeds have no level of their own, except on GTI, where they have the published spread.
    """
    random, rows, arrays = np.random.default_rng(0), [], {}
    difficulty = random.normal(size=images)
    for experiment in plan.experiments:
        for table in experiment.published:
            figure, where = table.figure, {"experiment": experiment.name or None}
            alike = [t for t in experiment.published if t.figure == figure]
            published = [value for each in alike for value in each.values.values()]
            planned = experiment.protocol.figures()
            ends = {each.transform: each.range for each in planned} | {"gti": 0}
            reach = figure.range or ends[figure.transform]
            for model, value in table.values.items():
                value = value if sign > 0 else min(published) + max(published) - value
                is_error, draws = figure.metric == "error", 4 if reach else 1
                metric, value = ("accuracy", 1 - value) if is_error else (figure.metric, value)
                scores = 0.8 * difficulty + 0.6 * random.normal(size=(3, draws, images))
                if figure.transform == "gti":
                    values = value + table.spreads[model] * np.array([-1, 0, 1])[:, None, None]
                elif metric == "mcs":
                    values = value + 0.3 * (scores - scores.mean())
                else:
                    values = scores < np.quantile(scores, value)
                figures = summarise(values.mean(axis=1), METRICS[metric].interval)
                named = {"model": model, "transform": figure.transform, "range": reach, **where}
                rows.append(row := Row(**named, metric=metric, **figures))
                if figure.transform != "gti":
                    point = CurvePoint.of(row)
                    drawn = ImageColumns(draws={metric: values})
                    columns = drawn if reach else ImageColumns({metric: values[:, 0]})
                    arrays |= columns.to_arrays(point)
                    clean = point.untransformed.array_name("accuracy")
                    arrays.setdefault(clean, random.random((3, images)) < 0.75)
    return rows, arrays


def verdicts_on_the_published(sign):
    """Returns the claims for which the papers print every figure, by their text."""
    found = {}
    for name in builtin_studies():
        plan = read_study(name, "paper")
        rows, arrays = reproduce(plan, sign)
        cases = [case for e in plan.experiments for c in e.claims for case in c.cases(rows)]
        for claim in beside_the_paper(plan, rows, gather(cases, tfinv.Results([], arrays))).claims:
            if all(line.published for line in claim.lines):
                found[claim.text] = claim
    return found


# Each rests on a published gap that 10,000 images and three seeds cannot tell from none.
TOO_CLOSE = {
    "Too much and too little filtering both cost accuracy",  # 76.00 < 76.10%
    "Subsampling of 1 or 8 is always less accurate than 2 or 4",  # 76.69 < 77.25%
    "The CapsNet is better than the CNN on MNIST",  # 0.50 < 0.55%
}


def test_an_exact_reproduction_of_the_papers_is_confirmed():
    claims = verdicts_on_the_published(+1)
    others = {text: c.verdict for text, c in claims.items() if c.verdict != HOLDS}
    assert len(claims) >= 30
    assert others == dict.fromkeys(TOO_CLOSE, OPEN)


def test_a_reproduction_in_reverse_is_rejected():
    """Two figures that are within a margin stay so in reverse, and 0 stays 0."""
    orders = {
        text: claim.verdict
        for text, claim in verdicts_on_the_published(-1).items()
        if not any(sign in claim.comparisons[0].text for sign in "+=")
    }
    assert len(orders) >= 25
    assert {text for text in orders if orders[text] != FAILS} <= TOO_CLOSE
    assert HOLDS not in orders.values()

import pytest

from tfinv.measure.plan import Plan
from tfinv.results.row import Row
from tfinv.studies.claims import FAILS, HOLDS, OPEN, Claim, Published
from tfinv.studies.schema import ClaimTable, PublishedTable

VALUES = {"a": (0.10, 0.001), "b": (0.20, 0.001), "close": (0.11, 0.001), "shaky": (0.20, 0.03)}
ROWS = [
    Row(
        **{"model": model, "transform": "translate", "range": reach, "metric": "ptop1"},
        **{"value": value, "ci_low": value - 0.01, "ci_high": value + 0.01, "se": se, "seeds": 3},
    )
    for model, (end, se) in VALUES.items()
    for reach, value in ((1, 0.5 - end), (10, end))
]
PLANNED = Plan.of(translate=10).figures()


def judged(test, figure="translate.ptop1", was_cut=False, published=()):
    table = ClaimTable(text="So it is", figure=figure, holds_if=test)
    return Claim.read(table, "", [*VALUES, "failed"], PLANNED).judged(ROWS, published, was_cut)


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ("a < b", HOLDS),
        ("b < a", FAILS),
        ("a < close", OPEN),  # 0.01 apart, and the images alone leave 0.014
        ("a < shaky", OPEN),  # 0.1 apart, and three seeds leave 4.3 x 0.03
        ("close < a + 0.05", HOLDS),
        ("0.05 < a < b < 0.3", HOLDS),
        ("a < 0.105", OPEN),
        ("a < 0.05", FAILS),
        (["a < b", "a < close"], OPEN),
        (["b < a", "a < close"], FAILS),
        ("a < failed", OPEN),
    ],
)
def test_a_verdict_needs_a_gap_beyond_images_and_seeds(test, verdict):
    assert judged(test)["verdict"] == verdict


def test_a_cut_budget_can_refute_an_order_but_not_a_level():
    assert [judged(test, was_cut=True)["verdict"] for test in ("b < a", "a < 0.05")] == [
        FAILS,
        OPEN,
    ]


def test_a_claim_shows_its_own_step_beside_the_published_value():
    content = {"source": "Table 1", "figure": "translate.ptop1@1", "values": {"a": 0.439}}
    claim = judged(
        "b < a",
        content["figure"],
        published=[Published.read(PublishedTable(**content), "", "ab", PLANNED)],
    )
    assert (claim["verdict"], claim["figure"]) == (HOLDS, "PTop1, Shift to 1 px")
    assert [(line["published"], line["measured"]) for line in claim["lines"]] == [
        ("", "30.00% ±0.10"),
        ("43.90%", "40.00% ±0.10"),
    ]


def test_a_claim_with_no_transform_is_about_every_curve():
    assert judged("a < b", "ptop1")["verdict"] == HOLDS
    table = ClaimTable(text="So it is", figure="ptop1", holds_if="a < b")
    claim = Claim.read(table, "", VALUES, Plan.of(translate=10, rotate=1).figures())
    turned = [row.changed(transform="rotate") for row in ROWS if row.range == 1]
    assert claim.judged(ROWS + turned, (), was_cut=False)["verdict"] == FAILS

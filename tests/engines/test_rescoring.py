"""A scorer that is noisy on purpose must give the exact one's predictions, on any processor."""

import numpy as np
import pytest

import tfinv
from tfinv import clock
from tfinv.engines.engine import Engine, Variant
from tfinv.engines.rescoring import Rescoring, Trust
from tfinv.engines.table import ENGINES
from tfinv.tasks.class_scores import two_class_scores
from tfinv.tasks.classification import Classification

COUNTS = ("accuracy", "ptop1", "worst_accuracy")


def softmax(logits):
    return Classification("logits").probabilities(logits).astype(np.float32)


HEADS = {
    "logits": ("logits", 10, 1, lambda z: z),
    "huge logits": ("logits", 10, 1000, lambda z: z),
    "probabilities": ("probabilities", 10, 1, softmax),
    "saturated probabilities": ("probabilities", 10, 200, softmax),
    "one logit": ("logits", 1, 1, lambda z: two_class_scores(z, "logits", "")),
    "one sigmoid": ("probabilities", 1, 20, lambda z: softmax(np.hstack([0 * z, z]))),
}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("tails", ["normal", "laplace"])
def test_every_prediction_is_the_exact_one(head, tails, random):
    kind, width, scale, scores_of = HEADS[head]
    logits = (3 * scale * random.normal(size=(5000, width))).astype(np.float32)

    def noisy(batch):
        return scores_of(batch + getattr(random, tails)(0, 0.03 * scale, batch.shape).astype("f"))

    expected = scores_of(logits).argmax(axis=1)
    assert (noisy(logits).argmax(axis=1) != expected).sum() > 5
    scorer = Rescoring(noisy, scores_of, Classification(kind), "mixed_bfloat16")
    found = [(scorer(batch), Trust.collect([scorer])) for batch in np.split(logits, 500)]
    for (scores, trust), wanted in zip(found, np.split(expected, 500), strict=True):
        assert not trust.holds or (scores.argmax(axis=1) == wanted).all()
    assert np.mean([trust.holds for _, trust in found]) > 0.95
    if scale == 1:
        assert scorer.rescored < 0.4 * scorer.passes


def test_a_batch_on_which_the_fast_scorer_fails_is_scored_exactly(random):
    def overflowing(batch):
        raise tfinv.InputError("NaN")

    logits = random.normal(size=(9, 3)).astype(np.float32)
    scorer = Rescoring(overflowing, np.copy, Classification("logits"), "mixed_bfloat16")
    assert (scorer(logits) == logits).all()


@pytest.fixture
def busy():
    """By variant, the seconds that a pass takes in its first batches, in place of the usual."""
    return {"bfloat16": iter(()), "float32": iter(())}


@pytest.fixture
def rounding(monkeypatch, busy):
    """Adds an engine whose variant in bfloat16 is ten times as fast, and as noisy as it is told."""
    spent, passes = [0.0], [0]
    random = np.random.default_rng(0)
    weights = random.normal(size=(64, 5)).astype(np.float32)
    noise = {"bfloat16": lambda passes: 0.05, "float32": lambda passes: 0}

    def logits(images, seconds):
        spent[0] += seconds * len(images)
        return (images.reshape(-1, 64) - 0.5) @ weights

    def variant(name, seconds):
        def forward(images):
            passes[0] += len(images)
            scores = logits(images, next(busy[name], seconds))
            return scores + random.normal(0, noise[name](passes[0]), scores.shape).astype("f")

        return lambda: forward

    class Rounding(Engine):
        name, packages, formats = "rounding", (), (None,)

        def variants(self):
            yield Variant(variant("float32", 0.005), 0, 2)
            yield Variant(variant("bfloat16", 0.0005), 0, 3, "mixed_bfloat16")

    monkeypatch.setitem(ENGINES, "rounding", Rounding)
    monkeypatch.setattr(clock, "monotonic", lambda: spent[0])
    images = random.random((500, 8, 8, 1), np.float32)
    labels = logits(images, 0).argmax(axis=1)

    def audit(verb=tfinv.audit, **options):
        model = {"linear": lambda images: logits(images, 0.01)}
        return verb(model, images, labels, verbose=False, **options)

    return audit, noise


def counts(results):
    rows = [row for row in results.rows if row["metric"] in COUNTS]
    per_image = {key: x.tolist() for key, x in results.arrays.items() if x.dtype == bool}
    assert {row["metric"] for row in rows} == set(COUNTS)
    assert per_image
    return rows, per_image


def test_an_audit_in_bfloat16_counts_what_one_in_float32_does(rounding):
    audit, _ = rounding
    plain, rounded = audit(engine="plain"), audit(engine="rounding")
    assert counts(rounded) == counts(plain)
    assert rounded.about["passes"] == plain.about["passes"]
    (engine,) = rounded.about["engines"]["linear"]
    assert (engine["engine"], engine["precision"]) == ("rounding", "mixed_bfloat16")
    assert 0.02 < engine["rescored"] / plain.about["passes"] < 0.5
    for ours, theirs in zip(rounded.rows, plain.rows, strict=True):
        assert ours["value"] == pytest.approx(theirs["value"], abs=5e-3)
    marked = {row["metric"] for row in rounded.rows if "precision" in row}
    assert marked == {"mcs", "mean_absolute_change"}
    assert rounded.rows != plain.rows


@pytest.mark.parametrize(("batches", "precision"), [(2, "mixed_bfloat16"), (1000, "float32")])
def test_a_busy_moment_does_not_rule_out_bfloat16(batches, precision, rounding, busy, monkeypatch):
    audit, _ = rounding
    # Such tiny images come in batches so large that no further timing would be affordable.
    monkeypatch.setattr("tfinv.engines.choosing._SHARE_FOR_CLOSE_CALLS", 1)
    busy["bfloat16"] = iter([0.005] * batches)  # no faster than float32
    results = audit(engine="rounding")
    assert results.about["engines"]["linear"][0]["precision"] == precision


def test_a_threshold_on_mcs_is_measured_in_float32(rounding):
    audit, _ = rounding
    for threshold, precision in (("mcs>0.5", "float32"), ("ptop1<0.5", "mixed_bfloat16")):
        results = audit(engine="rounding", require=threshold)
        assert results.about["engines"]["linear"][0]["precision"] == precision


def test_an_engine_that_goes_wrong_in_the_map_costs_no_row(rounding):
    audit, noise = rounding
    options = {"verb": tfinv.evaluate, "limit": 40, "precision": "float32", "translate": 3}
    plain = audit(engine="plain", **options)
    last = plain.about["passes"] - 500
    noise["float32"] = lambda passes: 0 if passes < last else 1
    found = audit(engine="rounding", **options)
    assert found.about["engines"]["linear"][0]["engine"] == "plain"
    assert [row["value"] for row in found.rows] == pytest.approx([r["value"] for r in plain.rows])
    key = "sensitivity/linear"
    assert found.arrays[key] == pytest.approx(plain.arrays[key], abs=1e-6)


def test_float32_can_be_asked_for(rounding):
    audit, _ = rounding
    exact = audit(engine="rounding", precision="float32")
    values = [row["value"] for row in audit(engine="plain").rows]
    assert [row["value"] for row in exact.rows] == pytest.approx(values, abs=1e-6)
    assert exact.about["engines"]["linear"][0]["precision"] == "float32"


def test_rounds_are_repeated_once_the_noise_proves_larger(rounding):
    audit, noise = rounding
    noise["bfloat16"] = lambda passes: 0.02 if passes < 4000 else 0.6
    plain, rounded = audit(engine="plain"), audit(engine="rounding")
    assert counts(rounded) == counts(plain)
    assert rounded.about["passes"] > plain.about["passes"]


def test_an_engine_that_goes_wrong_after_its_check_is_dropped(rounding):
    audit, noise = rounding
    noise["float32"] = lambda passes: 0 if passes < 2000 else 1
    found = audit(engine="rounding", precision="float32")
    assert counts(found) == counts(audit(engine="plain"))
    assert found.about["engines"]["linear"][0]["engine"] == "plain"


def test_an_engine_that_fails_its_check_is_passed_over_or_refused(rounding, monkeypatch):
    audit, noise = rounding
    monkeypatch.setattr("tfinv.engines.choosing._FEWEST_PIXELS", 0)
    assert audit(limit=100).about["engines"]["linear"][0]["engine"] == "rounding"
    noise["float32"] = lambda passes: 0.01
    assert audit(limit=100).about["engines"]["linear"][0]["engine"] == "plain"
    with pytest.raises(tfinv.InputError, match=r"cannot run linear \(it gives other scores"):
        audit(engine="rounding")


@pytest.mark.parametrize(("seconds", "is_built"), [(1, True), (1000, False)])
def test_the_way_into_an_engine_counts(seconds, is_built, rounding, monkeypatch):
    audit, _ = rounding
    monkeypatch.setattr("tfinv.engines.choosing._FEWEST_PIXELS", 0)
    built = []

    def variants(engine):
        yield Variant(lambda: built.append(True), seconds, 2)

    monkeypatch.setattr(ENGINES["rounding"], "variants", variants)
    audit()
    assert bool(built) == is_built

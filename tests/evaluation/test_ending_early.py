"""Ctrl-C and `minutes` leave every row, over fewer images, and those rows are right."""

import importlib
import signal

import numpy as np
import pytest

import tfinv
from tfinv.data.splits import sample_positions, visiting_order
from tfinv.results.results import Interrupted

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(2, 64, 4)).astype(np.float32)
IMAGES = RANDOM.random((400, 8, 8, 1), np.float32)


def linear(images):
    return (images.reshape(-1, 64) - 0.5) @ WEIGHTS[0]


def other(images):
    return linear(images) + (images.reshape(-1, 64) - 0.5) @ WEIGHTS[1] / 4


LABELS = linear(IMAGES).argmax(axis=1)
KNOWN = {"input_range": (0, 1), "verbose": False}


def interrupted_after(passes):
    def model(images):
        seen.append(len(images))
        if sum(seen) > passes:
            raise KeyboardInterrupt
        return linear(images)

    seen = []
    return model


def names(results):
    keys = ("model", "transform", "range", "metric", "against")
    return [tuple(row.get(key) for key in keys) for row in results.rows]


def assert_is_part_of(whole, part, model):
    """Each image has the same values as in the whole measurement, and the rows count those."""
    assert names(part) == names(whole)
    finished = part.arrays[f"finished_images/{model}"]
    assert 30 < len(finished) < len(IMAGES)
    columns = [key for key in whole.arrays if key.endswith(f"/{model}") and "ptop1@" in key]
    assert columns
    for key in (key for key in columns if not key.startswith("weights")):
        assert (part.arrays[key] == whole.arrays[key][:, finished]).all()
    assert part.rows[0]["n"] == len(finished)


@pytest.mark.parametrize(("verb", "options"), [("audit", {}), ("evaluate", {"translate": 2})])
def test_ctrl_c_leaves_every_row(verb, options):
    def measure(model):
        return getattr(tfinv, verb)({"linear": model}, IMAGES, LABELS, **KNOWN, **options)

    whole = measure(linear)
    with pytest.raises(Interrupted) as caught:
        measure(interrupted_after(whole.about["passes"] // 3))
    part = caught.value.results
    assert_is_part_of(whole, part, "linear")
    assert part.about["partial"]
    assert "out_of_time" not in part.about


@pytest.mark.parametrize("verb", ["audit", "evaluate"])
def test_ctrl_c_after_the_last_image_loses_nothing(verb, monkeypatch):
    def measure():
        return getattr(tfinv, verb)(linear, IMAGES, LABELS, translate=1, **KNOWN)

    whole = measure()
    module = importlib.import_module(f"tfinv.api.{verb}")
    monkeypatch.setattr(module, "add_advice", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        measure()
    assert caught.value.results.rows == whole.rows


@pytest.mark.parametrize(("low", "word"), [(0.02, "none"), (0.051, "fragile")])
def test_the_clock_cannot_make_a_model_fragile(low, word):
    results = tfinv.audit(linear, IMAGES, LABELS, **KNOWN)
    results.figures = [
        row.changed(value=0.06, ci_low=low, ci_high=0.15) if row.metric == "ptop1" else row
        for row in results.figures
    ]
    assert results.verdicts["linear"].word == "fragile"
    results.record.out_of_time = True
    assert results.verdicts["linear"].word == word


@pytest.mark.usefixtures("counted_time")
def test_minutes_end_two_models_in_time_and_on_the_same_images(counted_time, tmp_path):
    models = {"linear": linear, "other": other}
    whole = tfinv.audit(models, IMAGES, LABELS, **KNOWN)
    seconds, started = counted_time[0] / 2, counted_time[0]
    part = tfinv.audit(models, IMAGES, LABELS, minutes=seconds / 60, **KNOWN)
    assert 0.75 * seconds < counted_time[0] - started < seconds
    for model in models:
        assert_is_part_of(whole, part, model)
    assert (part.arrays["finished_images/linear"] == part.arrays["finished_images/other"]).all()
    assert part.about["out_of_time"]
    assert "partial" not in part.about
    assert part.about["verdict"] == whole.about["verdict"]
    assert any("of 400 images" in note for note in part.about["notes"])

    with pytest.raises(tfinv.InputError, match="cut the baseline short"):
        tfinv.audit(models, IMAGES, LABELS, baseline=part, **KNOWN)
    with pytest.raises(tfinv.InputError, match="A baseline is compared on all its images"):
        tfinv.audit(models, IMAGES, LABELS, baseline=whole, minutes=1, **KNOWN)


def test_minutes_that_suffice_change_nothing():
    plain, timed = (tfinv.audit(linear, IMAGES, LABELS, minutes=n, **KNOWN) for n in (None, 100))
    assert (timed.rows, timed.arrays.keys()) == (plain.rows, plain.arrays.keys())
    assert "out_of_time" not in timed.about


@pytest.mark.usefixtures("counted_time")
def test_minutes_that_are_gone_at_once_give_no_verdict():
    results = tfinv.audit(linear, IMAGES, LABELS, minutes=0.001, **KNOWN)
    assert results.about["verdict"] == {"linear": "none"}


@pytest.mark.parametrize("sizes", [(50,) * 10, (400, 80, 20), (1,) * 300, (7,)])
def test_any_start_of_the_order_is_a_fair_sample(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    order = visiting_order(labels, by_class=False)
    assert sorted(order) == list(range(len(labels)))
    assert order[0] == sample_positions(len(labels), 1)[0]
    for count in range(1, len(labels)):
        found = np.bincount(labels[order[:count]], minlength=len(sizes))
        assert np.abs(found - np.array(sizes) * count / len(labels)).max() <= 2.5
    if len(sizes) == 300:  # files come sorted by class
        assert 100 < order[:60].mean() < 200


def test_an_audit_takes_rare_classes_early_however_they_are_numbered():
    labels = np.repeat([0, 1, 2], [480, 10, 10])
    order = visiting_order(labels, by_class=True)
    assert np.bincount(labels[order[:30]]).min() >= 9
    for by_class in (False, True):
        assert (visiting_order(2 - labels, by_class) == visiting_order(labels, by_class)).all()


@pytest.mark.usefixtures("counted_time")
def test_few_images_neither_show_a_model_stable_nor_meet_a_threshold():
    def brightest_channel(images):
        return images.mean(axis=(1, 2)) * 9

    images = np.ones((500, 20, 20, 1)) * np.random.default_rng(0).random((500, 1, 1, 3))
    labels = brightest_channel(images).argmax(axis=1)

    def audit(seconds):
        model = {"steady": brightest_channel}
        return tfinv.audit(model, images, labels, minutes=seconds / 60, **KNOWN)

    short, longer = audit(0.8), audit(2.5)
    assert 30 < short.rows[0]["n"] < 70 < longer.rows[0]["n"] < 200
    assert (short.about["verdict"], longer.about["verdict"]) == (
        {"steady": "none"},
        {"steady": "stable"},
    )
    assert not longer.misses("ptop1<0.05")
    assert "30 are needed" in longer.misses("worst_accuracy>0.9")[0]

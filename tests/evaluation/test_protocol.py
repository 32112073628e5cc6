"""Mouton's protocol on hand-built models, whose true values can be worked out."""

import keras
import numpy as np
import pytest
from hand_built import SAMPLING_ERROR, dots, watcher

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.scoring.evaluator import Trial
from tfinv.statistics import cosine_similarity, wilson_interval

# Hand-built models and one-class data are often no better than guessing.
pytestmark = pytest.mark.filterwarnings("ignore:.*near chance")


def measure(models, images, labels=None, **ranges):
    labels = np.zeros(len(images), int) if labels is None else labels
    ranges["protocol"] = "mouton"
    rows = tfinv.evaluate(models, images, labels, skip="all", verbose=False, **ranges).rows
    return {(r["model"], r["transform"], r["range"], r["metric"]): r for r in rows}


def steps(**ranges):
    return [step for curve in Protocol.of(ranges).curves((21, 21)).values() for step in curve]


def test_translation_is_uniform_and_independent_in_x_and_y():
    models = {"pixel": watcher(np.s_[10, 10]), "row": watcher(np.s_[10])}
    rows = measure(models, dots(10, 10), translate=2)
    for reach in (1, 2):
        for model, stays in (("pixel", (2 * reach + 1) ** -2), ("row", 1 / (2 * reach + 1))):
            ptop1, mcs, accuracy = (
                rows[model, "translate", reach, metric]["value"]
                for metric in ("ptop1", "mcs", "accuracy")
            )
            assert ptop1 == pytest.approx(1 - stays, abs=SAMPLING_ERROR)
            assert (mcs, accuracy) == pytest.approx((1 - 2 * ptop1, 1 - ptop1))


def test_rotation_is_uniform_both_ways():
    # The pixel 10 px above the centre shows ink until what it shows lay 5.5 px to the right.
    rows = measure({"m": watcher(np.s_[0, 10])}, dots(slice(None), slice(16)), rotate=70)
    assert rows["m", "rotate", 30, "ptop1"]["value"] == 0
    expected = (70 - np.degrees(np.arcsin(0.55))) / 140
    assert rows["m", "rotate", 70, "ptop1"]["value"] == pytest.approx(expected, abs=SAMPLING_ERROR)


def test_up_and_down_scaling_are_measured_apart():
    # The pixel 6 px from the centre shows what lay 6/s from it, and the band spans 4.5 to 7.5.
    rows = measure({"m": watcher(np.s_[10, 16])}, dots(10, slice(15, 18)), scale=(0.5, 2))
    up, down = rows["m", "upscale", 2, "ptop1"], rows["m", "downscale", 0.5, "ptop1"]
    assert up["value"] == pytest.approx(2 - 6 / 4.5, abs=SAMPLING_ERROR)
    assert down["value"] == pytest.approx((6 / 7.5 - 0.5) / 0.5, abs=SAMPLING_ERROR)
    assert {key[1] for key in rows} == {"none", "upscale", "downscale"}


def test_invariance_is_over_shared_correct_images_and_accuracy_over_all():
    images = np.concatenate([dots(10, 10, count=30), dots(3, 3, count=10)])
    models = {"everywhere": watcher(np.s_[:]), "middle": watcher(np.s_[8:13, 8:13])}
    rows = measure(models, images, translate=2)
    assert rows["middle", "none", 0, "accuracy"]["value"] == 0.75
    for model in models:
        assert rows[model, "translate", 2, "accuracy"]["n"] == 40
        assert rows[model, "translate", 2, "mcs"]["value"] == 1
        assert rows[model, "translate", 2, "ptop1"] == {
            "model": model,
            "transform": "translate",
            "range": 2,
            "metric": "ptop1",
            "value": 0,
            "ci_low": 0,
            "ci_high": pytest.approx(0.1135, abs=1e-4),
            "n": 30,
            "se": None,
            "seeds": 1,
            "canvas": [21, 21],
            "output": "logits",
            "edge": "zeros",
            "interpolation": "nearest",
        }


def test_every_model_sees_the_same_transforms_whatever_else_is_measured():
    model, images = watcher(np.s_[10]), dots(10, 10, count=200)
    alone = measure({"a": model}, images, translate=2)["a", "translate", 2, "ptop1"]["value"]
    together = measure({"b": model, "a": model}, images, translate=3, rotate=5)
    assert [together[name, "translate", 2, "ptop1"]["value"] for name in "ab"] == [alone, alone]
    reseeded = measure({"a": model}, images, translate=2, seed=1)
    assert reseeded["a", "translate", 2, "ptop1"]["value"] != alone


def test_seeds_are_averaged_with_the_sample_standard_error():
    seeds = [watcher(np.s_[:]), watcher(np.s_[10]), watcher(np.s_[10, 10])]
    images = dots(10, 10, count=200)
    apart = measure(dict(enumerate(seeds)), images, translate=1)
    values = [apart[name, "translate", 1, "ptop1"]["value"] for name in "012"]
    row = measure({"m": seeds}, images, translate=1)["m", "translate", 1, "ptop1"]
    assert row["seeds"] == 3
    assert (row["value"], row["se"]) == pytest.approx(
        (np.mean(values), np.std(values, ddof=1) / 3**0.5)
    )


def test_mcs_of_a_keras_model_equals_the_formula_and_names_its_output(random):
    images = random.random((50, 6, 6, 1), "float32")
    logits = keras.Sequential(
        [keras.Input((6, 6, 1)), keras.layers.Flatten(), keras.layers.Dense(3)]
    )
    softmax = keras.Sequential([keras.Input((6, 6, 1)), logits, keras.layers.Softmax()])
    before = logits.predict_on_batch(images)
    rows = measure({"l": logits, "p": softmax}, images, before.argmax(axis=1), translate=1)

    (step,) = steps(translate=1)
    right, down = Trial.sampled(step, 50, seed=0).amounts["translate"].astype(int).T
    padded = np.pad(images, [(0,), (1,), (1,), (0,)])
    shifts = zip(padded, down, right, strict=True)
    after = logits.predict_on_batch(
        np.stack([p[1 - y : 7 - y, 1 - x : 7 - x] for p, y, x in shifts])
    )
    cosines = [a @ b / np.sqrt((a @ a) * (b @ b)) for a, b in zip(before, after, strict=True)]
    row = rows["l", "translate", 1, "mcs"]
    assert row["value"] == pytest.approx(np.mean(cosines), abs=1e-6)
    assert row["ci_high"] - row["value"] == pytest.approx(
        1.96 * np.std(cosines, ddof=1) / 50**0.5, 1e-3
    )
    assert (row["output"], rows["p", "translate", 1, "mcs"]["output"]) == (
        "logits",
        "probabilities",
    )


def test_cosine_of_zero_vectors_and_a_known_wilson_interval():
    first, second = np.array([[0, 0], [0, 0], [3, 4]]), np.array([[0, 0], [1, 0], [4, 3]])
    assert cosine_similarity(first, second).tolist() == [1, 0, 0.96]
    assert wilson_interval(np.arange(10) < 8) == pytest.approx((0.4902, 0.9433), abs=1e-4)


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [
        ((3, None, None), [1, 2, 3]),
        ((23, None, None), [5, 10, 15, 20, 23]),
        ((None, 70, None), [10, 20, 30, 40, 50, 60, 70]),
        ((0, 0.5, None), [0.5]),
        ((None, None, (0.75, 1)), [0.95, 0.9, 0.85, 0.8, 0.75]),
        ((None, None, (0.5, 2)), [1.2, 1.4, 1.6, 1.8, 2, 0.9, 0.8, 0.7, 0.6, 0.5]),
    ],
)
def test_a_curve_has_round_steps_and_ends_on_the_range(ranges, expected):
    named = dict(zip(("translate", "rotate", "scale"), ranges, strict=True))
    assert [step.range for step in steps(**named)] == expected


def test_with_no_range_named_all_of_moutons_are_measured():
    assert steps() == steps(flip=False) == steps(translate=10, rotate=70, scale=(0.5, 2))


def test_with_no_shared_image_all_else_is_measured_and_the_worst_model_is_named(tmp_path):
    models = {"good": watcher(np.s_[:]), "blind": watcher(np.s_[0, 0])}
    with pytest.warns(TfinvWarning, match="No image is classified correctly .* blind gets 0 of 5"):
        results = tfinv.evaluate(models, dots(9, 9, count=5), [0] * 5, translate=1, verbose=False)
    metrics = {row["metric"] for row in results.rows}
    assert metrics == {"accuracy", "accuracy_difference", "consistency", "worst_accuracy"}
    assert "blind gets 0 of 5" in results.save(tmp_path).read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda batch: np.full((len(batch), 2), np.nan), "NaN"),
        (lambda batch: batch[:1, 0, 0], "one row of class scores"),
        (lambda batch: np.ones((len(batch), 2)), "2 outputs, but .* labels up to 2"),
        (lambda batch: batch @ np.ones((5, 5)), "fails on 21x21x1 images"),
        (42, "Expected a Keras model"),
    ],
)
def test_a_model_that_cannot_be_measured_is_named(model, message):
    with pytest.raises(InputError, match=message):
        measure(model, dots(9, 9, count=3), [0, 1, 2])


def test_images_that_do_not_fit_are_told_the_remedy_and_it_works():
    model = tfinv.models.build("mlp", (25, 25, 1), 2, units=())
    images, labels = dots(9, 9, count=2), [0, 1]
    with pytest.raises(InputError, match=r"takes 25x25x1 images, but .* 21x21x1\. Pass `pad=2`"):
        measure(model, images, labels)
    assert (
        measure(model, images, labels, translate=1, pad=2)["mlp", "none", 0, "accuracy"]["value"]
        == 0.5
    )
    with pytest.raises(InputError, match="1 channel"):
        measure(model, np.zeros((2, 25, 25, 3)), labels)


def test_different_canvases_draw_a_warning(trained):
    def bare(batch):
        return tfinv.load(trained("mlp")).predict(batch)

    with pytest.warns(TfinvWarning, match="32x32: run; 28x28: bare"):
        results = tfinv.evaluate({"run": trained("mlp"), "bare": bare}, translate=0, limit=20)
    assert "canvases differ" in results.about["notes"][0]


def test_shift_sweep_counts_down_and_right_as_positive():
    def position(batch):
        return np.einsum("bijc,kij->bk", batch, np.mgrid[:9, :9])

    images = np.concatenate([dots(4, 4, side=9, count=1), dots(3, 7, side=9, count=1)])
    sweep = tfinv.measure.shift_sweep(position, images, max_shift=2)
    assert np.array_equal(sweep[0], np.moveaxis(np.mgrid[2:7, 2:7], 0, -1))
    assert sweep[1, 0].tolist() == [[1, 5], [1, 6], [1, 7], [1, 8], [0, 0]]

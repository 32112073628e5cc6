"""The limit on accuracy holds for each class, on the validation images and in the proof."""

import importlib
from pathlib import Path

import keras
import numpy as np
import pytest
import scipy.stats
from test_proof import SIDE, bars, save_data, top_watcher

import tfinv
from tfinv.data.image_set import ImageSet
from tfinv.repair.class_losses import ClassLosses

pytestmark = [
    pytest.mark.usefixtures("counted_time", "blank_figures"),
    pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning"),
]
CLASSES = 20


def levels(each, seed, harmed=0):
    """A class is the brightness of a bar at the top.

    Some images of class 0 are those of class 9 upside down, which a repair for turns misses.
    """
    labels = np.arange(each * CLASSES) % CLASSES
    images = np.random.default_rng(seed).uniform(0, 0.02, (len(labels), SIDE, SIDE, 1))
    images[:, 0, 2:-2] = (0.24 + 0.04 * labels)[:, None, None]
    images[: harmed * CLASSES : CLASSES] = images[9 : harmed * CLASSES : CLASSES, ::-1]
    return np.uint8(np.round(255 * images)), labels


def level_reader():
    """Picks the class of the nearest level, and is surer the brighter the bar is."""
    region = np.zeros((SIDE, SIDE))
    region[0, 2:-2] = 1 / 8
    centres = 0.24 + 0.04 * np.arange(CLASSES)
    layers = [keras.Input((SIDE, SIDE, 1)), keras.layers.Flatten(), keras.layers.Dense(CLASSES)]
    model = keras.Sequential(layers, name="mine")
    model.set_weights([5000 * np.outer(region.ravel(), centres), -2500 * centres**2])
    return model


def repaired(folder, validation, test):
    data = save_data(folder / "set.npz", train=levels(10, 0), val=validation, test=test)
    options = {"turns": True, "remedy": "views", "limit": 1000, "input_range": (0, 1)}
    return tfinv.fix(level_reader(), data=data, verbose=False, **options)


def test_a_repair_that_harms_one_class_of_twenty_is_not_proved(tmp_path):
    repair = repaired(tmp_path, levels(20, 1), levels(50, 2, harmed=10))
    (reason,) = repair.record.reasons
    assert reason.startswith("It loses 20.0 points of accuracy on the class 0, where")
    assert [(c.images, c.before, c.after) for c in repair.record.classes[:2]] == [
        (50, 1, 0.8),
        (50, 1, 1),
    ]
    page = repair.results._repr_html_()
    assert ("Class 0" in page, "Class 1" in page) == (True, False)
    assert "It fell notably on 0 (100.0% to 80.0%)." in page
    assert "Accuracy fell in 1 of the 20 classes" in page
    assert tfinv.Results.load(repair.results.save(tmp_path).parent).record.repair == repair.record


def test_a_candidate_that_harms_a_class_is_dropped(tmp_path):
    repair = repaired(tmp_path, levels(30, 1, harmed=6), levels(30, 2))
    assert repair.remedies == ()
    assert "20.0 points of accuracy on the class 0" in repair.record.attempts[0].lost_because


@pytest.mark.parametrize("has_test_split", [False, True])
def test_a_rare_class_gets_more_than_its_share_of_the_images(has_test_split, tmp_path):
    images, labels = bars(8000)
    is_kept = (labels == 0) | (np.arange(8000) < 540)
    data = images, labels = images[is_kept], labels[is_kept]
    if has_test_split:
        data = save_data(tmp_path / "set.npz", train=bars(300, 1), test=data)
    repair = tfinv.fix(top_watcher(), data=data, turns=True, limit=500, verbose=False)
    rare = {
        part: sum(labels[int(name.split()[-1])] for name in repair.splits[part])
        for part in ("validation", "test")
    }
    expected = (90, 180) if has_test_split else (36, 135)
    assert (rare["validation"], rare["test"]) == expected
    assert all(f"Class {label}" in repair.results._repr_html_() for label in (0, 1))


def losses(labels, before, after, groups=None):
    data = ImageSet(np.zeros((len(before), 1, 1, 1)), labels, ("common", "rare"), "", groups=groups)
    return ClassLosses.of(data, before, after)


def test_the_test_of_a_class_is_mcnemars_and_counts_groups():
    labels = np.repeat([0, 1], [950, 50])
    before, after = labels.copy(), labels.copy()
    before[-1], after[950:960] = 0, 0
    (rare,) = losses(labels, before, after).harmed(1)
    assert (rare.name, rare.loss) == ("rare", 0.18)
    assert rare.p_value == pytest.approx(scipy.stats.binom.sf(9, 11, 0.5))
    assert not losses(labels, before, after).harmed(9)
    in_pairs = losses(labels, before, after, np.arange(1000) // 2)
    assert in_pairs.classes[0].p_value == pytest.approx(2 / 64)
    assert losses(labels, before, after, np.arange(1000) // 10).excess(1) == 0


@pytest.mark.parametrize(("sizes", "is_harmed"), [([500, 500], False), ([900, 100], True)])
def test_ending_a_bias_is_no_harm_unless_it_favoured_a_rare_class(sizes, is_harmed):
    """Class 1 loses 10 points, and class 0 gains 30 that were mistaken for it."""
    labels = np.repeat([0, 1], sizes)
    before, after = labels.copy(), labels.copy()
    before[: 3 * sizes[0] // 10], after[-sizes[1] // 10 :] = 1, 0
    found = losses(labels, before, after)
    assert bool(found.harmed(1)) == is_harmed
    assert found.excess(1) == pytest.approx(0.08)


def test_without_labels_a_class_must_not_be_predicted_less_often():
    before = np.repeat([0, 1], [950, 50])
    after = before.copy()
    after[950:960] = 0
    assert "predicts the class rare 20.0% less often" in losses(None, before, after).fault(1)
    after[:10] = 1
    assert losses(None, before, after).fault(1) is None


def test_honest_repairs_pass_and_harmful_ones_do_not(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    scenario = importlib.import_module("class_losses").Scenario
    for honest in (scenario(10, 33, 0.03), scenario(3, 300, 0.1), scenario(10, 33, 0.03, copies=8)):
        refused, doubted = honest.rates(1000)
        assert refused <= 0.05
        assert doubted <= 0.2
    assert scenario(1000, 1, 0.03).rates(10) == (0, 0)
    assert scenario(3, 120, loss=0.2).rates(100)[0] >= 0.95

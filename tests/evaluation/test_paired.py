"""The paired test, against cases that can be worked out by other means."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from hand_built import dots, watcher
from scipy import stats

import tfinv
from tfinv.results.checks import counted_images, values_of
from tfinv.results.paired import holm, paired_gap
from tfinv.results.row import select

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "paired_coverage.py"))


def test_two_single_models_get_the_width_of_agresti_and_min():
    first, second = (
        np.repeat(side, [794, 150, 86, 570])[None] for side in ([1, 1, 0, 0], [1, 0, 1, 0])
    )
    gap, reach = paired_gap(first, second), 1.96 * np.sqrt(237 - 64**2 / 1602) / 1602
    assert gap.interval == pytest.approx((0.04 - reach, 0.04 + reach), abs=1e-4)
    assert gap.p_value < 0.05
    assert paired_gap(np.concatenate([first, second]), second).p_value > 0.05


def test_means_of_single_models_get_the_paired_t_test(random):
    first, second = random.normal(size=(2, 1, 30))
    gap, expected = paired_gap(first, second, is_share=False), stats.ttest_rel(first[0], second[0])
    assert (gap.p_value, gap.freedom) == pytest.approx((expected.pvalue, 29))
    assert gap.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_seeds_that_are_all_the_spread_get_welchs_test():
    first, second = np.array([0.5, 0.6, 0.9]), np.array([0.2, 0.25, 0.3, 0.45])
    gap = paired_gap(*(side[:, None].repeat(5, 1) for side in (first, second)), is_share=False)
    expected = stats.ttest_ind(first, second, equal_var=False, alternative="greater")
    assert (gap.p_above(), gap.freedom) == pytest.approx((expected.pvalue, expected.df))


def test_masks_pool_moutons_rule_over_pairs_of_seeds(random):
    values, right = random.random((2, 3, 50)), random.random((2, 3, 50)) < 0.6
    pairs = itertools.product(range(3), repeat=2)
    kept = [(values[0, i] - values[1, j])[right[0, i] & right[1, j]] for i, j in pairs]
    gap = paired_gap(*values, *right)
    assert gap.value == pytest.approx(np.concatenate(kept).mean())
    assert gap.images == round(sum(map(len, kept)) / 9)
    assert paired_gap(*values[::-1], *right[::-1]).error == pytest.approx(gap.error)


def test_no_event_leaves_doubt_and_no_image_leaves_nothing_else():
    never = np.zeros((3, 100), bool)
    assert paired_gap(never, never).interval == pytest.approx((-0.0198, 0.0198), abs=1e-4)
    assert paired_gap(never, never, is_share=False).p_value == 1
    unknown = paired_gap(~never, never, never, never)
    assert (unknown.images, unknown.p_value, unknown.interval[1]) == (0, 1, np.inf)


@pytest.mark.filterwarnings("ignore:.*near chance")
def test_holms_correction_steps_down_and_never_lets_a_larger_p_value_pass_a_smaller():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])


def test_the_stored_figures_of_each_image_give_the_rows_again(tmp_path):
    models = {"row": watcher(np.s_[10]), "top": watcher(np.s_[:11])}
    images = np.concatenate([dots(10, 10, count=80), dots(9, 9, count=20)])
    tfinv.evaluate(models, images, [0] * 100, translate=2, skip="all", verbose=False).save(tmp_path)
    stored = tfinv.Results.load(tmp_path)
    (ours, our_right), (theirs, their_right) = (
        (values_of(stored, row), counted_images(stored, row))
        for row in select(stored.figures, metric="ptop1", range=2)
    )
    gap = paired_gap(ours, theirs, our_right, their_right)
    (row,) = select(stored.figures, metric="ptop1_difference")
    assert (ours.shape, gap.images) == ((1, 100), 80)
    assert (gap.value, *gap.interval) == pytest.approx((row.value, row.ci_low, row.ci_high), 1e-2)
    assert values_of(stored, select(stored.figures, metric="ptop1", range=1)[0]) is None


@pytest.mark.parametrize(
    ("name", "images"),
    [
        ("PTop1, steady seeds", 300),
        ("PTop1, seeds about 5 points apart", 300),
        ("MCS, seeds that vary", 300),
        ("PTop1 near 0.5%, seeds that vary", 1000),
    ],
)
def test_the_interval_covers_the_true_gap_about_95_times_in_100(name, images):
    share = SIMULATION["coverage"](SIMULATION["SETTINGS"][name], images, 1500, truth_from=400_000)
    assert 0.93 <= share <= 0.97


@pytest.mark.parametrize("name", ["PTop1 near 0.5%", "PTop1 near 0.02%"])
def test_with_few_events_and_steady_seeds_the_interval_errs_on_the_wide_side(name):
    assert SIMULATION["coverage"](SIMULATION["SETTINGS"][name], 1000, 400, 400_000) >= 0.95

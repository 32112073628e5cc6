"""What the report says of the layers: only what the rows show, and each figure with its scale."""

import keras
import numpy as np
import pytest
from keras import layers

import tfinv
from tfinv.evaluation.inspection.theory import local_homogeneity
from tfinv.report.findings import findings
from tfinv.report.page import render_page
from tfinv.report.profiles import HOMOGENEITY_TERMS, ROTATION_TERMS, SHIFT_TERMS
from tfinv.report.terminal import print_report
from tfinv.report.view import Report
from tfinv.results.row import Row

pytestmark = pytest.mark.usefixtures("blank_figures")


def profile(metrics, *values_by_layer):
    rows = [
        Row(
            model="m", transform="inspect", range=90, metric=metric, value=0, ci_low=0, ci_high=1
        ).changed(layer=name, kind=kind, stride=stride, value=value)
        for name, kind, stride, value in values_by_layer
        for metric in metrics
    ]
    return Report(tfinv.Results(rows)).chapters[0]


def under_shifts(*values_by_layer):
    return profile(("signal_similarity", "signal_movement"), *values_by_layer)


def remarks(profiles):
    return [(line.breaks, line.remark) for line in profiles["m"].lines]


def inspect(*head):
    body = [keras.Input((12, 12, 1)), layers.MaxPooling2D(name="pool"), layers.Flatten()]
    images = np.random.default_rng(0).random((4, 12, 12, 1), np.float32)
    model = keras.Sequential([*body, *head])
    return tfinv.inspect({"m": model}, data=(images, [0, 1, 0, 1]), verbose=False)


def test_a_fall_says_nothing_of_later_layers_but_their_own_figure():
    chapter = under_shifts(
        ("conv", "Conv2D", 1, 0.98), ("pool", "MaxPooling2D", 2, 0.7), ("end", "Conv2D", 2, 0.9)
    )
    assert findings(chapter.results) == [
        "Inside m, the similarity of the feature maps under a shift falls from 0.98 at conv to "
        "0.70 (0.00 to 1.00) at the layer pool (MaxPooling2D). That is the largest fall at a layer "
        "that subsamples, which can alias. The total stride there is 2 px. At the last feature "
        "map, end, the similarity is 0.90."
    ]
    assert chapter.opening.verdict.endswith("falls from 0.98 to 0.70 at m's layer pool.")


def test_a_stride_is_not_called_the_largest_fall_of_all():
    chapter = under_shifts(("pool", "MaxPooling2D", 2, 0.9), ("relu", "ReLU", 2, 0.2))
    assert remarks(chapter.layer_profiles) == [(True, "largest fall at a stride"), (False, "")]
    assert "most" not in chapter.opening.verdict


@pytest.mark.parametrize("kind", ["SpatialTransformer", "Recenter"])
def test_a_layer_that_moves_the_image_is_not_blamed_under_shifts(kind):
    mover, excused = ("mover", kind, 1, 0.5), (False, "moves the image on purpose")
    chapter = under_shifts(mover, ("pool", "MaxPooling2D", 2, 0.45))
    assert remarks(chapter.layer_profiles) == [excused, (True, "largest fall at a stride")]
    assert "mover" not in chapter.opening.verdict
    alone = under_shifts(mover)
    assert remarks(alone.layer_profiles) == [excused]
    assert alone.opening.verdict.endswith("except where the image is moved on purpose.")


def test_a_transformer_that_undoes_a_rotation_is_not_blamed_and_nor_is_the_next_layer():
    rest = [("conv", "Conv2D", 1, 1.1), ("scores", "Dense", 1, 0.05)]
    chapter = profile(["turn_error"], ("stn", "SpatialTransformer", 1, 0.9), *rest)
    assert not any(breaks for breaks, _ in remarks(chapter.rotation_profiles))
    (finding,) = findings(chapter.results)
    assert "no fault. At the last layer, scores, the error is 0.05" in finding
    idle = profile(["turn_error"], ("stn", "SpatialTransformer", 1, 0.0), *rest)
    assert remarks(idle.rotation_profiles)[1] == (True, "loses equivariance first")


def test_a_unit_has_the_name_of_a_class_only_if_it_scores_that_class():
    hidden = inspect(layers.Dense(40), layers.Dense(10)).arrays
    assert hidden["dense_names/m"].tolist() == [f"hidden unit {n} of 40" for n in range(1, 7)]
    assert hidden["dense_weights/m"].shape == (6, 6, 6)
    assert inspect(layers.Dense(3)).arrays["dense_names/m"].tolist() == ["0", "1", "2"]
    assert inspect(layers.Dense(1, "sigmoid")).arrays["dense_names/m"].tolist() == [
        "the one output"
    ]


def test_the_page_and_the_terminal_give_each_scale(capsys):
    results = inspect(layers.Dense(3))
    print_report(results)
    printed, page = " ".join(capsys.readouterr().out.split()), render_page(results)
    for sentence in (*SHIFT_TERMS, *ROTATION_TERMS, *HOMOGENEITY_TERMS):
        assert sentence in printed
        assert sentence in page.replace("&#39;", "'")
    assert "0.500 <- largest fall at a stride" in printed
    assert "<td>0.500</td>" in page


def test_noise_has_the_homogeneity_that_the_report_says(random):
    noise = random.random((8, 64, 64, 1))
    two, four = (local_homogeneity(noise, window).mean() for window in (2, 4))
    assert f"{two:.2f} for 2x2, and {four:.2f} for 4x4" in HOMOGENEITY_TERMS[0]

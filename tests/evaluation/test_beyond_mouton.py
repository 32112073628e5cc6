"""The measures beyond Mouton's, on hand-built models whose true values can be worked out."""

import numpy as np
import pytest
from hand_built import SAMPLING_ERROR, dots, watcher
from support import select

import tfinv
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.scoring.evaluator import Trial

pytestmark = pytest.mark.filterwarnings("ignore:.*near chance")

SURE = 1 / (1 + np.exp(-2))  # the top probability of a watcher's logits


def audit(model, images, labels=0, **options):
    labels = None if labels is None else np.zeros(len(images), int) + labels
    models = model if isinstance(model, dict) else {"m": model}
    return tfinv.evaluate(models, images, labels, protocol="mouton", verbose=False, **options)


def value(results, metric, **wanted):
    (row,) = select(results.rows, metric=metric, **{"class": None, "subset": None, **wanted})
    return row["value"]


def test_consistency_and_mean_absolute_change():
    results = audit(watcher(np.s_[10]), dots(10, 10), translate=1)
    assert value(results, "consistency") == pytest.approx(
        (1 / 3) ** 2 + (2 / 3) ** 2, abs=SAMPLING_ERROR
    )
    expected = value(results, "ptop1") * (2 * SURE - 1)
    assert value(results, "mean_absolute_change") == pytest.approx(expected)


def test_the_worst_case_needs_every_point_of_the_grid():
    images = np.concatenate([dots(10, 10, count=3), dots(10, 11, count=1), dots(0, 0, count=1)])
    results = audit(watcher(np.s_[6:15, 6:15]), images, translate=4)
    assert value(results, "worst_accuracy") == 3 / 5

    def blind_in_one_place(batch):
        return np.where(batch[:, 11, 13] > 0, [-1, 1], [1, -1])

    for grid, expected in ((5, 1), (9, 0)):
        results = audit(blind_in_one_place, dots(10, 10, count=2), translate=4, grid=grid)
        assert value(results, "worst_accuracy") == expected


def test_the_sensitivity_map_has_down_and_right_positive():
    mean, reach = audit(watcher(np.s_[10:, :12]), dots(10, 10, count=4), translate=2).arrays[
        "sensitivity/m"
    ]
    expected = np.full((5, 5), 2 * SURE - 1)
    expected[2:, :4] = 0
    np.testing.assert_allclose(mean, expected, atol=1e-6)
    assert not reach.any()


@pytest.mark.parametrize(
    ("edge", "row"),
    [
        ("zeros", [0, 0, 1, 2, 3]),
        ("replicate", [1, 1, 1, 2, 3]),
        ("reflect", [3, 2, 1, 2, 3]),
        ("circular", [4, 5, 1, 2, 3]),
    ],
)
def test_each_edge_fills_in_its_own_way_and_is_labelled(edge, row):
    seen = set()

    def recorder(batch):
        seen.update(tuple(image[2, :, 0]) for image in np.round(batch * 5))
        return np.tile([1, -1], (len(batch), 1))

    images = np.tile(np.arange(1, 6) / 5, (60, 5, 1))
    results = audit(recorder, images, translate=2, edge=edge, skip="all")
    assert tuple(row) in seen
    assert {row["edge"] for row in select(results.rows, transform="translate")} == {edge}


def test_crop_shifts_make_up_no_pixel_and_bilinear_turns_blend():
    def has_no(unwanted):
        return lambda batch: np.where(
            unwanted(batch).any(axis=(1, 2, 3))[:, None], [-1, 1], [1, -1]
        )

    ramps, no_black = np.tile(np.linspace(0.5, 1, 9), (50, 9, 1)), has_no(lambda x: x < 0.4)
    assert value(audit(no_black, ramps, translate=1, skip="all"), "ptop1") > 0.7
    cropped = audit(
        lambda batch: batch[:, 4, 4] * [1, 0] + [0, 0.74], ramps, translate=1, edge="crop"
    )
    assert value(cropped, "ptop1") == pytest.approx(1 / 3, abs=0.15)
    assert value(audit(no_black, ramps, translate=1, edge="crop", skip="all"), "ptop1") == 0

    no_grey = has_no(lambda x: (x > 0.001) & (x < 0.999))
    for interpolation, expected in (("nearest", 0), ("bilinear", 1)):
        results = audit(no_grey, dots(2, 2, count=9), rotate=20, interpolation=interpolation)
        assert value(results, "ptop1", range=20) == expected


def test_mixed_transforms_draw_from_every_range_at_once():
    plan = Protocol.of(translate=4, rotate=40, scale=(0.5, 2), mixed=True)
    half, whole = (
        Trial.sampled(step, 2000, 0).amounts for step in plan.curves((28, 28))["mixed"][1::2]
    )
    for drawn, ends in ((half, [-2, 2, -20, 20, 0.75, 1.5]), (whole, [-4, 4, -40, 40, 0.5, 2])):
        spans = [
            end(drawn[key])
            for key in ("translate", "rotate", "upscale")
            for end in (np.min, np.max)
        ]
        assert spans == pytest.approx(ends, rel=0.01)
    results = audit(watcher(np.s_[10]), dots(10, 10), translate=1, rotate=1, mixed=True, skip="all")
    assert value(results, "ptop1", transform="mixed", range=1) == pytest.approx(
        2 / 3, abs=SAMPLING_ERROR
    )


def test_classes_and_the_misclassified_have_rows_of_their_own():
    images = np.concatenate(
        [dots(10, 10, count=900), dots(0, 0, count=50), dots(11, 10, count=900)]
    )
    labels = np.repeat([0, 1, 0], [900, 50, 900])
    results = audit(
        watcher(np.s_[10]), images, labels, translate=1, per_class=True, misclassified=True
    )
    by_class = {"0": 0.5, "1": 1}
    for name, accuracy in by_class.items():
        assert value(results, "accuracy", transform="none", **{"class": name}) == accuracy
    assert value(results, "ptop1", **{"class": "1"}) == 0
    (row,) = select(results.rows, metric="accuracy", subset="misclassified")
    assert (row["n"], row["value"]) == (900, pytest.approx(1 / 3, abs=2 * SAMPLING_ERROR))


def test_without_labels_all_that_needs_none_is_measured(tmp_path):
    results = audit(watcher(np.s_[10]), dots(10, 10, count=30), None, translate=1)
    assert {row["metric"] for row in results.rows} == {
        "ptop1",
        "mcs",
        "mean_absolute_change",
        "consistency",
    }
    assert {row["n"] for row in results.rows} == {30}
    assert "Sensitivity" in results.save(tmp_path).read_text("utf-8")


def test_a_comparison_is_paired():
    models = {"row": watcher(np.s_[10]), "twin": watcher(np.s_[10]), "all": watcher(np.s_[:])}
    results = audit(models, dots(10, 10, count=200), translate=1, skip="all")
    twin, other = select(results.rows, model="row", metric="ptop1_difference")
    assert (twin["against"], twin["value"], twin["differs"]) == ("twin", 0, False)
    assert twin["ci_high"] < 0.01  # two unpaired shares of 200 would leave 0.09
    assert (other["value"], other["differs"]) == (value(results, "ptop1", model="row"), True)


def test_the_gallery_shows_the_smallest_flips():
    images = np.concatenate([dots(10, 10, count=100), dots(10, 13, count=100)])
    arrays = audit(watcher(np.s_[:, :14]), images, translate=5).arrays
    assert len(arrays["gallery_text/m"]) == 6
    for (name, change, before, after), pair in zip(
        arrays["gallery_text/m"], arrays["gallery_images/m"], strict=True
    ):
        assert int(name.split()[1]) >= 100
        assert (change.split(",")[0], before, after) == ("1 px right", "0", "1")
        assert [np.argwhere(side)[0][1] for side in pair] == [13, 14]

"""Boxes move with the image. A rotated one grows, and a cut one does not count."""

import functools

import numpy as np
import pytest
from scenes import EXACT, detect, row_of, scenes

import tfinv
from tfinv import InputError

pytestmark = pytest.mark.usefixtures("blank_figures")


def by_column(box):
    return 0.9 if box[0] % 4 else 0.3


@pytest.mark.parametrize("edge", ["zeros", "circular"])
def test_an_equivariant_detector_scores_zero_under_exact_moves(edge):
    results = tfinv.evaluate(detect, scenes(), **EXACT | {"translate": 14, "edge": edge})
    assert {row.metric for row in results.figures} >= {"vanished", "appeared", "jitter"}
    assert {row.value for row in results.figures} == {0}
    assert results.about["verdict"] == {"detect": "stable"}


def test_a_box_may_grow_or_shrink_as_its_object_is_rotated():
    results = tfinv.evaluate(detect, scenes(side=96), rotate=90, scale=(0.7, 1.4), verbose=False)
    for transform in ("rotate", "upscale", "downscale"):
        assert row_of(results, "changed", transform).value == 0
        assert row_of(results, "jitter", transform).value < 0.6


def test_the_figures_are_those_of_plain_numpy():
    images, model = scenes(), functools.partial(detect, score=by_column)
    results = tfinv.evaluate({"m": model}, images, flip=True, verbose=False)
    before, after = (
        np.array([each["scores"] for each in model(x)]) for x in (images, images[:, :, ::-1])
    )
    lost, new = (before > 0.5) & (after < 0.5), (before < 0.5) & (after > 0.5)
    sure = (before > 0.5).sum(), (after > 0.5).sum()
    expected = {
        "changed": (lost.sum() + new.sum()) / sum(sure),
        "vanished": lost.sum() / sure[0],
        "appeared": new.sum() / sure[1],
        "confidence_swing": np.abs(before - after)[before > 0.5].mean(),
        "jitter": 0,
    }
    assert {name: row_of(results, name, "flip").value for name in expected} == pytest.approx(
        expected
    )
    assert row_of(results, "vanished", "flip").n == (before > 0.5).any(axis=1).sum()
    assert row_of(results, "changed", "flip", subset="small").value == pytest.approx(
        expected["changed"]
    )
    assert results.about["verdict"] == {"m": "fragile"}
    assert results.images["changed"].tolist() == (lost | new).any(axis=1).tolist()

    lower = tfinv.evaluate(model, images, flip=True, threshold=0.25, verbose=False)
    assert row_of(lower, "changed", "flip").value == 0


def test_a_few_boxes_that_all_stay_do_not_show_that_none_ever_changes():
    results = tfinv.evaluate(detect, scenes(20), flip=True, verbose=False)
    vanished = row_of(results, "vanished", "flip")
    assert (vanished.value, vanished.n) == (0, 20)
    assert vanished.ci_high == pytest.approx(1.96**2 / (40 + 1.96**2), rel=1e-3)


def test_jitter_is_in_pixels():
    def wider(images):
        return [each | {"boxes": np.add(each["boxes"], [0, 0, 1, 0])} for each in detect(images)]

    results = tfinv.evaluate(wider, scenes(), flip=True, verbose=False)
    assert row_of(results, "jitter", "flip").value == pytest.approx(0.5, abs=0.02)
    assert len(results.misses("jitter<0.3", "jitter<2")) == 1


def test_a_detector_that_finds_nothing_is_not_stable():
    with pytest.warns(tfinv.TfinvWarning, match="finds no box with a score of 0.5"):
        results = tfinv.audit({"m": lambda x: detect(x, lambda _: 0.2)}, scenes(), verbose=False)
    assert results.about["verdict"] == {"m": "none"}


@pytest.mark.parametrize(
    ("box", "score", "message"),
    [([9, 9, 2, 2], 0.9, "x1, y1, x2, y2"), ([1, 1, 9, 9], 7, "from 0 to 1"), ([1], 1, "dict of")],
)
def test_boxes_in_another_form_are_refused(box, score, message):
    def model(images):
        return [{"boxes": [box], "scores": [score], "labels": [0]} for _ in images]

    with pytest.raises(InputError, match=message):
        tfinv.evaluate(model, scenes(), flip=True, verbose=False)

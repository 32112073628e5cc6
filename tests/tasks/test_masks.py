"""Masks move with the image, in whatever form a model gives them."""

import keras
import numpy as np
import pytest
from scenes import EXACT, row_of, scenes, segment
from scipy import ndimage

import tfinv
from tfinv import InputError
from tfinv.statistics import linearised

pytestmark = pytest.mark.usefixtures("blank_figures")

FORMS = {
    "mask_probabilities": segment,
    "channels first": lambda x: np.moveaxis(segment(x), 3, 1),
    "mask_sigmoids": lambda x: x[..., :1],
    "no channel axis": lambda x: x[..., 0],
    "booleans": lambda x: x[..., 0] > 0.5,
    "mask_classes": lambda x: segment(x).argmax(axis=3),
    "unpadded": lambda x: segment(x)[:, 4:-4, 4:-4],
}


def strided(images):
    return segment(images).reshape(-1, 12, 4, 12, 4, 3).mean(axis=(2, 4))


@pytest.mark.parametrize("form", FORMS)
def test_an_equivariant_function_changes_no_pixel_under_exact_moves(form):
    results = tfinv.evaluate(FORMS[form], scenes(12), **EXACT)
    changed = [row for row in results.figures if row.metric == "changed"]
    assert {(row.value, row.floor) for row in changed} == {(0, 0)}
    assert {row.transform for row in changed} == {"translate", "flip", "turns"}
    assert {row.value for row in results.figures if row.metric == "overlap"} == {1}
    assert changed[0].output == form or not form.startswith("mask_")
    assert list(results.about["verdict"].values()) == ["stable"]


@pytest.mark.parametrize("form", ["mask_probabilities", "booleans", "texture"])
def test_interpolation_alone_is_no_fault(form):
    images = scenes(12)
    if form == "texture":  # thin, ragged shapes, on which interpolation does most
        noise = ndimage.gaussian_filter(
            np.random.default_rng(0).normal(size=images.shape), (0, 1, 1, 0)
        )
        images = (0.4 + noise).clip(0, 1)
    results = tfinv.audit(FORMS.get(form, FORMS["booleans"]), images, verbose=False)
    rotated = row_of(results, "changed", "rotate")
    assert (rotated.value > 0, rotated.floor > 0) == (True, True)
    assert list(results.about["verdict"].values()) == ["stable"]


def test_the_figures_are_those_of_plain_numpy():
    def lopsided(images):
        return np.roll(segment(images), 2, axis=2)

    images = scenes(12)
    results = tfinv.evaluate(lopsided, images, flip=True, verbose=False)
    before = lopsided(images).argmax(axis=3)
    after = lopsided(images[:, :, ::-1]).argmax(axis=3)[:, :, ::-1]
    row, shares = row_of(results, "changed", "flip"), (before != after).mean(axis=(1, 2))
    assert (row.value, row.n) == (pytest.approx(shares.mean()), 12)
    assert row.ci_high - row.value == pytest.approx(2.201 * shares.std(ddof=1) / 12**0.5, rel=1e-3)
    assert row.line == pytest.approx(0.05 * (before > 0).mean())
    both, either = ((before == 2) & (after == 2)).sum(), ((before == 2) | (after == 2)).sum()
    assert row_of(results, "overlap", "flip", class_name="class 2").value == pytest.approx(
        both / either
    )
    assert results.about["verdict"] == {"lopsided": "fragile"}
    assert results.images["share"].tolist() == pytest.approx(shares, abs=1e-6)


def test_a_stride_shows_at_small_shifts_though_the_objects_are_small():
    results = tfinv.audit(strided, scenes(12), require="changed<0.001", verbose=False)
    one_pixel = row_of(results, "changed", "translate", range=1)
    assert 0 < one_pixel.value < 0.01
    assert row_of(results, "changed", "flip").value == 0
    assert results.about["verdict"] == {"strided": "fragile"}
    assert results.record.failed_checks


def test_a_baseline_finds_a_worse_segmenter(tmp_path):
    images = scenes(12)
    tfinv.audit({"model": segment}, images, verbose=False).save(tmp_path)
    assert not tfinv.audit(
        {"model": segment}, images, baseline=tmp_path, verbose=False
    ).record.failed_checks
    worse = tfinv.audit({"model": strided}, images, baseline=tmp_path, verbose=False)
    assert "Changed pixels (Shift to 5 px" in " ".join(
        each.name for each in worse.record.failed_checks
    )


@pytest.mark.parametrize(
    "function", [lambda x: x, lambda x: 8 * x[..., :2] - 4, lambda x: 5 * x[..., 0] - 0.3]
)
def test_a_picture_or_logits_are_masks_only_if_they_are_called_so(function):
    with pytest.raises(InputError, match="If it gives masks or boxes, say so with `task`"):
        tfinv.evaluate(function, scenes(12), **EXACT)
    results = tfinv.evaluate(function, scenes(12), task="masks", **EXACT)
    assert row_of(results, "changed", "turns").value == 0


def test_a_segmenter_that_finds_nothing_is_not_stable():
    with pytest.warns(tfinv.TfinvWarning, match="input_range=\\(0, 255\\)"):
        results = tfinv.audit(lambda x: segment((x / 255).clip(0, 1)), scenes(12), verbose=False)
    assert list(results.about["verdict"].values()) == ["none"]


def test_what_only_a_classifier_has_is_refused():
    for extra in ({"per_class": True}, {"misclassified": True}):
        with pytest.raises(InputError, match=r"gives masks|needs labels"):
            tfinv.evaluate(segment, scenes(12), **extra, **EXACT)
    with pytest.raises(InputError, match=r"ptop1 will not be measured. Choose from: .*changed"):
        tfinv.audit(segment, scenes(12), require="ptop1<0.1", verbose=False)


def test_the_interval_of_a_pooled_share_covers_when_whole_images_fail():
    random, covered = np.random.default_rng(0), 0
    for _ in range(400):
        counts = random.integers(1, 30, 60)
        shares = random.binomial(counts, random.beta(0.6, 1.4, 60)) / counts
        values = linearised(shares, counts)
        assert values.mean() == pytest.approx(shares @ counts / counts.sum())
        covered += abs(values.mean() - 0.3) < 2 * values.std(ddof=1) / 60**0.5
    assert 0.92 < covered / 400 < 0.98


def test_the_layers_of_a_u_net_are_profiled_on_a_part_that_its_skip_connections_fit():
    inputs = keras.Input((None, None, 3))
    coarse = keras.layers.UpSampling2D(8)(keras.layers.MaxPooling2D(8)(inputs))
    mean = keras.layers.Average()([inputs, coarse])
    unet = keras.Model(inputs, mean[..., :1])
    images = np.pad(scenes(8, side=288), [(0, 0), (0, 0), (0, 104), (0, 0)])
    results = tfinv.evaluate(unet, images, translate=1, skip=["map", "gallery"], verbose=False)
    assert [row.stride for row in results.figures if row.kind == "MaxPooling2D"] == [8, 8]

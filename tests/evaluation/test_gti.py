import hashlib
from dataclasses import replace

import numpy as np
import pytest

import tfinv
from tfinv import InputError
from tfinv.measure import gti_images
from tfinv.report.page import render_page
from tfinv.report.pictures.drawing import picture
from tfinv.report.pictures.gti_maps import class_maps
from tfinv.report.terminal import print_report

IMAGES = gti_images()
TEMPLATES = IMAGES[:, 0, 0].reshape(10, -1).astype("float64") / 255


def by_ink(batch):
    """Reads the digit from its amount of ink, which no shift changes."""
    return -np.abs(batch.sum(axis=(1, 2, 3))[:, None] - TEMPLATES.sum(axis=1))


def by_ink_in_the_top_rows(batch):
    """Says 0 once the glyph has left the first seven rows."""
    return np.where(batch[:, :7].any(axis=(1, 2, 3))[:, None], by_ink(batch), np.eye(10)[0])


def named(model, class_names):
    classifier = tfinv.load(model)
    return replace(classifier, card=replace(classifier.card, class_names=class_names))


def test_the_set_is_ten_glyphs_at_every_position_and_never_changes():
    assert IMAGES.shape == (10, 14, 18, 28, 28, 1)
    assert len(np.unique(IMAGES.reshape(2520, -1), axis=0)) == 2520
    assert np.array_equal(IMAGES[:, 13, 17], np.roll(IMAGES[:, 0, 0], (13, 17), (1, 2)))
    assert not IMAGES[:, 0, 0, 15:].any()
    assert not IMAGES[:, 0, 0, :, 11:].any()
    assert hashlib.sha256(IMAGES.tobytes()).hexdigest()[:16] == "c309fa33caac6e5e"


def test_error_and_maps_of_hand_built_models():
    results = tfinv.gti({"invariant": by_ink, "top": by_ink_in_the_top_rows}, verbose=False)
    invariant, top = results.rows
    assert (invariant["value"], invariant["n"], invariant["metric"]) == (1, 2520, "accuracy")
    assert top["value"] == pytest.approx(0.5 + 0.5 / 10)
    maps = results.arrays["gti_predictions/top"]
    assert maps.shape == (1, 10, 14, 18)
    assert (maps[0, 3, :7] == 3).all()
    assert (maps[0, 3, 7:] == 0).all()


def test_the_interval_is_over_seeds_and_a_glyph_that_is_misread_when_centred_is_named():
    def blind_to_six(batch):
        return by_ink(batch) - 1e3 * np.eye(10)[6]

    models = {"one": blind_to_six, "three": [blind_to_six, blind_to_six, by_ink]}
    results = tfinv.gti(models, verbose=False)
    one, three = ((row["ci_low"], row["value"], row["ci_high"]) for row in results.rows)
    assert one == pytest.approx((0.9, 0.9, 0.9))
    assert three == pytest.approx((28 / 30 - 4.3027 / 30, 28 / 30, 1), abs=1e-5)
    assert results.arrays["gti_centred_errors/three"] == pytest.approx(np.eye(10)[6] * 2 / 3)
    one, three = results.about["notes"]
    assert one.startswith("one misreads the digit 6 at all 4 central positions")
    assert three.startswith("three misreads the digit 6 (in 2 of 3 seeds) at all 4 central")


def test_a_digit_that_is_read_at_some_central_position_is_not_put_down_to_the_font():
    def blind_at_one_position(batch):
        is_there = np.isclose(batch, IMAGES[6, 6, 8] / 255).all(axis=(1, 2, 3))
        return by_ink(batch) - 1e3 * np.outer(is_there, np.eye(10)[6])

    results = tfinv.gti({"m": blind_at_one_position}, verbose=False)
    assert results.about["notes"] == []
    six = class_maps(results.arrays, "m")[6]
    assert (six.counts, six.centre) == (("1 of 252", "1 of 4"), (6, 8, 2, 2))


def test_the_report_names_the_test_shows_the_digits_and_counts_positions(capsys):
    results = tfinv.gti({"top": by_ink_in_the_top_rows}, verbose=False)
    assert np.array_equal(results.arrays["gti_example_images/top"], IMAGES[:, 7, 9])
    page = render_page(results)
    assert page.count('<img alt="The image of ') == 10
    assert "Misread at 126 of 252 positions (50.0%), and at 2 of 4 in the centre" in page
    assert "Mean error over positions" in page
    print_report(results)
    for text in (page, capsys.readouterr().out):
        assert "global translational invariance (GTI)" in text
        assert "Its error is the mean over every position" in text
    assert "<img" not in render_page(results.without_pictures())


def test_of_many_classes_each_map_has_its_own_image():
    def wrong_from_the_fifth(batch):
        return np.eye(25)[np.minimum(np.rint(batch.max(axis=(1, 2, 3)) * 25).astype(int) - 1, 4)]

    images = np.zeros((25, 4, 4, 1), np.float32)
    images[:, 1, 1, 0] = np.arange(1, 26) / 25
    results = tfinv.gti({"m": wrong_from_the_fifth}, data=(images, np.arange(25)), verbose=False)
    maps = class_maps(results.arrays, "m")
    assert [each.name for each in maps] == [str(n) for n in range(5, 25)]
    centred = np.roll(np.uint8(np.rint(255 * images[5:])), (1, 1), axis=(1, 2))
    assert [each.exemplar for each in maps] == list(map(picture, centred))


def test_a_model_of_some_digits_is_shown_only_those():
    model = named(lambda batch: by_ink(batch)[:, [7, 1]], ("7 - seven", "one"))
    (row,) = tfinv.gti(model, verbose=False).rows
    assert (row["value"], row["n"]) == (1, 2 * 252)


def test_a_model_of_other_classes_is_refused():
    with pytest.raises(
        InputError, match=r"GTI shows digits, but by_ink has the class 'cat'.*`data`"
    ):
        tfinv.gti(named(by_ink, ("cat",) * 10))


@pytest.mark.filterwarnings("ignore:.*centred digits")  # the model is barely trained
def test_a_capsnet_gives_its_reconstructions_on_its_canvas(trained):
    results = tfinv.gti([trained("capsnet"), trained("mlp")], verbose=False)
    assert [key for key in results.arrays if "reconstructions" in key] == [
        "gti_reconstructions/capsnet-0"
    ]
    classifier = tfinv.load(trained("capsnet"))
    capsules = classifier.preprocessing(IMAGES[4, 2, 5][None])
    *body, head = classifier.model.layers[1:]
    for layer in body:
        capsules = layer(capsules)
    drawn = results.arrays["gti_reconstructions/capsnet-0"][4, 2, 5]
    np.testing.assert_allclose(drawn, 255 * head.reconstruct(capsules)[0], atol=0.51)


def test_any_data_gives_its_clearest_image_of_each_class_at_every_position():
    def by_colour_on_the_left(batch):
        return batch[:, :, :4].sum(axis=(1, 2)) + np.array([0, 0, 0.01])

    images, labels = np.zeros((4, 6, 8, 3)), np.array([0, 0, 1, 1])
    images[np.arange(4), 2:4, 2:4, labels] = np.array([0.001, 1, 1, 0.001])[:, None, None]
    results = tfinv.gti({"m": by_colour_on_the_left}, data=(images, labels), verbose=False)
    maps = results.arrays["gti_predictions/m"][0]
    assert maps.shape == (2, 5, 7)
    assert maps[:, 0].tolist() == [[0, 0, 0, 0, 2, 2, 2], [1, 1, 1, 1, 2, 2, 2]]
    assert results.rows[0]["value"] == pytest.approx(4 / 7)


def test_a_photo_that_fills_its_canvas_is_shrunk_to_make_room():
    images = np.ones((2, 8, 12, 1)) * np.array([0.2, 1])[:, None, None, None]
    results = tfinv.gti(
        {"m": lambda batch: batch.max(axis=(1, 2)) - 0.5}, data=(images, [0, 1]), verbose=False
    )
    assert results.arrays["gti_predictions/m"].shape == (1, 2, 3, 4)
    assert results.rows[0]["value"] == 1


def test_classes_0_to_9_that_are_no_digits_draw_a_warning():
    clothes = named(lambda batch: np.roll(by_ink(batch), 1, axis=1), tuple("0123456789"))
    with pytest.warns(tfinv.TfinvWarning, match="reads only 0 of 10 centred digits.*assumes"):
        results = tfinv.gti(clothes, verbose=False)
    assert "near chance" in results.about["notes"][0]

"""Brightness, contrast, blur, noise and JPEG, each against a model whose answer is known."""

import io

import numpy as np
import pytest
from PIL import Image
from support import TINY, command, select

import tfinv
from tfinv.data.feeding.canvases import Warping
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.transforms.sampling import sample_together
from tfinv.transforms.table import TRANSFORMS

pytestmark = [
    pytest.mark.usefixtures("blank_figures"),
    pytest.mark.filterwarnings("ignore:.*(the same class|differ|copies)"),
]
COUNT = 1500


def above(measure, line):
    """Returns a model whose class says whether a measure of the image is above a line."""
    return lambda batch: (measure(batch) - line)[:, None] * np.array([1.0, -1.0])


def measured(model, image, **ranges):
    """Returns PTop1 at the end of the one curve, and its rows of images.csv."""
    images = np.repeat(image[None], COUNT, axis=0)
    results = tfinv.evaluate(
        model, images, skip="all", input_range=(0, 1), scores="logits", verbose=False, **ranges
    )
    return select(results.rows, metric="ptop1")[-1]["value"], results.images


def spread(batch):
    return batch.std(axis=(1, 2, 3))


def through_jpeg(pixels, quality):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return Image.open(file)


def test_brightness_multiplies_every_value():
    model = above(lambda batch: batch.mean(axis=(1, 2, 3)), 0.5)
    share, rows = measured(model, np.full((4, 4), 0.6, "f"), brightness=0.3)
    assert (rows.changed == (0.6 * (1 + rows.amount) < 0.5)).all()
    assert share == pytest.approx(2 / 9, abs=0.04)


def test_contrast_scales_the_distance_from_the_mean():
    image = np.tile(np.float32([0.1, 0.5]), (4, 2))
    share, rows = measured(above(spread, 0.18), image, contrast=0.3)
    assert (rows.changed == (rows.amount < -0.1)).all()
    assert share == pytest.approx(1 / 3, abs=0.04)


def test_blur_is_a_gaussian_of_that_many_pixels():
    dot = np.pad(np.ones((1, 1), "f"), 10)
    peak_at_one_pixel = 1 / (2 * np.pi)
    share, rows = measured(above(lambda x: x.max(axis=(1, 2, 3)), peak_at_one_pixel), dot, blur=2)
    assert (rows.changed == (rows.amount > 1)).all()
    assert share == pytest.approx(1 / 2, abs=0.04)


def test_noise_has_that_deviation():
    share, rows = measured(above(spread, 0.02), np.full((32, 32), 0.5, "f"), noise=0.05)
    clear = rows[(rows.amount - 0.02).abs() > 0.002]
    assert (clear.changed == (clear.amount > 0.02)).all()
    assert share == pytest.approx(3 / 5, abs=0.04)


def test_jpeg_is_pillows_at_each_quality(random):
    pixels = random.integers(256, size=(16, 16, 3), dtype=np.uint8)

    def error(batch):
        return np.abs(batch - pixels / 255).mean(axis=(1, 2, 3))

    errors = {q: error(np.array([through_jpeg(pixels, q)]) / 255)[0] for q in range(50, 100)}
    line = np.median(list(errors.values()))
    share, rows = measured(above(error, line), pixels, jpeg=50)
    assert set(rows.amount) == set(errors)
    assert (rows.changed == (rows.amount.map(errors) > line)).all()
    assert share == pytest.approx(1 / 2, abs=0.04)


def test_a_file_is_compressed_at_its_own_size_and_then_resized(tmp_path, random):
    pixels = random.integers(256, size=(40, 48, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    seen = []

    def model(batch):
        seen.extend(batch)
        return batch.mean(axis=(1, 2))

    results = tfinv.evaluate(
        model, data=tmp_path, image_size=(10, 12), jpeg=20, skip="all", verbose=False
    )
    (quality,) = results.images.amount
    expected = through_jpeg(pixels, quality).resize((12, 10), Image.BILINEAR)
    assert np.abs(255 * seen[-1] - np.asarray(expected)).max() <= 1


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["brightness", "contrast", "blur", "noise", "jpeg"])
def test_an_unmoved_image_stays_and_any_other_changes(name, channels, random):
    images = random.random((40, 9, 7, channels), "f")
    end = {"jpeg": 30, "blur": 20}.get(name, 0.5)
    amounts = sample_together({TRANSFORMS[name]: end}, 40, random, share_unmoved=0.5)
    changed = Warping(Preprocessing((9, 7), channels)).transformed(images, np.arange(40), amounts)
    sizes = np.abs(TRANSFORMS[name].as_numbers(amounts[name]) - TRANSFORMS[name].identity)
    is_unmoved = sizes <= (0.2 if name == "blur" else 0)  # so narrow a Gaussian has one tap
    assert 0 < is_unmoved.sum() < 40
    assert (np.isclose(changed, images, atol=1e-6).all(axis=(1, 2, 3)) == is_unmoved).all()
    assert 0 <= changed.min() <= changed.max() <= 1


def test_pixels_change_before_the_padding(random):
    warping = Warping(Preprocessing((4, 4), 1, pad=2))
    amounts = {"noise": np.array([[0.3, 5.0]])}
    (canvas,) = warping.transformed(random.random((1, 8, 8, 1), "f"), np.arange(1), amounts)
    assert np.count_nonzero(canvas) == np.count_nonzero(canvas[2:6, 2:6]) > 0


def test_training_takes_them_and_records_them(tmp_path):
    shared = {"options": TINY["mlp"], "limit": 100, "epochs": 1, "verbose": False}
    changes = {"brightness": 0.3, "contrast": 0.2, "blur": 1, "noise": 0.1, "jpeg": 40}
    plain = tfinv.train("mlp", "digits", out=tmp_path / "plain", **shared)
    run = tfinv.train("mlp", "digits", out=tmp_path / "run", **shared, **changes)
    assert run.settings.recipe.model_dump(include=set(changes)) == changes
    assert not np.allclose(*(tfinv.load(r).model.get_weights()[0] for r in (plain, run)))


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [("--noise", 10, "from 0 to 1"), ("--jpeg", 101, "0 to 100"), ("--brightness", 30, "0 to 1")],
)
def test_a_range_in_another_unit_is_refused(flag, value, words):
    assert words in command("audit", "m.keras", flag, value, exit_code=2).stderr

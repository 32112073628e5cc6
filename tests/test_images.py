"""Which images and which classes: images.csv, the weakest classes, versions, and the lists."""

import csv
import json

import keras
import numpy as np
import pandas
import pytest
from PIL import Image
from selenium.webdriver.support.select import Select
from support import command, select

import tfinv
from tfinv.report.opening import Opening
from tfinv.results.weak_classes import _chance_of_as_many

pytestmark = pytest.mark.usefixtures("blank_figures")

CLASSES = ("=red", "blue <i>", "green")
CHANNELS = (0, 2, 1)
MISLABELLED = "green/0.png"
ONLY = {"subpixel": False, "translate": 0, "rotate": 0, "scale": (1, 1), "verbose": False}


def by_colour(batch):
    """The strongest channel. Light from the left makes blue green."""
    levels = batch.mean(axis=(1, 2))[:, CHANNELS]
    is_lit_left = batch[:, :, :4].sum(axis=(1, 2, 3)) > batch[:, :, 4:].sum(axis=(1, 2, 3))
    levels[:, 2] += levels[:, 1] * is_lit_left
    return 20 * levels


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Forty of each class. Every second one is lit from the right, and the others evenly."""
    folder = tmp_path_factory.mktemp("photos")
    for name, channel in zip(CLASSES, CHANNELS, strict=True):
        (folder / name).mkdir()
        for number in range(40):
            pixels = np.full((8, 8, 3), 10 + number, np.uint8)
            pixels[..., 0 if f"{name}/{number}.png" == MISLABELLED else channel] += 150
            pixels[:, 4:] += np.uint8(20 * (number % 2))
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def audit(photos, models=None, **options):
    feeding = {"image_size": (8, 8), "input_range": (0, 1), "flip": True, "contrast": 0.1}
    return tfinv.audit(models or {"m": by_colour}, data=photos, **ONLY | feeding | options)


@pytest.fixture(scope="module")
def results(photos):
    return audit(photos)


def test_images_csv_has_each_image_under_each_transform(results, tmp_path):
    results.save(tmp_path)
    with (tmp_path / "images.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    transforms = {row["transform"] for row in results.rows} - {"none"}
    assert (
        len({(row["image"], row["transform"]) for row in rows})
        == len(rows)
        == 120 * len(transforms)
    )
    changed = select(rows, transform="flip", changed="True")
    assert {row["image"] for row in changed} == {f"blue <i>/{n}.png" for n in range(1, 40, 2)}
    assert {(r["label"], r["prediction"], r["prediction_after"], r["change"]) for r in changed} == {
        ("blue <i>", "blue <i>", "green", "mirrored left to right")
    }
    assert {row["label"] for row in rows} == {"'=red", "blue <i>", "green"}
    assert {row["image"] for row in select(rows, label_in_doubt="True")} == {MISLABELLED}
    pandas.testing.assert_frame_equal(tfinv.Results.load(tmp_path).images, results.images)


def test_its_rows_give_the_figures(results):
    frame = results.images
    for transform, rows in frame[frame.label == frame.prediction].groupby("transform"):
        (row,) = select(results.rows, transform=transform, metric="ptop1")
        assert (row["value"], row["n"]) == (pytest.approx(rows.changed.mean()), len(rows))


def test_an_image_of_an_array_is_named_by_its_index(random):
    labels = random.integers(3, size=300)
    images = np.float32(np.eye(3)[np.array(CHANNELS)[labels]][:, None, None] / 2)
    images = images + random.random((300, 8, 8, 3), "f") / 4
    frame = tfinv.evaluate(
        by_colour, images, labels, flip=True, limit=50, input_range=(0, 1), verbose=False
    ).images
    scores = np.exp(by_colour(images[frame.image]))
    assert frame.image.max() > 50
    assert np.allclose(frame.confidence, scores.max(axis=1) / scores.sum(axis=1), atol=1e-3)
    assert (frame.label.astype(int) == labels[frame.image]).all()


def test_a_users_own_images_csv_is_never_replaced(results, tmp_path):
    results.save(tmp_path)
    stored = json.loads((tmp_path / "results.json").read_text("utf-8"))
    del stored["about"]["lists_images"]  # as in the results of an earlier release
    (tmp_path / "results.json").write_text(json.dumps(stored))
    (tmp_path / "images.csv").write_text("mine")
    with pytest.raises(tfinv.InputError, match=r"images\.csv"):
        results.save(tmp_path)
    assert (tmp_path / "images.csv").read_text() == "mine"


def test_the_verdict_names_the_weak_class_with_its_counts(results):
    verdict = Opening.of(results).verdict
    assert "Its weakest class is blue <i> (20 of 40)" in verdict
    assert "The other classes have 0 of 79" in verdict
    assert "among 3 classes" in verdict


def _class_in_the_corner(chance_of_a_change):
    """Pixel (0, 0) holds the class, and pixel (1, 0) decides whether dimming changes it."""

    def model(batch):
        corner, lot, light = batch[:, 0, 0, 0], batch[:, 1, 0, 0], batch[:, 2, 0, 0]
        classes = np.rint(corner * 50).astype(int) % 50
        return 5.0 * np.eye(50)[(classes + (light < 0.5) * (lot < chance_of_a_change)) % 50]

    return model


def _weak_classes(lots, **options):
    labels = np.arange(len(lots)) % 50
    images = np.ones((len(lots), 3, 3, 1), "f")
    images[:, 0, 0, 0], images[:, 1, 0, 0] = labels / 50, lots
    images[:, 2, 2, 0] = np.linspace(0, 1, len(lots))
    dim = {"dim": lambda batch, rng: batch * np.array([1, 1, 0])[:, None, None]}
    given = {"transforms": dim, "skip": "all", "input_range": (0, 1), "verbose": False}
    results = tfinv.evaluate(_class_in_the_corner(0.2), images, labels, **given, **options)
    return results.record.weak_classes


def test_of_many_equal_classes_hardly_any_is_called_weak(random):
    assert sum(bool(_weak_classes(random.random(500))) for _ in range(20)) <= 2


def test_the_images_of_one_group_are_no_evidence_against_a_class(random):
    groups = np.arange(1000) % 100  # two to a class
    lots = random.random(100)[groups]
    assert _weak_classes(lots)
    assert not _weak_classes(lots, group_by=groups)


@pytest.mark.parametrize(
    "counts", [(3, 10, 12, 50), (0, 5, 4, 20), (20, 40, 20, 119), (5, 5, 9, 9)]
)
def test_the_test_is_fishers(counts):
    from scipy.stats import hypergeom

    own, size, changed, total = counts
    assert _chance_of_as_many(*counts) == pytest.approx(hypergeom.sf(own - 1, total, changed, size))


def is_darkest(batch):
    return batch.min(axis=(1, 2, 3)) < 12.5 / 255


def converted(batch):
    return np.where(is_darkest(batch)[:, None], np.roll(by_colour(batch), 1, 1), by_colour(batch))


def test_two_versions_and_a_baseline_name_the_images_on_which_they_disagree(photos, results):
    expected = {f"{name}/{number}.png" for name in CLASSES for number in range(3)}
    both = audit(photos, {"m": by_colour, "lite": converted})
    later = audit(photos, {"lite": converted}, baseline=results)
    for each, against in ((both, "m"), (later, "m (baseline)")):
        (found,) = each.about["disagreements"]
        assert (found["model"], found["against"], found["images"]) == ("lite", against, 120)
        assert {image["image"] for image in found["differing"]} == expected
        assert set(each.images.query("disagrees_with == @against").image) == expected
        assert f"lite and {against} disagree on 9 of 120" in Opening.of(each).remarks[0]
    assert "agree on all 120" in Opening.of(audit(photos, baseline=results)).remarks[0]


def test_a_baseline_whose_models_differ_only_by_number_is_paired_by_order(photos):
    before = audit(photos, {"work/mine": by_colour, "work/mine (2)": converted})
    later = audit(photos, {"mine.keras": by_colour, "mine.tflite": converted}, baseline=before)
    pairs = {(e["model"], e["against"]): len(e["differing"]) for e in later.about["disagreements"]}
    assert pairs["mine.keras", "work/mine (baseline)"] == 0
    assert pairs["mine.tflite", "work/mine (2) (baseline)"] == 0


def test_versions_that_number_their_classes_differently_agree(photos):
    named = {"image_size": (8, 8), "input_range": (0, 1)}
    models = {
        "a": tfinv.load(by_colour, class_names=CLASSES, **named),
        "b": tfinv.load(lambda x: by_colour(x)[:, ::-1], class_names=CLASSES[::-1], **named),
    }
    (found,) = tfinv.audit(models, data=photos, verbose=False).record.disagreements
    assert (found.images, found.differing) == (120, [])


def test_an_audit_of_an_export_sends_it_the_files_too(photos, tmp_path, monkeypatch):
    layers = [keras.Input((4, 4, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
    model = keras.Sequential(layers)
    model.set_weights([20 * np.eye(3)[:, CHANNELS], np.zeros(3)])
    export = tfinv.export(model, tmp_path / "export", class_names=CLASSES)
    said = " ".join(command("audit", export.parent, "--data", photos).stdout.split())
    assert "Sent 64 of the files themselves" in said
    assert "gives the audit's prediction for each" in said

    def always_red(model, files):
        return np.zeros(len(files), np.int64)

    monkeypatch.setattr("tfinv.evaluation.versions.served_predictions", always_red)
    (found,) = tfinv.audit(export, data=photos, verbose=False).record.disagreements
    assert {(image.prediction, image.other_prediction) for image in found.differing} == {
        ("blue <i>", "=red"),
        ("green", "=red"),
    }


def test_the_page_sorts_and_filters_the_images_that_changed(photos, browser, tmp_path):
    green = {"green light": lambda images, rng: images * [0.05, 1.5, 1]}
    browser.get(audit(photos, transforms=green, jpeg=0).save(tmp_path).as_uri())

    def shown(**choices):
        for name, text in choices.items():
            Select(browser.find_element("name", name)).select_by_visible_text(text)
        script = """return [...document.querySelectorAll(".listing li")]
            .filter(e => e.checkVisibility() && e.querySelector("img").naturalWidth)
            .map(e => e.querySelector("small").textContent)"""
        return browser.execute_script(script)

    blue = [f"blue <i>/{number}.png" for number in range(1, 40, 2)]
    assert shown(order="Name", change="Mirror") == blue
    assert shown(**{"class": "=red"}) == []
    assert shown(change="green light") == [f"=red/{number}.png" for number in range(40)]
    assert browser.find_element("tag name", "output").text.startswith("40 of ")
    text = browser.find_element("tag name", "main").text
    assert "Labels to check" not in text  # green light changes that image's prediction


def test_the_page_lists_the_label_in_doubt_and_no_pictures_holds(photos, results, tmp_path):
    page = results.save(tmp_path / "with").read_text("utf-8")
    assert MISLABELLED in page.partition("Labels to check</h2>")[2].partition("<h2")[0]
    assert "data:image/jpeg" in page
    bare = audit(photos, pictures=False)
    page = bare.save(tmp_path / "without").read_text("utf-8")
    assert "blue &lt;i&gt;/1.png" in page
    assert not any(f'src="data:image/{kind}' in page for kind in ("jpeg", "png", "webp"))
    assert not any(name.startswith("thumbnails") for name in bare.arrays)


def test_the_page_of_a_default_audit_stays_under_five_megabytes(tmp_path, random):
    images = random.integers(256, size=(500, 160, 160, 3), dtype=np.uint8)  # the least compressible
    results = tfinv.audit(
        lambda x: 9 * x[:, 80, 70:90, 0], images, input_range=(0, 1), verbose=False
    )
    page = results.save(tmp_path)
    assert page.read_text("utf-8").count("data:image/jpeg") == 500
    assert page.stat().st_size < 4e6  # the plots, which are blank here, take 0.5


def test_the_gallery_leads_with_the_smallest_move(random):
    images = random.random((200, 20, 20, 1), "f")
    results = tfinv.audit(
        {"m": lambda x: 9 * x[:, 3, 3:9, 0]}, images, brightness=0.9, rotate=0, verbose=False
    )
    changes = [change for _, change, *_ in results.arrays["gallery_text/m"]]
    frame = results.images.query("changed")
    pixels = frame.amount.where(frame["transform"].isin(["subpixel", "translate"]))
    corner = np.hypot(10, 10)
    pixels = pixels.fillna(
        (frame.amount - 1).abs().where(frame["transform"].str.endswith("scale")) * corner
    )
    assert changes[0] == frame.change[pixels.idxmin()]
    assert all(change.endswith("brighter") for change in changes[1::2])

"""What the page, the terminal, the files for CI and the advice say of the other tasks."""

import html
import re
import shlex
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scenes import EXACT, detect, row_of, scenes, segment

import tfinv
from tfinv.evaluation import driver
from tfinv.report.pictures.gallery import galleries
from tfinv.report.stride import stride_of
from tfinv.report.terminal import print_report
from tfinv.results.wording import share

pytestmark = pytest.mark.usefixtures("blank_figures")

SHIFTS = {"translate": 6, "edge": "zeros", "verbose": False}
ONLY_SHIFTS = SHIFTS | {"subpixel": False, "rotate": 0, "scale": (1, 1), "flip": False}
ONLY_SHIFTS |= {"turns": False, "brightness": 0, "jpeg": 0}
OF_CLASSIFIERS = re.compile(r"predict|PTop1|gets? [\d.% ]*right|true class|class counting alike")


def strided(images):
    return segment(images)[:, ::4, ::4].repeat(4, axis=1).repeat(4, axis=2)


def wavering(images):
    return detect(images, score=lambda box: 0.9 if box[0] % 3 else 0.4)


def tagger(images):
    halves = images[:, :24, :, 0], images[:, :24, :, 1], images[:, :, :10, 0]
    return np.stack([0.1 + 0.8 * (each.sum(axis=(1, 2)) > 20) for each in halves], axis=1)


def as_tags(function):
    return tfinv.load(function, task="tags")


def embedder(images):
    vectors = images.mean(axis=2).reshape(len(images), -1) + 1e-6
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def blind(images):
    return [{"boxes": [], "scores": [], "labels": []} for _ in images]


def words_of(page):
    body = re.sub(r"<(style|script)>.*?</\1>", "", page.read_text("utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def all_words(results, folder, capsys):
    """Returns those of the page, the terminal, and any files for CI."""
    print_report(results)
    texts = [words_of(results.save(folder)), capsys.readouterr().out]
    texts += [each.read_text("utf-8") for each in folder.glob("[sj]*.*ml")]
    texts += [each.read_text("utf-8") for each in folder.glob("summary.md")]
    return [" ".join(text.split()) for text in texts]


def with_targets(monkeypatch, targets_of):
    match = driver.match

    def matched(*arguments, **options):
        found = match(*arguments, **options)
        pairs = zip(found.models, found.images, strict=True)
        targets = [targets_of(m.task, m.preprocessing(images[:])) for m, images in pairs]
        return replace(found, targets=targets)

    monkeypatch.setattr(driver, "match", matched)


@pytest.mark.parametrize(
    ("model", "title", "sections"),
    [
        (as_tags(tagger), "Changed tags", ["Which tags waver", "From 10% on"]),
        (embedder, "Missed originals", ["with unrelated images", "From 2% on", "Found instead"]),
        (strided, "Changed pixels", ["Overlap by class", "Where the masks", "Change by shift"]),
        (wavering, "Changed boxes", ["By size of object", "fragile from 10%", "Jitter"]),
    ],
)
def test_each_task_has_its_own_words_and_pictures(model, title, sections, tmp_path, capsys):
    results = tfinv.audit(model, scenes(30), scale=(1, 1), verbose=False)
    page, terminal, junit, summary = all_words(results, tmp_path / "all", capsys)
    assert not OF_CLASSIFIERS.findall(page + terminal + junit + summary)
    assert all(title in text for text in (page, junit, summary))
    assert [each for each in [*sections, "The images that changed"] if each not in page] == []
    assert page.index("Original Transformed" if model is embedder else "Transformed") < page.index(
        "Contents"
    )
    assert "data:image/jpeg" in (tmp_path / "all/report.html").read_text("utf-8")

    bare = results.without_pictures()
    assert set(re.findall(r'src="data:image/(\w+)', bare.save(tmp_path / "bare").read_text())) == {
        "svg"
    }
    assert not [name for name, each in bare.arrays.items() if each.ndim > 2 or "thumb" in name]


def test_the_floor_and_the_line_stand_beside_the_figure_everywhere(tmp_path, capsys):
    turned = {"rotate": 30, "interpolation": "bilinear"}
    results = tfinv.audit(segment, scenes(12), **ONLY_SHIFTS | turned)
    row = row_of(results, "changed", "rotate")
    page, terminal, *for_ci = all_words(results, tmp_path, capsys)
    exact = f"floor {row.floor:.2%}, fragile from {row.floor + row.line:.2%}"
    assert row.floor > 0
    assert all(exact in text for text in (terminal, *for_ci))
    assert exact.replace(",", "") in page
    assert "dashed: the floor; dotted: fragile from here" in page


def test_a_share_of_tiny_objects_is_not_rounded_to_nothing():
    results = tfinv.evaluate(strided, scenes(8), **SHIFTS)
    small = {"value": 0.00031, "ci_low": 0.0002, "ci_high": 0.0004, "line": 0.0001}
    row = row_of(results, "changed", "translate").changed(**small)
    assert share(row) == "0.031% (0.020 to 0.040%)"


def test_the_sweep_shows_the_stride_in_few_passes(tmp_path):
    images = scenes(8, side=72)
    results = tfinv.audit(strided, images, **ONLY_SHIFTS)
    sweep = results.arrays["shift_sweep/strided"]
    assert sweep.shape == (4, 33)
    assert not sweep[:, 3::4].any()
    assert "show a stride of 4 px" in words_of(results.save(tmp_path / "strided"))
    exact = words_of(tfinv.audit(segment, images, **ONLY_SHIFTS).save(tmp_path / "exact"))
    assert "no clear stride" in exact
    assert "tiles" not in exact
    passes = [
        tfinv.evaluate(strided, images, skip=skip, **SHIFTS).record.passes for skip in ((), "map")
    ]
    assert 100 < passes[0] - passes[1] <= 132


def test_the_sweep_is_left_out_when_the_minutes_are_up():
    def slow(images):
        time.sleep(0.001 * len(images))
        return strided(images)

    results = tfinv.audit(slow, scenes(8), minutes=0.001, **ONLY_SHIFTS)
    assert "shift_sweep/slow" not in results.arrays
    assert "There was no time for the sweep of shifts." in results.record.notes


@pytest.mark.parametrize("stride", [2, 3, 4, 8, 16, 32])
def test_a_stride_is_found_above_borders_and_finer_dips(stride, random):
    shifts = np.arange(1, 34)
    aliasing = np.abs(np.sin(np.pi * shifts / stride)) * np.where(shifts % 2, 1, 0.8)
    sweep = (0.03 * aliasing**0.5 + 0.002 + 1e-4 * shifts) * random.uniform(0.95, 1.05, (4, 33))
    assert stride_of(sweep).pixels == stride


def test_no_stride_is_found_in_noise_or_a_slope(random):
    slope = np.linspace(0.01, 0.05, 33)
    for curve in (slope, slope[::-1], np.full(33, 0.02), np.zeros(33)):
        assert not any(stride_of(curve * random.uniform(0.5, 1.5, (4, 33))) for _ in range(100))


def test_the_map_shows_a_seam_where_it_is():
    def with_a_seam(images):
        return segment(images * (np.arange(48) != 10)[:, None])

    results = tfinv.evaluate(with_a_seam, scenes(), **SHIFTS)
    (shares,) = results.arrays["change_maps/with_a_seam"]
    by_column = np.nan_to_num(shares).sum(axis=0)
    assert results.arrays["change_transforms/with_a_seam"].tolist() == ["translate"]
    assert by_column.argmax() == 10
    assert not by_column[17:].any()


def test_the_pictures_show_what_was_counted():
    masks = tfinv.evaluate(strided, scenes(8), **SHIFTS).arrays
    images = masks["gallery_images/strided"] / 255
    before, after, back = np.moveaxis(masks["gallery_masks/strided"], 1, 0)
    assert (after == strided(images[:, 1]).argmax(axis=3)).all()
    shares = ((before != back) & (back >= 0)).sum(axis=(1, 2)) / (back >= 0).sum(axis=(1, 2))
    assert shares == pytest.approx(masks["gallery_figures/strided"][:, 0])

    boxes = tfinv.evaluate(wavering, scenes(20), **SHIFTS).arrays
    rows = boxes["gallery_boxes/wavering"]
    counts = ((rows[..., 4] > 0) & (rows[..., 6] >= 0)).sum(axis=(1, 2))
    shares = (rows[..., 6] == 1).sum(axis=(1, 2)) / counts
    assert shares == pytest.approx(boxes["gallery_figures/wavering"][:, 0])

    found = tfinv.evaluate(embedder, scenes(), **SHIFTS).arrays
    cosines = embedder(found["gallery_images/embedder"][:, 1] / 255) @ embedder(scenes()).T
    assert (found["gallery_neighbours/embedder"] == 255 * scenes()[cosines.argmax(axis=1)]).all()


@pytest.mark.parametrize(
    ("model", "outcome"),
    [
        (segment, "No pixel that stays in the frame changes class."),
        (detect, "No box vanishes or appears."),
        (embedder, "It finds its own original."),
        (as_tags(lambda images: tagger(images)[:, :2]), "Nothing is lost or gained."),
    ],
)
def test_a_stable_model_shows_an_example_too(model, outcome):
    results = tfinv.evaluate({"m": model}, scenes(), flip=True, verbose=False)
    (example,) = galleries(results)["m"]
    assert example.outcome.startswith(outcome)
    assert "needs no repair" in results.record.advice["m"].words
    assert not results.record.advice["m"].command


def test_class_names_stay_text(tmp_path):
    results = tfinv.evaluate(wavering, scenes(20), class_names=["<b>赤", "green"], **SHIFTS)
    page = results.save(tmp_path).read_text("utf-8")
    assert ">&lt;b&gt;赤 (90%)</span>" in page
    assert "<b>赤" not in page


def test_a_detector_that_finds_nothing_gets_its_doubt_and_remedy(tmp_path, capsys):
    with pytest.warns(tfinv.TfinvWarning, match="finds no box"):
        results = tfinv.audit(blind, scenes(20), **ONLY_SHIFTS)
    assert not results.figures
    for text in all_words(results, tmp_path, capsys):
        assert "no verdict" in text
        assert "Check that this is its kind of data" in text


def test_the_tasks_of_one_audit_are_kept_apart(tmp_path, capsys):
    def classes(images):
        return 4 * tagger(images) * [1, 1.1, 1.2]

    models = [as_tags(tagger), embedder, strided, classes]
    results = tfinv.audit(models, scenes(), **ONLY_SHIFTS)
    assert not [row for row in results.figures if row.against]
    page, terminal, junit, summary = all_words(results, tmp_path, capsys)
    titles = ["Changed tags", "Missed originals", "Changed pixels", "PTop1"]
    for title, name in zip(titles, ["tagger", "embedder", "strided", "classes"], strict=True):
        table = f"| Model | {title} | |---|---|--:| | Shift to 6 px (bilinear) | {name} |"
        assert table in summary
        assert f"{title} (Shift to 6 px" in junit
    for text in (page, terminal):
        assert "For tags: each change shows how often the set of tags changes" in text
        assert "For classes: each change shows how often the prediction changes" in text


def test_models_are_compared_and_held_to_their_labels(monkeypatch, tmp_path, capsys):
    with_targets(monkeypatch, lambda task, x: task.read(detect(x), len(x), "truth"))
    results = tfinv.evaluate([detect, wavering], scenes(), mixed=True, **SHIFTS)
    page, terminal = all_words(results, tmp_path, capsys)
    recall = row_of(results, "recall", "none", model="wavering")
    assert f"Recall 100.0% {recall.value:.1%}" in page
    assert "by the share of boxes that vanish or appear, detect at 0.0%" in page
    assert "Accuracy against invariance" in page
    assert "Recall is the share of the true boxes" in terminal
    assert not OF_CLASSIFIERS.findall(page + terminal)


def test_labels_alone_give_a_sentence(monkeypatch, tmp_path, capsys):
    with_targets(monkeypatch, lambda task, x: segment(x).argmax(axis=3).astype(np.int16))
    results = tfinv.audit(segment, scenes(8), **ONLY_SHIFTS | {"translate": 0})
    page, terminal, _, summary = all_words(results, tmp_path, capsys)
    sentence = "On 8 untransformed images, the overlap with the labels of segment is 100.0%."
    assert all(sentence in text for text in (page, terminal, summary))


@pytest.fixture
def files(tmp_path):
    """They are wider than high, so a crop moves what a stretch leaves in place."""
    (folder := tmp_path / "photos").mkdir()
    for number, image in enumerate(scenes()):
        picture = Image.fromarray((255 * image).astype(np.uint8))
        picture.resize((192, 96), Image.Resampling.BILINEAR).save(folder / f"{number}.png")
    return folder


def test_no_resizer_moves_a_box(files, tmp_path, capsys):
    options = {"resizers": True, "mixed": True, "image_size": (48, 48), "verbose": False}
    results = tfinv.evaluate(detect, data=files, flip=True, **options)
    assert row_of(results, "changed", "resizer", resizer=None).value < 0.05
    assert row_of(results, "changed", "mixed").value < 0.05
    page, _ = all_words(results, tmp_path / "out", capsys)
    assert "resized by Keras" in page
    assert not re.findall("cropped|other fit", page)


def test_a_neighbour_is_stored_without_its_absolute_path(files, tmp_path):
    (listed := tmp_path / "list.csv").write_text(
        "\n".join(["file", *map(str, sorted(files.iterdir()))])
    )
    results = tfinv.evaluate(embedder, data=listed, image_size=(48, 48), **SHIFTS)
    assert results.images["changed"].any()
    stored = tfinv.Results.load(results.save(tmp_path / "out").parent)
    assert not [name for name, each in stored.arrays.items() if str(files) in str(each.tolist())]


def test_a_fragile_model_is_sent_to_fix_with_its_task_and_threshold(files, tmp_path):
    import keras

    layers = [keras.layers.Conv2D(1, 1, strides=4), keras.layers.UpSampling2D(4)]
    model = keras.Sequential([keras.Input((48, 48, 3)), *layers])
    model.set_weights([np.full((1, 1, 3, 1), 8), np.array([-4])])
    model.save(path := tmp_path / "net.keras")
    options = {"task": "masks", "threshold": 0.4, "limit": 12, "input_range": (0, 1)}
    advice = tfinv.audit(path, data=files, **options, **ONLY_SHIFTS).record.advice["net"]
    command = " ".join(shlex.split(advice.command))
    assert command.startswith(f"tfinv fix {path} --data {files}")
    assert all(flag in command for flag in ("--task masks", "--threshold 0.4", "--limit 12"))


def test_a_fragile_detector_is_only_measured():
    advice = tfinv.evaluate(wavering, scenes(), **EXACT).record.advice["wavering"]
    assert advice.words.startswith("tfinv only measures boxes")
    assert not advice.command


def test_masks_that_no_remedy_fits_are_not_sent_to_fix():
    results = tfinv.evaluate(segment, scenes(8), brightness=0.9, verbose=False)
    advice = results.record.advice["segment"]
    assert advice.words.startswith("No remedy applies to it as it is.")
    assert not advice.command


@pytest.mark.parametrize("needs_sharpness", [True, False])
def test_a_floor_that_could_hide_a_fault_is_named(needs_sharpness, capsys):
    def model(images):
        return images[..., :1] > (0.999 if needs_sharpness else 0.5)

    turned = {"rotate": 30, "interpolation": "bilinear"}
    results = tfinv.audit(model, scenes(12, side=96), **ONLY_SHIFTS | turned)
    print_report(results)
    assert results.about["verdict"] == {"model": "stable"}
    assert ("--blur 0.5" in " ".join(capsys.readouterr().out.split())) == needs_sharpness


def test_the_forecast_counts_the_passes_for_the_floor(capsys):
    """Each image goes through as it is, and twice for each of two angles."""
    tfinv.audit(
        segment, scenes(60), **ONLY_SHIFTS | {"translate": 0, "rotate": 30, "verbose": True}
    )
    assert "in up to about 300 forward passes" in " ".join(capsys.readouterr().err.split())

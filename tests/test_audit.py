"""`tfinv audit`, on hand-built models whose true figures are known."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from hand_built import dots, watcher
from PIL import Image
from support import command, select

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.evaluation.scoring.evaluator import Evaluator

pytestmark = pytest.mark.usefixtures("blank_figures")

LABELS = np.arange(200) % 2
# Class 0 is a blot in the middle, and class 1 an empty image.
LEVELS = np.linspace(0.6, 1, 200, dtype="f")[:, None, None]
BLOTS = dots(slice(9, 12), slice(9, 12), count=200) * LEVELS * (1 - LABELS[:, None, None])
STEADY, FRAGILE = watcher(np.s_[:]), watcher(np.s_[10, 10])


def audit(models, images=BLOTS, labels=LABELS, **options):
    models = models if isinstance(models, dict) else {"m": models}
    return tfinv.audit(models, images, labels, **{"verbose": False, **options})


def by_brightness(batch):
    return (batch.mean(axis=(1, 2, 3))[:, None] - 0.5) * [1, -1]


def photos(count=40, shape=(20, 20, 3)):
    labels = np.arange(count) % 2
    noise = np.random.default_rng(0).random((count, *shape)) * 0.4
    return noise + 0.6 * (labels == 0)[:, None, None, None], labels


def ends(results):
    return {row["transform"]: row for row in select(results.rows, metric="ptop1")}


def test_photos_get_no_black_frame_and_every_choice_is_said(capsys):
    results = audit(by_brightness, *photos(), verbose=True)
    measured = ends(results)
    assert {name: row["range"] for name, row in measured.items()} == {
        **{"subpixel": 0.5, "translate": 2, "rotate": 30, "upscale": 1.25, "downscale": 0.8},
        **{"flip": 1, "turns": 3, "brightness": 0.3, "jpeg": 50},
    }
    moves = measured.keys() - {"brightness", "jpeg"}
    assert {(measured[name]["edge"], measured[name]["interpolation"]) for name in moves} == {
        ("reflect", "bilinear")
    }
    assert {row["value"] for row in measured.values()} == {0}
    said = capsys.readouterr().err
    for words in ("as photos do", "up to 30°", "reflect", "20x20x3 images in 0 to 1", "passes"):
        assert words in said


@pytest.mark.parametrize(("images", "edge"), [(BLOTS, "zeros"), (1 - BLOTS, "replicate")])
def test_an_object_on_a_plain_background_is_filled_with_that(images, edge):
    assert ends(audit(STEADY, images[:20], None))["rotate"]["edge"] == edge


def test_an_option_overrules_one_choice():
    measured = ends(audit(STEADY, rotate=10, scale=(1, 1), flip=False, edge="circular", shear=5))
    assert measured.keys() == {
        "subpixel",
        "translate",
        "rotate",
        "shear",
        "turns",
        "brightness",
        "jpeg",
    }
    assert (measured["rotate"]["range"], measured["rotate"]["edge"]) == (10, "circular")
    assert ends(audit(STEADY, edge="crop")).keys() == {"subpixel", "translate"}
    assert "turns" not in ends(audit(by_brightness, *photos(shape=(10, 20, 3))))


def test_flips_and_turns_judge_only_those_who_ask():
    left, images = watcher(np.s_[:, :10]), dots(slice(9, 12), slice(4, 7), count=200) * LEVELS
    images[::2] = images[::2, :, ::-1]
    results = audit(left, images, None)
    assert (ends(results)["flip"]["value"], ends(results)["flip"]["apart"]) == (1, True)
    assert not results.misses("ptop1<0.05")
    assert results.misses("flip.ptop1<0.05")
    assert audit(left, images, None, flip=True).misses("ptop1<0.05") == [
        "m misses ptop1<0.05: 1 (Mirror (bilinear))"
    ]


@pytest.mark.filterwarnings("ignore:.*near chance")
@pytest.mark.parametrize(
    "options", [{}, {"shear": 20, "mixed": True}, {"rotate": 0, "turns": False}]
)
def test_the_passes_are_counted_and_within_the_budget_however_large_the_data(options):
    seen = []

    def steady(batch):
        seen.append(len(batch))
        return np.tile([1, 0, 0], (len(batch), 1))

    labels = np.repeat([0, 1, 2], [19_000, 500, 500])
    images = np.broadcast_to(np.uint8(255) * np.eye(40, dtype="uint8"), (len(labels), 40, 40))
    results = audit(steady, images, labels, verbose=True, **options)
    assert 5000 < results.about["passes"] == sum(seen) <= 8000
    assert results.rows[0]["value"] == pytest.approx(1 / 3, abs=0.01)  # spread over the classes


def test_a_limit_buys_narrower_intervals():
    images, labels = np.tile(BLOTS, (4, 1, 1)), np.tile(LABELS, 4)
    few, many = (ends(audit(FRAGILE, images, labels, limit=n))["translate"] for n in (None, 800))
    assert (few["n"], many["n"]) == (500, 800)
    assert many["ci_high"] - many["ci_low"] < few["ci_high"] - few["ci_low"]


def test_a_models_figures_do_not_move_when_another_is_listed():
    def sloppy(batch):  # right on the blots, and on no empty image
        return np.where(batch.any(axis=(1, 2, 3))[:, None], FRAGILE(batch), [1, -1])

    alone = audit(FRAGILE)
    with pytest.warns(TfinvWarning, match="sloppy, 50.0%, is at or near chance"):
        together = audit({"m": FRAGILE, "sloppy": sloppy, "steady": STEADY})
    assert select(together.rows, model="m", against=None) == alone.rows
    (gap,) = select(
        together.rows, model="m", against="steady", transform="translate", metric="ptop1_difference"
    )
    assert (gap["value"], gap["differs"]) == (
        pytest.approx(ends(alone)["translate"]["value"]),
        True,
    )


def test_labels_can_be_ignored():
    results = audit(STEADY, BLOTS, LABELS + 5, ignore_labels=True)
    assert not select(results.rows, metric="accuracy")
    with pytest.raises(InputError, match="needs labels"):
        audit(STEADY, ignore_labels=True, require="accuracy>0.5")


@pytest.mark.parametrize(
    ("middle", "options"),
    [(128, "`input_range=(0, 255)`"), (0, "`input_range=(-1, 1)`"), (9999, "None of the usual")],
)
def test_near_chance_the_convention_that_fits_is_named(middle, options):
    def model(batch):
        return (batch.mean(axis=(1, 2, 3))[:, None] - middle) * [1, -1]

    with pytest.warns(TfinvWarning, match="near chance") as caught:
        audit(model, *photos(), rotate=0)
    assert options in str(caught[0].message)


def failed(results):
    return [check["name"] for check in results.about["checks"] if not check["passed"]]


def test_only_a_real_regression_fails_against_a_baseline(tmp_path):
    audit(STEADY, rotate=10, seed=3).save(tmp_path)
    same = audit({"renamed": STEADY}, baseline=tmp_path)
    assert (failed(same), ends(same)["rotate"]["range"]) == ([], 10)
    assert len(same.about["checks"]) == 1 + 2 * 5 + 1  # and the worst case of shifts
    assert "PTop1 (Shift to 2 px (bilinear))" in failed(audit(FRAGILE, baseline=tmp_path))
    assert failed(audit(STEADY, baseline=audit(FRAGILE))) == []  # it got better

    images = BLOTS.copy()
    images[[0, 2], 9:12, 9:12] = 0.2  # two faint blots, which one model misses: that may be chance

    def dull(batch):
        return STEADY(batch > 0.3)

    slightly_worse = audit(dull, images, baseline=audit(STEADY, images))
    assert slightly_worse.rows[0]["value"] == 0.99
    assert failed(slightly_worse) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": BLOTS[:, ::-1] * 0.5}, "not the images of the baseline"),
        ({"limit": 50}, "not the images of the baseline"),
        ({"rotate": 5}, r"it was `rotate=30`, not `rotate=5`"),
        ({"seed": 1}, "it was `seed=0`"),
        ({"models": {"a": STEADY, "b": STEADY}}, "There is no a in the baseline"),
    ],
)
def test_a_baseline_of_something_else_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        audit(**{"models": STEADY, **changes}, baseline=audit(STEADY))


def test_a_baselines_way_to_resize_is_not_dropped_in_silence():
    images, labels = photos(shape=(20, 30, 3))
    baseline = audit(by_brightness, images, labels, image_size=(10, 10), resize="crop")
    again = {"image_size": (10, 10), "baseline": baseline}
    with pytest.raises(InputError, match=r"it was `resize='crop'`.*or `resize='stretch'` if"):
        audit(by_brightness, images, labels, **again)
    for resize in ("crop", "stretch"):
        assert audit(by_brightness, images, labels, resize=resize, **again).about["checks"]


def test_a_way_to_resize_that_was_given_to_load_counts_too():
    images, labels = photos(shape=(20, 30, 3))
    cropping = tfinv.load(by_brightness, image_size=(10, 10), resize="crop")
    baseline = audit(cropping, images, labels)
    assert audit(cropping, images, labels, baseline=baseline).about["checks"]
    with pytest.raises(InputError, match="it was `resize='crop'`"):
        audit(by_brightness, images, labels, image_size=(10, 10), baseline=baseline)


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_a_way_to_resize_that_a_run_ignored_need_not_be_repeated(trained):
    baseline = tfinv.audit(trained("mlp"), limit=40, resize="crop", verbose=False)
    assert tfinv.audit(trained("mlp"), baseline=baseline, verbose=False).about["checks"]


def test_a_baseline_must_be_an_audit():
    with pytest.raises(InputError, match="no whole audit"):
        audit(STEADY, baseline=tfinv.evaluate(STEADY, BLOTS, LABELS, translate=1, verbose=False))


def test_the_files_for_ci_keep_names_as_text(tmp_path):
    name = "<b>a|b</b> \x1b[31m & *x*"
    audit({name: FRAGILE}, require=["accuracy>0.9", "translate.ptop1<0.05"]).save(tmp_path)
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert suite.find("*/failure/..").get("classname") == name.replace("\x1b", "\ufffd")
    summary = (tmp_path / "summary.md").read_text("utf-8")
    assert "1 of 2 checks failed" in summary
    assert r"| \<b\>a\|b\</b\>" in summary
    tfinv.evaluate(STEADY, BLOTS, LABELS, translate=0, verbose=False).save(tmp_path)
    assert not (tmp_path / "junit.xml").exists()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Photos in class folders, and two Keras files: one that reads them, and one that errs."""
    import keras

    monkeypatch.chdir(tmp_path)
    for index, (image, label) in enumerate(zip(*photos(80), strict=True)):
        (tmp_path / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image).astype("uint8")).save(f"photos/{label}/{index}.png")
    for name, side, middle in (("good", 20, 1.5), ("bad", 10, 2.39)):
        layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
        model = keras.Sequential([keras.Input((side, side, 3)), *layers])
        model.set_weights([np.tile([1, -1], (3, 1)), np.array([-middle, middle])])
        model.save(f"{name}.keras")
    return tmp_path


def test_the_command_gates_ci(folder):
    first = command("audit", "good.keras", "--data", "photos", "--out", "base", "--no-turns")
    assert "--edge reflect and --interpolation bilinear" in first.stderr
    assert first.stdout.index("Changes that are not judged") < first.stdout.index("Mirror")
    assert "can change the true class" in " ".join(first.stdout.split())
    assert "Quarter turns" not in first.stdout
    command("audit", "good.keras", "--data", "photos", "--baseline", "base", "--require", "mcs>0")
    worse = command(
        "audit",
        "bad.keras",
        "--data",
        "photos",
        "--baseline",
        "base",
        "--input-range",
        0,
        1,
        exit_code=1,
    )
    assert "bad regressed: Accuracy (Untransformed" in worse.stderr
    Image.new("RGB", (20, 20)).save("photos/1/1.png")
    command("audit", "good.keras", "--data", "photos", "--baseline", "base", exit_code=2)


@pytest.mark.parametrize("verb", ["audit", "evaluate"])
def test_ctrl_c_saves_what_is_finished_and_replaces_no_whole_results(verb, folder, monkeypatch):
    line = [verb, "good.keras", "--data", "photos", "--translate", 1, "--rotate", 2, "--out"]
    command(*line, "whole")
    values, rounds = Evaluator.values, {}

    def interrupted(evaluator, trial, *rest, **more):
        if "rotate" in trial.amounts and rounds.setdefault("first", evaluator) is not evaluator:
            rounds.clear()
            raise KeyboardInterrupt
        return values(evaluator, trial, *rest, **more)

    monkeypatch.setattr(Evaluator, "values", interrupted)
    assert "partial" in command(*line, "new", exit_code=130).stdout
    saved = json.loads((folder / "new" / "results.json").read_text())
    assert saved["about"]["partial"]
    whole = tfinv.Results.load("whole").rows
    assert {row["transform"] for row in saved["results"]} == {row["transform"] for row in whole}
    assert saved["results"][0]["n"] < whole[0]["n"]
    assert "interrupted" in (folder / "new" / "report.html").read_text("utf-8")
    command(*line, "whole", exit_code=130)
    assert "partial" not in tfinv.Results.load("whole").about
    assert tfinv.Results.load("whole/partial").about["partial"]
    timed = tfinv.Results.load("whole")
    timed.record.out_of_time = True
    timed.save("timed")
    command(*line, "timed", exit_code=130)
    assert "partial" not in tfinv.Results.load("timed").about

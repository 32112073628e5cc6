"""A report's first screen: its verdict, its findings and the command to run next."""

import shlex

import keras
import numpy as np
import pytest
from hand_built import dots, watcher
from PIL import Image
from typer.testing import CliRunner

import tfinv
from tfinv.cli import app
from tfinv.layers import Recenter
from tfinv.report import findings as report_findings
from tfinv.report.opening import Opening
from tfinv.results.row import Row
from tfinv.statistics import wilson_interval

pytestmark = pytest.mark.usefixtures("blank_figures")


def changes(count, n=200, **columns):
    low, high = wilson_interval(np.arange(n) < count)
    plain = {"model": "m", "transform": "translate", "range": 8, "metric": "ptop1"}
    return Row(**plain | columns, value=count / n, ci_low=low, ci_high=high, n=n)


def accuracy(right=200, n=400, **columns):
    return changes(right, n, transform="none", range=0, metric="accuracy", **columns)


def differs(model, against):
    return changes(0, model=model, against=against, metric="ptop1_difference", differs=True)


def layer(name, kind, stride, similarity):
    row = changes(0, transform="inspect", metric="signal_similarity", layer=name, kind=kind)
    return row.changed(stride=stride, value=similarity)


def findings(rows):
    return report_findings.findings(tfinv.Results(list(rows)))


def verdict(*rows):
    return Opening.of(tfinv.Results(list(rows))).verdict


def test_the_verdict_says_how_fragile_to_what_and_of_which_images():
    assert verdict(accuracy(), changes(6), changes(60, transform="rotate", range=30)) == (
        "m is fragile: it changes its prediction on 30.0% (24.1 to 36.7%) of the 200 images that "
        "it gets right when they are rotated by up to 30°, more than under any other change."
    )
    assert "of all 200 images when" in verdict(changes(60))  # there are no labels


def test_one_change_is_called_the_worst_only_if_the_data_show_it():
    assert "more than" not in verdict(changes(10, 100), changes(6, 100, transform="rotate"))


def test_the_weakest_point_is_that_of_the_whole_curve():
    said = verdict(changes(36, 1000, range=1), changes(0, 1000))
    assert said.startswith("m is stable: at the weakest point, it changes its prediction on 3.6%")
    assert said.endswith("shifted by up to 1 px.")
    assert "probably stable" in verdict(changes(1, 50))


def test_a_handful_of_images_gives_no_verdict_and_no_finding():
    rows = [accuracy(), changes(1, 1, range=1), changes(0, 1, range=1, model="other")]
    assert verdict(*rows).startswith("m gets no verdict. There are too few images")
    assert findings([*rows, differs("m", "other")]) == []


def test_a_tie_is_a_tie_and_a_real_lead_is_named():
    rows = [changes(10, model="a"), changes(10, model="b"), changes(80, model="c")]
    (finding,) = findings([*rows, differs("a", "c"), differs("b", "c")])
    assert "a at 5.0% (2.7 to 9.0%) and b at 5.0% (2.7 to 9.0%) tie for the fewest" in finding
    assert "a's lead over c at 40.0% (33.5 to 46.9%) is real" in finding
    assert "tie: any gap may be chance" in findings(rows[:2])[0]


def test_many_models_give_at_most_five_findings_and_each_has_an_interval():
    rows = []
    for number, name in enumerate("abcdefg"):
        own = [
            accuracy(390),
            changes(10 + number, range=1),
            changes(20 * number, metric="worst_accuracy", untransformed=0.96),
        ]
        own += [changes(20 * number, transform=kind) for kind in ("translate", "rotate", "shear")]
        own += [layer("pool", "MaxPooling2D", 2, 0.8), differs("a", name)]
        rows += [row.changed(model=name) for row in own]
    found = findings(rows)
    assert len(found) == 5
    assert all(" to " in finding and "(" in finding for finding in found)
    assert "Of 200 images, a gets 96.0% right untransformed, but only 0.0%" in found[1]


def test_the_largest_fall_of_similarity_is_the_one_that_is_explained():
    pool, norm = layer("pool", "MaxPooling2D", 2, 0.5), layer("norm", "BatchNormalization", 2, 0.2)
    (finding,) = findings([layer("stn", "SpatialTransformer", 1, 0.6), pool])
    assert "layer pool (MaxPooling2D)" in finding
    (finding,) = findings([layer("stn", "SpatialTransformer", 1, 0.6)])
    assert "layer stn (SpatialTransformer)" in finding
    assert "no fault" in finding
    (finding,) = findings([layer("conv", "Conv2D", 1, 0.7), pool, norm])
    assert "layer pool (MaxPooling2D)" in finding


def blot_model(*front):
    """Right only while the blot is in the middle. It takes pixels from 0 to 255."""
    layers = [keras.layers.MaxPooling2D(), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((10, 10, 1)), *front, *layers])
    model.set_weights([np.outer(np.arange(25) == 12, [0.1, 0]), np.array([-20, 0])])
    return model


LABELS = np.arange(400) % 2
BLOTS = dots(slice(4, 6), slice(4, 6), side=10, count=400) * (1 - LABELS / 2)[:, None, None]
BLOTS[:, 4, 4:6] *= np.random.default_rng(0).uniform(0.7, 1, (400, 2))  # so that few are copies
HIGH_AND_LOW = (
    np.vstack([dots(1, 1, 10, 25), dots(8, 1, 10, 25)]) * np.linspace(0.5, 1, 50)[:, None, None]
)


def advice(model, images=BLOTS, **options):
    options = {"skip": "all", "verbose": False, **options}
    return tfinv.evaluate({"m": model}, images, **options).about["advice"]["m"]


def test_advice_fits_what_the_model_already_is():
    fed = {"input_range": (0, 255)}
    plain = advice(blot_model(), translate=3, **fed)
    assert "anti-aliasing, centring, fine-tuning and averaging" in plain["words"]
    assert plain["command"] == "tfinv.fix(model, images, labels, input_range=(0, 255), translate=3)"
    assert "needs no repair" in advice(blot_model(Recenter()), translate=3, **fed)["words"]
    lopsided = advice(watcher(np.s_[:5], side=10), HIGH_AND_LOW, turns=True)
    assert "tries test-time augmentation and canonicalisation," in lopsided["words"]
    opaque = advice(watcher(np.s_[1, 1], side=10), HIGH_AND_LOW, rotate=40)
    assert "This tries averaging" in opaque["words"]
    assert "only a Python object, as it is a function" in opaque["words"]
    assert "Only fine-tuning" not in opaque["words"]
    upended = {"upend": lambda images, rng: images[:, ::-1]}
    both = advice(watcher(np.s_[:5], side=10), HIGH_AND_LOW, rotate=40, transforms=upended)
    assert "Only fine-tuning would help where images are changed by upend." in both["words"]
    sheared = advice(watcher(np.s_[1, 1], side=10), HIGH_AND_LOW, shear=40)
    assert sheared == {
        "words": "These changes need fine-tuning, so run tfinv fix on the Keras model or the "
        "PyTorch module that it was made from."
    }


@pytest.mark.usefixtures("counted_time")
def test_the_command_runs_as_it_stands_whatever_the_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, model = tmp_path / "my $photos", tmp_path / "it's mine.keras"
    for index, (image, label) in enumerate(zip(BLOTS, LABELS, strict=True)):
        (data / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * image)).save(data / str(label) / f"{index}.png")
    blot_model().save(model)
    line = ["audit", model.name, "--data", data.name, "--input-range", "0", "255", "--limit", "120"]
    line += ["--translate", "3", "--rotate", "0", "--scale", "1", "1", "--no-subpixel"]
    audited = CliRunner().invoke(app, [*line, "--out", "report"])
    (command,) = (text for text in audited.stdout.splitlines() if text.startswith("  tfinv "))
    assert tfinv.Results.load("report").about["advice"]["it's mine"]["command"] == command.strip()
    fixed = CliRunner().invoke(app, shlex.split(command)[1:])
    assert fixed.exit_code == 0, fixed.output
    assert (tmp_path / "runs" / "it-s-mine-fixed" / "model.keras").exists()


def test_a_black_frame_is_named_and_every_range_has_a_picture(random):
    photos = random.uniform(0.3, 1, (40, 8, 8, 3))
    options = {"scale": (0.5, 1), "rotate": 20, "protocol": "mouton", "verbose": False}
    results = tfinv.evaluate(lambda batch: 9 * batch.mean(axis=(1, 2)), photos, **options)
    assert "black frame" in results.about["notes"][0]
    (words,) = (array for name, array in results.arrays.items() if name.startswith("example_text"))
    assert words.tolist() == ["as it is", "rotated 20.0°", "scaled 0.50x"]
    assert "is filled by black" in results._repr_html_()
    frame = results.to_pandas()
    assert frame["value"].tolist() == [row["value"] for row in results.rows]


def test_the_picture_of_all_at_once_shows_what_the_model_is_shown():
    def model(batch):
        seen.update(image.tobytes() for image in np.uint8(np.round(255 * batch)))
        return watcher(np.s_[:10])(batch)

    seen = set()
    images = dots(3, 5, count=1000)
    options = {"translate": 1, "subpixel": False, "rotate": 0, "scale": (1, 1), "mixed": True}
    results = tfinv.audit({"m": model}, images, limit=1000, verbose=False, **options)
    words = "all at once: 1 px right, 1 px down, mirrored left to right, rotated 270°"
    assert results.arrays["example_text/m"][-1] == words
    as_it_is, *_, all_at_once = results.arrays["example_images/m"]
    expected = np.roll(np.rot90(as_it_is)[:, ::-1], (1, 1), axis=(0, 1))
    np.testing.assert_array_equal(all_at_once, expected)
    assert all_at_once.tobytes() in seen

"""A repair is proved, or it is not: through `fix`, on a clock that counts passes."""

import errno
import importlib
import json
import os
import re
import signal
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image
from support import select
from typer.testing import CliRunner

import tfinv
from tfinv import InputError
from tfinv.cli import app

pytestmark = [
    pytest.mark.usefixtures("counted_time", "blank_figures"),
    pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning"),
]
SIDE = 12


def bars(count, seed=0):
    """Class 0 is a bright bar at the top, and class 1 a dim one, on grey noise."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    images = random.uniform(0.1, 0.2, (count, SIDE, SIDE, 1))
    images[:, 1:3, 2:-2] = np.where(labels, 0.6, 1)[:, None, None, None]
    return np.uint8(255 * images), labels


def top_watcher(classes=2):
    region = np.zeros((SIDE, SIDE))
    region[1:3, 2:-2] = 20 / 16
    layers = [keras.Input((SIDE, SIDE, 1)), keras.layers.Flatten(), keras.layers.Dense(classes)]
    model = keras.Sequential(layers, name="mine")
    kernel = np.outer(region.ravel(), np.arange(classes) == 0)
    model.set_weights([kernel, np.array([-16, 0, -50][:classes])])
    return model


def save_data(path, **splits):
    arrays = {f"x_{name}": images for name, (images, _) in splits.items()}
    np.savez(path, **arrays, **{f"y_{name}": labels for name, (_, labels) in splits.items()})
    return path


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    top_watcher().save("mine.keras")
    return tmp_path


def fix(*options, exit_code=0, model="mine.keras", data="set.npz", out="run"):
    line = ["fix", model, "--data", data, "--out", out, *map(str, options)]
    done = CliRunner().invoke(app, line, catch_exceptions=False)
    assert done.exit_code == exit_code, done.output
    return " ".join(done.output.split())


def record(folder="run"):
    return tfinv.Results.load(folder).about["repair"]


def test_before_is_the_audits_figure_and_the_three_columns_add_up(here):
    test, labels = bars(900, 1)
    labels[:60] = 1 - labels[:60]  # so that not every image counts for PTop1
    kept = (labels == 0) | (np.arange(900) < 300)  # and the classes are uneven
    test, labels = test[kept], labels[kept]
    data = save_data("set.npz", train=bars(300), val=bars(200, 2), test=(test, labels))
    options = {"data": data, "translate": 2, "rotate": 30, "verbose": False}
    audited = tfinv.audit("mine.keras", **options)
    repair = tfinv.fix("mine.keras", learning_rate=0.1, minutes=8, **options)
    assert repair.remedies == ("fine-tune",)

    compared = 0
    for gap in select(repair.results.rows, against="original"):
        where = {"transform": gap["transform"], "range": gap["range"]}
        where["metric"] = gap["metric"].removesuffix("_difference")
        (before,), (after,) = (
            select(repair.results.rows, model=name, **where) for name in ("original", "repaired")
        )
        assert before["n"] == after["n"] == gap["n"]
        assert after["value"] - before["value"] == pytest.approx(gap["value"])
        for row in select(audited.rows, **where):
            assert (row["value"], row["n"]) == (before["value"], before["n"])
            compared += 1
    assert compared == 5


def test_without_a_validation_split_the_repair_is_chosen_on_spare_test_images(tmp_path):
    data = save_data(tmp_path / "set.npz", train=bars(300), test=bars(900, 1))
    repair = tfinv.fix(top_watcher(), data=data, turns=True, flip=True, limit=500, verbose=False)
    chosen, tested = (set(repair.splits[part]) for part in ("validation", "test"))
    assert (len(chosen), len(tested), len(chosen | tested)) == (400, 500, 900)
    assert all(name.startswith("test image") for name in chosen)


def test_a_loss_on_the_test_images_is_not_proved_and_replaces_no_proved_repair(here):
    """Some test images are upside down and of class 1, which a model that ignores turns misses."""
    save_data("set.npz", train=bars(300), val=bars(100, 1), test=bars(300, 2))
    assert "is proved" in fix("--turns")
    assert record()["proved"] is True
    test, labels = bars(300, 2)
    test[1:120:2] = test[0:120:2, ::-1]
    save_data("set.npz", train=bars(300), val=bars(100, 1), test=(test, labels))
    said = fix("--turns", "--overwrite", exit_code=1)
    assert "is not proved. It loses 20.0 points of accuracy" in said
    assert "More images would not change that" in said
    assert "tfinv export" not in said
    assert (record()["proved"], record("run/failed")["proved"]) == (True, False)
    exported = CliRunner().invoke(app, ["export", "run/failed", "--out", "saved"])
    assert "not proved" in exported.stderr


@pytest.mark.parametrize("count", [5, 40])
def test_few_test_images_prove_nothing_and_it_says_how_many_would(count, here):
    save_data("set.npz", train=bars(300), val=bars(100, 1), test=bars(count, 2))
    assert "more test images would settle it" in fix("--turns", exit_code=1)
    more = record()["more_images"]
    save_data("set.npz", train=bars(300), val=bars(100, 1), test=bars(count + more, 2))
    assert "is proved" in fix("--turns", out="again")


def test_copies_leave_the_test_and_only_what_is_known_is_claimed():
    images, labels = bars(400)
    repair = tfinv.fix(top_watcher(), np.tile(images, (2, 1, 1, 1)), np.tile(labels, 2), turns=True)
    originals = [
        [int(name.split()[-1]) % 400 for name in names] for names in repair.splits.values()
    ]
    assert sum(map(len, originals)) == len(set().union(*originals))
    page = repair.results._repr_html_()
    assert "the original may have been trained on these images" in page
    assert "no part in training" not in page


def test_a_stable_model_needs_no_repair_unless_a_requirement_says_so(here):
    save_data("set.npz", train=bars(300), test=bars(300, 1))
    said = fix("--flip", "--require", "accuracy>0.9")
    assert "mine needs no repair" in said
    assert "more minutes" not in said.lower()
    assert (record()["proved"], Path("run/model.keras").exists()) == (False, False)
    assert "misses mcs<0.5" in fix("--flip", "--require", "mcs<0.5", out="other", exit_code=1)


def test_each_transform_has_its_own_outcome_and_a_fragile_result_is_called_so(here):
    """Views mend the turns, and nothing is tried for the shifts."""
    save_data("set.npz", train=bars(300), test=bars(600, 1))
    said = fix("--turns", "--translate", 2, "--edge", "replicate", "--remedy", "views")
    assert "is proved" in said
    assert "The repaired model is fragile" in said
    outcomes = record()["outcomes"]
    assert outcomes["turns"].startswith("better; stable")
    assert "still fragile" in outcomes["translate"]
    assert tfinv.Results.load("run").about["verdict"] == dict.fromkeys(
        ("original", "repaired"), "fragile"
    )


def test_a_preference_for_the_shown_classes_is_no_gain_in_accuracy():
    """The original gives a third of class 1 to a class that no image has."""
    model, (images, labels) = top_watcher(classes=3), bars(1500)
    kernel, bias = model.get_weights()
    kernel[-1, 2], bias[2] = 10, -1.66
    model.set_weights([kernel, bias])
    options = {"translate": 2, "edge": "replicate", "input_range": (0, 1), "verbose": False}
    untouched = tfinv.fix(model, images, labels, **options)
    assert (untouched.remedies, untouched.proved) == ((), False)

    repair = tfinv.fix(model, images, labels, remedy="fine-tune", learning_rate=0.1, **options)
    before, after = select(repair.results.rows, transform="none", metric="accuracy")
    assert after["value"] <= before["value"] < 0.9
    assert "only 2 of its 3 classes" in repair.results.about["repair"]["scope"]


def test_without_labels_every_changed_answer_counts_as_a_loss():
    images, _ = bars(600)
    images[1:200:2] = images[0:200:2, ::-1]
    repair = tfinv.fix(top_watcher(), images, turns=True, max_accuracy_loss="5%", verbose=False)
    assert not repair.proved


def test_too_little_time_is_named_early(counted_time, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"too short to fine-tune .* Give `minutes=\d+`"):
        tfinv.fix(
            top_watcher(), *bars(300), rotate=30, minutes=0.1, remedy="fine-tune", verbose=False
        )

    for index, (image, label) in enumerate(zip(*bars(300), strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image[..., 0]).save(tmp_path / str(label) / f"{index}.png")
    opened = Image.open

    def slowly(*arguments, **options):
        counted_time[0] += 0.5
        return opened(*arguments, **options)

    monkeypatch.setattr(Image, "open", slowly)
    with pytest.raises(InputError, match="too short to read these files"):
        tfinv.fix(top_watcher(), data=tmp_path, turns=True, minutes=5, verbose=False)


def test_a_signal_waits_for_the_saving_and_a_full_disk_costs_no_figures(here, monkeypatch):
    save_data("set.npz", train=bars(300), test=bars(300, 1))
    save = keras.Model.save

    def signalled(*arguments):
        os.kill(os.getpid(), signal.SIGTERM)
        save(*arguments)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(keras.Model, "save", signalled)
    assert "is proved" in fix("--turns", "--no-pictures", exit_code=130)
    assert json.loads(Path("run/run.json").read_text())["repair"]["proved"]
    pictures = re.findall(r'<img alt="([^"]*)', Path("run/report.html").read_text("utf-8"))
    assert pictures == ["Gain against cost"]
    monkeypatch.setattr(keras.Model, "save", full)
    said = fix("--turns", out="other", exit_code=2)
    assert "is proved" in said
    assert "No space left" in said
    assert "tfinv export" not in said


@pytest.mark.parametrize("churn", [0.03, 0.05])
def test_simulated_repairs_are_proved_at_the_promised_rates(churn, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    simulation = importlib.import_module("repair_proof")
    assert simulation.nothing(churn).share_proved(1000) <= 0.05
    assert simulation.lossy(churn).share_proved(1000) <= 0.05
    assert simulation.halving(churn).share_proved(1000) >= 0.75

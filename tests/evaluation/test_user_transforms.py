"""The user's own transform, from Python and from a file, in every verb."""

import json

import keras
import numpy as np
import pytest
from support import TINY, command, select

import tfinv

pytestmark = pytest.mark.usefixtures("blank_figures")

LABELS = np.arange(400) % 2
IMAGES = np.float32(
    0.1 + 0.6 * LABELS[:, None, None] + np.random.default_rng(0).random((400, 6, 6)) / 5
)
SOURCE = """
def fog(images, rng):
    return images + 0.5 * (rng.random() < 0.6)

def blur(images, rng):
    return images
"""


def by_light(batch):
    return (batch.mean(axis=(1, 2, 3))[:, None] - 0.5) * [-1, 1]


def fog(images, rng):
    images += 0.5 * (rng.random() < 0.6)  # in place, and with one draw for a whole batch
    return images


def audit(**options):
    return tfinv.audit({"m": by_light}, IMAGES, LABELS, verbose=False, **options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "random.py").write_text(SOURCE.replace("fog", "mist"))
    (tmp_path / "mine.py").write_text(SOURCE)
    np.savez(
        "data.npz",
        x_train=IMAGES[:200],
        y_train=LABELS[:200],
        x_test=IMAGES[200:],
        y_test=LABELS[200:],
    )
    layers = [keras.Input((6, 6, 1)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
    model = keras.Sequential(layers)
    model.set_weights([np.array([[-9, 9]]), np.array([4.5, -4.5])])
    model.save("m.keras")
    return tmp_path


def test_it_is_judged_under_its_own_name_and_each_image_can_be_drawn_again(tmp_path):
    name = "Fog <b>{0} | =1"
    results = audit(transforms={name: fog})
    (row,) = select(results.rows, transform=name, metric="ptop1")
    assert row["value"] == pytest.approx(0.3, abs=0.07)  # six in ten of the dark half
    assert results.about["verdict"] == {"m": "fragile"}
    rows = results.images.query("transform == @name")
    is_fogged = [np.random.default_rng(int(seed)).random() < 0.6 for seed in rows.amount]
    assert (rows.changed == (is_fogged & (LABELS[rows.image] == 0))).all()
    assert "changed by Fog &lt;b&gt;{0} | =1" in results.save(tmp_path).read_text("utf-8")
    assert tfinv.Results.load(tmp_path).rows == results.rows


def test_requirements_and_all_at_once_take_it():
    results = audit(transforms={"Thick fog": fog}, mixed=True, require="Thick fog.ptop1<0.1")
    assert [check.passed for check in results.record.checks] == [False]
    assert select(results.rows, transform="mixed", metric="ptop1")[0]["value"] > 0.2


def test_a_command_takes_a_file_and_advises_it_again(folder):
    given = ["--transform", "mine.py:fog", "--transform", "mine.py:blur"]
    given += ["--transform", "random.py:mist"]
    found = json.loads(command("audit", "m.keras", "--data", "data.npz", *given, "--json").stdout)
    changes = {row["transform"]: row["value"] for row in select(found["results"], metric="ptop1")}
    assert changes["mine_blur"] == 0 < min(changes["fog"], changes["mist"])
    assert " ".join(given) in found["about"]["advice"]["m"]["command"]


def test_a_baseline_runs_no_code_and_notices_another_function(folder):
    start = ["audit", "m.keras", "--data", "data.npz"]
    command(*start, "--transform", "mine.py:fog", "--out", "base")
    again = [*start, "--baseline", "base"]
    assert "checks passed" in command(*again, "--transform", "mine.py:fog").stdout
    assert "Give it again with --transform" in command(*again, exit_code=2).stderr
    (folder / "mine.py").write_text(SOURCE.replace("0.6", "0.1"))
    edited = command(*again, "--transform", "mine.py:fog", exit_code=2)
    assert "fog or its file has changed" in edited.stderr


def test_training_learns_it_and_resumes_only_with_it(folder):
    start = ["train", "mlp", "--data", "data.npz", "--out", "run", "--set", "units=4"]
    command(*start, "--transform", "mine.py:fog", "--epochs", 1)
    more = ["train", "--out", "run", "--resume", "--epochs", 2]
    assert "Give it again with --transform" in command(*more, exit_code=2).stderr
    other = command(*more, "--transform", "mine.py:blur", exit_code=2)
    assert "started with --transform fog, not --transform mine_blur" in other.stderr
    command(*more, "--transform", "mine.py:fog")
    (folder / "mine.py").unlink()
    assert tfinv.load("run").predict(IMAGES[:2]).shape == (2, 2)

    seen = []
    watch = {"watch": lambda images, rng: seen.append(images.shape) or images}
    tfinv.train("mlp", "data.npz", out="other", options=TINY["mlp"], epochs=2, transforms=watch)
    assert len(seen) >= 400
    assert set(seen) == {(1, 6, 6, 1)}


def test_a_study_finds_the_file_beside_its_own(folder, monkeypatch):
    (folder / "study.toml").write_text("""
        data = "data.npz"
        models = [{ preset = "mlp", set = { units = [4] } }]
        transforms = [{}, { transforms = "mine.py:fog" }, { brightness = 0.5 }]
        train = { epochs = 10, learning_rate = 0.03, pad = 0 }
        measure = { transforms = ["mine.py:fog"], jpeg = 50, skip = "all" }
        [[claims]]
        text = "Fog matters."
        figure = "fog.ptop1"
        holds_if = "0.1 < mlp"
    """)
    (elsewhere := folder / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    results = tfinv.study(folder / "study.toml", out="out", verbose=False)
    assert {row["transform"] for row in results.rows} == {"none", "fog", "jpeg"}
    assert len(list((elsewhere / "out" / "runs").iterdir())) == 3
    assert not (elsewhere / "out" / "images.csv").exists()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"f": lambda images: images}, r"f fails \(TypeError"),
        ({"f": lambda images, rng: None}, "no array of numbers"),
        ({"f": lambda images, rng: images[0]}, r"the shape \(6, 6, 1\) for \(1, 6, 6, 1\)"),
        ({"f": lambda images, rng: images * 255}, "values from"),
        ({"f": lambda images, rng: np.uint8(images * 255)}, "values from"),
        ({"f": lambda images, rng: images / 255}, "divided by 255"),
        ({"f": lambda images, rng: images * np.nan}, "NaN"),
        ({"rotate": fog}, "called 'rotate' already"),
        ({"a/b": fog}, "no slash"),
        ("fog", "takes FILE.py:FUNCTION"),
        ("absent.py:fog", "does not exist"),
    ],
)
def test_a_function_that_breaks_the_contract_is_refused(given, words):
    with pytest.raises(tfinv.InputError, match=words):
        audit(transforms=given)

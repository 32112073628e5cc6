"""`tfinv fix` on other people's files: what it writes replaces them, and is checked."""

import json
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from keras import layers
from support import assert_close, turned
from typer.testing import CliRunner

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.cli import app
from tfinv.graph.converters import write_file
from tfinv.loading.drop_in import keras_model
from tfinv.repair.search.ranking import Ranking

pytestmark = pytest.mark.usefixtures("counted_time", "blank_figures")
SIDE = 12
QUIET = {"verbose": False}


def bars(count=400, seed=0):
    """Class 0 is a bright bar at the top, and class 1 a dim one, on grey noise. In 0 to 255."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    images = random.uniform(0.1, 0.2, (count, SIDE, SIDE, 1))
    images[:, 1:3, 2:-2] = np.where(labels, 0.6, 1)[:, None, None, None]
    return np.uint8(255 * images), labels


def top_watcher():
    """It takes 0 to 255, and returns probabilities."""
    region = np.zeros((SIDE, SIDE))
    region[1:3, 2:-2] = 20 / 16 / 255
    images = keras.Input((SIDE, SIDE, 1), name="scan")
    model = keras.Model(images, layers.Dense(2, "softmax", name="kind")(layers.Flatten()(images)))
    model.set_weights([np.outer(region.ravel(), [1, 0]), np.array([-16, 0])])
    return model


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (images, labels), (test, test_labels) = bars(), bars(seed=1)
    np.savez("set.npz", x_train=images, y_train=labels, x_test=test, y_test=test_labels)


def fix(model, *options, exit_code=0):
    arguments = ["fix", model, "--data", "set.npz", "--input-range", "0", "255", "--out", "run"]
    done = CliRunner().invoke(app, [*arguments, *options])
    assert done.exit_code == exit_code, done.output
    return " ".join(done.output.split())


def record():
    return json.loads(Path("run/results.json").read_text())["about"]["repair"]


UNSEEN, LABELS = bars(20, seed=2)
SIDEWAYS = turned(UNSEEN, 1).astype("float32")


def test_a_keras_file_is_replaced_with_no_change_to_the_code_that_feeds_it(here):
    top_watcher().save("mine.keras")
    said = fix("mine.keras", "--turns")
    assert "In Keras, model.keras gave the report's answers on the 266 test images" in said
    assert "only after `import tfinv`" in said
    assert "Use run/model.keras in place of the original" in said
    repaired = keras.saving.load_model("run/model.keras")
    assert (repaired.inputs[0].name, repaired.output_names) == ("scan", ["kind"])
    assert_close(repaired.predict_on_batch(SIDEWAYS), top_watcher().predict_on_batch(UNSEEN), 1e-3)
    for name in ("m.onnx", "m.tflite"):  # an export takes 0 to 1, as every export does
        exported = tfinv.load(tfinv.export("run", name))
        assert exported.predict(SIDEWAYS / 255).argmax(axis=1).tolist() == LABELS.tolist()


def test_a_second_output_keeps_its_meaning_though_the_first_images_show_one_class(monkeypatch):
    """On those, the probability of class 1 is also that of the top class."""
    monkeypatch.setattr("tfinv.repair.budget._TIMED_IMAGES", 8)
    watcher = top_watcher()
    model = keras.Model(watcher.input, {"kind": watcher.output, "dim": watcher.output[:, 1]})
    images, labels = bars()
    order = np.argsort(-labels, kind="stable")
    options = {"input_range": (0, 255), "output": "kind", "turns": True, **QUIET}
    repair = tfinv.fix(model, images[order], labels[order], **options)
    expected = model.predict_on_batch(UNSEEN)["dim"]
    assert_close(repair.model.predict_on_batch(SIDEWAYS)["dim"], expected, 1e-3)


def test_the_engine_of_a_model_within_wrappers_is_recorded(here):
    top_watcher().save("mine.keras")
    fix("mine.keras", "--turns", "--engine", "tensorflow")
    engines = json.loads(Path("run/results.json").read_text())["about"]["engines"]
    assert [each["engine"] for each in (*engines["original"], *engines["repaired"])] == [
        "tensorflow"
    ] * 2


def test_an_onnx_file_gives_an_onnx_file_and_other_candidates_beside_it(here):
    model = top_watcher()
    spec = tf.TensorSpec((None, SIDE, SIDE, 1), name="scan")
    write_file(tf.function(lambda scan: {"kind": model(scan)}, [spec]), "m", "onnx", Path("m.onnx"))
    advice = tfinv.audit("m.onnx", data="set.npz", input_range=(0, 255), turns=True, **QUIET)
    assert "tfinv fix m.onnx" in advice.about["advice"]["m"]["command"]
    said = fix("m.onnx", "--turns", "--translate", "1", "--edge", "replicate", "--max-cost", "9")
    assert "In onnxruntime, model.onnx gave the report's answers" in said
    assert "tfinv export" not in said
    others = [each["file"] for each in record()["attempts"] if each["file"]]
    for file in ("model.onnx", *others):
        (answer,) = onnxruntime.InferenceSession(f"run/{file}").run(["kind"], {"scan": SIDEWAYS})
        assert answer.argmax(axis=1).tolist() == LABELS.tolist()
    assert tfinv.load("run").predict(SIDEWAYS / 255).argmax(axis=1).tolist() == LABELS.tolist()

    # Another format in its place leaves nothing of the first, and the user's own files stay.
    model.export("mine", verbose=False)
    Path("run/notes.txt").write_text("mine")
    fix("mine", "--turns", "--overwrite")
    assert not list(Path("run").rglob("*.onnx*"))
    assert Path("run/notes.txt").exists()
    loaded = tf.saved_model.load("run/saved_model")
    answer = loaded.serve(SIDEWAYS)
    assert np.argmax(answer, axis=1).tolist() == LABELS.tolist()
    assert tfinv.load("run").name == tfinv.load("run/saved_model").name == "run"


def test_an_export_of_tfinv_keeps_all_its_signatures(here):
    tfinv.export(top_watcher(), "served", input_range=(0, 255))
    repair = tfinv.fix("served", data="set.npz", turns=True, out="run", **QUIET)
    signatures = tf.saved_model.load("run/saved_model").signatures
    pngs = [tf.io.encode_png(each) for each in turned(UNSEEN, 1)]
    by_bytes = signatures["serve_bytes"](image_bytes=tf.stack(pngs))
    by_default = signatures["serving_default"](images=SIDEWAYS / 255)
    assert repair.proved
    for answer in (by_bytes, by_default):
        assert answer["class_name"].numpy().astype(int).tolist() == LABELS.tolist()


def test_a_litert_file_is_repaired_only_in_python_and_the_advice_says_so(here):
    path = tfinv.export(top_watcher(), "m.tflite", input_range=(0, 255))
    advice = tfinv.audit(path, data="set.npz", turns=True, **QUIET).about["advice"]["m"]
    assert "only a Python object" in advice["words"]
    assert advice["command"].startswith("tfinv.fix(")
    with pytest.raises(InputError, match=r"cannot be saved, as a LiteRT file .* an \.onnx file"):
        tfinv.fix(path, data="set.npz", turns=True, out="run", **QUIET)
    assert tfinv.fix(path, data="set.npz", turns=True, **QUIET).proved


def test_a_file_that_gives_other_answers_than_the_report_is_not_proved(here, monkeypatch):
    """It is the original, which differs only on moved images."""
    monkeypatch.setattr(keras_model, "joined", lambda drop_in: drop_in.core.model)
    top_watcher().save("mine.keras")
    said = fix("mine.keras", "--turns", exit_code=1)
    assert "other answers than the report's" in said
    assert "Do not deploy it. Another --remedy may" in said


def test_a_model_of_any_shape_is_told_that_its_repair_takes_only_squares(here):
    steps = [layers.Resizing(SIDE, SIDE), top_watcher()]
    keras.Sequential([keras.Input((None, None, 1)), *steps]).save("any.keras")
    assert "takes only square images" in fix("any.keras", "--turns")
    with pytest.raises(ValueError, match="must be square"):
        keras.saving.load_model("run/model.keras")(np.zeros((2, 9, 12, 1)))
    top_watcher().save("square.keras")
    assert "square images" not in fix("square.keras", "--turns", "--overwrite")


def test_ctrl_c_among_the_alternatives_leaves_the_checked_repair_proved(here, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Ranking, "alternatives", interrupt)
    top_watcher().save("mine.keras")
    assert "gave the report's answers" in fix("mine.keras", "--turns", exit_code=130)
    assert record()["proved"]


def test_a_repair_that_cannot_be_written_is_not_lost(here, monkeypatch):
    def refuse(*_):
        raise InputError("A layer cannot be stored.")

    monkeypatch.setattr(keras_model, "save", refuse)
    with pytest.warns(TfinvWarning, match="could not be saved: A layer cannot be stored"):
        repair = tfinv.fix(
            top_watcher(), data="set.npz", input_range=(0, 255), turns=True, out="run"
        )
    assert repair.model.predict_on_batch(SIDEWAYS).argmax(axis=1).tolist() == LABELS.tolist()
    assert (repair.path, Path("run/report.html").exists()) == (None, True)


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        ("def build(): ...", "biuld", "Did you mean 'build'"),
        ("def build(): ...", "build", "must return the model, but returns NoneType"),
        ("def build(path): ...", "build", "must take no arguments"),
        ("import nowhere", "build", "Cannot import .*nowhere"),
    ],
)
def test_a_function_that_makes_no_model_is_named(code, name, message, tmp_path):
    (file := tmp_path / f"{tmp_path.name}.py").write_text(code)
    with pytest.raises(InputError, match=message):
        tfinv.load(f"{file}:{name}")


def test_a_file_is_not_mistaken_for_another_module_of_its_name(tmp_path):
    (tmp_path / "json.py").write_text("def loads(): ...")
    with pytest.raises(InputError, match="another module has its name"):
        tfinv.load(f"{tmp_path}/json.py:loads")

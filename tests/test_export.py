import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import EXPORTED, TINY, assert_close, run_python, select

import tfinv
from tfinv import InputError
from tfinv.data.images.image_files import decode
from tfinv.data.images.image_form import ImageForm
from tfinv.exporting.export import _next_version
from tfinv.graph.capsule_parts import without_decoder
from tfinv.graph.copying import sublayers
from tfinv.graph.plain_convolutions import with_plain_convolutions

# The session loader is what TensorFlow Serving and saved_model_cli use.
WITHOUT_TFINV = """
import pathlib, sys
sys.modules["tfinv"] = None
import numpy as np, tensorflow as tf
root = pathlib.Path(sys.argv[1])
images = np.load(root / "images.npy")
for path in root.glob("*/1"):
    loaded = tf.saved_model.load(str(path))
    eager = loaded.signatures["serving_default"](images=images)["scores"]
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
        signature = graph.signature_def["serving_default"]
        fed = {signature.inputs["images"].name: images}
        by_session = session.run(signature.outputs["scores"].name, fed)
    np.save(path.parent / "scores.npy", [eager, by_session])
"""


def stored_values(path):
    reader = tf.train.load_checkpoint(str(path / "variables" / "variables"))
    shapes = reader.get_variable_to_shape_map()
    return sum(np.prod(shape, dtype=int) for key, shape in shapes.items() if "GRAPH" not in key)


def test_the_presets_that_are_exported_hold_every_kind_of_layer_of_the_others():
    def kinds(presets):
        models = (
            tfinv.models.build(name, (20, 20, 3), **options, dropout=0.5)
            for name, options in presets.items()
        )
        return {
            (type(layer), getattr(layer, "activation", None))
            for model in models
            for layer in sublayers(model)
        }

    others = {name: TINY[name] for name in tfinv.models.PRESETS if name not in EXPORTED}
    assert kinds(others) <= kinds(EXPORTED)


def test_presets_give_their_scores_in_a_process_without_tfinv(tmp_path, random):
    images = random.random((5, 18, 18, 3), "float32")
    np.save(tmp_path / "images.npy", images)
    expected = {}
    for preset, options in EXPORTED.items():
        model = tfinv.models.build(preset, (20, 20, 3), **options, dropout=0.5)
        model.set_weights([w + random.normal(0, 0.05, w.shape) for w in model.get_weights()])
        expected[preset] = model(np.pad(images, [(0,), (1,), (1,), (0,)]))
        path = tfinv.export(model, tmp_path / preset, pad=1)
        served = with_plain_convolutions(without_decoder(model))
        assert stored_values(path) == served.count_params()
    run_python(WITHOUT_TFINV, tmp_path)
    for preset, scores in expected.items():
        for answer in np.load(tmp_path / preset / "scores.npy"):
            assert_close(answer, scores)


@pytest.mark.parametrize("preset", ["mlp", "capsnet"])
def test_a_run_and_its_export_answer_and_measure_alike(tmp_path, trained, preset, random):
    run = trained(preset)
    path = tfinv.export(run, tmp_path / "served")
    images = np.concatenate(
        [random.random((2, 28, 28, 1), "float32"), np.zeros((1, 28, 28, 1), "f")]
    )
    loaded = tf.saved_model.load(path)
    answer = {k: v.numpy() for k, v in loaded.signatures["serving_default"](images=images).items()}
    scores = tfinv.load(run).predict(images)
    weights = np.exp(scores) if preset == "mlp" else scores
    assert_close(answer["probabilities"], weights / weights.sum(axis=1, keepdims=True))
    assert (
        answer["class_name"].astype(int).tolist()
        == answer["class_id"].tolist()
        == list(scores.argmax(1))
    )
    card = json.loads((path / "assets.extra" / "model_card.json").read_text())
    assert (card["format"], card["test_accuracy"]) == (3, run.outcome.test_accuracy)

    rows = tfinv.evaluate(
        [run, path.parent], translate=2, rotate=1, limit=50, skip="layers", verbose=False
    ).rows
    rows = [row for row in rows if "against" not in row]
    for ours, exported in zip(rows[: len(rows) // 2], rows[len(rows) // 2 :], strict=True):
        assert exported == {**ours, "model": "served"} | {
            key: pytest.approx(ours[key], abs=1e-6) for key in ("value", "ci_low", "ci_high")
        }


def test_versions_count_up_and_the_newest_is_loaded(tmp_path, monkeypatch, trained):
    monkeypatch.chdir(tmp_path)
    assert str(tfinv.export(trained("mlp"))) == "saved_models/mlp-0/1"
    folder = tmp_path / "saved_models" / "mlp-0"
    (folder / "1").rename(folder / "9")
    assert tfinv.export(trained("mlp", seed=1), folder) == folder / "10"
    assert sorted(path.name for path in folder.iterdir()) == ["10", "9"]
    assert tfinv.load(folder).card.seed == 1
    with pytest.raises(InputError, match="is no Keras model"):
        tfinv.export(folder, "again")
    with pytest.raises(InputError, match="is itself a SavedModel"):
        tfinv.export(trained("mlp"), folder / "9")

    shutil.rmtree(folder / "10" / "variables")
    with pytest.raises(InputError, match=r"10 is (damaged or cut off|missing)"):
        tfinv.load(folder)


def test_exports_at_once_get_a_version_each(tmp_path):
    all_have_one = threading.Barrier(16)

    def take(_):
        with _next_version(tmp_path) as version:
            all_have_one.wait(60)
            return int(version)

    with ThreadPoolExecutor(16) as pool:
        assert sorted(pool.map(take, range(16))) == list(range(1, 17))


def test_a_full_disk_is_named_as_the_cause(trained, tmp_path, monkeypatch):
    def fail(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "{{function_node SaveV2}} part-00000")

    monkeypatch.setattr(tf.saved_model, "save", fail)
    with pytest.raises(OSError, match="No space left"):
        tfinv.export(trained("mlp"), tmp_path)


def test_an_export_that_differs_is_discarded(tmp_path):
    images, traces = keras.Input((4, 4, 1)), iter(range(1000))

    class AlwaysNoisy(keras.layers.Layer):
        def call(self, inputs):
            return inputs + tf.random.normal(tf.shape(inputs))

    class Drifting(keras.layers.Layer):
        """Gives other scores in every graph that it is traced into."""

        def call(self, inputs):
            return inputs + (9 + next(traces) / 1000)

    for layer, cause in ((AlwaysNoisy(), "is random"), (Drifting(), "differs from the model")):
        with pytest.raises(InputError, match=cause):
            tfinv.export(keras.Model(images, layer(images[:, 0, :, 0])), tmp_path / "noisy")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("channels", [1, 3])
def test_the_graph_decodes_files_as_training_does(tmp_path, random, channels):
    photo = Image.fromarray(random.integers(0, 256, (5, 4, 4), "uint8")).resize((31, 45))
    deep = Image.fromarray(random.integers(0, 65536, (9, 7), "uint16"))
    pictures = {f"{mode}.png": photo.convert(mode) for mode in ("RGBA", "RGB", "LA", "L", "P", "1")}
    pictures |= {f"{mode}.jpg": photo.convert(mode) for mode in ("RGB", "L", "CMYK")}
    pictures |= {"deep.png": deep, "small.png": photo.resize((3, 2))}
    pictures |= {"few.png": photo.convert("RGB").quantize(4), "few-clear.png": photo.quantize(4)}
    pictures["clear-bit.png"] = photo.convert("1")
    pictures["clear-bit.png"].info["transparency"] = 0
    for name, picture in pictures.items():
        picture.save(tmp_path / name)
    for depth in (2, 3, 4):  # Pillow cannot write these
        values = random.integers(0, 65536, (9, 7, depth), "uint16")
        (tmp_path / f"deep-{depth}.png").write_bytes(tf.io.encode_png(values).numpy())
    names = sorted(path.name for path in tmp_path.iterdir())
    pixels = keras.Sequential([keras.Input((6, 8, channels)), keras.layers.Flatten()])
    loaded = tf.saved_model.load(tfinv.export(pixels, tmp_path / "out"))
    contents = tf.constant([(tmp_path / name).read_bytes() for name in names])
    scores = loaded.signatures["serve_bytes"](image_bytes=contents)["scores"].numpy()
    for name, row in zip(names, scores, strict=True):
        error = np.abs(row - decode(tmp_path / name, ImageForm((6, 8), channels)).ravel()).max()
        assert error < (1.01 / 255 if name.startswith("CMYK") else 2e-4), name


def test_the_card_holds_what_was_measured_on_these_weights(tmp_path, trained):
    run = shutil.copytree(
        trained("mlp"), tmp_path / "run", ignore=shutil.ignore_patterns("measured*")
    )

    def figures():
        card = tfinv.export(run, tmp_path / "out") / "assets.extra" / "model_card.json"
        rows = json.loads(card.read_text())["invariance"]
        return {(row["transform"], row["range"], row["metric"]): row["value"] for row in rows}

    rows = tfinv.evaluate(run, translate=2, limit=50, skip="all", verbose=False).rows
    error = tfinv.gti(run, verbose=False).rows[0]["value"]
    found = figures()
    assert found["translate", 2, "ptop1"] == select(rows, range=2, metric="ptop1")[0]["value"]
    assert found["gti", 0, "accuracy"] == error
    tfinv.train(out=run, resume=True, epochs=3, verbose=False)
    assert figures() == {}


def test_a_subclassed_model_is_exported_at_the_size_that_is_given(tmp_path, random):
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.convolution = keras.layers.Conv2D(3, 4)

        def call(self, images):
            return self.convolution(images)[:, 0, 0]

    model, images = Own(), random.random((2, 4, 4, 1), "float32")
    expected = model(images)
    with pytest.raises(InputError, match="Pass `image_size`"):
        tfinv.export(model, tmp_path)
    assert_close(
        tfinv.load(tfinv.export(model, tmp_path, image_size=(4, 4))).predict(images), expected
    )


@pytest.mark.parametrize(
    ("policy", "out"),
    [("mixed_float16", "m.tflite"), ("mixed_bfloat16", "m.onnx"), ("mixed_bfloat16", "m")],
)
def test_a_model_of_mixed_precision_is_exported_in_float32(policy, out, tmp_path, random):
    def build():
        inputs = keras.Input((8, 8, 3))
        stem = keras.layers.Normalization(mean=0.5, variance=0.1)
        block = keras.Sequential([keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization()])
        flat = keras.layers.Flatten()(0.3 * block(stem(inputs)))
        return keras.Model(inputs, keras.layers.Dense(3)(flat))

    exact = build()
    keras.config.set_dtype_policy(policy)  # as a user's script leaves it
    try:
        mixed = build()
        mixed.set_weights(exact.get_weights())
        path = tfinv.export(mixed, tmp_path / out, input_range=(0, 2))
        assert keras.config.dtype_policy().name == mixed.layers[-1].dtype_policy.name == policy
    finally:
        keras.config.set_dtype_policy("float32")
    images = random.random((2, 8, 8, 3), "float32")
    assert_close(tfinv.load(path).predict(images), exact.predict_on_batch(2 * images))

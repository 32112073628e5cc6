"""Models that tfinv did not train."""

import keras
import numpy as np
import onnx
import pytest
from keras import layers
from PIL import Image
from support import assert_close

import tfinv
from tfinv import InputError, TfinvWarning

pytestmark = pytest.mark.usefixtures("blank_figures")

IMAGES = np.random.default_rng(0).random((5, 6, 8, 3), "float32")
MEANS = IMAGES.mean(axis=(1, 2))


def channel_means(*after, shape=(6, 8, 3)):
    return keras.Sequential([keras.Input(shape), layers.GlobalAveragePooling2D(), *after])


def fixed_dense(kernel, bias=0.0, activation=None):
    constant = keras.initializers.Constant
    return layers.Dense(
        len(kernel[0]), activation, True, constant(np.array(kernel)), constant(bias)
    )


def test_range_order_and_normalisation_apply_in_turn():
    options = {"input_range": (0, 255), "bgr": True, "mean": "10,20,30", "std": 2}
    scores = tfinv.load(channel_means(), **options).predict(IMAGES)
    assert_close(scores, (255 * MEANS[:, ::-1] - [10, 20, 30]) / 2)


def test_a_wrong_range_draws_a_warning_that_names_the_option():
    images, labels = np.random.default_rng(0).uniform(0.1, 0.3, (40, 6, 8, 3)), np.arange(40) % 2
    images[labels == 1] += 0.6
    model = channel_means(fixed_dense([[1 / 3]] * 3, bias=-128))
    with pytest.warns(TfinvWarning, match=r"50\.0%, is at or near chance.*`input_range="):
        results = tfinv.evaluate(model, images, labels, translate=0, verbose=False)
    assert "near chance" in results.about["notes"][0]
    fed_right = tfinv.evaluate(
        model, images, labels, translate=0, input_range=(0, 255), verbose=False
    )
    assert fed_right.rows[0]["value"] == 1


@pytest.mark.parametrize(("activation", "kind"), [("sigmoid", "probabilities"), (None, "logits")])
def test_one_output_is_two_classes_in_python_and_in_an_export(activation, kind, tmp_path):
    model = channel_means(fixed_dense([[1], [0], [0]], activation=activation))
    sigmoid = 1 / (1 + np.exp(-MEANS[:, :1]))
    expected = [1 - sigmoid, sigmoid] if activation else [-MEANS[:, :1] / 2, MEANS[:, :1] / 2]
    exported = tfinv.load(tfinv.export(model, tmp_path))
    assert exported.output == kind
    for classifier in (tfinv.load(model), exported):
        assert_close(classifier.predict(IMAGES), np.hstack(expected))


def test_several_outputs_must_be_chosen_among():
    images = keras.Input((6, 8, 3))
    means = layers.GlobalAveragePooling2D(name="means")(images)
    model = keras.Model(images, [layers.Dense(4, name="box")(means), means])
    with pytest.raises(InputError, match=r"several outputs: box, means\. .*`output`"):
        tfinv.load(model).predict(IMAGES)
    for output in ("means", 1):
        assert_close(tfinv.load(model, output=output).predict(IMAGES), MEANS)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_legacy_h5_file_loads_but_runs_no_code(tmp_path):
    channel_means().save(tmp_path / "old.h5")
    assert_close(tfinv.load(tmp_path / "old.h5").predict(IMAGES), MEANS)
    channel_means(layers.Lambda(lambda x: x, output_shape=(3,))).save(tmp_path / "code.h5")
    with pytest.raises(InputError, match="Keras cannot load"):
        tfinv.load(tmp_path / "code.h5")


def test_custom_layers_come_from_the_module_that_the_user_names(tmp_path):
    source = (
        "import keras\nclass Twice(keras.Layer):\n    def call(self, x):\n        return 2 * x\n"
    )
    (tmp_path / "their_layers.py").write_text(source)
    names = {"__name__": "their_layers"}
    exec(source, names)
    channel_means(names["Twice"]()).save(tmp_path / "custom.keras")
    with pytest.raises(InputError, match="`imports`"):
        tfinv.load(tmp_path / "custom.keras")
    loaded = tfinv.load(tmp_path / "custom.keras", imports=[tmp_path / "their_layers.py"])
    assert_close(loaded.predict(IMAGES), 2 * MEANS)


def test_an_onnx_file_with_channels_first_and_a_fixed_batch(tmp_path):
    graph = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 13]>
        means (float[2, 3, 6, 8] pixels) => (float[2, 3, 1, 1] scores) {
            scores = GlobalAveragePool(pixels)
        }"""
    )
    onnx.save(graph, tmp_path / "means.onnx")
    classifier = tfinv.load(tmp_path / "means.onnx")
    assert classifier.input_shape == (6, 8, 3)
    assert_close(classifier.predict(IMAGES), MEANS)
    (tmp_path / "means.onnx").write_bytes(b"\x08\x08cut")
    with pytest.raises(InputError, match="damaged or cut off"):
        tfinv.load(tmp_path / "means.onnx")


def test_class_names_match_a_folder_that_has_only_some_classes(tmp_path):
    for colour in ("blue", "red"):
        (tmp_path / colour).mkdir()
        Image.new("RGB", (30, 20), colour).save(tmp_path / colour / "only.png")
    (tmp_path / "names.txt").write_text("red\r\ngreen\r\nblue\r\n\r\n", "utf-8-sig")
    models = {
        "small": channel_means(),
        "grey": channel_means(fixed_dense([[1, 0, 0]], [0, 0, 0.2]), shape=(6, 8, 1)),
    }
    results = tfinv.evaluate(
        models, data=tmp_path, class_names=tmp_path / "names.txt", translate=0, verbose=False
    )
    assert [(row["value"], row["n"]) for row in results.rows if row["metric"] == "accuracy"] == [
        (1, 2)
    ] * 2


def test_training_on_arrays_and_on_a_validation_folder(tmp_path):
    labels = np.arange(40) % 2
    images = (labels * 200 + np.arange(40))[:, None, None].astype("uint8") * np.ones(
        (4, 4), "uint8"
    )
    arguments = {"options": {"units": 4}, "epochs": 1, "verbose": False}
    run = tfinv.train("mlp", (images, labels), out=tmp_path / "arrays", **arguments)
    assert run.outcome.test_images == 4
    with pytest.raises(InputError, match="Pass its test data"):
        tfinv.evaluate(run)

    for index, split in enumerate(["train"] * 4 + ["val"] * 2 + ["test"] * 2):
        (folder := tmp_path / "photos" / split / str(labels[index])).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(images[index] + index).save(folder / f"{index}.png")
    run = tfinv.train("mlp", tmp_path / "photos", out=tmp_path / "files", **arguments)
    assert (run.settings.recipe.validation, run.preprocessing.canvas_shape) == ("own", (4, 4, 1))
    assert "val_accuracy" in (run.path / "history.csv").read_text()


def test_options_given_later_add_to_those_of_load():
    loaded = tfinv.load(channel_means(), input_range=(0, 255))
    assert_close(tfinv.load(loaded, bgr=True).predict(IMAGES), 255 * MEANS[:, ::-1])


def odd_models():
    images = keras.Input((6, 8, 3))
    means = layers.GlobalAveragePooling2D()(images)
    planes = [keras.Input((3, 6, 8)), layers.GlobalAveragePooling2D("channels_first")]
    normalised = {"input_range": (0, 255), "bgr": True, "mean": "90,120,130", "std": 64}
    return {
        "normalised": (channel_means(layers.Dense(2)), normalised),
        "binary": (channel_means(layers.Dense(1, "sigmoid")), {}),
        "channels first": (keras.Sequential([*planes, layers.Dense(2)]), {}),
        "1x1 map": (keras.Model(images, layers.Conv2D(2, (6, 8))(images)), {}),
        "dict": (keras.Model(images, {"a": means, "b": layers.Dense(2)(means)}), {"output": "b"}),
        "no channel axis": (
            keras.Sequential([keras.Input((6, 8)), layers.Flatten(), layers.Dense(2)]),
            {},
        ),
    }


@pytest.mark.parametrize(
    "kind", ["normalised", "binary", "channels first", "1x1 map", "dict", "no channel axis"]
)
def test_a_run_and_an_export_hold_how_their_model_is_fed_and_read(kind, tmp_path):
    model, options = odd_models()[kind]
    images = IMAGES[..., :1] if kind == "no channel axis" else IMAGES
    expected = tfinv.load(model, **options).predict(images)
    exported = tfinv.export(tfinv.load(model, class_names=["x", "y"], **options), tmp_path / "out")
    assert tfinv.load(exported).class_names == ("x", "y")
    assert_close(tfinv.load(exported).predict(images), expected)

    model.save(tmp_path / "theirs.keras")
    data, quiet = (images, [0, 1, 0, 1, 1]), {"out": tmp_path / "run", "verbose": False}
    tfinv.train(tmp_path / "theirs.keras", data, epochs=1, learning_rate=1e-12, **options, **quiet)
    run = tfinv.train(data=data, epochs=2, resume=True, **quiet)
    assert_close(tfinv.load(run).predict(images), expected)


def test_a_run_is_tested_with_its_random_layers_off(tmp_path):
    labels = np.arange(400) % 2
    images = np.eye(2, dtype="float32")[labels].reshape(-1, 1, 2, 1)
    images *= np.linspace(0.9, 1, 400)[:, None, None, None]  # so that none is a copy
    head = [layers.RandomFlip("horizontal"), layers.Flatten(), fixed_dense(np.eye(2))]
    keras.Sequential([keras.Input((1, 2, 1)), *head]).save(tmp_path / "flips.keras")
    run = tfinv.train(
        tmp_path / "flips.keras", (images, labels), out=tmp_path / "run", epochs=1, verbose=False
    )
    assert run.outcome.test_accuracy == 1
    with pytest.raises(InputError, match="would delete the model that training starts from"):
        tfinv.train(run.path / "model.keras", "digits", out=run.path, overwrite=True)


def test_more_outputs_than_named_classes_draw_a_warning():
    with pytest.warns(TfinvWarning, match="3 outputs and the given images has 2 .*`class_names`"):
        tfinv.evaluate(
            channel_means(),
            np.eye(3)[:2, None, None] + np.zeros((6, 8, 3)),
            ["a", "b"],
            translate=0,
        )


def test_numbers_are_matched_to_classes_that_are_named_by_numbers():
    names = sorted(map(str, range(12)))  # as Keras orders folders: 0, 1, 10, 11, 2
    images = np.eye(12)[[names.index(str(n)) for n in range(12)]].reshape(12, 2, 6, 1)
    model = tfinv.load(lambda batch: batch.reshape(-1, 12), class_names=names)
    assert tfinv.evaluate(model, images, range(12), translate=0).rows[0]["value"] == 1


def test_data_that_moved_is_still_measured_on_its_test_tenth(tmp_path):
    labels = np.arange(40) % 2
    (tmp_path / "old").mkdir()
    greys = 0.9 * labels + np.linspace(0, 0.1, 40)
    np.savez(tmp_path / "old" / "set.npz", x=greys[:, None, None] + np.zeros((4, 4)), y=labels)
    run = tfinv.train(
        "mlp",
        tmp_path / "old" / "set.npz",
        out=tmp_path / "run",
        options={"units": 8},
        learning_rate=0.1,
        verbose=False,
    )
    moved = (tmp_path / "old").rename(tmp_path / "new") / "set.npz"
    assert tfinv.evaluate(run, data=moved, translate=0).rows[0]["n"] == 4

"""A wrapped model in its original's format: the same interface, and the wrappers' scores."""

import functools
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from keras import layers
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit, softmax
from support import assert_close

import tfinv
from tfinv.layers import AveragedMoves, Canonicalize, Recenter
from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.loading.drop_in.interface import DropIn

RANDOM = np.random.default_rng(0)
IMAGES = np.round(255 * RANDOM.random((6, 8, 8, 3), "float32") ** 3) / 255
PIXELS = np.round(255 * IMAGES)
KERNEL = RANDOM.normal(0, 0.01, (3, 3, 3, 4)).astype("float32")
MOVES = [(20, 1.1, 0, 0), (0, 1, 1, 0)]


def averaged(model):
    """Half of the images are averaged, so that both branches run."""
    chances = np.sort(model.classification.probabilities(model.predict(IMAGES)))
    margin = float(np.median(np.log(chances[:, -1] / chances[:, -2])))
    from_logits = model.output == "logits"
    around = functools.partial(AveragedMoves, moves=MOVES, margin=margin, from_logits=from_logits)
    return model.wrap(Wrapper("averaged", around=around))


def by_thumbnail(model):
    around = functools.partial(
        Canonicalize, mirrors=True, combine="weighted", thumbnail=4, threshold=0.5,
        from_logits=model.output == "logits",
    )  # fmt: skip
    return model.wrap(Wrapper("centred", Recenter()), Wrapper("views", around=around, shrinks=True))


def saved(model, wrap, folder, **options):
    """Returns what was saved, and the wrapped model's scores."""
    model = tfinv.load(model, **options).fitted_to(IMAGES, "noise").copy()
    wrapped = wrap(model)
    expected = wrapped.predict(IMAGES)
    assert np.abs(expected - model.predict(IMAGES)).max() > 1e-3
    (folder := folder / "repair").mkdir()
    result = DropIn.of(wrapped, IMAGES).save(folder)
    for each in (result.model, tfinv.load(result.path)):  # the latter has only the card to go by
        found = each.predict(IMAGES)
        if found.shape[1] == 2:  # one logit holds only the difference of two
            assert_close(np.diff(found), np.diff(expected), 1e-4)
        else:
            assert_close(found, expected, 1e-4)
    return result, expected


def logits_of(images):
    convolution = layers.Conv2D(4, 3, use_bias=False)
    maps = convolution(images)
    convolution.set_weights([KERNEL])
    return layers.GlobalMaxPooling2D(name="logits")(maps)


def plain_network():
    images = keras.Input((8, 8, 3), name="photo")
    return keras.Model(images, logits_of(images))


@pytest.mark.parametrize("wrap", [averaged, by_thumbnail])
def test_a_keras_model_keeps_its_names_its_range_and_every_output(wrap, tmp_path):
    images = keras.Input((8, 8, 3), dtype="uint8", name="photo")
    logits = logits_of(keras.ops.cast(images, "float32"))
    outputs = {
        "logits": logits,
        "chances": layers.Softmax()(logits),
        "top": keras.ops.argmax(logits, axis=1),
        "colour": layers.GlobalAveragePooling2D()(keras.ops.cast(images, "float32")),
    }
    options = {"input_range": (0, 255), "bgr": True, "output": "chances"}
    result, expected = saved(keras.Model({"photo": images}, outputs), wrap, tmp_path, **options)
    fed = PIXELS[..., ::-1].astype("uint8")
    network = keras.saving.load_model(result.path)
    answer = network.predict_on_batch({"photo": fed})
    assert (network.inputs[0].shape, network.inputs[0].dtype) == ((None, 8, 8, 3), "uint8")
    assert_close(answer["chances"], expected)
    assert_close(softmax(answer["logits"], axis=1), expected)
    assert answer["top"].tolist() == expected.argmax(axis=1).tolist()
    assert_close(answer["colour"], fed.mean(axis=(1, 2)))
    assert [("colour" in r, "import tfinv" in r) for r in result.remarks] == [(1, 0), (0, 1)]


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_a_binary_model_keeps_its_one_output_and_its_open_size(activation, tmp_path):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((None, None, 3)),
            layers.Conv2D(4, 3),
            layers.GlobalMaxPooling2D(),
            layers.Dense(1, activation, name="is_cat"),
        ]
    )
    result, expected = saved(model, averaged, tmp_path)
    network = keras.saving.load_model(result.path)
    answer = network.predict_on_batch(IMAGES)
    chances = expected if activation else softmax(expected, axis=1)
    assert_close(answer if activation else expit(answer), chances[:, 1:])
    assert network.output_names == ["is_cat"]
    assert network.predict_on_batch(np.ones((2, 9, 12, 3))).shape == (2, 1)


def test_other_weights_alone_leave_a_plain_keras_file_that_trains_on_as_it_was_fed(tmp_path):
    def doubled(model):
        return model.with_weights([2 * weight for weight in model.adapter.get_weights()])

    result, expected = saved(plain_network(), doubled, tmp_path, input_range=(0, 255))
    assert (result.remarks, len(keras.saving.load_model(result.path).layers)) == ([], 3)
    assert_close(keras.saving.load_model(result.path).predict_on_batch(PIXELS), expected)
    options = {"epochs": 1, "learning_rate": 1e-12, "verbose": False}
    images, labels = np.concatenate([IMAGES * k / 8 for k in range(1, 9)]), np.arange(48) % 4
    run = tfinv.train(result.path, (images, labels), out=tmp_path / "run", **options)
    assert_close(tfinv.load(run.path).predict(IMAGES), expected, 1e-4)


def onnx_file(path, batch, opset, dtype=TensorProto.FLOAT, side=8):
    """Channels first, with names that the wrappers' graph might use too, and external weights."""
    nodes = [
        helper.make_node("Cast", ["inputs"], ["images"], to=TensorProto.FLOAT),
        helper.make_node("Conv", ["images", "kernel"], ["maps"]),
        helper.make_node("GlobalMaxPool", ["maps"], ["pooled"]),
        helper.make_node("Reshape", ["pooled", "shape"], ["Identity:0"]),
        helper.make_node("Softmax", ["Identity:0"], ["chances"], axis=1),
        helper.make_node("ArgMax", ["chances"], ["label"], axis=1, keepdims=0),
        helper.make_node("GlobalAveragePool", ["images"], ["colour"]),
    ]
    declared = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "mine",
        [declared("inputs", dtype, [batch, 3, side, side])],
        [
            declared("label", TensorProto.INT64, [batch]),
            declared("Identity:0", TensorProto.FLOAT, [batch, 4]),
            declared("chances", TensorProto.FLOAT, [batch, 4]),
            declared("colour", TensorProto.FLOAT, [batch, 3, 1, 1]),
        ],
        [
            numpy_helper.from_array(KERNEL.transpose(3, 2, 0, 1), "kernel"),
            numpy_helper.from_array(np.array([batch if batch != "n" else -1, 4]), "shape"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    helper.set_model_props(model, {"author": "me"})
    onnx.save(model, path, save_as_external_data=True, size_threshold=100)
    return path


@pytest.mark.parametrize(
    ("wrap", "batch", "opset", "dtype"),
    [
        (averaged, 1, 11, "float32"),
        (averaged, "n", 20, "uint8"),
        (by_thumbnail, 2, 17, "float32"),
    ],
)
def test_an_onnx_file_keeps_its_ends_and_holds_its_weights_once(
    wrap, batch, opset, dtype, tmp_path
):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    path = onnx_file(tmp_path / "mine.onnx", batch, opset, element)
    result, expected = saved(path, wrap, tmp_path, input_range=(0, 255), output="Identity:0")
    before, after = onnx.load(path), onnx.load(result.path, load_external_data=False)
    onnx.checker.check_model(after, full_check=True)
    assert (after.graph.input, after.graph.output) == (before.graph.input, before.graph.output)
    assert (after.metadata_props, list(after.functions)) == (before.metadata_props, [])
    assert result.path.read_bytes().count(before.graph.initializer[0].raw_data) == 1

    session = onnxruntime.InferenceSession(result.path)
    fed = PIXELS.transpose(0, 3, 1, 2).astype(dtype)
    parts = [session.run(None, {"inputs": part}) for part in np.split(fed, 3 if batch == 2 else 6)]
    label, logits, chances, colour = map(np.concatenate, zip(*parts, strict=True))
    assert_close(logits, expected, 1e-4)
    assert_close(chances, softmax(expected, axis=1), 1e-4)
    assert label.tolist() == expected.argmax(axis=1).tolist()
    assert_close(colour[..., 0, 0], PIXELS.mean(axis=(1, 2)))


def scaled_and_averaged(model):
    return averaged(model.wrap(Wrapper("centred", Recenter(radius=2))))


@pytest.mark.parametrize("wrap", [averaged, by_thumbnail, scaled_and_averaged])
def test_an_onnx_file_of_any_size_is_read_beyond_its_edges_as_in_keras(wrap, tmp_path):
    path = onnx_file(tmp_path / "mine.onnx", "n", 17, side="side")
    result, expected = saved(path, wrap, tmp_path, input_range=(0, 255), output="Identity:0")
    fed = {"inputs": PIXELS.transpose(0, 3, 1, 2)}
    (logits,) = onnxruntime.InferenceSession(result.path).run(["Identity:0"], fed)
    assert_close(logits, expected, 1e-4)


def test_a_repaired_onnx_file_is_repaired_again(tmp_path):
    path = onnx_file(tmp_path / "mine.onnx", "n", 17)
    first, _ = saved(path, averaged, tmp_path, input_range=(0, 255), output="chances")
    (tmp_path / "again").mkdir()
    saved(first.path, averaged, tmp_path / "again")


def test_a_saved_model_keeps_its_endpoint_and_runs_without_tfinv(tmp_path):
    plain_network().export(str(tmp_path / "mine"), verbose=False)
    result, expected = saved(tmp_path / "mine", averaged, tmp_path, input_range=(0, 255))
    np.save(tmp_path / "pixels.npy", PIXELS)
    program = (
        "import sys, numpy as np, tensorflow as tf\n"
        "model, pixels = tf.saved_model.load(sys.argv[1]), np.load('pixels.npy')\n"
        "by_name = [model.signatures[key](photo=pixels) for key in ('serve', 'serving_default')]\n"
        "np.save('scores.npy', [model.serve(pixels), *(each['output_0'] for each in by_name)])\n"
        "assert 'tfinv' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, result.path], cwd=tmp_path, check=True)
    assert_close(np.load(tmp_path / "scores.npy"), [expected] * 3, 1e-4)
    assert result.remarks == []


def test_a_signature_that_cannot_be_repaired_stays_and_is_named(tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable(KERNEL)

    @tf.function(input_signature=[tf.TensorSpec((1, 8, 8, 3), name="image")])
    def one(image):
        return {"logits": tf.reduce_max(tf.nn.conv2d(image, module.kernel, 1, "VALID"), (0, 1, 2))}

    @tf.function(input_signature=[tf.TensorSpec((), tf.string, name="png")])
    def encoded(png):
        return one(tf.cast(tf.io.decode_png(png, 3), tf.float32)[None])

    tf.saved_model.save(module, str(tmp_path / "mine"), {"serving_default": one, "png": encoded})
    result, expected = saved(tmp_path / "mine", averaged, tmp_path, input_range=(0, 255))
    loaded = tf.saved_model.load(str(result.path))
    scores = [loaded.signatures["serving_default"](image=each[None])["logits"] for each in PIXELS]
    assert_close(np.array(scores), expected, 1e-4)
    png = tf.io.encode_png(PIXELS[0].astype("uint8"))
    assert_close(loaded.signatures["png"](png=png)["logits"], one(PIXELS[:1])["logits"])
    assert result.remarks == ["Its signature png is as it was, and not repaired."]


def test_a_saved_model_of_keras_2_is_repaired_without_its_optimiser(tmp_path):
    path = Path(__file__).parent / "keras2/trained"
    adapter = tfinv.load(path).adapter
    images = RANDOM.random((6, *adapter.input_shape), "float32")
    model = tfinv.load(path).fitted_to(images, "noise")
    assert model.adapter.why_no_wrappers(DropIn.of(model, images)) is None
    dimmed = model.wrap(Wrapper("dimmed", layers.Rescaling(0.5)))
    result = DropIn.of(dimmed, images).save(tmp_path)
    signature = tf.saved_model.load(str(result.path)).signatures["serving_default"]
    answer = signature(**{adapter.input_name: 2 * images})
    assert answer.keys() == model.run(images).keys()
    assert_close(*answer.values(), model.predict(images))
    assert np.abs(model.predict(images) - dimmed.predict(images)).max() > 1e-3


@pytest.mark.parametrize("bias", [-12, 4], ids=["sure of class 0", "all of class 1"])
def test_a_sigmoid_stays_one_whatever_it_gives_the_images_that_it_is_recognised_by(bias):
    """On those it also equals the top class, or that class's probability."""
    steps = [layers.GlobalAveragePooling2D(), layers.Dense(1, "sigmoid")]
    network = keras.Sequential([keras.Input((8, 8, 3)), *steps])
    network.set_weights([np.ones((3, 1)), np.array([bias])])
    model = tfinv.load(network).fitted_to(IMAGES, "noise")
    joined = DropIn.of(model.wrap(Wrapper("same", layers.Identity())), IMAGES).joined()
    unsure = IMAGES - (bias + 1.5) / 3
    expected = network.predict_on_batch(unsure)
    assert 0.1 < expected.min() < 0.45
    assert_close(joined.model.predict_on_batch(unsure), expected)

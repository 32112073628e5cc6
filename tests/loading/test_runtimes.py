"""SavedModels, LiteRT files, ONNX files and PyTorch modules, as other tools make them."""

import copy
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf
from support import assert_close
from tensorflow.lite.tools import flatbuffer_utils

import tfinv
from tfinv import InputError
from tfinv.loading.adapters.saved_model_loader import load_saved_model
from tfinv.tasks.class_scores import Head, output_kind

pytestmark = pytest.mark.filterwarnings("ignore:Statistics for quantized inputs")

KERAS2 = Path(__file__).with_name("keras2")
IMAGES = np.broadcast_to((0.2 + 0.25 * np.eye(3, dtype="f"))[:, None, None], (3, 4, 4, 3)).copy()
MEANS = IMAGES.mean(axis=(1, 2))


def brightest(images):
    """Takes -1 to 1."""
    return tf.nn.softmax(tf.reduce_mean(images, (1, 2)) @ (3 * tf.eye(3)))


EXPECTED = brightest(2 * IMAGES - 1).numpy()


def traced(function, *shape):
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))


def converted(function, levels=None):
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    if levels:
        colours = [np.full((1, 4, 4, 3), colour, "f") for colour in (-1, 1, (1, -1, -1))]
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image] for image in colours)
        converter.inference_input_type = converter.inference_output_type = levels
    return flatbuffer_utils.convert_bytearray_to_object(bytearray(converter.convert()))


@pytest.fixture(scope="module")
def quantised():
    function = traced(brightest, None, 4, 4, 3)
    return {name: converted(function, tf.as_dtype(name)) for name in ("int8", "uint8")}


@pytest.fixture
def written(tmp_path):
    def write(model):
        flatbuffer_utils.write_model(model, str(tmp_path / "model.tflite"))
        return tmp_path / "model.tflite"

    return write


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        ("int8", {}),
        ("int8", {"input_range": (-1, 1)}),
        ("int8", {"mean": 0.5, "std": 0.5}),
        ("int8", {"input_range": (-128, 127)}),
        ("int8", {"input_range": (0, 255), "mean": 128}),
        ("uint8", {}),
        ("uint8", {"input_range": (0, 255)}),
    ],
)
def test_a_quantised_file_gives_the_float_models_probabilities(levels, options, quantised, written):
    classifier = tfinv.load(written(quantised[levels]), **options)
    assert_close(classifier.predict(IMAGES), EXPECTED, 0.015)
    assert classifier.fitted_to(IMAGES, "colours").output == "probabilities"


def test_a_range_that_is_given_is_used_and_what_lies_beyond_the_levels_is_clipped(
    quantised, written
):
    path = written(quantised["int8"])
    assert_close(tfinv.load(path, input_range=(0, 1)).predict(IMAGES), brightest(IMAGES), 0.015)
    clipped = brightest(np.minimum(3 * IMAGES, 1))
    assert_close(tfinv.load(path, input_range=(0, 3)).predict(IMAGES), clipped, 0.015)


def test_a_softmax_that_lost_its_small_scores_to_rounding_is_still_one():
    scores = np.zeros((2, 1000), "float32")
    scores[:, :2] = [150 / 256, 40 / 256]
    assert output_kind(scores, Head()) == "probabilities"
    assert output_kind(scores + 1e-5, Head()) == "fractions"


@pytest.mark.parametrize("signature", ["inside", "missing"])
def test_the_graphs_own_input_and_output_are_used(signature, quantised, written):
    model = copy.deepcopy(quantised["uint8"])
    operators, (definition,) = model.subgraphs[0].operators, model.signatureDefs
    definition.inputs[0].tensorIndex = int(operators[0].outputs[0])
    definition.outputs[0].tensorIndex = int(operators[-1].inputs[0])
    model.signatureDefs = [definition] if signature == "inside" else []
    classifier = tfinv.load(written(model))
    assert_close(classifier.predict(IMAGES), EXPECTED, 0.015)
    assert_close(classifier.predict(IMAGES[1:2]), EXPECTED[1:2], 0.015)


def test_no_channel_axis_and_several_signatures(tmp_path):
    signatures = {
        "add": traced(lambda x: x + 1, 2),
        "infer": traced(lambda x: tf.reduce_mean(x, 1), None, 4, 4),
    }
    tf.saved_model.save(tf.Module(), str(tmp_path / "saved"), signatures)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved"), list(signatures))
    (tmp_path / "m.tflite").write_bytes(converter.convert())
    grey = np.random.default_rng(0).random((3, 4, 4), "float32")
    for path in (tmp_path / "saved", tmp_path / "m.tflite"):
        assert_close(tfinv.load(path).predict(grey[..., None]), grey.mean(axis=1))


def test_an_operation_that_litert_lacks_is_named_and_a_cut_off_file_is_damaged(quantised, written):
    model = copy.deepcopy(quantised["int8"])
    code = model.operatorCodes[0]
    code.builtinCode = code.deprecatedBuiltinCode = 32  # CUSTOM
    code.customCode = "edgetpu-custom-op"
    with pytest.raises(InputError, match=r"compiled for the Edge TPU.*it was compiled from"):
        tfinv.load(written(model))
    code.customCode = "own-op"
    with pytest.raises(InputError, match=r"LiteRT cannot run .*own-op"):
        tfinv.load(path := written(model))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="damaged or cut off"):
        tfinv.load(path)


def test_a_saved_model_that_keras_2_wrote_after_training():
    known = np.load(KERAS2 / "scores.npz")
    assert_close(tfinv.load(KERAS2 / "trained").predict(known["images"]), known["trained"])


def test_a_saved_model_of_tensorflow_1(tmp_path):
    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph()) as session:
        pixels = v1.placeholder(tf.uint8, (None, 4, 4, 3))
        factor = v1.get_variable("factor", initializer=1 / 255, use_resource=False)
        scores = factor * tf.reduce_mean(tf.cast(pixels, tf.float32), (1, 2))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "1"), {"x": pixels}, {"y": scores})
    assert_close(tfinv.load(tmp_path).predict(IMAGES), MEANS, 1 / 255)
    signature = load_saved_model(tmp_path / "1", ["serve"]).signatures["serving_default"]
    assert signature.structured_outputs == {"y": tf.TensorSpec((None, 3))}


def onnx_file(folder, body, version=8):
    model = onnx.parser.parse_model(f'<ir_version: {version}, opset_import: ["" : 13]> m {body}')
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def test_an_onnx_file_that_takes_bytes_with_no_channel_axis(tmp_path):
    body = (
        "(uint8[N, 4, 4] x) => (float[N, 4] y) "
        "{ wide = Cast <to = 1> (x) y = ReduceMean <axes = [1], keepdims = 0> (wide) }"
    )
    grey = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 1), "uint8")
    assert_close(tfinv.load(onnx_file(tmp_path, body)).predict(grey), grey[..., 0].mean(axis=1))


def test_a_saved_model_and_a_litert_file_with_a_traced_batch_run(tmp_path, written):
    function = traced(lambda x: tf.reshape(brightest(x), (1, 3)), None, 4, 4, 3)
    tf.saved_model.save(tf.Module(), str(tmp_path / "saved"), function)
    for path in (tmp_path / "saved", written(converted(function))):
        assert_close(tfinv.load(path, input_range=(-1, 1)).predict(IMAGES), EXPECTED)


def test_a_sound_onnx_file_is_not_called_damaged(tmp_path):
    body = "(float[N, 3, 4, 4] x) => (float[N, 3, 4, 4] y) { y = Add(x, bias) }"
    model = onnx.load(path := onnx_file(tmp_path, body))
    model.graph.initializer.append(onnx.numpy_helper.from_array(IMAGES[0].T, "bias"))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    (tmp_path / "weights").unlink()
    with pytest.raises(InputError, match="keeps its weights in another file"):
        tfinv.load(path)
    with pytest.raises(InputError, match=r"onnxruntime cannot run .*IR version: 30.*Upgrade"):
        tfinv.load(onnx_file(tmp_path, body, version=30))


def archive_of(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return content.getvalue()


UNREADABLE = {
    "net.pt": (archive_of("net/data.pkl"), "PyTorch file.*ONNX"),
    "net.pt2": (archive_of("net/archive_format"), r"PyTorch file.*unpickle.*torch.export.load"),
    "script.pt": (archive_of("net/constants.pkl"), r"TorchScript.*torch.jit.load"),
    "openvino.xml": (b"<?xml version='1.0'?><net", "OpenVINO IR"),
    "old.pth": (pickle.dumps({}, 2), "PyTorch file.*ONNX"),
    "converted_keras.zip": (archive_of("keras_model.h5"), "zip archive. Unpack it"),
    "big.onnx": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "link.h5": (b"<!DOCTYPE html><title>", "web page"),
    "saved_model.pb": (b"\x08\x01\x12", "Give the folder"),
    "model.safetensors": (b"\x02\0\0\0\0\0\0\0{}", "only weights"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_another_kind_of_file_is_named(name, tmp_path):
    content, message = UNREADABLE[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        tfinv.load(tmp_path / name)


def test_a_pytorch_module_is_taken_as_it_is():
    nn = pytest.importorskip("torch").nn
    module = nn.Sequential(nn.Dropout(), nn.Conv2d(3, 2, 4), nn.Flatten()).double()
    module[1].eval()
    kernel, bias = (weight.detach().numpy() for weight in module.parameters())
    images = np.random.default_rng(0).random((3, 4, 4, 3), "float32")
    classifier = tfinv.load(module)
    assert_close(classifier.predict(images), np.einsum("nhwc,ochw->no", images, kernel) + bias)
    assert (classifier.name, classifier.input_shape) == ("Sequential", (None, None, 3))
    assert [part.training for part in module] == [True, False, True]

"""The real engines give the plain model's figures, on models as their frameworks make them."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfinv
from tfinv.engines import open_vino
from tfinv.engines.choosing import choose_engine
from tfinv.engines.engine import Probe
from tfinv.engines.table import EngineOptions
from tfinv.layers import BlurPool2D, Canonicalize, PolyphasePool2D, Recenter, RotationConv2D

pytestmark = pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")  # no model here is trained

IMAGES = np.random.default_rng(1).random((40, 8, 8, 1), np.float32)
OPTIONS = {"rotate": 20, "translate": 1, "skip": "all", "verbose": False}


def network(*more, filters=3, outputs=4):
    convolution = keras.layers.Conv2D(filters, 3, padding="same")
    body = [convolution, keras.layers.BatchNormalization(), *more]
    head = [keras.layers.Flatten(), keras.layers.Dense(outputs)]
    model = keras.Sequential([keras.Input((8, 8, 1)), *body, *head], name="net")
    random = np.random.default_rng(0)
    model.set_weights([random.normal(w.ndim == 1, 0.2, w.shape) for w in model.get_weights()])
    return model


def figures(model, **options):
    results = tfinv.evaluate({"net": model}, IMAGES, **OPTIONS, **options)
    return [row["value"] for row in results.rows], results.about["engines"]["net"][0]["engine"]


def assert_same_on(engine, model, **options):
    expected, _ = figures(model, engine="plain", **options)
    assert figures(model, engine=engine, **options) == (pytest.approx(expected, abs=1e-5), engine)
    return expected


def engine_for(model):
    fitted = tfinv.load(model).fitted_to(IMAGES, "images")
    return open_vino.OpenVino(Probe(fitted, IMAGES, fitted.score(IMAGES)))


@pytest.mark.parametrize("engine", ["openvino", "tensorflow", "onnxruntime"])
def test_an_engine_gives_the_same_figures_and_follows_new_weights(engine):
    model = network()
    before = assert_same_on(engine, model)
    model.layers[0].kernel.assign(-3 * model.layers[0].kernel)
    assert assert_same_on(engine, model) != pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("engine", ["openvino", "tensorflow", "onnxruntime"])
def test_an_engine_finds_the_output_that_was_named(engine):
    inner = network()
    scores = inner.outputs[0]
    model = keras.Model(inner.inputs[0], {"a": scores[:, ::-1], "b": scores, "c": -scores})
    assert_same_on(engine, model, output="b")


def test_openvino_runs_a_model_with_one_output():
    assert_same_on("openvino", network(outputs=1), scores="logits")


def test_openvino_runs_a_saved_model(tmp_path):
    network().export(tmp_path / "net", verbose=False)
    assert_same_on("openvino", tmp_path / "net")


def write_onnx(path, batch, side=8, channels=1):
    from onnx import TensorProto, helper, numpy_helper, save

    weights = np.random.default_rng(0).normal(size=(side * side * channels, 4)).astype("f")
    nodes = [
        helper.make_node("Flatten", ["x"], ["f"]),
        helper.make_node("MatMul", ["f", "w"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, channels, side, side])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, 4])],
        [numpy_helper.from_array(weights - weights.mean(axis=0), "w")],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


@pytest.mark.parametrize("batch", ["any", 1, 3])
def test_openvino_runs_an_onnx_file_of_any_batch_size(batch, tmp_path):
    path = write_onnx(tmp_path / "net.onnx", batch)
    assert_same_on("openvino", path)
    assert figures(path, engine="onnxruntime")[1] == "plain"


def test_openvino_runs_a_pytorch_module_but_none_that_branches_on_its_pixels():
    torch = pytest.importorskip("torch")

    class Branching(torch.nn.Sequential):
        def forward(self, images):
            return super().forward(images) * (1 if images.max() < 2 else -1)

    torch.manual_seed(0)
    parts = [torch.nn.Conv2d(1, 3, 3), torch.nn.Dropout(), torch.nn.Flatten()]
    module = torch.nn.Sequential(*parts, torch.nn.Linear(108, 4, bias=False))
    assert_same_on("openvino", module)
    assert module.training
    with pytest.raises(tfinv.InputError, match="cannot run net"):
        figures(Branching(*module), engine="openvino")


@pytest.mark.parametrize("count", [1, 2, 19, 20, 21, 40, 97])
def test_tiled_and_plain_variants_take_a_batch_of_any_size(count, tiled, random):
    model, forwards = tiled
    batch = random.random((count, 8, 8, 1), np.float32)
    expected = model(batch).numpy()
    for forward in forwards:
        assert np.abs(forward(batch) - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.fixture(scope="module")
def tiled():
    model = network(keras.layers.Conv2D(96, 3, padding="same"), filters=96)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFINV_WINOGRAD", "1")
        patch.setattr(open_vino, "_VALUES_A_REQUEST", 200)
        variants = [each for each in engine_for(model).variants() if each.precision == "float32"]
        assert len(variants) == 2
        return model, [variant.build() for variant in variants]


@pytest.mark.parametrize(
    ("model", "may_round"),
    [
        (lambda: network(keras.layers.MaxPooling2D(), keras.layers.Activation("gelu")), True),
        (lambda: network(BlurPool2D(), keras.layers.LayerNormalization()), True),
        (lambda: network(RotationConv2D(2, 3)), True),
        (lambda: network(PolyphasePool2D()), False),
        (lambda: network(keras.layers.ReLU(), Recenter(radius=2)), False),
        (lambda: keras.Sequential([keras.Input((8, 8, 1)), Canonicalize(network())]), False),
    ],
)
def test_a_model_that_chooses_by_its_pixels_stays_in_float32(model, may_round, monkeypatch):
    monkeypatch.setattr(open_vino, "has_bfloat16", lambda: True)
    precisions = [variant.precision for variant in engine_for(model()).variants()]
    assert ("mixed_bfloat16" in precisions) == may_round


@pytest.mark.parametrize("fault", [lambda x: x + 1, lambda x: x[:, :, :, :, 0]])
def test_a_model_that_differs_or_fails_when_frozen_is_refused_there(fault):
    class Touchy(keras.Layer):
        def build(self, shape):
            self.weight = self.add_weight(shape=())

        def call(self, inputs):
            is_frozen = armed and not isinstance(self.weight.value, tf.Variable)
            return fault(inputs) if is_frozen else inputs

    armed = False
    model = network(Touchy())
    armed = True
    with pytest.raises(tfinv.InputError, match=r"cannot run net .*Leave `engine` out"):
        figures(model, engine="tensorflow")


def test_an_engine_that_cannot_apply_is_refused_with_the_cause():
    with pytest.raises(tfinv.InputError, match=r"it takes only .* or an ONNX file"):
        figures(lambda images: images[:, 0, :, 0], engine="openvino")
    with pytest.raises(tfinv.InputError, match="openvino"):
        figures(network(), engine="open-vino")


def test_a_short_measurement_is_not_even_timed():
    model = tfinv.load(network()).fitted_to(IMAGES, "images")
    choice = choose_engine(model, IMAGES, 1000, EngineOptions())
    assert (choice.model, choice.pace) == (model, None)


AUDIT = """
import sys
from tfinv.cli import main

WATCHED = ("tensorflow", "keras", "openvino", "openvino_telemetry")
connections = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and connections.append(event))
try:
    main()
finally:
    print([name for name in WATCHED if sys.modules.get(name)])
    print(set(connections) - {"socket.gethostname"})
"""


@pytest.mark.parametrize("border", [0, 5], ids=["photos", "objects on black"])
def test_an_onnx_file_is_audited_without_tensorflow_or_a_connection(border, tmp_path, random):
    write_onnx(tmp_path / "net.onnx", "any", side=16, channels=3)
    (tmp_path / "photos").mkdir()
    for number in range(60):
        pixels = random.integers(0, 256, (20, 24, 3), np.uint8)
        pixels = np.pad(pixels, [(border, border), (border, border), (0, 0)])
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{number}.png")
    line = "audit net.onnx --data photos --input-range -1 1 --engine openvino --out report"
    command = [sys.executable, "-c", AUDIT, *line.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "net is fragile" in done.stdout  # so every remedy was considered for the advice
    assert done.stdout.splitlines()[-2:] == ["['openvino']", "set()"]
    assert "openvino" in (tmp_path / "report" / "report.html").read_text("utf-8")

"""What a GPU needs, as far as it shows without one."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.config import is_op_determinism_enabled
from typer.testing import CliRunner

import tfinv
import tfinv.measure
from tfinv.cli import app
from tfinv.layers import Recenter, affine_grid, bilinear_sample
from tfinv.training.fit import Fitting
from tfinv.training.loop import devices

DATA = np.random.default_rng(0).random((20, 4, 4, 1)), np.arange(20) % 2


@pytest.fixture
def _card(monkeypatch):
    monkeypatch.setattr(devices, "gpu_name", lambda: "a pretended card")


@pytest.mark.usefixtures("_card")
@pytest.mark.parametrize(("options", "expected"), [({}, True), ({"deterministic": False}, False)])
def test_determinism_lasts_as_long_as_the_training(options, expected, tmp_path):
    seen = []
    look = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: seen.append(is_op_determinism_enabled())
    )
    options |= {"options": {"units": (2,)}, "epochs": 1, "callbacks": [look], "verbose": False}
    tfinv.train("mlp", DATA, out=tmp_path, **options)
    assert (seen, is_op_determinism_enabled()) == ([expected], False)


@pytest.mark.usefixtures("_card")
def test_an_operation_with_no_deterministic_kernel_names_the_flag(monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise tf.errors.UnimplementedError(None, None, "A deterministic GPU implementation of ...")

    monkeypatch.setattr(Fitting, "train", refuse)
    line = f"train mlp --set units=2 --data digits --limit 20 --out {tmp_path}"
    done = CliRunner().invoke(app, line.split())
    assert (done.exit_code, "--no-deterministic" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "function",
    [
        lambda images, theta: bilinear_sample(images, affine_grid(theta, (5, 5)), "reflect"),
        lambda images, theta: Recenter(radius=1)(Recenter()(images)),
    ],
)
def test_no_int32_tensor_has_a_value_for_each_image(function):
    """TensorFlow would compute it on the host."""
    specs = [tf.TensorSpec((11, 5, 5, 1)), tf.TensorSpec((11, 2, 3))]
    graph = tf.function(function, autograph=False).get_concrete_function(*specs).graph
    tensors = [tensor for operation in graph.get_operations() for tensor in operation.outputs]
    types = {tensor.dtype for tensor in tensors if tensor.shape.rank and tensor.shape[0] == 11}
    assert tf.int64 in types
    assert tf.int32 not in types


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")  # the model is untrained
@pytest.mark.parametrize(
    "verb",
    [
        lambda model, images: tfinv.load(model).predict(images),
        lambda model, images: tfinv.measure.shift_sweep(model, images, 1),
        lambda model, images: tfinv.gti(model, verbose=False),
        lambda model, images: tfinv.inspect(model, data=(images, DATA[1]), verbose=False),
    ],
    ids=["predict", "shift_sweep", "gti", "inspect"],
)
def test_no_prediction_is_made_in_tf32(verb):
    """A card rounds to it by default, and a close call would then differ from an audit's."""
    is_on = tf.config.experimental.tensor_float_32_execution_enabled
    seen = []

    class Watching(keras.layers.Identity):
        def call(self, maps):
            tf.numpy_function(lambda: seen.append(is_on()), [], [])
            return maps

    layers = [keras.layers.Conv2D(2, 3), Watching(), keras.layers.Flatten(), keras.layers.Dense(10)]
    model = keras.Sequential([keras.Input((28, 28, 1)), *layers])
    verb(model, np.random.default_rng(0).random((20, 28, 28, 1), np.float32))
    assert (set(seen), is_on()) == ({False}, True)

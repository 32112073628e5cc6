"""What tests share: tiny presets, and the same few operations on every Keras back end."""

import os
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from tfinv.cli import app

BACKEND = os.environ["KERAS_BACKEND"]
needs_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="tests a TensorFlow feature")

_CNN = {"filters": (4, 4, 8), "units": (16,)}
_GTI = {"filters": (4, 4), "units": (16,)}
_STN = {**_CNN, "localizer_units": 8}
_CAPSNET = {"filters": 4, "capsule_types": 2, "primary_dim": 4, "class_dim": 4, "decoder_units": 8}
TINY = {
    "mlp": {"units": (32,)},
    "mlp-cifar": {"units": (32,)},
    "cnn": _CNN,
    "cnn-blurpool": _CNN,
    "cnn-cifar": _CNN,
    "cnn-aps": _CNN,
    "cnn-gap": {"filters": (4, 8), "kernel_size": 3},
    "cnn-minimal": {},
    "cnn-gti": _GTI,
    "cnn-centered": _GTI,
    "cnn-normalized": _CNN,
    "cnn-steerable": {"filters": (2, 2, 2, 2), "kernel_size": 3, "units": (16,)},
    "stn": _STN,
    "stn-cifar": _STN,
    "capsnet": _CAPSNET,
    "capsnet-small": _CAPSNET,
}
# Exporting is slow, so only these presets are. Together they hold each kind of layer of the rest.
EXPORTED = {
    "cnn-blurpool": _CNN,
    "cnn-aps": {**_CNN, "filters": (4, 4), "subsampling": 4},
    "cnn-gap": TINY["cnn-gap"],
    "cnn-normalized": _CNN,
    "cnn-steerable": TINY["cnn-steerable"],
    "stn": _STN,
    "capsnet": _CAPSNET,
}


def array(tensor):
    """Returns a float64 NumPy copy of a tensor."""
    import keras

    wide = keras.ops.cast(keras.ops.stop_gradient(keras.ops.convert_to_tensor(tensor)), "float32")
    return np.array(keras.ops.convert_to_numpy(wide), "float64")


def assert_close(actual, expected, tolerance=1e-5):
    actual = actual if isinstance(actual, np.ndarray) else array(actual)
    expected = np.asarray(expected) if isinstance(expected, np.ndarray | list) else array(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def compiled(function):
    """Returns a function of a batch that JAX compiles whole, rather than operation by operation."""
    import keras

    if BACKEND == "jax":
        import jax

        if isinstance(function, keras.Layer):
            return keras.Sequential([function]).predict_on_batch
        function = jax.jit(function)
    return lambda batch: array(function(keras.ops.convert_to_tensor(batch)))


def sweep(cases, on_jax=1):
    """Returns the cases of a formula that is the same on every back end; on JAX, the last few.

    JAX compiles each operation anew for each shape, which takes far longer than the test.
    """
    return cases[-on_jax:] if BACKEND == "jax" else cases


def turned(images, quarters, flip=False):
    """Flips a batch left to right if asked, then turns it counter-clockwise."""
    return np.rot90(images[:, :, ::-1] if flip else images, quarters, axes=(1, 2)).copy()


def exact_symmetries(mirrors=True):
    """Returns the `(quarters, flip)` of each transform that only moves pixels, identity first."""
    return [(quarters, flip) for flip in (False, True)[: 1 + mirrors] for quarters in range(4)]


def gradient(function, value):
    """Returns the back end's gradient of a scalar function."""
    import keras

    value = keras.ops.convert_to_tensor(value)
    if BACKEND == "jax":
        import jax

        return array(jax.grad(function)(value))
    if BACKEND == "torch":
        value = value.clone().requires_grad_()
        function(value).backward()
        return array(value.grad)

    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(value)
        result = function(value)
    return array(tf.convert_to_tensor(tape.gradient(result, value)))


def assert_gradient_matches(function, value, step=2e-3, tolerance=2e-2):
    """Compares the gradient of a random projection with central differences in four directions."""
    import keras

    random = np.random.default_rng(1)
    weights = random.normal(size=function(value).shape).astype("float32")
    analytic = gradient(lambda x: keras.ops.sum(function(x) * keras.ops.array(weights)), value)
    assert np.abs(analytic).max() > 0
    for direction in random.uniform(-1, 1, (4, *value.shape)).astype("float32"):
        change = array(function(value + step * direction)) - array(
            function(value - step * direction)
        )
        numeric = np.sum(change * weights) / (2 * step)
        scale = np.linalg.norm(analytic) / 10
        assert np.sum(analytic * direction) == pytest.approx(numeric, tolerance, tolerance * scale)


def command(*arguments, exit_code=0):
    """Runs a tfinv command in this process."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def run_python(code, *arguments, **environment):
    """Runs code in a new process, and returns what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def select(rows, **columns):
    """Picks from `Results.rows`. None stands for a column that a row lacks."""
    return [row for row in rows if all(row.get(key) == columns[key] for key in columns)]

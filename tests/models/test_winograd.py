"""Tiled convolutions give the plain ones' values and gradients, and leave a model as it was."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfinv
from tfinv.backend import tiling_pays
from tfinv.engines.choosing import choose_engine
from tfinv.engines.table import EngineOptions
from tfinv.graph import winograd
from tfinv.graph.copying import sublayers
from tfinv.training.loop.trainer import Objective, Trainer

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() < 5e-5 * np.abs(expected).max()


@pytest.fixture
def tiled_kernels(monkeypatch):
    """Switches tiling on for any processor, and lists the shapes of the kernels that it took."""
    shapes, at_points = [], winograd._kernel_at_points

    def recording(matrix, kernel, points):
        shapes.append(tuple(kernel.shape))
        return at_points(matrix, kernel, points)

    monkeypatch.setenv("TFINV_WINOGRAD", "1")
    monkeypatch.setattr(winograd, "_kernel_at_points", recording)
    return shapes


@pytest.mark.parametrize(
    ("size", "window", "stride", "padding", "tile"),
    [
        ((8, 8), 3, 1, "same", 4),
        ((9, 14), 3, 1, "same", 5),
        ((9, 14), 3, 1, "valid", 4),
        ((7, 12), 3, 1, "valid", 5),
        ((20, 20), 9, 2, "valid", 3),
        ((13, 18), 9, 2, "valid", 3),
    ],
)
def test_values_and_gradients_are_a_convolutions(
    size, window, stride, padding, tile, tiled_kernels
):
    shape = (window, window, 96, 128)
    inputs = [tf.constant(noise(3, *size, 96)), tf.constant(noise(*shape))]
    sides = keras.ops.conv(*inputs, stride, padding).shape[1:3]
    assert winograd._cheapest_tile(*sides, shape, stride) == tile

    def with_gradients(convolve):
        def step(images, kernel):
            outputs = convolve(images, kernel, stride, padding)
            return outputs, *tf.gradients(tf.reduce_sum(outputs**2), [images, kernel])

        return map(np.asarray, tf.function(step, autograph=False)(*inputs))

    for pair in zip(*map(with_gradients, (winograd.convolve, keras.ops.conv)), strict=True):
        assert_close(*pair)
    assert tiled_kernels == [shape]


def network():
    convolution = keras.layers.Conv2D
    layers = [
        convolution(96, 3, padding="same"),  # too few channels to pay
        keras.Sequential([convolution(128, 3, padding="same", activation="relu")]),
        convolution(128, 3, padding="same", dilation_rate=2),
        convolution(128, 3, padding="same", groups=2),
        convolution(128, 3, padding="same", strides=2),
        convolution(128, 9, padding="same", strides=2),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(3),
    ]
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((8, 8, 1)), *layers])


def test_a_frozen_model_tiles_only_what_suits_and_is_left_as_it_was(tiled_kernels, monkeypatch):
    model, images = tfinv.load(network()), RANDOM.random((2, 8, 8, 1), np.float32)
    model = model.fitted_to(images, "noise")

    def frozen():
        choice = choose_engine(model, images, 1, EngineOptions(engine="tensorflow"))
        assert choice.engine == "tensorflow"  # so its scores are the plain model's

    frozen()
    assert not any("convolution_op" in vars(layer) for layer in sublayers(model.model))
    assert tiled_kernels == [(3, 3, 96, 128)]
    monkeypatch.setenv("TFINV_WINOGRAD", "0")
    frozen()
    assert len(tiled_kernels) == 1


def test_a_training_step_is_tiled_and_moves_the_weights_as_a_plain_one(tiled_kernels, monkeypatch):
    images = noise(4, 8, 8, 1)

    def step():
        trainer = Trainer(model := network(), Objective("logits"))
        trainer.compile(keras.optimizers.SGD(1.0))
        before = model.weights[2].numpy()
        trainer.train_on_batch(images, np.array([0, 1, 2, 0]))
        return model.weights[2].numpy() - before

    found = step()
    assert tiled_kernels
    monkeypatch.setenv("TFINV_WINOGRAD", "0")
    assert_close(found, step())


@pytest.mark.parametrize(
    ("found", "flags", "pays"),
    [
        (["X86_V3"], "avx2", True),
        (["AVX2", "AVX512F"], "avx2 avx512f", True),
        (["AVX2", "AVX512F"], "avx2 avx512f amx_bf16", False),
        (["ASIMDHP"], "", False),
    ],
)
def test_the_processors_that_tile(found, flags, pays, monkeypatch, tmp_path):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    monkeypatch.delenv("TFINV_WINOGRAD", raising=False)
    monkeypatch.setattr("tfinv.backend._CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": {"found": found}})
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    assert tiling_pays() is pays

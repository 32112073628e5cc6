"""Exports of the rotation layers: plain convolutions, and the same symmetry."""

import keras
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from keras import layers
from support import TINY, assert_close, turned

import tfinv
from tfinv.graph.converters import write_file
from tfinv.graph.copying import sublayers
from tfinv.graph.plain_convolutions import with_plain_convolutions
from tfinv.layers import (
    BlurPool2D,
    Canonicalize,
    CenteredUpSampling2D,
    RotationConv2D,
    RotationPooling,
)


def nudged(model, random):
    """Moves biases and batch norm from the starting values, under which a wrong order is right."""
    model.set_weights([w + random.uniform(0, 0.1, w.shape) for w in model.get_weights()])
    return model


def assert_invariant(path, model, images):
    exported = tfinv.load(path)
    for quarters in range(4):
        assert_close(exported.score(turned(images, quarters)), model(images))


def test_the_plain_twin_of_a_nested_residual_network_gives_its_outputs(random):
    maps = keras.Input((4, 4, 8, 2))
    shared = RotationConv2D(2, 3, padding="same", use_bias=False)
    branch = layers.ReLU()(layers.BatchNormalization()(shared(shared(maps))))
    block = keras.Model(maps, layers.LayerNormalization()(layers.Add()([maps, branch])))
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            RotationConv2D(2, padding="same", activation="softmax"),
            BlurPool2D(centered=True),
            block,
            RotationPooling(),
        ]
    )
    plain = with_plain_convolutions(nudged(model, random))
    images = random.normal(size=(2, 8, 8, 1)).astype("float32")
    assert_close(plain(images), model(images), 1e-4)
    kinds = [type(layer) for layer in sublayers(plain)]
    assert (kinds.count(layers.Conv2D), kinds.count(RotationConv2D)) == (3, 0)


def u_net(size):
    images = keras.Input((*size, 1))
    skip = RotationConv2D(2, 3, rotations=4, padding="same", activation="tanh")(images)
    x = RotationConv2D(3, 3, rotations=4, padding="same")(BlurPool2D(centered=True)(skip))
    x = layers.Concatenate()([CenteredUpSampling2D()([x, skip]), skip])
    x = RotationConv2D(2, 1, rotations=4)(layers.BatchNormalization()(x))
    return keras.Model(images, RotationPooling()(x))


def test_the_plain_twin_of_a_u_net_gives_its_outputs(random):
    model, images = nudged(u_net((7, 10)), random), random.random((2, 7, 10, 1), "float32")
    plain = with_plain_convolutions(model)
    assert_close(plain(images), model(images), 1e-4)
    assert RotationConv2D not in map(type, sublayers(plain))


def test_a_u_net_of_open_size_converts_to_onnx(tmp_path, random):
    model = nudged(u_net((None, None)), random)
    function = tf.function(lambda x: model(x), [tf.TensorSpec(model.input_shape, name="x")])
    write_file(function, "unet", "onnx", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    images = random.random((2, 7, 10, 1), "float32")
    for quarters in range(4):
        (found,) = session.run(None, {"x": turned(images, quarters)})
        assert_close(found, turned(model(images).numpy(), quarters), 1e-4)


def test_a_steerable_export_holds_plain_convolutions_and_stays_invariant(tmp_path, random):
    model = nudged(
        tfinv.models.build("cnn-steerable", (10, 10, 1), **TINY["cnn-steerable"]), random
    )
    path = tfinv.export(model, tmp_path / "served", format="onnx")
    images = random.normal(size=(2, 10, 10, 1)).astype("float32")
    for exported in (path, path.parent):
        assert_invariant(exported, model, images)
    operations = [node.op_type for node in onnx.load(path).graph.node]
    assert operations.count("Conv") == 4
    assert not {"Einsum", "BatchNormalization"} & set(operations)
    stored = tf.saved_model.load(path.parent).weights
    assert (3, 3, 16, 16) in [tuple(weight.shape) for weight in stored]


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
def test_canonicalize_converts(name, tmp_path, random):
    inputs, inner = keras.Input((6, 6, 1)), keras.Sequential([layers.Flatten(), layers.Dense(3)])
    best = Canonicalize(inner, rotations=4, mirrors=True)(inputs)
    weighted = Canonicalize(inner, rotations=8, combine="weighted")(inputs)
    model = nudged(keras.Model(inputs, layers.Concatenate()([best, weighted])), random)
    images = random.random((3, 6, 6, 1), "float32")
    assert_invariant(tfinv.export(model, tmp_path / name), model, images)

"""ONNX and LiteRT exports, each in its own runtime."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from support import EXPORTED, assert_close

import tfinv
from tfinv import InputError, layers
from tfinv.graph.converters import write_file


@pytest.mark.parametrize("preset", EXPORTED)
def test_presets_convert(preset, tmp_path, random):
    model = tfinv.models.build(preset, (20, 20, 3), **EXPORTED[preset])
    model.set_weights([w + random.normal(0, 0.05, w.shape) for w in model.get_weights()])
    images = np.pad(random.random((5, 9, 12, 3), "float32"), [(0, 0), (1, 8), (5, 1), (0, 0)])
    expected = model(np.pad(images, [(0,), (1,), (1,), (0,)]))

    session = onnxruntime.InferenceSession(tfinv.export(model, tmp_path / "m.onnx", pad=1))
    names = [output.name for output in session.get_outputs()]
    interpreter = Interpreter(str(tfinv.export(model, tmp_path / "m.tflite", pad=1)))
    for answer in (
        dict(zip(names, session.run(None, {"images": images}), strict=True)),
        interpreter.get_signature_runner()(images=images),
    ):
        assert answer.keys() == {"scores", "probabilities", "class_id"}
        assert_close(answer["scores"], expected, 1e-4)
        assert answer["class_id"].tolist() == answer["probabilities"].argmax(axis=1).tolist()


def test_files_and_versions_carry_their_card(tmp_path, trained, random):
    run, images = trained("mlp"), random.random((2, 28, 28, 1))
    in_version = tfinv.export(run, tmp_path / "served", format="onnx")
    assert in_version == tmp_path / "served" / "1" / "model.onnx"
    for path in (in_version, in_version.parent, tfinv.export(run, tmp_path / "one.tflite")):
        assert tfinv.load(path).class_names == run.class_names
        assert_close(tfinv.load(path).predict(images), tfinv.load(run).predict(images), 1e-4)
    for options, message in (
        ({}, "`overwrite=True`"),
        ({"format": "onnx"}, "named like a file of litert"),
        ({"format": "tflite"}, "Choose from: saved_model, onnx, litert"),
    ):
        with pytest.raises(InputError, match=message):
            tfinv.export(run, tmp_path / "one.tflite", **options)


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
def test_a_model_that_does_not_convert_leaves_no_file(tmp_path, name):
    class Gamma(keras.layers.Layer):
        def call(self, inputs):
            return tf.math.digamma(inputs + 1)

    model = keras.Sequential([keras.Input((2, 2, 1)), Gamma(), keras.layers.Flatten()])
    with pytest.raises(InputError, match="or export a SavedModel"):
        tfinv.export(model, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.apart
def test_a_converter_that_crashes_does_not_take_the_caller_with_it(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    model = keras.Sequential([keras.Input((2, 2, 1)), keras.layers.Flatten()])
    with pytest.raises(InputError, match="the converter crashed"):
        tfinv.export(model, tmp_path / "out" / "m.tflite")
    assert not (tmp_path / "out").exists()


def with_every_layer():
    """Each layer as it is built by default, or with the least that it must be given."""
    images = keras.Input((12, 12, 2))
    row, volume = keras.layers.Reshape((-1, 2))(images), keras.layers.Reshape((4, 6, 6, 2))(images)
    oriented = layers.RotationConv2D(2, 3)(images)
    capsules = layers.PrimaryCapsules()(images)
    classes = layers.DenseCapsules(2)(capsules)
    inner = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(3)])
    outputs = [
        layers.BlurPool1D()(row),
        layers.BlurPool2D()(images),
        layers.BlurPool3D()(volume),
        layers.MaxBlurPool2D()(images),
        layers.PolyphasePool2D()(images),
        layers.Recenter()(images),
        layers.SpatialTransformer()(images),
        layers.RotationPooling()(oriented),
        layers.CenteredUpSampling2D()([layers.BlurPool2D(centered=True)(oriented), oriented]),
        layers.Canonicalize(inner)(images),
        layers.Canonicalize(inner, combine="weighted", thumbnail=4, judge="layout")(images),
        layers.AveragedMoves(inner, [(10, 1.1, 1, 0)], margin=9)(images),
        layers.AveragedViews(inner)(images),
        layers.CapsuleLength()(classes),
        layers.CapsuleMask()(classes),
        layers.CircularPadding2D()(images),
    ]
    flat = [keras.layers.Flatten()(output) for output in outputs]
    return keras.Model(images, keras.layers.Concatenate()(flat))


@pytest.mark.parametrize(
    "name", ["saved", "m.onnx", pytest.param("m.tflite", marks=pytest.mark.apart)]
)
def test_every_layer_exports_as_it_is_built_by_default(name, tmp_path, random):
    model, images = with_every_layer(), random.random((2, 12, 12, 2), "float32")
    exported = [getattr(layers, name) for name in layers.__all__]
    every = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, keras.Layer)}
    assert every <= set(map(type, model.layers))
    model.set_weights([w + random.normal(0, 0.02, w.shape) for w in model.get_weights()])
    assert_close(
        tfinv.load(tfinv.export(model, tmp_path / name)).predict(images), model(images), 1e-4
    )


def test_integers_are_divided_as_in_python(tmp_path):
    numbers = np.arange(-7, 8)
    function = tf.function(
        lambda x: (x // 3, x % 3, tf.cast(x, "float32") % 3), [tf.TensorSpec([None], "int64", "x")]
    )
    write_file(function, "mine", "onnx", tmp_path / "m.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": numbers})
    assert_close(np.array(found), [numbers // 3, numbers % 3, numbers % 3])

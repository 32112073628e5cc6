import keras
import numpy as np
import pytest
from keras import layers
from support import array, assert_close

import tfinv
from tfinv import InputError
from tfinv.graph.copying import sublayers
from tfinv.graph.layer_kinds import CONVOLUTIONS, POOLS
from tfinv.layers import BlurPool2D, MaxBlurPool2D


def convert(model, kernel_size=3):
    return tfinv.antialias(model, kernel_size, verbose=False, return_report=True)


def randomised(model):
    """Fresh normalisations and biases are the identity, which would hide a weight left behind."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if len(weight.shape) == 1:
            is_scale = weight.name in ("gamma", "moving_variance", "variance")
            weight.assign(random.uniform(-0.2, 0.2, weight.shape) + is_scale)
    for layer in sublayers(model):
        if isinstance(layer, layers.Normalization):
            layer.finalize_state()
    return model


def assert_same_grid(model, *shapes):
    """With no blur, any difference means that a weight was lost or a sampling grid moved."""
    copy, _ = convert(randomised(model), kernel_size=1)
    for shape in shapes:
        images = np.random.default_rng(1).normal(size=(2, *shape)).astype("float32")
        outputs = (keras.tree.flatten(each(images)) for each in (copy, model))
        for ours, theirs in zip(*outputs, strict=True):
            size = np.abs(array(theirs)).max()
            assert_close(array(ours) / size, array(theirs) / size, 1e-4)
    return copy


def names(model):
    return [layer.name for layer in model.layers if not isinstance(layer, layers.InputLayer)]


@pytest.mark.parametrize("padding", ["valid", "same"])
@pytest.mark.parametrize(("window", "strides"), [(1, 2), (2, 2), (3, 2), (5, 2), (4, 3), (2, 3)])
@pytest.mark.parametrize(
    ("make", "rank"),
    [
        (lambda *args: layers.Conv2D(2, *args, activation="tanh"), 2),
        (layers.DepthwiseConv2D, 2),
        (lambda *args: layers.SeparableConv2D(2, *args), 2),
        (layers.MaxPooling2D, 2),
        (layers.AveragePooling2D, 2),
        (layers.MaxPooling1D, 1),
        (lambda *args: layers.Conv3D(2, *args), 3),
    ],
)
def test_no_sampling_grid_moves(make, rank, window, strides, padding):
    model = keras.Sequential([keras.Input((*[None] * rank, 2)), make(window, strides, padding)])
    copy = assert_same_grid(model, (*(6, 7, 8)[:rank], 2), (*(11, 10, 9)[:rank], 2))
    assert copy.layers[-1].__module__ == BlurPool2D.__module__


@pytest.mark.parametrize("sequential", [True, False])
def test_the_blur_follows_normalisation_and_activation(sequential, random):
    steps = [
        layers.Conv2D(3, 3, strides=2, name="conv"),
        layers.BatchNormalization(name="norm"),
        layers.ReLU(name="relu"),
        layers.AveragePooling2D(2, name="pool"),
        layers.ReLU(name="relu2"),
    ]
    model = keras.Sequential([keras.Input((11, 12, 2)), *steps])
    model = randomised(model if sequential else keras.Model(model.inputs[0], model.outputs[0]))
    copy, changes = convert(model, 5)
    assert isinstance(copy, keras.Sequential) == sequential
    assert names(copy) == ["conv", "norm", "relu", "relu_blur", "pool", "pool_blur", "relu2"]
    assert str(changes[0]) == "changed conv (Conv2D, stride 2): stride 1, then BlurPool after relu"

    images = random.random((2, 11, 12, 2), "float32")
    dense = steps[2](steps[1](keras.ops.conv(images, steps[0].kernel) + steps[0].bias))
    pooled = keras.ops.average_pool(BlurPool2D(5)(dense), 2, strides=1)
    assert_close(copy(images), BlurPool2D(5)(pooled))


@pytest.mark.parametrize(
    ("follower", "passes"),
    [
        (layers.LayerNormalization, True),
        (lambda: layers.PReLU("ones", shared_axes=(1, 2)), True),
        (lambda: keras.Sequential([layers.BatchNormalization(), layers.Activation("silu")]), True),
        (lambda: keras.ops.gelu, True),
        (lambda: keras.activations.relu, True),
        (lambda: layers.LayerNormalization(axis=(1, 2, 3)), False),
        (lambda: layers.GroupNormalization(2), False),
        (layers.PReLU, False),
    ],
)
def test_the_blur_passes_only_what_treats_each_position_alone(follower, passes):
    images = keras.Input((8, 8, 1))
    model = keras.Model(images, follower()(layers.Conv2D(4, 3, 2, "same")(images)))
    assert isinstance(assert_same_grid(model, (8, 8, 1)).operations[-1], BlurPool2D) == passes


def test_branches_shared_layers_and_nested_models(tmp_path, random):
    shared = layers.Conv2D(2, 3, 2, "same", name="shared")
    frozen = keras.Sequential([layers.MaxPooling2D(name="pool"), layers.Dense(2)], name="inner")
    frozen.trainable = False
    images = keras.Input((13, 16, 2))
    x = shared(images)
    x = shared(layers.ReLU(name="relu")(x) + x)
    model = keras.Model(images, {"scores": layers.Dense(3)(layers.Flatten()(frozen(x))), "map": x})
    model.compile("adam", lambda y, scores: scores)
    config, weights = model.get_config(), randomised(model).get_weights()
    assert_same_grid(model, (13, 16, 2))

    copy, changes = convert(model)
    assert {(change.layer, change.changed) for change in changes} == {
        ("shared", True),
        ("inner/pool", True),
    }
    assert isinstance(copy.get_layer("inner").layers[0], MaxBlurPool2D)
    assert copy.output_shape == model.output_shape
    assert (len(copy.trainable_weights), copy.count_params()) == (4, model.count_params())

    copy.save(tmp_path / "copy.keras")
    batch = random.random((2, 13, 16, 2), "float32")
    assert_close(
        keras.saving.load_model(tmp_path / "copy.keras")(batch)["scores"], copy(batch)["scores"]
    )
    copy.set_weights([weight + 1 for weight in copy.get_weights()])
    assert model.get_config() == config
    np.testing.assert_equal(model.get_weights(), weights)


def test_only_strided_axes_are_blurred_and_the_policy_is_kept():
    pool = layers.AveragePooling2D(2, (1, 2), data_format="channels_first", dtype="mixed_float16")
    blur = convert(keras.Sequential([pool]))[0].layers[-1]
    assert (blur.kernel_size, blur.data_format, blur.compute_dtype) == (
        (1, 3),
        "channels_first",
        "float16",
    )


def test_what_is_left_is_reported_with_the_reason(capsys):
    class Block(layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.steps = [layers.Conv2D(2, 1, 2, name="hidden")]

        def build(self, shape):
            self.steps[0].build(shape)

        def call(self, inputs):
            return self.steps[0](inputs)

    model = keras.Sequential(
        [
            keras.Input((64, 64, 1)),
            layers.Lambda(lambda x: 2 * x),
            layers.Conv2D(2, 8, 8, name="patches"),
            Block(name="block"),
            BlurPool2D(name="blur"),
            layers.Reshape((4, 2)),
            layers.Conv1D(2, 2, 2, "causal", name="causal"),
        ]
    )
    assert_same_grid(model, (64, 64, 1))
    tfinv.antialias(model)
    lines = capsys.readouterr().err.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["left", name] for name in ("patches", "block/hidden", "blur", "causal")
    ]
    assert "it is inside Block" in lines[1]


def test_a_subclassed_model_is_refused():
    class Mine(keras.Model):
        def call(self, inputs):
            return inputs

    with pytest.raises(InputError, match="Mine is neither: a subclassed model"):
        tfinv.antialias(Mine())


@pytest.mark.parametrize(
    ("name", "strided"),
    [("VGG16", 5), ("ResNet50", 8), ("MobileNetV2", 5), ("DenseNet121", 5), ("EfficientNetB0", 5)],
)
def test_keras_applications(name, strided):
    shape = (70, 65, 3)
    model = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=shape)
    copy = assert_same_grid(model, shape)
    kinds = CONVOLUTIONS + POOLS
    assert all(max(layer.strides) == 1 for layer in copy.layers if isinstance(layer, kinds))
    assert sum(isinstance(layer, BlurPool2D | MaxBlurPool2D) for layer in copy.layers) == strided


def test_a_layer_thawed_inside_a_frozen_base_stays_trainable():
    convolutions = [keras.layers.Conv2D(2, 3, strides=2, name=name) for name in ("low", "top")]
    base = keras.Sequential([keras.Input((16, 16, 1)), *convolutions])
    base.trainable = False
    convolutions[1].trainable = True
    converted = tfinv.antialias(base, verbose=False)
    assert [converted.get_layer(name).trainable for name in ("low", "top")] == [False, True]

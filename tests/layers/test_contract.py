"""What every exported layer promises. Its values are tested in its own file."""

import doctest
import inspect
import json
from dataclasses import dataclass, field

import keras
import numpy as np
import pytest
from support import BACKEND, array, assert_close, needs_tensorflow, run_python

import tfinv.layers
from tfinv import layers

IMAGE = (7, 10, 3)
ORIENTED_MAPS = (5, 6, 8, 2)
# These arguments are networks, which have a data format of their own and do not compare equal.
NETWORKS = {"localization", "model"}
MOVES = ((20, 1.1, 0, 0), (0, 1, 1, -2))


@dataclass
class Case:
    layer: type
    shape: tuple
    arguments: dict = field(default_factory=dict)
    any_size: bool = True
    tag: str = ""

    def __str__(self):
        return self.layer.__name__ + self.tag

    def make(self, **extra):
        arguments = {k: v() if callable(v) else v for k, v in self.arguments.items()}
        return self.layer(**arguments, **extra)

    @property
    def takes_a_skip(self):
        return self.layer is layers.CenteredUpSampling2D

    def wired(self, **extra):
        """Returns the layer, behind the pool that it undoes if it takes two inputs."""
        layer = self.make(**extra)
        if not self.takes_a_skip:
            return layer
        pool = layers.BlurPool2D(strides=layer.size, centered=True, **extra)
        return lambda inputs: layer([pool(inputs), inputs])

    def resized(self, change):
        """Returns the shape with each spatial size changed."""
        sides = 2 if self.shape == ORIENTED_MAPS else len(self.shape) - 1
        return (*map(change, self.shape[:sides]), *self.shape[sides:])

    def batch(self, count=3, grow=0):
        shape = (count, *self.resized(lambda side: side + grow))
        return np.random.default_rng(0).random(shape, "float32") ** 3

    def model(self, shape=None, **extra):
        """Returns a functional model whose weights are the same each time, and none of them 0."""
        inputs = keras.Input(shape or self.shape)
        model = keras.Model(inputs, self.wired(**extra)(inputs))
        random = np.random.default_rng(0)
        for weight in model.weights:
            weight.assign(random.normal(weight.name == "moving_variance", 0.08, weight.shape))
        return model


def segmenter():
    return keras.Sequential([keras.layers.Conv2D(2, 3, padding="same")])


def own_localiser():
    return keras.Sequential([keras.layers.Conv2D(2, 3), keras.layers.BatchNormalization()])


def classifier():
    convolution = keras.layers.Conv2D(3, 3, strides=3, activation="tanh")
    return keras.Sequential([convolution, keras.layers.GlobalAveragePooling2D()])


CASES = [
    Case(layers.BlurPool1D, (9, 2), {"kernel_size": 4, "padding_mode": "zeros"}),
    Case(layers.BlurPool2D, IMAGE, {"kernel_size": 5, "strides": (2, 3), "same_window": 3}),
    Case(layers.BlurPool2D, ORIENTED_MAPS, {"centered": True}, tag="-centered"),
    Case(layers.CenteredUpSampling2D, ORIENTED_MAPS, {"size": 3}),
    Case(layers.BlurPool3D, (3, 5, 4, 2), {"padding_mode": "replicate"}),
    Case(layers.MaxBlurPool2D, IMAGE, {"pool_size": 3, "kernel_size": 2, "padding": "same"}),
    Case(layers.PolyphasePool2D, IMAGE, {"strides": (2, 3), "kernel_size": 2}),
    Case(layers.CircularPadding2D, IMAGE, {"padding": ((1, 2), (0, 3))}),
    Case(layers.Recenter, IMAGE),
    Case(layers.Recenter, IMAGE, {"radius": 3.0}, tag="-radius"),
    Case(
        layers.RotationConv2D,
        ORIENTED_MAPS,
        {"filters": 2, "kernel_size": 3, "rotations": 4, "mirrors": True, "padding": "same"},
    ),
    Case(layers.RotationPooling, ORIENTED_MAPS, {"mode": "mean"}),
    Case(layers.Canonicalize, (5, 5, 3), {"model": classifier, "mirrors": True}),
    Case(
        layers.Canonicalize,
        (5, 5, 3),
        {"model": classifier, "combine": "weighted", "thumbnail": 3, "threshold": 0.3},
        tag="-thumbnail",
    ),
    Case(layers.AveragedMoves, IMAGE, {"model": classifier, "moves": MOVES}),
    Case(
        layers.AveragedViews,
        IMAGE,
        {"model": classifier, "rotations": 2, "moves": MOVES, "combine": "direction"},
    ),
    Case(
        layers.AveragedViews,
        IMAGE,
        {"model": segmenter, "rotations": 1, "mirrors": True, "moves": MOVES[:1]},
        tag="-maps",
    ),
    Case(
        layers.AveragedMoves,
        IMAGE,
        {"model": classifier, "moves": MOVES, "margin": 0.5, "image_weight": 2},
        tag="-margin",
    ),
    Case(
        layers.SpatialTransformer,
        IMAGE,
        {"transform": "similarity", "padding_mode": "reflect", "identity_penalty": 0.1},
    ),
    Case(
        layers.SpatialTransformer,
        IMAGE,
        {"localization": own_localiser, "output_size": (4, 5), "align_corners": True},
        any_size=False,
        tag="-own-localiser",
    ),
    Case(layers.PrimaryCapsules, IMAGE, {"num_types": 2, "capsule_dim": 4, "kernel_size": 3}),
    Case(layers.DenseCapsules, (6, 4), {"num_capsules": 3, "iterations": 2}, any_size=False),
    Case(layers.CapsuleLength, (5, 4)),
    Case(layers.CapsuleMask, (5, 4), any_size=False),
]


def cases(wanted=lambda case: True):
    return pytest.mark.parametrize("case", [case for case in CASES if wanted(case)], ids=str)


def has_data_format(case):
    takes_it = "data_format" in inspect.signature(case.layer.__init__).parameters
    return takes_it and not NETWORKS & case.arguments.keys()


def test_every_exported_layer_has_a_case_and_a_registered_name():
    exported = [getattr(layers, name) for name in layers.__all__]
    classes = [item for item in exported if inspect.isclass(item)]
    assert {case.layer for case in CASES} == set(classes) - {layers.MarginLoss}
    for item in classes:
        assert keras.saving.get_registered_name(item) == f"tfinv>{item.__name__}"


@cases()
def test_sequential_functional_and_subclassed_use_agree(case):
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner = case.wired()

        def call(self, inputs):
            return self.inner(inputs)

    functional = case.model()
    expected = array(functional(case.batch()))
    assert expected.std() > 0.001
    assert functional.output_shape == (None, *expected.shape[1:])
    sequential = [] if case.takes_a_skip else [keras.Sequential([case.make()])]
    for model in (*sequential, Subclassed()):
        model(case.batch())
        model.set_weights(functional.get_weights())
        assert_close(model.predict(case.batch(), batch_size=2, verbose=0), expected)


@cases(lambda case: case.any_size)
def test_unknown_sizes(case):
    open_shape = case.resized(lambda _: None)
    run = model = case.model(open_shape)
    if BACKEND == "tensorflow":  # the one back end whose graphs leave sizes open
        import tensorflow as tf

        run = tf.function(model, input_signature=[tf.TensorSpec((None, *open_shape))])
    for batch in (case.batch(), case.batch(1, grow=3)):
        assert_close(run(batch), case.model(batch.shape[1:])(batch))


@cases(has_data_format)
def test_channels_first(case):
    batch = np.moveaxis(case.batch(), -1, 1)
    model = case.model(batch.shape[1:], data_format="channels_first")
    expected = np.moveaxis(array(case.model()(case.batch())), -1, 1)
    assert model.output_shape == (None, *expected.shape[1:])
    assert_close(model.predict_on_batch(batch), expected)


def one_training_step(case, jit_compile, **extra):
    """Returns the predictions, and the weights' changes, with a trainable layer in front."""
    inputs = keras.Input(case.shape)
    front = keras.layers.Dense(case.shape[-1], kernel_initializer="identity")
    model = keras.Model(inputs, case.model(**extra)(front(inputs)))
    model.compile(
        keras.optimizers.SGD(1.0), "mse", jit_compile=jit_compile, run_eagerly=not jit_compile
    )
    assert model.jit_compile == jit_compile
    predictions, before = model.predict_on_batch(case.batch()), model.get_weights()
    model.train_on_batch(case.batch(), np.ones(predictions.shape, "float32"))
    changes = [new - old for new, old in zip(model.get_weights(), before, strict=True)]
    return predictions.astype("float32"), changes


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch does not compile with XLA")
@cases(lambda case: case.make().supports_jit)  # one that skips images switches XLA off
def test_xla_equals_eager_forward_and_backward(case):
    predictions, changes = one_training_step(case, jit_compile=True)
    eager_predictions, eager_changes = one_training_step(case, jit_compile=False)
    assert np.abs(eager_changes[0]).max() > 0
    assert_close(predictions, eager_predictions)
    for change, eager_change in zip(changes, eager_changes, strict=True):
        assert_close(change, eager_change, 1e-4)


@pytest.mark.parametrize(
    ("policy", "dtype", "tolerance"),
    [
        ("mixed_float16", "float16", 5e-3),
        ("mixed_bfloat16", "bfloat16", 4e-2),
        ("bfloat16", "bfloat16", 8e-2),
    ],
)
@cases()
def test_half_precision(case, policy, dtype, tolerance):
    model = case.model(dtype=policy)
    outputs = model(case.batch())
    assert keras.ops.dtype(outputs) == model.output.dtype == dtype
    assert_close(outputs, case.model()(case.batch()), tolerance)
    _, changes = one_training_step(case, jit_compile=False, dtype=policy)
    assert all(np.isfinite(change.astype("float32")).all() for change in changes)
    assert np.abs(changes[0]).max() > 0


@cases()
def test_config_round_trip(case):
    model = case.model()
    config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
    copy = keras.saving.deserialize_keras_object(config)
    copy.set_weights(model.get_weights())
    assert_close(copy(case.batch()), model(case.batch()), 0)
    for name in case.arguments.keys() - NETWORKS:
        assert getattr(copy.layers[-1], name) == getattr(model.layers[-1], name)


def test_saved_models_reload_in_a_new_process_that_imports_only_tfinv(tmp_path):
    for case in CASES:
        case.model().save(tmp_path / f"{case}.keras")
        np.save(tmp_path / f"{case}.npy", case.batch())
    run_python(
        "import pathlib, sys, numpy, tfinv\n"
        "assert 'keras' not in sys.modules\n"
        "import keras\n"
        "assert keras.saving.get_registered_object('tfinv>Recenter').__name__ == 'Recenter'\n"
        "for path in pathlib.Path(sys.argv[1]).glob('*.keras'):\n"
        "    outputs = keras.saving.load_model(path)(numpy.load(path.with_suffix('.npy')))\n"
        "    numpy.save(path.with_suffix('.out.npy'), keras.ops.convert_to_numpy(outputs))",
        tmp_path,
    )
    for case in CASES:
        assert_close(np.load(tmp_path / f"{case}.out.npy"), case.model()(case.batch()))


@needs_tensorflow
@cases()
def test_saved_model_export(case, tmp_path):
    import tensorflow as tf

    model = case.model()
    model.export(str(tmp_path), verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    assert_close(loaded.serve(case.batch()), model(case.batch()))


@pytest.mark.parametrize(
    ("make", "argument", "value"),
    [
        (layers.BlurPool2D, "kernel_size", 0),
        (layers.BlurPool2D, "strides", (1, 2, 3)),
        (layers.BlurPool1D, "strides", 1.5),
        (layers.BlurPool3D, "padding_mode", "wrap"),
        (layers.CenteredUpSampling2D, "size", 0),
        (layers.CenteredUpSampling2D, "size", (2, 3)),
        (layers.MaxBlurPool2D, "padding", "full"),
        (layers.PolyphasePool2D, "strides", True),
        (layers.CircularPadding2D, "padding", -1),
        (layers.CircularPadding2D, "padding", (1, 2, 3)),
        (layers.Recenter, "data_format", "NHWC"),
        (layers.Recenter, "radius", 0),
        (layers.Recenter, "radius", float("inf")),
        (layers.RotationConv2D, "filters", 0),
        (layers.RotationPooling, "mode", "sum"),
        (layers.Canonicalize, "model", "resnet18"),
        (layers.SpatialTransformer, "transform", "projective"),
        (layers.SpatialTransformer, "localization", "cnn"),
        (layers.SpatialTransformer, "identity_penalty", -1),
        (layers.PrimaryCapsules, "capsule_dim", 0),
        (layers.DenseCapsules, "num_capsules", None),
        (layers.MarginLoss, "negative_weight", "half"),
    ],
)
def test_the_constructor_names_a_bad_argument(make, argument, value):
    with pytest.raises(ValueError, match=f"`{argument}` must be .* Received: {argument}="):
        make(**{argument: value})


@pytest.mark.parametrize("name", layers.__all__)
def test_docstring_examples(name):
    names = {"np": np, "keras": keras, **vars(tfinv.layers)}
    example = doctest.DocTestParser().get_doctest(
        getattr(layers, name).__doc__, names, name, None, 0
    )
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted > 0
    assert outcome.failed == 0

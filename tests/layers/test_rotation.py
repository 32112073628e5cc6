import keras
import numpy as np
import pytest
from keras import layers
from support import (
    array,
    assert_close,
    assert_gradient_matches,
    compiled,
    exact_symmetries,
    sweep,
    turned,
)

from tfinv.layers import BlurPool2D, RotationConv2D, RotationPooling
from tfinv.layers.filter_basis import filter_basis
from tfinv.layers.groups import Group

every_group = pytest.mark.parametrize(
    ("rotations", "mirrors"),
    sweep([(count, mirrors) for count in (4, 8, 12, 16) for mirrors in (0, 1)]),
)


def with_random_weights(model):
    """Biases start at zero, and batch norm as the identity, which would hide a wrong sharing."""
    random = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name != "kernel":
            weight.assign(random.uniform(0.5, 1.5, weight.shape) - (weight.name == "bias"))
    return model


def orientation_moves(rotations, mirrors, steps, flip):
    """Returns where each orientation comes from, worked out with matrices and not the table."""

    def matrix(steps, flip):
        cos, sin = np.cos(2 * np.pi * steps / rotations), np.sin(2 * np.pi * steps / rotations)
        return np.array([[cos, -sin], [sin, cos]]) @ np.diag([-1 if flip else 1, 1])

    elements = np.array([matrix(k, f) for f in range(1 + mirrors) for k in range(rotations)])
    sources = np.linalg.inv(matrix(steps, flip)) @ elements
    return np.abs(sources[:, None] - elements).sum(axis=(2, 3)).argmin(axis=1)


def residual_network(side, **group):
    images = keras.Input((side, side, 2))
    x = RotationConv2D(2, 5, padding="same", activation="relu", **group)(images)
    x = BlurPool2D(centered=True)(x)
    branch = RotationConv2D(3, 3, padding="same", use_bias=False, **group)(x)
    branch = layers.Dropout(0.5)(layers.ReLU()(layers.BatchNormalization()(branch)))
    x = layers.Add()([branch, RotationConv2D(3, 1, **group)(x)])
    maps = RotationConv2D(2, 3, **group)(x)
    return with_random_weights(keras.Model(images, maps))


@every_group
@pytest.mark.parametrize("side", [7, 8])
def test_a_residual_network_turns_and_flips_with_the_image(rotations, mirrors, side, random):
    model = residual_network(side, rotations=rotations, mirrors=mirrors)
    image = random.normal(size=(1, side, side, 2)).astype("float32")
    symmetries = exact_symmetries(mirrors)
    maps = compiled(model)(np.concatenate([turned(image, *s) for s in symmetries]))
    pooled = array(RotationPooling()(maps))
    assert np.abs(maps[1] - maps[0]).max() > 0.1
    for index, (quarters, flip) in enumerate(symmetries):
        sources = orientation_moves(rotations, mirrors, quarters * rotations // 4, flip)
        assert_close(maps[index], turned(maps[:1], quarters, flip)[0][:, :, sources], 1e-4)
        assert_close(pooled[index], turned(pooled[:1], quarters, flip)[0], 1e-4)


@every_group
def test_every_element_moves_the_orientations_at_the_centre(rotations, mirrors, random):
    """The image is drawn from a formula at each angle, so no interpolation blurs the test."""
    elements = [(steps, flip) for flip in range(1 + mirrors) for steps in range(rotations)]
    waves, phases = random.normal(0, 0.4, (2, 6)), random.uniform(0, 6, 6)
    down, right = np.mgrid[-4:5, -4:5]
    images = []
    for steps, flip in elements:
        points = (right - 1j * down) * np.exp(-2j * np.pi * steps / rotations)
        points = np.stack([-points.real if flip else points.real, points.imag], axis=-1)
        images.append(np.sin(points @ waves + phases))
    group = {"rotations": rotations, "mirrors": mirrors}
    model = keras.Sequential([RotationConv2D(4, **group), RotationConv2D(4, **group)])
    centres = compiled(model)(np.array(images, "float32"))[:, 0, 0]

    between_orientations = np.linalg.norm(centres[0] - centres[0].mean(axis=0))
    for element, centre in zip(elements, centres, strict=True):
        expected = centres[0][orientation_moves(rotations, mirrors, *element)]
        assert np.linalg.norm(centre - expected) < 0.1 * between_orientations


def test_training_keeps_the_symmetry(random):
    model = keras.Sequential(
        [
            keras.Input((6, 6, 1)),
            RotationConv2D(2, 3),
            layers.BatchNormalization(momentum=0.5),
            RotationConv2D(2, 3, activation="relu"),
            RotationPooling(),
            layers.GlobalAveragePooling2D(),
        ]
    )
    model.compile(keras.optimizers.SGD(0.1), "mse")
    images = random.random((4, 6, 6, 1), "float32")
    before = model.predict_on_batch(images)
    model.train_on_batch(images, np.ones((4, 2), "float32"))
    assert np.abs(model.predict_on_batch(images) - before).max() > 0.01
    assert_close(model.predict_on_batch(turned(images, 1)), model.predict_on_batch(images))


def test_four_rotations_correlate_with_turned_copies_of_any_filter(random):
    layer, pixels = RotationConv2D(1, 3, rotations=4), random.normal(size=(3, 3))
    image = random.random((1, 3, 3, 1), "float32")
    layer.build(image.shape)
    layer.set_weights([pixels.reshape(9, 1, 1, 1), np.array([0.5])])
    expected = [np.sum(np.rot90(pixels, k) * image[0, :, :, 0]) + 0.5 for k in range(4)]
    assert_close(array(layer(image)).ravel(), expected)


def test_the_basis_that_saved_weights_refer_to_stays_as_it_is():
    assert [filter_basis(size, Group(8)).shape[1] for size in (1, 3, 5, 7)] == [1, 6, 11, 18]
    basis = filter_basis(5, Group(8, mirrors=True))
    assert_close(np.square(basis).sum(axis=(2, 3)).mean(axis=1), np.ones(16))
    at_one_pixel = [
        0.0009,
        0.0456,
        -0.0614,
        -0.0205,
        0.0518,
        0.0388,
        0.2634,
        -0.3533,
        -0.1178,
        0.2979,
        0.2235,
    ]
    assert_close(basis[9, :, 1, 4], at_one_pixel, 1e-4)


def test_only_the_mixing_weights_are_stored():
    layer = RotationConv2D(3, rotations=16, mirrors=True, kernel_initializer="zeros")
    layer.build((None, 9, 9, 32, 2))
    assert [tuple(variable.shape) for variable in layer.variables] == [(11, 32, 2, 3), (3,)]


@pytest.mark.parametrize("rotations", sweep([4, 8]))
def test_a_fresh_layer_scales_its_input_as_he_initialisation_does(rotations, random):
    maps = random.normal(size=(2, 9, 9, rotations, 8)).astype("float32")
    assert compiled(RotationConv2D(16, rotations=rotations))(maps).var() == pytest.approx(
        2, rel=0.2
    )


def test_gradient(random):
    maps = random.normal(size=(3, 5, 6, 8, 2)).astype("float32")
    assert_gradient_matches(RotationConv2D(2, 3, 4, mirrors=True, padding="same"), maps)


@pytest.mark.parametrize("mode", ["max", "mean"])
def test_pooling_equals_numpy(mode, random):
    maps = random.normal(size=(2, 3, 4, 8, 5)).astype("float32")
    assert_close(RotationPooling(mode)(maps), getattr(maps, mode)(axis=3))


@pytest.mark.parametrize(
    ("arguments", "shape", "message"),
    [
        ({"strides": 2}, (8, 8, 1), r"Subsample with `BlurPool2D\(centered=True\)`"),
        ({"dilation_rate": 2}, (8, 8, 1), "use a larger `kernel_size`"),
        ({"kernel_size": 4}, (8, 8, 1), "one odd integer"),
        ({"kernel_size": (3, 5)}, (8, 8, 1), "one odd integer"),
        ({"kernel_size": 301}, (8, 8, 1), "at most 31"),
        ({"rotations": 6}, (8, 8, 1), "4, 8, 12 or 16"),
        ({}, (8, 8, 4, 1), "have 8 orientations. Give every"),
        ({}, (8, 4, 1), '`padding` must be "same"'),
        ({}, (8, 8, None), "channels must be known"),
    ],
)
def test_what_would_break_the_symmetry_is_refused(arguments, shape, message):
    with pytest.raises(ValueError, match=message):
        RotationConv2D(2, **arguments)(keras.Input(shape))


def test_pooling_an_ordinary_map_is_refused():
    with pytest.raises(ValueError, match="after a `RotationConv2D`"):
        RotationPooling()(keras.Input((8, 8, 4)))

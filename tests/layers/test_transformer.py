import keras
import numpy as np
import pytest
from support import array, assert_close, assert_gradient_matches

from tfinv.layers import SpatialTransformer


def with_parameters(parameters, shape, **arguments):
    layer = SpatialTransformer(**arguments)
    layer.build(shape)
    layer.theta_head.bias.assign(np.array(parameters, "float32"))
    return layer


@pytest.mark.parametrize("transform", ["affine", "similarity", "attention", "translation"])
def test_a_fresh_layer_is_the_identity(transform, random):
    images = random.random((2, 5, 7, 3), "float32")
    assert_close(SpatialTransformer(transform=transform)(images), images, 1e-6)


def test_after_one_step_the_gradient_reaches_the_localiser(random):
    images, targets = random.random((2, 8, 9, 9, 1), "float32")
    layer = SpatialTransformer()
    model = keras.Sequential([keras.Input((9, 9, 1)), layer])
    model.compile(keras.optimizers.SGD(0.1), "mse", jit_compile=False)
    model.train_on_batch(images, targets)
    before = array(layer.localization.weights[0])
    model.train_on_batch(images, targets)
    assert np.abs(array(layer.localization.weights[0]) - before).max() > 0


@pytest.mark.parametrize(
    ("transform", "parameters", "theta"),
    [
        ("affine", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], [[1.1, 0.2, 0.3], [0.4, 1.5, 0.6]]),
        ("similarity", [0.1, 0.2, 0.3, 0.4], [[1.3, -0.4, 0.1], [0.4, 1.3, 0.2]]),
        ("attention", [0.1, 0.2, -0.5], [[0.5, 0, 0.1], [0, 0.5, 0.2]]),
        ("translation", [0.1, 0.2], [[1, 0, 0.1], [0, 1, 0.2]]),
    ],
)
def test_each_family_has_its_form_of_theta(transform, parameters, theta):
    images = np.ones((1, 6, 6, 1), "float32")
    layer = with_parameters(parameters, images.shape, transform=transform, return_theta=True)
    assert_close(layer(images)[1], [theta])
    assert_close(layer.compute_theta(images), [theta])


@pytest.mark.parametrize("align_corners", [False, True])
def test_a_similarity_turns_a_non_square_image_rigidly(align_corners, random):
    images = random.random((1, 5, 9, 1), "float32")
    layer = with_parameters(
        [0, 0, -1, 1], images.shape, transform="similarity", align_corners=align_corners
    )
    assert_close(array(layer(images))[:, :, 2:7], np.rot90(images[:, :, 2:7], axes=(1, 2)))


def test_attention_with_a_smaller_output_crops(random):
    images = random.random((1, 8, 12, 2), "float32")
    layer = with_parameters(
        [0.5, -0.5, -0.5], images.shape, transform="attention", output_size=(4, 6)
    )
    assert_close(layer(images), images[:, :4, 6:])


def test_the_penalty_is_the_squared_distance_from_the_identity():
    images = np.ones((3, 4, 4, 1), "float32")
    layer = with_parameters([0.3, 0.4], images.shape, transform="translation", identity_penalty=2)
    layer(images)
    assert float(array(sum(layer.losses))) == pytest.approx(2 * 0.25)


def test_gradient_through_theta_and_the_sampler(random):
    smooth = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(4, "tanh")])
    images = random.random((1, 4, 4, 1), "float32")
    layer = with_parameters(
        [0.25, 0.25], images.shape, localization=smooth, transform="translation"
    )
    layer.theta_head.kernel.assign(random.uniform(-0.05, 0.05, (4, 2)).astype("float32"))
    assert_gradient_matches(layer, images)


def test_a_user_localiser_sees_the_training_flag():
    dropout = keras.Sequential([keras.layers.Flatten(), keras.layers.Dropout(0.5)])
    images = np.ones((1, 4, 4, 1), "float32")
    layer = with_parameters([0] * 6, images.shape, localization=dropout, return_theta=True)
    layer.theta_head.kernel.assign(np.random.default_rng(0).random((16, 6), "float32"))
    assert_close(layer(images)[1], layer(images, training=False)[1])
    assert np.abs(array(layer(images, training=True)[1]) - array(layer(images)[1])).max() > 0.1


def test_it_learns_to_undo_a_shift():
    rows, columns = np.mgrid[:16, :16]
    shifts = np.linspace(-3, 3, 16)[:, None, None]

    def blobs(right):
        return np.exp(-((rows - 7.5) ** 2 + (columns - 7.5 - right) ** 2) / 12)[..., None]

    model = keras.Sequential(
        [keras.Input((16, 16, 1)), SpatialTransformer(transform="translation")]
    )
    model.compile(keras.optimizers.Adam(3e-3), "mse")
    history = []
    for _ in range(60):
        model.reset_metrics()
        history.append(model.train_on_batch(blobs(shifts), blobs(0 * shifts)))
    assert history[-1] < history[0] / 10


def test_a_localiser_of_unknown_output_size_is_refused():
    with pytest.raises(ValueError, match="end the localiser with a global pool"):
        SpatialTransformer(keras.layers.Conv2D(2, 3))(keras.Input((None, None, 1)))

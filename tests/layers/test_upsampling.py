import keras
import numpy as np
import pytest
from keras import layers, ops
from support import (
    BACKEND,
    array,
    assert_close,
    assert_gradient_matches,
    exact_symmetries,
    sweep,
    turned,
)

from tfinv.layers import BlurPool2D, CenteredUpSampling2D, RotationConv2D, RotationPooling


def centered(maps, skip):
    return CenteredUpSampling2D()([maps, skip])


def repeated_and_cropped(maps, skip):
    """What a U-Net usually does."""
    return layers.UpSampling3D((2, 2, 1))(maps)[:, : skip.shape[1], : skip.shape[2]]


def from_the_corner(maps, skip):
    """Bilinear, on the grid of a pool that is not centred."""
    height, width = (2 * side - 1 for side in maps.shape[1:3])
    maps = centered(maps, skip[:, :height, :width])
    return ops.pad(maps, [(0, 0), *((0, 1 - side % 2) for side in skip.shape[1:3]), (0, 0), (0, 0)])


def u_net(size, upsample=centered, **group):
    """Returns two levels, whose biases and batch norms are off their symmetric starting values."""

    def block(x):
        x = RotationConv2D(2, 3, padding="same", **group)(x)
        return layers.LeakyReLU()(layers.BatchNormalization(momentum=0.5)(x))

    keras.utils.set_random_seed(0)
    images = keras.Input((*size, 1))
    fine = block(images)
    middle = block(BlurPool2D(centered=True)(fine))
    x = block(BlurPool2D(centered=True)(middle))
    for skip in (middle, fine):
        x = block(layers.Concatenate()([upsample(x, skip), skip]))
    model = keras.Model(images, layers.Conv2D(2, 1)(RotationPooling()(x)))
    random = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name != "kernel":
            weight.assign(random.uniform(0.5, 1.5, weight.shape) - (weight.name == "bias"))
    return model


def errors_of_symmetry(run, image, symmetries):
    """Returns how far the mask is from turning with the image, as a share of its spread."""
    mask = array(run(image))
    errors = [array(run(turned(image, *each))) - turned(mask, *each) for each in symmetries[1:]]
    return [np.abs(error).max() / mask.std(axis=(1, 2)).min() for error in errors]


@pytest.mark.parametrize("size", sweep([(1, 2), (8, 8), (7, 7), (11, 260), (6, 9)]))
@pytest.mark.parametrize("stride", sweep([1, 4, 2, 3]))
def test_each_value_goes_back_to_where_the_pool_took_it(size, stride, random):
    """A pool of each pixel's coordinates tells where it samples, and NumPy interpolates there."""
    skip = np.moveaxis(np.indices(size, "float32"), 0, -1)[None]
    places = array(BlurPool2D(1, stride, centered=True)(skip))[0]
    maps = random.normal(size=(2, *places.shape[:2], 4, 3)).astype("float32")
    expected = maps
    for axis, known in ((1, places[:, 0, 0]), (2, places[0, :, 1])):
        wanted = np.arange(size[axis - 1])
        matrix = np.array([np.interp(wanted, known, pulse) for pulse in np.eye(len(known))])
        expected = np.moveaxis(np.tensordot(expected, matrix, (axis, 0)), -1, axis)
    layer = CenteredUpSampling2D(stride)
    assert_close(layer([maps, skip]), expected)
    assert_close(layer([maps[:, :, :, 0], skip]), expected[:, :, :, 0])
    for symmetry in exact_symmetries():
        found = layer([turned(maps, *symmetry), turned(skip, *symmetry)])
        assert_close(found, turned(expected, *symmetry))


@pytest.mark.parametrize("width", sweep([20, 21, 22, 23]))
def test_one_layer_undoes_two_pools(width):
    ramp = np.arange(width, dtype="float32").reshape(1, 1, width, 1)
    pool = BlurPool2D(centered=True)
    back = array(CenteredUpSampling2D(4)([pool(pool(ramp)), ramp]))
    assert_close(back[:, :, 6:-6], ramp[:, :, 6:-6])  # the blur bends the ramp's ends


@pytest.mark.parametrize(
    ("rotations", "mirrors"), sweep([(4, False), (8, False), (12, True), (4, True)])
)
def test_a_u_net_of_open_size_turns_and_flips_with_the_image(rotations, mirrors, random):
    model = u_net((None, None), rotations=rotations, mirrors=mirrors)
    run = model.predict_on_batch
    if BACKEND == "tensorflow":  # the one back end whose graphs leave sizes open
        import tensorflow as tf

        run = tf.function(model, input_signature=[tf.TensorSpec(model.input_shape)])
    # Over two levels, the sides are even and odd in each order.
    for size in sweep([(8, 8), (9, 9), (1, 5), (12, 13), (10, 7)]):
        image = random.normal(size=(1, *size, 1)).astype("float32")
        assert run(image).shape == (1, *size, 2)
        assert max(errors_of_symmetry(run, image, exact_symmetries(mirrors))) < 1e-3


def test_training_keeps_the_symmetry(random):
    model = u_net((6, 6), rotations=4, mirrors=True)
    model.compile(keras.optimizers.SGD(0.1), "mse")
    images, before = random.normal(size=(1, 6, 6, 1)).astype("float32"), model.get_weights()
    model.train_on_batch(images, random.normal(size=(1, 6, 6, 2)))
    for weight, old in zip(model.weights, before, strict=True):
        assert weight.name == "bias" or np.abs(array(weight) - old).max() > 1e-5
    assert max(errors_of_symmetry(model.predict_on_batch, images, exact_symmetries())) < 1e-3


@pytest.mark.parametrize(
    ("upsample", "side"), sweep([(from_the_corner, 8), (repeated_and_cropped, 7)])
)
def test_another_upsampling_breaks_the_symmetry(upsample, side, random):
    model = u_net((side, side), upsample, rotations=4, mirrors=True)
    image = random.normal(size=(1, side, side, 1)).astype("float32")
    errors = errors_of_symmetry(model.predict_on_batch, image, exact_symmetries())
    assert (
        sum(error > 0.1 for error in errors) == 6
    )  # all but the transpose, which keeps the corner


def test_gradient(random):
    maps, skip = random.normal(size=(2, 3, 3, 4, 2)).astype("float32"), np.ones((2, 5, 6, 1))
    assert_gradient_matches(lambda x: centered(ops.convert_to_tensor(x), ops.array(skip)), maps)


@pytest.mark.parametrize("make", [keras.Input, lambda shape: np.ones((1, *shape), "float32")])
@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4, 4, 1)], r"a list `\[maps, skip\]`"),
        ([(4, 4, 1)] * 3, r"a list `\[maps, skip\]`"),
        ([(4, 1), (8, 1)], "four or five axes"),
        ([(8, 8, 1), (4, 4, 1)], "those of `skip` divided by `size`=2"),
        ([(4, 4, 8, 1), (8, 9, 8, 1)], '`padding="same"`'),
    ],
)
def test_inputs_that_would_not_line_up_are_refused(shapes, message, make):
    inputs = list(map(make, shapes))
    with pytest.raises(ValueError, match=message):
        CenteredUpSampling2D()(inputs if len(inputs) > 1 else inputs[0])


def test_concatenating_along_the_orientations_is_refused():
    maps = keras.Input((4, 4, 8, 2))
    with pytest.raises(ValueError, match="have 8 orientations"):
        RotationConv2D(2, 3)(layers.Concatenate(axis=3)([maps, maps]))

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from support import array, assert_close, assert_gradient_matches

from tfinv.layers import affine_grid, bilinear_sample, sampling

IDENTITY = np.array([[[1, 0, 0], [0, 1, 0]]], "float32")
MODES = ["zeros", "replicate", "reflect", "circular"]


def numpy_sample(images, grid, mode, align_corners):
    """Pads generously, then interpolates one point at a time."""
    reflect = "reflect" if align_corners else "symmetric"
    numpy_mode = {"zeros": "constant", "replicate": "edge", "reflect": reflect, "circular": "wrap"}
    margin, size = 40, np.array(images.shape[2:0:-1])
    padded = np.pad(images, ((0, 0), (margin,) * 2, (margin,) * 2, (0, 0)), numpy_mode[mode])
    result = np.zeros((*grid.shape[:3], images.shape[3]))
    for index in np.ndindex(grid.shape[:3]):
        point = grid[index].astype("float64") + 1
        x, y = margin + (point * (size - 1) / 2 if align_corners else (point * size - 1) / 2)
        patch = padded[index[0], int(y) : int(y) + 2, int(x) : int(x) + 2]
        result[index] = np.einsum("i,j,ijc->c", [1 - y % 1, y % 1], [1 - x % 1, x % 1], patch)
    return result


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_values_equal_numpy(mode, align_corners, random):
    images = random.random((2, 5, 7, 3), "float32")
    grid = random.uniform(-4, 4, (2, 6, 8, 2)).astype("float32")
    grid[0] /= 3
    expected = numpy_sample(images, grid, mode, align_corners)
    assert_close(bilinear_sample(images, grid, mode, align_corners), expected)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(5, 7), (1, 4), (1, 1)])
def test_the_identity_returns_the_image_to_its_last_row_and_column(size, align_corners, random):
    images = random.random((1, *size, 3), "float32")
    grid = affine_grid(IDENTITY, size, align_corners)
    assert_close(bilinear_sample(images, grid, align_corners=align_corners), images, 1e-6)


def test_a_one_pixel_shift_in_x_moves_one_column_and_no_row():
    image = np.zeros((1, 4, 10, 1), "float32")
    image[0, 1, 3] = 1
    theta = IDENTITY + np.array([[0, 0, -2 / 10], [0, 0, 0]], "float32")
    assert_close(bilinear_sample(image, affine_grid(theta, (4, 10))), np.roll(image, 1, axis=2))


@given(st.integers(-6, 6), st.integers(-6, 6))
def test_whole_pixel_shifts_with_circular_padding_are_rolls(down, right):
    image = np.random.default_rng(0).random((1, 4, 5, 2), "float32")
    theta = IDENTITY - np.array([[0, 0, 2 * right / 5], [0, 0, 2 * down / 4]], "float32")
    shifted = bilinear_sample(image, affine_grid(theta, (4, 5)), "circular")
    assert_close(shifted, np.roll(image, (down, right), (1, 2)))


@pytest.mark.parametrize(("align_corners", "edge"), [(False, 2 / 3), (True, 1)])
def test_grid_equals_numpy(align_corners, edge, random):
    theta = random.normal(size=(2, 2, 3)).astype("float32")
    x, y = np.meshgrid([-edge, 0, edge], np.array([-1, 1]) * (1 if align_corners else 0.5))
    expected = np.einsum("bck,kij->bijc", theta, [x, y, np.ones_like(x)])
    assert_close(affine_grid(theta, (2, 3), align_corners), expected)


@pytest.mark.parametrize("mode", MODES)
def test_gradients_to_the_images_and_the_grid(mode, random):
    images = random.random((2, 4, 5, 2), "float32")
    # Away from whole pixels, where the interpolation has corners.
    pixels = random.integers(-2, 6, (2, 3, 3, 2)) + random.uniform(0.2, 0.8, (2, 3, 3, 2))
    grid = ((2 * pixels + 1) / [5, 4] - 1).astype("float32")
    assert_gradient_matches(lambda x: bilinear_sample(x, grid, mode), images)
    assert_gradient_matches(lambda x: bilinear_sample(images, x, mode), grid)


def test_gradient_to_theta(random):
    theta = random.normal(size=(2, 2, 3)).astype("float32")
    assert_gradient_matches(lambda x: affine_grid(x, (3, 4)), theta)


@pytest.mark.parametrize("far", [1e9, -1e30, np.inf])
def test_points_far_outside_are_zero(far):
    grid = np.full((1, 1, 1, 2), far, "float32")
    assert array(bilinear_sample(np.ones((1, 3, 3, 1), "float32"), grid)).item() == 0


def test_integer_images_are_interpolated_as_floats():
    image = np.array([0, 255], "uint8").reshape(1, 1, 2, 1)
    assert array(bilinear_sample(image, np.zeros((1, 1, 1, 2), "float32"))).item() == 127.5


def test_channels_first(random):
    images, grid = random.random((2, 4, 5, 3), "float32"), random.random((2, 6, 2, 2), "float32")
    sampled = bilinear_sample(images.transpose(0, 3, 1, 2), grid, data_format="channels_first")
    assert_close(sampled, array(bilinear_sample(images, grid)).transpose(0, 3, 1, 2))


def test_the_functions_build_a_functional_model(random):
    images, theta = keras.Input((4, 5, 2)), keras.Input((2, 3))
    model = keras.Model([images, theta], bilinear_sample(images, affine_grid(theta, (4, 5))))
    batch = random.random((3, 4, 5, 2), "float32")
    assert_close(model([batch, IDENTITY.repeat(3, axis=0)]), batch)


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"`theta` must have shape \(batch, 2, 3\)"):
        affine_grid(np.zeros((1, 6)), (2, 2))
    with pytest.raises(ValueError, match="same batch size"):
        bilinear_sample(np.zeros((2, 3, 3, 1)), np.zeros((1, 3, 3, 2)))


def test_a_point_that_rounds_to_either_side_of_a_pixel_reads_that_pixel(random, monkeypatch):
    """XLA may compute a coordinate twice, a bit apart: for the pixels and for the weights."""
    images = random.random((1, 4, 4, 1), "float32")
    below, above = (np.arange(4, dtype="float32")[None, None] + by for by in (-1e-6, 1e-6))
    neighbours = sampling._neighbours
    for found_at, weighed_at in ((below, above), (above, below)):
        taps = neighbours(ops.convert_to_tensor(found_at), "float32")[0]
        monkeypatch.setattr(sampling, "_neighbours", lambda *a, t=taps: (t, neighbours(*a)[1]))
        point = ops.convert_to_tensor(weighed_at)
        diagonal = sampling.interpolate_pixels(ops.convert_to_tensor(images), point, point, "zeros")
        assert_close(diagonal[0, 0, :, 0], images[0, :, :, 0].diagonal())

import math

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import array, assert_close, assert_gradient_matches, exact_symmetries, sweep, turned

from tfinv.layers import BlurPool1D, BlurPool2D, BlurPool3D, CircularPadding2D, MaxBlurPool2D

NUMPY_MODES = {"zeros": "constant", "replicate": "edge", "reflect": "reflect", "circular": "wrap"}


def numpy_blur(values, kernel_size, stride, mode):
    kernel = np.ones(1)
    for _ in range(kernel_size - 1):
        kernel = np.convolve(kernel, [0.5, 0.5])
    padding = ((kernel_size - 1) // 2, math.ceil((kernel_size - 1) / 2))

    def along(line):
        return np.convolve(np.pad(line, padding, NUMPY_MODES[mode]), kernel, "valid")[::stride]

    for axis in range(1, values.ndim - 1):
        values = np.apply_along_axis(along, axis, values)
    return values


@pytest.mark.parametrize(("kernel_size", "expected"), [(3, [1.5, 4.5, 18]), (4, [1.875, 6.75, 21])])
def test_worked_example(kernel_size, expected):
    signal = np.array([1, 2, 4, 8, 16, 32], "float32").reshape(1, 6, 1)
    assert array(BlurPool1D(kernel_size)(signal)).ravel().tolist() == expected


@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize(("kernel_size", "stride"), [(1, 2), (2, 2), (3, 1), (4, 3), (7, 2)])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (BlurPool1D, (2, 9, 3)),
        (BlurPool1D, (1, 301, 2)),  # long enough to leave the matrix path
        (BlurPool2D, (2, 7, 2, 1)),
        (BlurPool3D, (1, 3, 6, 5, 2)),
    ],
)
def test_values_equal_numpy(layer, shape, kernel_size, stride, mode, random):
    values = random.normal(size=shape).astype("float32")
    expected = numpy_blur(values, kernel_size, stride, mode)
    assert_close(layer(kernel_size, stride, mode)(values), expected)


def test_each_axis_takes_its_own_kernel_and_stride(random):
    images = random.random((1, 6, 9, 1), "float32")
    expected = numpy_blur(images[0], 5, 3, "reflect")[None, ::2]
    assert_close(BlurPool2D((1, 5), (2, 3))(images), expected)


@pytest.mark.parametrize("side", [1, 2])
@pytest.mark.parametrize("kernel_size", [5, 7])
def test_reflects_a_map_smaller_than_the_kernel(side, kernel_size):
    assert_close(BlurPool2D(kernel_size)(np.ones((1, side, side, 1))), [[[[1.0]]]])


@pytest.mark.parametrize("side", [7, 8])
@pytest.mark.parametrize("kernel_size", range(1, 8))
def test_output_size_does_not_depend_on_the_kernel(side, kernel_size):
    layer = BlurPool2D(kernel_size)
    assert layer(keras.Input((side, side, 1))).shape == (None, 4, 4, 1)
    assert tuple(layer(np.ones((1, side, side, 1))).shape) == (1, 4, 4, 1)


@given(st.integers(1, 6), st.integers(1, 3), st.integers(-3, 3), st.integers(-3, 3))
def test_a_circular_shift_by_whole_strides_shifts_the_output(kernel_size, stride, down, right):
    images = np.random.default_rng(0).random((1, 6, 12, 2), "float32")
    layer = BlurPool2D(kernel_size, stride, "circular")
    shifted = np.roll(images, (down * stride, right * stride), (1, 2))
    assert_close(layer(shifted), np.roll(array(layer(images)), (down, right), (1, 2)))


@pytest.mark.parametrize("padding", ["valid", "same"])
@pytest.mark.parametrize(("pool_size", "stride"), [(2, 2), (3, 2), (2, 3), (5, 2), (4, 4), (3, 1)])
def test_max_blur_pool_lies_on_the_grid_of_max_pooling(pool_size, stride, padding, random):
    images = random.normal(size=(1, 8, 11, 2)).astype("float32")
    expected = array(keras.layers.MaxPooling2D(pool_size, stride, padding)(images))
    assert_close(MaxBlurPool2D(pool_size, 1, stride, padding)(images), expected)
    assert tuple(MaxBlurPool2D(pool_size, 4, stride, padding)(images).shape) == expected.shape


def test_max_blur_pool_equals_numpy(random):
    images = random.normal(size=(2, 8, 7, 3)).astype("float32")
    dense = np.lib.stride_tricks.sliding_window_view(images, (2, 2), (1, 2)).max(axis=(-2, -1))
    assert_close(MaxBlurPool2D(kernel_size=5)(images), numpy_blur(dense, 5, 2, "reflect"))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (BlurPool1D(5, padding_mode="zeros"), (1, 300, 1)),
        (BlurPool2D(4), (2, 5, 6, 2)),
        (BlurPool3D(), (1, 3, 4, 5, 1)),
        (MaxBlurPool2D(3, padding="same"), (1, 6, 5, 2)),
        (CircularPadding2D(4), (1, 3, 5, 2)),
    ],
)
def test_gradients(layer, shape, random):
    well_apart = random.permutation(math.prod(shape)).reshape(shape).astype("float32") / 50
    assert_gradient_matches(layer, well_apart)


@pytest.mark.parametrize("padding", [((1, 2), (0, 3)), ((7, 7), (9, 0))])
def test_circular_padding_equals_numpy(padding, random):
    images = random.random((2, 3, 4, 2), "float32")
    expected = np.pad(images, ((0, 0), *padding, (0, 0)), "wrap")
    assert_close(CircularPadding2D(padding)(images), expected, tolerance=0)


def test_a_window_larger_than_the_input_is_named():
    with pytest.raises(ValueError, match="at least as large as `pool_size`"):
        MaxBlurPool2D(3)(keras.Input((2, 8, 1)))


@pytest.mark.parametrize("size", sweep([(8, 8), (7, 7), (2, 1), (2, 258), (6, 9)]))
@pytest.mark.parametrize(
    ("kernel_size", "stride", "mode"),
    sweep(
        [
            (1, 2, "zeros"),
            (4, 3, "replicate"),
            (2, 1, "circular"),
            (5, 4, "zeros"),
            (3, 2, "reflect"),
        ]
    ),
)
def test_centered_output_turns_and_flips_with_the_input(size, kernel_size, stride, mode, random):
    layer = BlurPool2D(kernel_size, stride, mode, centered=True)
    images = random.random((1, *size, 2), "float32")
    outputs = array(layer(images))
    assert outputs.shape == BlurPool2D(kernel_size, stride).compute_output_shape(images.shape)
    for symmetry in exact_symmetries():
        assert_close(layer(turned(images, *symmetry)), turned(outputs, *symmetry))


@pytest.mark.parametrize(("size", "expected"), [(5, [0, 4, 0]), (6, [1, 3, 0])])
def test_centered_blurs_with_1_2_1_on_odd_sizes_and_1_3_3_1_on_even_ones(size, expected):
    pulse = 8 * np.eye(size, dtype="float32")[2].reshape(1, 1, size, 1)
    assert array(BlurPool2D(centered=True)(pulse)).ravel().tolist() == expected


def test_what_would_break_the_symmetry_is_refused():
    for name, value in (("strides", (1, 2)), ("kernel_size", (3, 5)), ("same_window", 3)):
        with pytest.raises(ValueError, match=f"`{name}` must be .* with `centered`"):
            BlurPool2D(centered=True, **{name: value})
    for oriented_maps in (keras.Input((4, 4, 8, 2)), np.ones((1, 4, 4, 8, 2))):
        with pytest.raises(ValueError, match="pass `centered=True`"):
            BlurPool2D()(oriented_maps)

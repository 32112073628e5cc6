import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import array, assert_close

from tfinv.transforms.table import matrices_of
from tfinv.transforms.warp import warp


def warped(images, **amounts):
    return array(
        warp(images, matrices_of({name: [x] * len(images) for name, x in amounts.items()}))
    )


@given(st.integers(-8, 8), st.integers(-8, 8))
def test_a_shift_moves_right_and_down_and_fills_with_zeros(dx, dy):
    image = np.random.default_rng(0).random((1, 5, 6, 2), "float32")
    padded = np.pad(image, ((0, 0), (8, 8), (8, 8), (0, 0)))
    assert_close(
        warped(image, translate=(dx, dy)), padded[:, 8 - dy : 13 - dy, 8 - dx : 14 - dx], 0
    )


@pytest.mark.parametrize("side", [4, 5])
@pytest.mark.parametrize("quarters", [-1, 0, 1, 2])
def test_a_positive_angle_turns_clockwise_about_the_centre(side, quarters, random):
    image = random.random((1, side, side, 1), "float32")
    assert_close(warped(image, rotate=90 * quarters), np.rot90(image, -quarters, (1, 2)), 0)


def test_scaling_keeps_the_canvas_and_takes_the_nearest_pixel(random):
    image = random.random((1, 4, 8, 1), "float32")
    assert_close(warped(image, upscale=2), image[:, 1:3, 2:6].repeat(2, 1).repeat(2, 2), 0)
    image = random.random((1, 5, 5, 1), "float32")
    assert_close(
        warped(image, downscale=0.5), np.pad(image[:, ::2, ::2], [(0,), (1,), (1,), (0,)]), 0
    )


def test_the_composition_scales_then_turns_then_shifts():
    image = np.zeros((1, 15, 15, 1), "float32")
    image[0, 7, 8] = 1  # one pixel right of the centre
    lit = np.argwhere(warped(image, upscale=3, rotate=90, translate=(2, -1))[0, :, :, 0])
    assert len(lit) == 9
    assert lit.mean(axis=0).tolist() == [7 + 3 - 1, 7 + 2]


def test_each_image_of_a_batch_has_its_own_warp():
    images = np.zeros((3, 1, 5, 1), "float32")
    images[:, 0, 2] = 1
    moved = array(warp(images, matrices_of({"translate": [(-2, 0), (0, 0), (1, 0)]})))
    assert moved[:, 0, :, 0].argmax(axis=1).tolist() == [0, 2, 3]


def test_bilinear_interpolation_with_another_fill():
    row = np.array([2, 4, 8], "float32").reshape(1, 1, 3, 1)
    moved = warp(row, matrices_of({"subpixel": [(0.5, 0)]}), "bilinear", "replicate")
    assert array(moved).ravel().tolist() == [2, 3, 6]

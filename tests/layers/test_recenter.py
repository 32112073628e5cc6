import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import array, assert_close, assert_gradient_matches

from tfinv.layers import Recenter

VALUES = np.array([0, 0.1, 1 / 3, 1, -0.7], "float32").tolist()


def placed(sprite, top, left, size=(9, 12)):
    canvas = np.zeros((*size, sprite.shape[2]), "float32")
    canvas[top : top + sprite.shape[0], left : left + sprite.shape[1]] = sprite
    return canvas


@given(arrays("float32", (4, 4, 2), elements=st.sampled_from(VALUES)))
def test_every_position_gives_the_same_output_to_the_bit(sprite):
    everywhere = np.stack([placed(sprite, *corner) for corner in np.ndindex(6, 9)])
    outputs = array(Recenter()(everywhere))
    assert (outputs == outputs[0]).all()


def test_values_equal_numpy(random):
    images = np.stack([placed(random.random((3, 4, 3)) ** 4, n, 2 * n) for n in range(5)])
    mass = images.sum(axis=-1, dtype="float64")
    centroids = np.einsum("bij,kij->bk", mass, np.mgrid[:9, :12]) / mass.sum(axis=(1, 2))[:, None]
    shifts = np.floor([4, 5.5] - centroids + 0.5).astype(int)
    expected = [np.roll(image, shift, (0, 1)) for image, shift in zip(images, shifts, strict=True)]
    assert_close(Recenter()(images), expected, 0)


@pytest.mark.parametrize("start", range(4))
def test_a_shift_of_half_a_pixel_rounds_up(start):
    row = np.eye(4, dtype="float32")[start].reshape(1, 1, 4, 1)
    assert array(Recenter()(row)).ravel().tolist() == [0, 0, 1, 0]


def test_what_leaves_the_canvas_does_not_wrap_around():
    row = np.array([9, 0, 0, 0, 1], "float32").reshape(1, 1, 5, 1)
    assert array(Recenter()(row)).ravel().tolist() == [0, 0, 9, 0, 0]


def test_a_blank_image_passes_through():
    assert_close(Recenter()(np.zeros((2, 4, 5, 1))), np.zeros((2, 4, 5, 1)), 0)


def test_gradient():
    images = placed(np.full((3, 3, 1), 50), 0, 0, size=(7, 7))[None]
    assert_gradient_matches(Recenter(), images, step=1e-2)

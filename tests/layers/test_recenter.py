import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from keras import ops
from support import array, assert_close, assert_gradient_matches, compiled, gradient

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


def two_blobs(size, left, top):
    """Draws the same lopsided shape at any size and place on a 40x48 canvas."""
    y, x = (np.mgrid[:40, :48] - np.reshape([top, left], (2, 1, 1))) / size
    shape = np.exp(-(x**2) - y**2) + 0.5 * np.exp(-((x - 2) ** 2) - (y - 1) ** 2)
    return shape[..., None].astype("float32")


def test_a_radius_gives_one_picture_whatever_the_size_and_place():
    images = np.stack([two_blobs(4, 20, 18), two_blobs(2, 9.3, 28.6), two_blobs(5, 22.5, 17)])
    outputs = compiled(Recenter(radius=6))(images)[..., 0]
    assert np.abs(images - images[0]).max() > 0.9
    assert np.abs(outputs - outputs[0]).max() < 0.1

    from_middle = np.mgrid[:40, :48] - np.reshape([19.5, 23.5], (2, 1, 1))
    shares = outputs / outputs.sum(axis=(1, 2), keepdims=True)
    assert_close(np.einsum("bij,kij->bk", shares, from_middle), np.zeros((3, 2)), 0.02)
    assert_close(np.sqrt(np.einsum("bij,kij->b", shares, from_middle**2)), [6, 6, 6], 0.02)


def test_with_a_radius_too_every_position_gives_the_same_output_to_the_bit(random):
    sprite = random.normal(size=(4, 4, 2))
    everywhere = np.stack([placed(sprite, *corner) for corner in np.ndindex(6, 9)])
    outputs = compiled(Recenter(radius=2.5))(everywhere)
    assert outputs.any()
    assert (outputs == outputs[0]).all()


def test_a_lone_pixel_and_a_blank_image_keep_values_and_gradients_finite():
    images = np.zeros((3, 7, 10, 3), "float32")
    images[0, 2, 3] = 1
    layer = Recenter(radius=2)
    outputs = array(layer(images))
    assert 0.8 < outputs[0].max() <= 1
    assert not outputs[1:].any()
    assert np.isfinite(gradient(lambda x: ops.sum(layer(x)), images)).all()


def test_a_radius_beyond_the_image_is_refused():
    with pytest.raises(ValueError, match=r"beyond the image. Use about a fifth of its side, 2\."):
        Recenter(radius=7)(np.ones((1, 10, 20, 1)))


def test_the_first_argument_is_the_data_format():
    assert Recenter("channels_first").data_format == "channels_first"

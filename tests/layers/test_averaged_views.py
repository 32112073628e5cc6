"""The mean over the views turns with the image, to the last bit."""

import keras
import numpy as np
import pytest
from support import array, assert_close

from tfinv.layers import AveragedViews

IMAGES = np.random.default_rng(0).random((3, 12, 12, 2), "float32")
VIEWS = [(turns, is_mirrored) for is_mirrored in (False, True) for turns in range(4)]


def view(images, turns, is_mirrored):
    return np.rot90(images[:, :, ::-1] if is_mirrored else images, turns, (1, 2)).copy()


def network(*steps):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((None, None, 2)), *steps])


@pytest.mark.parametrize("moves", [(), [(0, 1, 1, 2), (10, 1.1, 0, 0)]])
def test_a_map_turns_with_the_image_bit_for_bit(moves):
    model = network(keras.layers.Conv2D(3, 3, strides=2, padding="same"))
    layer = AveragedViews(model, mirrors=True, moves=moves, stride=2)
    plain = array(layer(IMAGES))
    for each in VIEWS:
        np.testing.assert_array_equal(array(layer(view(IMAGES, *each))), view(plain, *each))


def test_it_is_the_mean_of_the_maps_turned_back():
    model = network(keras.layers.Conv2D(3, 3, padding="same"))
    maps = [np.rot90(array(model(view(IMAGES, n, False))), -n, (1, 2)) for n in range(4)]
    assert_close(AveragedViews(model)(IMAGES), np.mean(maps, axis=0))


def test_moves_of_a_map_are_undone_and_count_only_in_the_frame():
    ramp = np.float32(np.mgrid[:12, :12].transpose(1, 2, 0)[None])  # no interpolation changes it
    shifted = AveragedViews(network(keras.layers.Identity()), 1, moves=[(0, 1, 3, -2)])
    assert_close(shifted(IMAGES), IMAGES)
    pooled = network(keras.layers.AveragePooling2D(2))
    moved = AveragedViews(pooled, 1, moves=[(20, 1.1, 1, -1)], stride=2)
    np.testing.assert_allclose(
        array(moved(ramp))[:, 2:4, 2:4], array(pooled(ramp))[:, 2:4, 2:4], atol=1e-3
    )


def test_an_embedding_keeps_its_length():
    layers = keras.layers
    model = network(layers.Conv2D(8, 3), layers.GlobalMaxPool2D(), layers.UnitNormalization())
    layer = AveragedViews(model, mirrors=True, combine="direction")
    assert_close(np.linalg.norm(array(layer(IMAGES)), axis=1), np.ones(3))
    assert_close(layer(view(IMAGES, 1, True)), layer(IMAGES))


def test_a_vote_takes_the_commonest_class_and_the_lowest_of_a_tie():
    corner = keras.Sequential([keras.layers.Cropping2D(((0, 1), (0, 1))), keras.layers.Flatten()])
    images = np.float32([[9, 2, 9, 5], [7, 3, 3, 7], [4, 6, 8, 5]]).reshape(3, 2, 2, 1)
    assert array(AveragedViews(corner, combine="vote")(images)).ravel().tolist() == [9, 3, 4]

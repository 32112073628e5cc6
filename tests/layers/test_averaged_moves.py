import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import logsumexp, softmax
from support import BACKEND, array, assert_close, compiled

from tfinv.layers import AveragedMoves
from tfinv.layers.averaged_moves import moved
from tfinv.transforms.geometric import affine, compose, rotation
from tfinv.transforms.warp import warp

SHAPE = (6, 9, 2)
MOVES = [(25, 1.2, 0, 0), (0, 1, 2, -1), (-10, 0.9, 0.5, 0)]


def linear_model(activation=None):
    model = keras.Sequential([keras.Input(SHAPE), layers.Flatten(), layers.Dense(4, activation)])
    random = np.random.default_rng(1)
    model.set_weights([random.normal(0, 0.3, weight.shape) for weight in model.weights])
    return model


def warped(images, move, edge="reflect"):
    degrees, zoom, right, down = (np.full(len(images), float(each)) for each in move)
    steps = rotation(degrees), affine(xx=1 / zoom, yy=1 / zoom), affine(x=-right, y=-down)
    return warp(images, compose(*steps), "bilinear", edge)


@pytest.mark.parametrize("edge", ["reflect", "zeros"])
def test_moves_are_those_of_an_audit(edge, random):
    images = random.random((2, *SHAPE), "float32")
    expected = np.concatenate([warped(images, move, edge) for move in MOVES])
    assert_close(compiled(lambda batch: moved(batch, MOVES, edge))(images), expected)


@pytest.mark.parametrize("from_logits", [True, False])
def test_only_unsure_images_are_averaged_and_on_the_models_own_scale(from_logits, random):
    images = random.random((12, *SHAPE), "float32")
    logits = array(linear_model()(images))
    leads = np.ptp(np.sort(logits)[:, -2:], axis=1)
    margin = float(np.median(leads))
    is_sure, is_unsure = leads >= margin, leads < 0.75 * margin
    assert min(is_sure.sum(), is_unsure.sum()) >= 3

    model = linear_model(None if from_logits else "softmax")
    found = compiled(AveragedMoves(model, MOVES, margin, 2, from_logits=from_logits))(images)
    views = [images, images, *(warped(images, move) for move in MOVES)]
    mean = np.mean([softmax(array(linear_model()(each)), axis=1) for each in views], axis=0)
    expected = np.log(mean) + logsumexp(logits, axis=1, keepdims=True) if from_logits else mean
    assert_close(found[is_unsure], expected[is_unsure])
    assert_close(found[is_sure], array(model(images))[is_sure])


@pytest.mark.skipif(BACKEND == "jax", reason="JAX runs every move")
def test_a_sure_image_costs_one_pass():
    seen = []
    counting = layers.Lambda(lambda x: seen.append(len(x)) or x[:, 0, 0], output_shape=(2,))
    layer = AveragedMoves(keras.Sequential([keras.Input(SHAPE), counting]), MOVES, margin=1)
    images = np.zeros((5, *SHAPE), "float32")
    images[:3, ..., 0] = 9
    layer(images)
    layer(images[:3])
    assert seen == [5, 2 * len(MOVES), 3]


@pytest.mark.parametrize("moves", [[], [(1, 2)], [(0, 0, 0, 0)], "left", [(np.nan, 1, 0, 0)]])
def test_bad_moves_are_named(moves):
    with pytest.raises(ValueError, match="`moves` must be one or more of"):
        AveragedMoves(linear_model(), moves)

"""Shared convolutions give what one pass a shift gives, and nothing is computed twice."""

from collections import Counter

import keras
import numpy as np
import pytest
from keras import layers
from support import TINY, assert_close

import tfinv
from tfinv.evaluation.scoring import sharing
from tfinv.evaluation.scoring.shifts import Shifter
from tfinv.graph.prefix import cut_after_prefix
from tfinv.transforms.table import matrices_of
from tfinv.transforms.warp import warp

SHAPE = (23, 26, 2)


def nested():
    inner = keras.Sequential(
        [
            layers.RandomFlip(),
            layers.Rescaling(2, -1),
            layers.Conv2D(3, 3, strides=(2, 1), name="first"),
            layers.BatchNormalization(),
            layers.SeparableConv2D(4, 2, dilation_rate=2),
            layers.AveragePooling2D(3, (1, 3), name="last"),
            layers.Conv2D(2, 3, padding="same"),
        ]
    )
    return keras.Sequential([keras.Input(SHAPE), inner, layers.Flatten(), layers.Dense(1)])


def branching():
    images = keras.Input(SHAPE)
    x = layers.MaxPooling2D(name="last")(keras.ops.relu(layers.Conv2D(3, 3)(images)))
    x = layers.Flatten()(x + layers.Conv2D(3, 1)(x))
    return keras.Model(images, {"box": layers.Dense(4)(x), "class": layers.Dense(3)(x)})


MODELS = {
    "cnn-gti": (lambda: tfinv.models.build("cnn-gti", SHAPE, **TINY["cnn-gti"]), "pool2"),
    "capsnet": (lambda: tfinv.models.build("capsnet", SHAPE, **TINY["capsnet"]), "convolution"),
    "nested": (nested, "last"),
    "branching": (branching, "last"),
}


def fitted(model, images):
    return tfinv.load(model, output="class", mean=0.3).fitted_to(images, "the images")


def assert_shifts_are_right(classifier, images, image, shifts, edge="zeros"):
    moved = warp(images[image], matrices_of({"translate": shifts[:, ::-1]}), padding_mode=edge)
    parts, scores = zip(*Shifter(classifier, edge).scores(images, image, shifts), strict=True)
    assert_close(np.concatenate(scores)[np.concatenate(parts).argsort()], classifier.score(moved))


@pytest.mark.parametrize("name", MODELS)
def test_the_prefix_is_found_and_gives_the_direct_scores(name, random, monkeypatch):
    monkeypatch.setattr(sharing, "_VALUES_A_BATCH", 20_000)  # several batches of each kind
    build, last = MODELS[name]
    model, images = build(), random.random((4, *SHAPE), "float32")
    assert cut_after_prefix(model).prefix[-1].name == last
    classifier = fitted(model, images)
    assert Shifter(classifier).shares
    image = np.repeat(np.arange(4), [90, 1, 70, 80])  # too few of the second to share
    assert_shifts_are_right(classifier, images, image, random.integers(-4, 6, (len(image), 2)))


@pytest.mark.parametrize("edge", ["zeros", "replicate", "reflect", "circular"])
def test_every_edge_mode_at_any_distance(edge, random):
    images = random.random((1, *SHAPE), "float32")
    shifts = random.integers(-70, 70, (200, 2))
    assert_shifts_are_right(fitted(branching(), images), images, np.zeros(200, int), shifts, edge)


def test_padding_or_a_layer_that_is_not_what_it_seems_falls_back(random):
    images = random.random((1, *SHAPE), "float32")
    padded = tfinv.models.build("cnn", SHAPE, **TINY["cnn"])
    centring = layers.Conv2D(2, 3, activation=lambda x: x - keras.ops.mean(x, (1, 2), True))
    deceptive = keras.Sequential([keras.Input(SHAPE), centring, layers.GlobalMaxPooling2D()])
    assert cut_after_prefix(deceptive).prefix == [centring]
    for model in (padded, deceptive):
        assert not Shifter(fitted(model, images)).shares
        shifts = random.integers(-4, 5, (60, 2))
        assert_shifts_are_right(fitted(model, images), images, np.zeros(60, int), shifts)


@pytest.mark.filterwarnings("ignore:.*centred digits")  # the model is barely trained
def test_an_evaluation_and_gti_are_the_same_with_and_without_sharing(trained):
    run = tfinv.load(trained("cnn-gti"))
    opaque = tfinv.load(run.model.predict_on_batch, pad=2)
    for measure, options in (
        (tfinv.evaluate, {"data": "digits", "translate": 3, "limit": 40, "skip": "layers"}),
        (tfinv.gti, {}),
    ):
        shared, direct = (measure({"m": m}, verbose=False, **options) for m in (run, opaque))
        assert_close(*(np.array([row["value"] for row in side.rows]) for side in (shared, direct)))
        for key in {"sensitivity/m", "gti_predictions/m"} & shared.arrays.keys():
            assert_close(shared.arrays[key], direct.arrays[key])


@pytest.mark.filterwarnings("ignore:.*the same class")
def test_no_image_is_scored_twice_under_one_shift(random):
    seen = Counter()

    def model(batch):
        seen.update(image.tobytes() for image in batch)
        return np.tile([1.0, 0.0], (len(batch), 1))

    images = random.random((40, 9, 9, 1), "float32")
    tfinv.evaluate(model, images, np.zeros(40), translate=3, verbose=False)
    for image in images:  # the check before measuring repeats a few unshifted ones
        del seen[image.tobytes()]
    assert len(seen) > 32 * (7 * 7 - 1)
    assert set(seen.values()) == {1}

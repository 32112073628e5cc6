"""Starting from a trained model."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from support import assert_close
from training.tiny_runs import interrupt_in_epoch, train, weights

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.layers import SpatialTransformer
from tfinv.loading.keras_file import save_model
from tfinv.runs.card import Card
from tfinv.runs.recipe import Recipe
from tfinv.training.fine_tuning import with_suitable_rate
from tfinv.training.head import with_new_head
from tfinv.training.health import warn_of_lost_transformer
from tfinv.training.starting_point import Start

LABELS = np.arange(90) % 3
NOISE = np.random.default_rng(0).random((90, 4, 4, 3))
COLOURS = (0.8 * np.eye(3)[LABELS, None, None] + 0.2 * NOISE).astype("float32")


def classifier(classes=5):
    convolutions = [layers.Conv2D(8, 1), layers.BatchNormalization(), layers.Conv2D(8, 1)]
    backbone = keras.Sequential([keras.Input((4, 4, 3)), *convolutions], name="backbone")
    top = [layers.GlobalAveragePooling2D(), layers.BatchNormalization(), layers.Dense(classes)]
    return keras.Sequential([keras.Input((4, 4, 3)), backbone, *top])


def test_a_short_run_saves_the_statistics_of_its_weights(tmp_path):
    normalised = [keras.Input((4, 4, 3)), layers.BatchNormalization(), layers.Flatten()]
    keras.Sequential([*normalised, layers.Dense(3)]).save(tmp_path / "m.h5")
    images = np.tile(COLOURS[:1], (90, 1, 1, 1)) * np.linspace(0.9, 1, 90)[:, None, None, None]
    run = train(tmp_path / "run", tmp_path / "m.h5", data=(images, LABELS))
    norm = tfinv.load(run).model.layers[0]
    assert_close(norm.moving_mean, images.mean(axis=(0, 1, 2)), 0.01)
    assert np.allclose(norm.moving_variance, images.var(axis=(0, 1, 2)), rtol=0.1)
    assert norm.momentum == 0.99


def test_transfer_fits_a_new_head_holds_early_layers_and_resumes(tmp_path, monkeypatch, capsys):
    model, own = classifier(3), Preprocessing((4, 4), 3, 0, "crop", 0.9, "bicubic")
    save_model(model, tmp_path / "m.keras", Card(preprocessing=own, class_names=("x", "y", "z")))
    given = {"data": (COLOURS, LABELS), "recipe": "transfer", "epochs": 2, "verbose": True}
    run = train(tmp_path / "run", tmp_path / "m.keras", **given)
    said = capsys.readouterr().err
    assert "115 of 195 weights train" in said
    assert "from 100.00% to 100.00%" in said
    assert run.preprocessing == own

    tuned = tfinv.load(run).model
    before, after = (each.get_layer("backbone").layers for each in (model, tuned))
    moved = [
        not all(map(np.array_equal, old.get_weights(), new.get_weights()))
        for old, new in zip(before, after, strict=True)
    ]
    assert moved == [False, False, True]
    assert len(tuned.trainable_weights) == len(model.trainable_weights)

    with interrupt_in_epoch(monkeypatch, 2):
        train(tmp_path / "broken", tmp_path / "m.keras", **given)
    resumed = tfinv.train(data=given["data"], out=tmp_path / "broken", resume=True)
    assert np.array_equal(weights(resumed), weights(run))
    assert resumed.card == run.card


def test_a_head_is_found_inside_a_nested_model_and_as_a_convolution():
    inner = classifier()
    nested = keras.Sequential(
        [keras.Input((4, 4, 3)), layers.Rescaling(2), inner, layers.Softmax()]
    )
    model = with_new_head(nested, (4, 4, 3), 2)
    features = keras.Model(model.input, model.layers[-1].input)(COLOURS)
    assert_close(inner.layers[-1](features), inner(2 * COLOURS))
    assert model.count_params() == inner.count_params() - 3 * (8 + 1)

    top = [layers.Conv2D(6, 1), layers.Conv2D(5, 1), layers.GlobalAveragePooling2D()]
    model = with_new_head(keras.Sequential([keras.Input((4, 4, 3)), *top]), (4, 4, 3), 2)
    assert model.layers[-1].kernel.shape == (6, 2)


def test_the_default_rate_suits_the_weights_and_a_given_one_stays():
    def rate(model, head=None, **given):
        start = Start(model, "logits", is_trained=True, new_head=head)
        return with_suitable_rate(Recipe(**given), start).learning_rate

    model = classifier()
    model.set_weights([np.full_like(weight, 0.1) for weight in model.get_weights()])
    assert (rate(model), rate(model, model.layers[-1])) == (2e-4, 1e-3)
    assert rate(model, learning_rate=1e-3) == 1e-3
    assert rate(keras.Sequential([keras.Input((4,)), layers.Dense(2)])) == 1e-4


def test_a_result_worse_than_its_start_is_said_to_be_so(tmp_path):
    model = keras.Sequential(
        [keras.Input((4, 4, 3)), layers.GlobalAveragePooling2D(), layers.Dense(3, use_bias=False)]
    )
    model.set_weights([np.eye(3)])
    model.save(tmp_path / "m.keras")
    wrong = {"x_train": COLOURS, "y_train": (LABELS + 1) % 3, "y_test": LABELS}
    wrong["x_test"] = 0.99 * COLOURS  # copies would leave the test set
    np.savez(tmp_path / "data.npz", **wrong)
    with pytest.warns(TfinvWarning, match="worse than its start.* from 100.00% to 0.00%"):
        train(tmp_path / "run", tmp_path / "m.keras", data=tmp_path / "data.npz", learning_rate=1)


def test_a_lost_transformer_is_found_inside_another_model():
    localiser = keras.Sequential([layers.GlobalAveragePooling2D()])
    inner = keras.Sequential([keras.Input((4, 4, 3)), SpatialTransformer(localiser)])
    model = keras.Sequential([keras.Input((4, 4, 3)), layers.Rescaling(255), inner])
    assert not warn_of_lost_transformer(model, COLOURS, 1e-3)
    kernel = inner.trainable_weights[0]
    kernel.assign(np.full(kernel.shape, 0.05))  # too little to be lost on pixels in [0, 1]
    assert not warn_of_lost_transformer(inner, COLOURS, 1e-3)
    with pytest.warns(TfinvWarning, match="has left the image"):
        assert warn_of_lost_transformer(model, COLOURS, 1e-3)


def test_what_is_no_keras_model_is_refused(tmp_path):
    stored = Path(__file__).parents[1] / "released" / "v2" / "photos.tflite"
    with pytest.raises(InputError, match=r"is a \.tflite file, which cannot be trained"):
        train(tmp_path / "run", stored)

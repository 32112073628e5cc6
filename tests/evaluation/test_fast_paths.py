"""Frozen weights change no figure, and bfloat16 is never used unasked or unrecorded."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import select

import tfinv
from tfinv.evaluation.scoring import fast_paths
from tfinv.runs.folder import measured_rows

OPTIONS = {"rotate": 20, "skip": "all", "verbose": False}


def network(*more):
    layers = [keras.layers.Conv2D(3, 3, padding="same"), keras.layers.BatchNormalization(), *more]
    head = [keras.layers.Flatten(), keras.layers.Dense(4)]
    model = keras.Sequential([keras.Input((6, 6, 1)), *layers, *head])
    random = np.random.default_rng(0)
    model.set_weights([random.normal(w.ndim == 1, 0.2, w.shape) for w in model.get_weights()])
    return model


def figures(model, **options):
    images = np.random.default_rng(1).random((20, 6, 6, 1))
    return [row["value"] for row in tfinv.evaluate(model, images, **OPTIONS, **options).rows]


@pytest.fixture
def frozen_passes(monkeypatch):
    """Makes any measurement long enough to freeze, and lists the batches that ran frozen."""
    passes, freeze = [], fast_paths.frozen

    def counting(*arguments):
        forward = freeze(*arguments)
        return lambda batch: passes.append(len(batch)) or forward(batch)

    def start():
        monkeypatch.setattr(fast_paths, "_PIXELS_THAT_REPAY_FREEZING", 0)
        monkeypatch.setattr(fast_paths, "frozen", counting)
        return passes

    return start


def test_a_frozen_model_gives_the_same_figures_and_follows_new_weights(frozen_passes):
    model = network()
    plain = figures(model)
    passes = frozen_passes()
    assert figures(model) == pytest.approx(plain, abs=1e-5)
    assert sum(passes) > 40
    model.layers[0].kernel.assign(-3 * model.layers[0].kernel)
    assert figures(model) != pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("fault", [lambda x: x + 1, lambda x: x[:, :, :, :, 0]])
def test_a_model_that_differs_or_fails_when_frozen_runs_as_it_is(fault, frozen_passes):
    class Touchy(keras.Layer):
        def build(self, shape):
            self.weight = self.add_weight(shape=())

        def call(self, inputs):
            is_frozen = passes and not isinstance(self.weight.value, tf.Variable)
            return fault(inputs) if is_frozen else inputs

    passes = []
    model = network(Touchy())
    plain, passes = figures(model), frozen_passes()
    assert figures(model) == plain
    assert passes == [2]


def test_bfloat16_rounds_is_recorded_and_stays_out_of_a_runs_card(trained):
    run = trained("mlp")
    exact = tfinv.evaluate(run, limit=60, **OPTIONS)
    before = measured_rows(run.path)
    with pytest.warns(tfinv.TfinvWarning, match="rounding also changes predictions"):
        rounded = tfinv.evaluate(run, limit=60, precision="mixed_bfloat16", **OPTIONS)
    assert {row.get("precision") for row in exact.rows} == {None}
    assert {row.get("precision") for row in rounded.rows} == {"mixed_bfloat16"}
    ours, theirs = (select(each.rows, metric="mcs")[-1]["value"] for each in (rounded, exact))
    assert 0 < abs(ours - theirs) < 0.02
    assert measured_rows(run.path) == before


def test_only_a_keras_model_takes_a_precision():
    with pytest.raises(tfinv.InputError, match="no Keras model, so leave `precision` out"):
        figures(lambda images: images[:, 0, :, 0], precision="mixed_bfloat16")

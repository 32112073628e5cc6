"""Where `inspect` says that a network stops turning with its input."""

import keras
import numpy as np
import pytest
from keras import layers
from support import select

import tfinv
from tfinv.layers import BlurPool2D, RotationConv2D, RotationPooling
from tfinv.report.findings import findings
from tfinv.report.profiles import rotation_profiles


def inspect(body, size=(8, 8)):
    model = keras.Sequential([keras.Input((*size, 1)), *body, layers.Dense(2, name="scores")])
    images = np.random.default_rng(0).random((4, *size, 1), "float32")
    return tfinv.inspect({"m": model}, data=(images, None), verbose=False)


def errors(results):
    return {row["layer"]: row["value"] for row in select(results.rows, metric="turn_error")}


def marked(results):
    return [line.name for line in rotation_profiles(results.figures)["m"].lines if line.breaks]


def said(results):
    return " ".join(findings(results))


def test_a_steerable_network_is_exact_in_every_layer_and_has_a_shift_profile_too():
    results = inspect(
        [
            RotationConv2D(2, 3, mirrors=True, padding="same", name="first"),
            BlurPool2D(centered=True, name="pool"),
            RotationConv2D(2, 1, mirrors=True, name="second"),
            RotationPooling(name="orientations"),
            layers.GlobalAveragePooling2D(name="average"),
        ]
    )
    assert list(errors(results)) == ["first", "pool", "second", "orientations", "average", "scores"]
    assert max(errors(results).values()) < 1e-5
    assert "keeps its equivariance to quarter turns in every layer" in said(results)
    shifts = select(results.rows, metric="signal_similarity")
    assert [row["stride"] for row in shifts] == [1, 2, 2, 2]


def test_the_first_layer_that_breaks_is_marked_on_the_page(tmp_path):
    results = inspect(
        [
            RotationConv2D(2, 3, rotations=8, name="eight"),
            RotationConv2D(2, 3, rotations=4, mirrors=True, name="mismatched"),
            RotationPooling(),
            layers.Flatten(),
        ]
    )
    assert errors(results)["eight"] < 1e-5 < 0.1 < errors(results)["mismatched"]
    assert marked(results) == ["mismatched"]
    assert "Give each RotationConv2D the same rotations" in said(results)
    section = results.save(tmp_path).read_text("utf-8").split("Layer by layer, under turns")[-1]
    assert section.split('class="breaks"')[1].split()[2].startswith('scope="row">mismatched<')


def test_an_oblong_gets_half_turns_and_a_deep_model_shows_the_layers_around_the_break():
    before, after = ([layers.ReLU(name=f"{side}{n}") for n in range(12)] for side in "ab")
    results = inspect([*before, layers.Flatten(name="flat"), *after], size=(4, 6))
    images = np.random.default_rng(0).random((4, 24), "float32")
    expected = np.linalg.norm(images - images[:, ::-1], axis=1) / np.linalg.norm(images, axis=1)
    assert errors(results)["flat"] == pytest.approx(expected.mean(), rel=1e-4)
    lines = rotation_profiles(results.figures)["m"].lines
    assert [line.name for line in lines] == ["a0", "a11", "flat", "b0", "scores"]
    assert "loses equivariance to half turns at the layer flat (Flatten)" in said(results)
    assert "Canonicalize" in said(results)


def test_a_layer_that_makes_a_square_oblong_breaks():
    results = inspect([layers.MaxPooling2D((1, 2), name="pool"), layers.GlobalMaxPooling2D()])
    assert marked(results) == ["pool"]


def steerable(*middle):
    ending = [RotationPooling(), layers.GlobalAveragePooling2D()]
    return [RotationConv2D(2, 3, padding="same"), *middle, *ending]


def test_a_batch_norm_over_the_orientations_is_named_before_and_after_training():
    block = keras.Sequential([layers.BatchNormalization(axis=3, name="norm")], name="block")
    with pytest.warns(tfinv.TfinvWarning, match="axis 3 in block/norm. In the maps"):
        inspect(steerable(block, layers.BatchNormalization()))
    trained = layers.BatchNormalization(axis=3, gamma_initializer="uniform", name="norm")
    with pytest.warns(tfinv.TfinvWarning, match="axis 3 in norm"):
        results = inspect(steerable(trained))
    assert marked(results) == ["norm"]
    assert "Leave its axis at -1" in said(results)


def test_a_plain_convolution_is_named_with_what_replaces_it():
    results = inspect([layers.Conv2D(2, 3, name="stem"), *steerable()])
    assert marked(results) == ["stem"]
    assert "RotationConv2D(filters, 1)" in said(results)
    with pytest.raises(ValueError, match="Kernel shape must have the same length as input"):
        inspect(steerable(layers.Conv2D(2, 1)))  # as the manual quotes it

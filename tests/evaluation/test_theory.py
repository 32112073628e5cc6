"""Chapter 4 of Mouton: its worked examples, and the tools that apply it to a model."""

import keras
import numpy as np
import pytest
from keras import layers
from support import array, assert_close, select

import tfinv
from tfinv.evaluation.inspection import shift_profile
from tfinv.evaluation.inspection.theory import (
    dense_blur,
    dense_max_pool,
    local_homogeneity,
    signal_match,
)
from tfinv.layers import BlurPool1D, BlurPool2D, SpatialTransformer
from tfinv.report.profiles import layer_profiles
from tfinv.results.row import Row
from tfinv.transforms.geometric import affine, compose
from tfinv.transforms.warp import warp


def shifted(signal, by):
    row = np.array(signal, "float32").reshape(1, 1, -1, 1)
    return array(warp(row, compose(affine(x=-np.array(by)))))[0]


def subsampled(signal, stride):
    return array(BlurPool1D(kernel_size=1, strides=stride)(signal)).ravel().tolist()


def match(before, after, shift, stride):
    maps = (np.array(side, float).reshape(1, 1, -1, 1) for side in (before, after))
    similarity, movement = signal_match(*maps, (0, shift), (1, stride))
    return similarity.item(), movement[0, 1]


def blobs(count=4, side=40):
    images = np.zeros((count, side, side, 1), "float32")
    images[:, 14:26, 14:26] = np.random.default_rng(0).random((count, 12, 12, 1))
    return images


def inspect(model, images, **options):
    return tfinv.inspect({"m": model}, data=(images, None), verbose=False, **options)


def test_table_4_1_a_stride_loses_equivariance():
    signals = [shifted([0, 0, 0, 0, 1, 2, 0, 0, 0, 0], by) for by in range(3)]
    dense = [np.convolve(signal.ravel(), [1, 0, 1], "valid") for signal in signals]
    strided = [subsampled(output.reshape(1, -1, 1), 2) for output in dense]
    assert strided == [[0, 1, 1, 0], [0, 0, 2, 2], [0, 0, 1, 1]]
    assert [match(dense[0], dense[by], by, 1) for by in (1, 2)] == [(1, 1), (1, 2)]
    assert match(strided[0], strided[2], 2, 2) == (1, 1)
    assert not np.array_equal(strided[1][1:], strided[0][:-1])


def test_table_4_2_only_multiples_of_the_stride_are_shiftable():
    signal = [0] * 9 + [3, 2, 5, 2, 4, 1, 6, 3, 4, 6, 5, 5] + [0] * 8
    outputs = [subsampled(shifted(signal, by), 4) for by in range(9)]
    assert outputs[:5] == [
        [0, 0, 0, 2, 3, 5, 0, 0],
        [0, 0, 0, 5, 6, 5, 0, 0],
        [0, 0, 0, 2, 1, 6, 0, 0],
        [0, 0, 0, 3, 4, 4, 0, 0],
        [0, 0, 0, 0, 2, 3, 5, 0],
    ]
    matches = {by: match(outputs[0], outputs[by], by, 4) for by in range(9)}
    assert {by: moved for by, (alike, moved) in matches.items() if alike == 1} == {0: 0, 4: 1, 8: 2}


def test_table_4_3_a_locally_homogeneous_signal_survives_its_stride():
    signal = [0] * 6 + [2, 2, 3, 3, 1, 1, 2, 2] + [0] * 6
    outputs = [subsampled(shifted(signal, by)[:, 1:], 2)[:9] for by in range(5)]
    assert outputs[0] == outputs[1] == [0, 0, 0, 2, 3, 1, 2, 0, 0]
    assert outputs[4] == [0, 0, 0, 0, 0, 2, 3, 1, 2]
    assert [match(outputs[0], outputs[by], by, 2) for by in range(5)] == [
        (1, by // 2) for by in range(5)
    ]
    assert local_homogeneity(shifted(signal, 0)[None], 2) == 1
    assert local_homogeneity(shifted(signal, 0)[None], 4) < 1


def test_similarity_and_movement_are_apart():
    assert match([0, 0, 1, 2, 0, 0], [0, 0, 0, 1, 2, 0], 1, 2) == (1, 1)
    similarity, movement = match([0, 0, 1, 2, 0, 0], [0, 0, 2, 3, 0, 0], 1, 2)
    assert (similarity, movement) == (pytest.approx(5.5 / np.sqrt(3.5 * 53 / 6)), 0)


def test_noise_has_the_homogeneity_of_its_window_and_filters_raise_it(random):
    noise = random.random((8, 96, 96, 1))
    assert local_homogeneity(noise, 3).mean() == pytest.approx(1 / 9, abs=0.01)
    rows = tfinv.inspect(data=(noise, None), verbose=False).rows
    by_filter = {row["layer"]: row["value"] for row in select(rows, range=2)}
    assert by_filter["unfiltered"] == pytest.approx(1 / 4, abs=0.01)
    assert by_filter["unfiltered"] < by_filter["max pool 2"] < by_filter["blur 5"]
    assert_close(dense_blur(noise, 5), array(BlurPool2D(5, 1)(noise))[:, 2:-2, 2:-2])
    assert_close(dense_max_pool(noise, 3), layers.MaxPooling2D(3, 1)(noise))


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_one_shift_in_stride_squared_is_shiftable(stride):
    steps = [layers.MaxPooling2D(1, stride), layers.GlobalAveragePooling2D(), layers.Dense(2)]
    similarity = inspect(keras.Sequential([keras.Input((40, 40, 1)), *steps]), blobs()).arrays[
        "shiftability/m"
    ]
    is_intact = similarity[:-1, :-1] > 0.9999  # shifts of -8 to 7: whole periods
    assert is_intact.mean() == 1 / stride**2
    assert is_intact[::stride, ::stride].all()


def test_the_profile_follows_nested_strides_and_marks_the_layer_that_breaks_equivariance():
    inner = keras.Sequential(
        [layers.MaxPooling2D(1, 2, name="skip"), layers.ReLU(name="relu")], name="inner"
    )
    images = keras.Input((40, 40, 1))
    x = inner(layers.Conv2D(2, 3, name="conv")(images))
    x = layers.Add(name="add")([x, x])
    model = keras.Model(images, layers.Dense(2)(layers.Flatten()(x)))
    rows = inspect(model, blobs()).rows
    similarity, movement = (
        select(rows, metric=f"signal_{name}") for name in ("similarity", "movement")
    )
    assert [(row["layer"], row["stride"]) for row in similarity] == [
        ("conv", 1),
        ("inner/skip", 2),
        ("inner/relu", 2),
        ("add", 2),
    ]
    assert (similarity[0]["value"], movement[0]["value"]) == pytest.approx((1, 1))
    assert 0.5 < similarity[1]["value"] < 0.9  # half of the shifts are whole strides
    assert movement[1]["value"] == pytest.approx(0.5, abs=0.12)
    assert [
        line.name for line in layer_profiles([Row(**row) for row in rows])["m"].lines if line.breaks
    ] == ["inner/skip"]


def test_feature_maps_follow_a_shift_until_a_stride():
    convolution = layers.Conv2D(2, 3, padding="same", use_bias=False, name="conv")
    body = [layers.Rescaling(2.0), convolution, layers.ReLU(), layers.MaxPool2D(name="pool")]
    model = keras.Sequential([keras.Input((40, 40, 1)), *body, layers.Flatten(), layers.Dense(3)])
    convolution.kernel.assign(np.ones((3, 3, 1, 2)) * [0, 1])
    arrays = inspect(model, blobs()).arrays
    assert list(arrays["feature_names/m"]) == ["Input, shifted 5 px", "conv, 40x40", "pool, 20x20"]
    follows = [
        np.array_equal(before[1:-6, 1:-6], after[6:-1, 6:-1])
        for before, after in arrays["feature_maps/m"]
    ]
    assert follows == [True, True, False]


def test_dense_weights_are_shown_where_they_look():
    model = tfinv.models.build("cnn-minimal", (40, 40, 1), 3)
    kernel = np.zeros((19, 19, 3), "float32")
    kernel[2, 5, 1] = 7
    model.get_layer("scores").kernel.assign(kernel.reshape(-1, 3))
    arrays = inspect(model, blobs()).arrays
    assert np.array_equal(arrays["dense_weights/m"], np.moveaxis(kernel, -1, 0))


def test_a_transformers_input_grid_and_output(tmp_path):
    transformer = SpatialTransformer(transform="translation")
    model = keras.Sequential(
        [keras.Input((40, 40, 1)), transformer, layers.Flatten(), layers.Dense(2)]
    )
    transformer.theta_head.bias.assign([0.1, 0])
    results = inspect(model, blobs(3), rotate=90)
    inputs, outputs = (results.arrays[f"transformer_{side}/m"] for side in ("inputs", "outputs"))
    assert_close(inputs[2] / 255, np.rot90(blobs(3)[2], -1), 0.01)
    assert_close(outputs / 255, np.roll(inputs, -2, axis=2) / 255, 0.005)
    assert 'points="-0.900,-1.000 -0.900,1.000"' in results.save(tmp_path).read_text("utf-8")


def test_a_transformer_that_zooms_in_doubles_the_movement_and_loses_nothing():
    transformer = SpatialTransformer(transform="attention", output_size=80)
    model = keras.Sequential(
        [keras.Input((40, 40, 1)), transformer, layers.Flatten(), layers.Dense(2)]
    )
    rows = inspect(model, blobs()).rows
    (similarity,), (movement,) = (
        select(rows, metric=f"signal_{name}") for name in ("similarity", "movement")
    )
    assert (similarity["value"], movement["value"]) == pytest.approx((1, 2), abs=1e-4)


def test_capsule_dimensions_are_nudged_about_the_reconstruction(trained, tmp_path):
    results = tfinv.inspect({"m": trained("capsnet")}, verbose=False)
    assert select(results.rows, layer="primary_capsules")[0]["stride"] == 2
    nudged = results.arrays["capsule_dimensions/m"].astype(int)
    assert nudged.shape == (7, 4, 32, 32, 1)
    assert np.abs(nudged[3] - results.arrays["capsule_reconstructions/m"][1, 0]).max() <= 1
    assert np.abs(nudged[0] - nudged[6]).max() > 1
    assert "What each dimension does" in results.save(tmp_path).read_text("utf-8")


def test_a_function_has_no_layers_to_see():
    with pytest.raises(tfinv.InputError, match="layers of m cannot be seen"):
        inspect(lambda batch: batch[:, 0, :2, 0], blobs())


def test_strides_count_custom_blocks_and_resizing():
    class Block(layers.Layer):
        def __init__(self):
            super().__init__(name="block")
            self.pool = layers.AveragePooling2D(2)

        def call(self, inputs):
            return self.pool(inputs)

    body = [layers.Resizing(20, 20, name="resize"), Block(), layers.Flatten(), layers.Dense(2)]
    rows = inspect(keras.Sequential([keras.Input((40, 40, 1)), *body]), blobs()).rows
    assert {row["layer"]: row["stride"] for row in select(rows, metric="signal_similarity")} == {
        "resize": 2,
        "block": 4,
    }


@pytest.mark.parametrize("side", [None, 640])
def test_a_large_canvas_is_profiled_on_its_middle(side, monkeypatch, random):
    layers = [keras.layers.Conv2D(1, 3, padding="same"), keras.layers.MaxPooling2D()]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((side, side, 1)), *layers, *head])
    widths, match = set(), shift_profile.signal_match

    def watched(before, *rest):
        widths.add(before.shape[2])
        return match(before, *rest)

    monkeypatch.setattr(shift_profile, "signal_match", watched)
    images = random.random((1, 640, 640, 1), np.float32)
    rows = tfinv.evaluate(model, images, translate=1, skip="map", verbose=False).rows
    movement = [row["value"] for row in rows if row["metric"] == "signal_movement"]
    assert movement == pytest.approx([1, 0.5], abs=0.06)
    assert widths == {256, 128}

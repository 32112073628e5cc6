import keras
import numpy as np
import pytest
from support import TINY, array, assert_close, exact_symmetries, turned

from tfinv import InputError
from tfinv.graph.capsule_parts import without_decoder
from tfinv.layers import MaxBlurPool2D, PolyphasePool2D
from tfinv.models import PRESETS, build
from tfinv.models.options import OPTIONS
from tfinv.models.presets import resolve_options
from tfinv.spelling import format_value


def with_random_weights(model):
    """Biases start at zero, which would hide what they do at a border."""
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.3, weight.shape) for weight in model.weights])
    return model


@pytest.mark.parametrize(
    ("preset", "count"),
    [
        ("cnn", 1_455_282),
        ("cnn-blurpool", 1_455_282),
        ("cnn-gti", 361_578),
        ("cnn-centered", 361_578),
        ("mlp", 1601 * 400 + 3 * 401 * 400 + 401 * 10),
        ("mlp-cifar", 8113 * 4000 + 4001 * 4000 + 4001 * 10),
        ("stn", 1_455_282 + 50 * 8 + 201 * 16 + 1601 * 1024 + 1025 * 6),
    ],
)
def test_parameter_counts(preset, count):
    assert build(preset).count_params() == count


def test_capsnet_parameter_counts():
    model = build("capsnet", (28, 28, 1))
    assert model.count_params() == 8_215_568
    assert without_decoder(model).count_params() == 6_804_224


@pytest.mark.parametrize(
    ("preset", "shape", "options", "features"),
    [
        ("cnn", (40, 40, 1), {}, 3200),
        ("cnn", (40, 40, 1), {"subsampling": 1, "units": ()}, 175_232),
        ("cnn", (52, 52, 3), {"subsampling": 1, "units": ()}, 307_328),
        ("cnn", (40, 40, 1), {"subsampling": 2, "units": ()}, 18 * 18 * 128),
        ("cnn", (52, 52, 3), {"pool_size": 5, "blur": 5}, 7 * 7 * 128),
        ("cnn-cifar", (52, 52, 3), {}, 9216),
        ("cnn-minimal", (28, 28, 1), {}, 169),
    ],
)
def test_feature_counts(preset, shape, options, features):
    assert build(preset, shape, **options).get_layer("features").output.shape == (None, features)


@pytest.mark.parametrize(("preset", "features"), [("stn", 1600), ("stn-cifar", 4608)])
def test_localisers_have_the_papers_features_and_start_as_the_identity(preset, features, random):
    model = build(preset)
    transformer = model.get_layer("transformer")
    assert transformer.localization.get_layer("features").output.shape == (None, features)
    images = random.random((1, *model.input_shape[1:]), "float32")
    assert_close(transformer(images), images)


def test_blurpool_blurs_where_the_stride_is_one_too():
    pools = [x for x in build("cnn-blurpool", subsampling=4).layers if isinstance(x, MaxBlurPool2D)]
    assert [(pool.kernel_size[0], pool.strides[0]) for pool in pools] == [(5, 2), (5, 2), (5, 1)]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_takes_any_shape_with_dropout_and_batch_norm(preset, random):
    model = build(preset, (21, 18, 2), 7, **TINY[preset], dropout=0.5, batch_norm=True)
    images = random.random((3, 21, 18, 2), "float32")
    scores = array(model(images))
    assert scores.shape == (3, 7)
    assert_close(model(images[:1]), scores[:1])
    assert not np.allclose(array(model(images, training=True)), array(model(images, training=True)))
    has_batch_norm = any(isinstance(x, keras.layers.BatchNormalization) for x in model.layers)
    assert has_batch_norm


@pytest.mark.parametrize(
    ("preset", "least"),
    [
        ("cnn", 8),
        ("cnn-cifar", 8),
        ("cnn-gti", 16),
        ("cnn-minimal", 4),
        ("capsnet", 17),
        ("stn", 8),
    ],
)
def test_a_small_input_is_told_the_least_size_and_that_size_works(preset, least):
    with pytest.raises(InputError, match=f"at least {least}x{least}, not {least - 1}x40"):
        build(preset, (least - 1, 40, 1), **TINY[preset])
    model = build(preset, (least, least, 1), **TINY[preset])
    assert array(model(np.ones((1, least, least, 1)))).shape == (1, 10)


@pytest.mark.parametrize(
    ("preset", "shape", "estimate"),
    [("capsnet", (227, 227, 3), "134.4 GiB"), ("mlp-cifar", (1024, 1024, 3), "187.5 GiB")],
)
def test_a_huge_model_is_refused_with_an_estimate(preset, shape, estimate):
    with pytest.raises(InputError, match=estimate):
        build(preset, shape, 196)


def test_cnn_gap_is_invariant_while_the_content_stays_on_the_canvas(random):
    model = with_random_weights(build("cnn-gap", (12, 12, 1), filters=(3, 4), kernel_size=3))
    corner = np.pad(random.random((6, 6, 1), "float32"), ((0, 6), (0, 6), (0, 0)))
    scores = array(model(np.stack([np.roll(corner, shift, (0, 1)) for shift in np.ndindex(7, 7)])))
    assert_close(scores, scores[:1].repeat(49, axis=0))


@pytest.mark.parametrize(
    ("size", "options", "strides"),
    [
        ((16, 16), {}, [(2, 2)] * 3),
        ((12, 10), {"blur": 3, "pool_size": 3}, [(2, 2), (2, 1), (1, 1)]),
        ((7, 8), {"subsampling": 4}, [(1, 2), (1, 2), (1, 1)]),
    ],
)
def test_cnn_aps_is_invariant_to_circular_shifts(size, options, strides, random):
    model = with_random_weights(build("cnn-aps", (*size, 1), **TINY["cnn-aps"], **options))
    assert [x.strides for x in model.layers if isinstance(x, PolyphasePool2D)] == strides
    for image in (random.random((*size, 1)), random.random((*size, 1)) < 0.05):
        rolls = np.stack([np.roll(image, shift, (0, 1)) for shift in np.ndindex(size)])
        scores = array(model(rolls.astype("float32")))
        assert_close(scores, scores[:1].repeat(len(rolls), axis=0))


def test_cnn_centered_is_invariant_to_shifts_on_the_canvas(random):
    model = with_random_weights(build("cnn-centered", (18, 18, 1), **TINY["cnn-centered"]))
    corner = np.pad(random.random((9, 9, 1), "float32"), ((0, 9), (0, 9), (0, 0)))
    scores = array(
        model(np.stack([np.roll(corner, shift, (0, 1)) for shift in np.ndindex(10, 10)]))
    )
    assert_close(scores, scores[:1].repeat(100, axis=0))


@pytest.mark.parametrize("preset", PRESETS)
def test_listed_defaults_can_be_typed_back(preset):
    defaults = PRESETS[preset].options
    assert defaults.keys() <= OPTIONS.keys()
    assert resolve_options(preset, {k: format_value(v) for k, v in defaults.items()}) == defaults


@pytest.mark.parametrize(
    ("preset", "options", "message"),
    [
        ("cnn_gti", {}, "Unknown preset 'cnn_gti'. Did you mean 'cnn-gti'"),
        ("cnn", {"dropuot": 0.1}, "Did you mean 'dropout'"),
        ("mlp", {"blur": 3}, "Unknown mlp option 'blur'"),
        ("cnn", {"dropout": "lots"}, "dropout must be a number from 0 to 0.95"),
        ("cnn", {"batch_norm": "maybe"}, "true or false"),
        ("cnn", {"filters": "8,0"}, "Each of filters must be a whole number"),
        ("cnn", {"subsampling": 3}, "Choose from: 1, 2, 4, 8"),
        ("cnn", {"filters": "8,8"}, "Set subsampling to 4 or less"),
        ("cnn-steerable", {"filters": "8,8,8"}, "Set subsampling to 2 or less"),
        ("cnn-steerable", {"kernel_size": 4}, "odd kernel_size"),
        ("cnn-steerable", {"rotations": 6}, "4, 8, 12"),
    ],
)
def test_bad_presets_and_options_are_named(preset, options, message):
    with pytest.raises(InputError, match=message):
        build(preset, **options)


def test_a_transformer_on_inner_maps_and_a_convolutional_head():
    inner = build("stn", position=1, **TINY["stn"])
    assert inner.get_layer("transformer").input.shape == (None, 20, 20, 4)
    with pytest.raises(InputError, match="position"):
        build("stn", position=3)
    sizes = [build("cnn", (n, n, 1), head="convolutional") for n in (16, 64)]
    assert [model.count_params() for model in sizes] == [92_672 + 51_600 + 80_200 + 2_010] * 2


@pytest.mark.parametrize(
    ("shape", "options"),
    [((14, 14, 1), {}), ((11, 11, 3), {"rotations": 12, "mirrors": True, "batch_norm": False})],
)
def test_cnn_steerable_is_invariant_to_quarter_turns_and_flips(shape, options, random):
    model = build("cnn-steerable", shape, **TINY["cnn-steerable"], **options)
    model.set_weights([w + random.uniform(0, 0.02, w.shape) for w in model.get_weights()])
    image, other = random.normal(size=(2, 1, *shape)).astype("float32")
    views = [turned(image, *symmetry) for symmetry in exact_symmetries("mirrors" in options)]
    scores = array(model(np.concatenate(views)))
    assert_close(scores, scores[:1].repeat(len(views), axis=0))
    assert np.abs(array(model(other)) - scores[0]).max() > 1e-3


def test_cnn_steerable_pools_until_it_reaches_its_subsampling():
    for subsampling, side in ((1, 12), (2, 6), (4, 3)):
        model = build("cnn-steerable", (12, 12, 1), subsampling=subsampling)
        assert model.get_layer("orientations").output.shape == (None, side, side, 24)


def test_cnn_normalized_scales_to_a_share_of_any_canvas():
    for side in (20, 65):
        model = build("cnn-normalized", (side, side, 3), **TINY["cnn-normalized"], radius=0.25)
        assert model.get_layer("recenter").radius == side / 4

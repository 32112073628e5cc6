import keras
import numpy as np
import pytest
from keras import layers
from support import BACKEND, array, assert_close, compiled, exact_symmetries, sweep, turned

from tfinv.layers import Canonicalize
from tfinv.layers.groups import Group
from tfinv.layers.thumbnails import shrunk
from tfinv.layers.views import all_views


def linear_model(shape, classes=20, activation=None):
    model = keras.Sequential(
        [keras.Input(shape), layers.Flatten(), layers.Dense(classes, activation)]
    )
    random = np.random.default_rng(1)
    model.set_weights([random.normal(0, 0.3, weight.shape) for weight in model.weights])
    return model


def twelve_views(image):
    return compiled(lambda images: all_views(images, Group(12)))(image[None])[0]


def softmax(logits):
    return np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def lit_from_above(count, random, side=6):
    """Returns noisy images that have an upright: their top is brighter."""
    light = np.linspace(1, 0, side).reshape(side, 1, 1)
    return (light + random.normal(0, 0.1, (count, side, side, 1))).astype("float32")


@pytest.mark.parametrize("combine", ["best", "weighted", "mean"])
@pytest.mark.parametrize(
    ("rotations", "mirrors", "shape"),
    sweep(
        [
            (1, True, (4, 7, 2)),
            (2, True, (5, 4, 1)),
            (4, False, (6, 6, 1)),
            (4, True, (5, 5, 3)),
            (12, False, (7, 7, 1)),
            (8, True, (6, 6, 1)),
        ]
    ),
)
def test_every_symmetry_leaves_the_answer(rotations, mirrors, shape, combine, random):
    model = linear_model(shape)
    answer = compiled(Canonicalize(model, rotations, mirrors, combine))
    images = random.random((3, *shape), "float32")
    expected = answer(images)
    for quarters, flip in exact_symmetries(mirrors)[1:]:
        if quarters * rotations % 4 == 0:
            moved = turned(images, quarters, flip)
            assert np.abs(array(model(moved)) - array(model(images))).max() > 0.1
            assert_close(answer(moved), expected)


@pytest.mark.parametrize("from_logits", [True, False])
def test_values_equal_numpy(from_logits, random):
    model = linear_model((4, 4, 1), activation=None if from_logits else "softmax")
    images = random.random((6, 4, 4, 1), "float32")
    outputs = np.stack([array(model(turned(images, k))) for k in range(4)], axis=1)
    probabilities = softmax(outputs) if from_logits else outputs
    surest = probabilities.max(axis=2).argmax(axis=1)
    best = compiled(Canonicalize(model, from_logits=from_logits))(images)
    assert_close(best, outputs[range(6), surest])
    mean = compiled(Canonicalize(model, combine="mean", from_logits=from_logits))(images)
    assert_close(np.exp(mean) if from_logits else mean, probabilities.mean(axis=1))
    kept = compiled(Canonicalize(model, combine="mean", from_logits=from_logits, keep_level=True))
    level = np.logaddexp.reduce(outputs, axis=2).mean(axis=1, keepdims=True)
    assert_close(kept(images), mean + from_logits * level)


@pytest.mark.parametrize("combine", ["best", "weighted", "mean"])
def test_equally_sure_views_that_disagree_give_one_answer_to_the_bit(combine, random):
    # The scores are the pixels, so each view is as sure as the next, of another class.
    model = keras.Sequential([layers.Flatten()])
    answer = compiled(Canonicalize(model, mirrors=True, combine=combine))
    images = random.normal(0, 30, (20, 2, 2, 1)).astype("float32")
    for symmetry in exact_symmetries():
        assert_close(answer(turned(images, *symmetry)), answer(images), 0)


def test_finer_views_turn_counter_clockwise_inside_a_disc():
    down, right = np.mgrid[-4:5, -4:5].astype("float32")
    views = twelve_views(right[..., None])[..., 0]
    inner, outside = np.hypot(down, right) <= 4, np.hypot(down, right) > 4.5
    for view, angle in zip(views, np.radians(range(0, 360, 30)), strict=True):
        assert_close(view[inner], (right * np.cos(angle) - down * np.sin(angle))[inner])
        assert not view[outside].any()


def test_adapt_learns_the_upright_view_and_is_saved(random, tmp_path):
    model = linear_model((6, 6, 1))
    weights, layer = model.get_weights(), Canonicalize(model)
    unseen = lit_from_above(20, random)
    assert not np.allclose(compiled(layer)(unseen), array(model(unseen)), atol=0.1)

    layer.adapt(lit_from_above(30, random), batch_size=60)
    keras.Sequential([keras.Input((6, 6, 1)), layer]).save(tmp_path / "wrapped.keras")
    loaded = keras.saving.load_model(tmp_path / "wrapped.keras")
    for quarters in range(4):
        assert_close(loaded.predict_on_batch(turned(unseen, quarters)), model(unseen))
    for before, after in zip(weights, model.get_weights(), strict=True):
        assert_close(after, before, 0)
    assert model.trainable


@pytest.mark.skipif(BACKEND == "jax", reason="slow there, and the fit is NumPy's on any back end")
def test_adapt_finds_the_upright_among_finer_angles(random):
    model = linear_model((9, 9, 1))
    layer = Canonicalize(model, rotations=12)
    layer.adapt(lit_from_above(30, random, side=9), batch_size=180)
    views = twelve_views(lit_from_above(1, random, side=9)[0])
    answers, plain = compiled(layer)(views), array(model(views))
    nearest_view = np.linalg.norm(answers[:, None] - plain, axis=-1).argmin(axis=1)
    assert nearest_view.tolist() == [0] * 12


def test_channels_first(random):
    images = random.random((2, 4, 4, 3), "float32")
    model = linear_model((4, 4, 3))
    transposing = keras.Sequential([layers.Permute((2, 3, 1)), model])
    layer = Canonicalize(transposing, data_format="channels_first")
    expected = compiled(Canonicalize(model))(images)
    assert_close(compiled(layer)(np.moveaxis(images, -1, 1)), expected)


@pytest.mark.parametrize(
    ("arguments", "shape", "message"),
    [
        ({"rotations": 3}, (4, 4, 1), "1, 2, 4, 8, 12 or 16"),
        ({"rotations": 1}, (4, 4, 1), "unless `mirrors` is set"),
        ({"combine": "vote"}, (4, 4, 1), "'best', 'weighted', 'mean'"),
        ({}, (4, 5, 2), "must be square. Pad or crop them, or use rotations=2"),
        ({"rotations": 8}, (None, None, 2), "size must be known"),
        ({}, (4, 4, 1), "two or more classes"),
    ],
)
def test_what_cannot_be_made_invariant_is_refused(arguments, shape, message):
    model = keras.Sequential([layers.GlobalMaxPooling2D()])
    with pytest.raises(ValueError, match=message):
        Canonicalize(model, **arguments)(keras.Input(shape))


def test_a_final_softmax_is_not_taken_for_logits():
    images = keras.Input((2, 2, 1))
    probabilities = linear_model((2, 2, 1), activation="softmax")(images)
    with pytest.raises(ValueError, match=r"ends in a softmax\. Pass from_logits=False"):
        Canonicalize(keras.Model(images, probabilities))(images)
    logits = keras.ops.log(probabilities)
    assert Canonicalize(keras.Model(images, logits))(images).shape == (None, 20)


@pytest.mark.parametrize(
    ("activation", "arguments", "images", "message"),
    [
        (None, {"combine": "mean"}, np.ones((10, 2, 2, 1)), "nothing to adapt"),
        (None, {}, np.ones((9, 2, 2, 1)), "at least 10 images"),
        (None, {}, np.full((10, 2, 2, 1), np.nan), "NaN or infinity"),
        (None, {"from_logits": False}, np.ones((10, 2, 2, 1)), "Pass from_logits=True"),
        (lambda x: keras.ops.softmax(x), {}, np.ones((10, 2, 2, 1)), "Pass from_logits=False"),
    ],
)
def test_adapt_names_what_is_wrong(activation, arguments, images, message):
    layer = Canonicalize(linear_model((2, 2, 1), activation=activation), **arguments)
    with pytest.raises(ValueError, match=message):
        layer.adapt(images, batch_size=40)


@pytest.mark.parametrize("from_logits", sweep([False, True]))
def test_weighted_views_count_by_the_softmax_of_their_scores(from_logits, random):
    head = keras.layers.Dense(3, None if from_logits else "softmax")
    model = keras.Sequential([keras.Input((3, 3, 1)), keras.layers.Flatten(), head])
    images = random.random((2, 3, 3, 1), "float32")
    views = np.stack([array(model(turned(images, quarters))) for quarters in range(4)])
    views = softmax(views) if from_logits else views
    confidence = views.max(axis=-1, keepdims=True)  # before `adapt`, a score is the log of this
    found = array(Canonicalize(model, combine="weighted", from_logits=from_logits)(images))
    expected = (views * confidence).sum(axis=0) / confidence.sum(axis=0)
    assert_close(np.exp(found) if from_logits else found, expected)


def any_size_model(classes=6):
    """It is no symmetric function: its kernel has a top and a left."""
    model = keras.Sequential(
        [keras.Input((None, None, 1)), layers.Conv2D(classes, 2), layers.GlobalMaxPooling2D()]
    )
    random = np.random.default_rng(1)
    model.set_weights([random.normal(0, 2, weight.shape) for weight in model.weights])
    return model


@pytest.mark.parametrize(
    ("combine", "judge", "threshold"),
    sweep([("mean", "layout", 1), ("best", "layout", 0.2), ("weighted", "model", 0.2)]),
)
def test_with_a_thumbnail_every_symmetry_still_leaves_the_answer(combine, judge, threshold, random):
    options = {"thumbnail": 4, "judge": judge, "threshold": threshold}
    model = any_size_model()
    layer = Canonicalize(model, 4, True, combine, **options)
    images = random.random((20, 7, 7, 1), "float32")
    layer.adapt(images)
    images[0] = 0.5  # all its views tie
    images[1] = images[1] + images[1, :, ::-1]  # two of them do
    answer = compiled(layer)
    expected = answer(images)
    assert np.isfinite(expected).all()
    for quarters, flip in exact_symmetries()[1:]:
        moved = turned(images, quarters, flip)
        assert np.abs(array(model(moved)) - array(model(images))).max() > 0.1
        assert_close(answer(moved), expected)


def test_the_layout_of_a_thumbnail_finds_an_upright_only_where_there_is_one(random):
    model = linear_model((6, 6, 1))
    layer = Canonicalize(model, combine="mean", thumbnail=4, judge="layout", threshold=1)
    assert layer.adapt(random.random((200, 6, 6, 1))) < 0.45
    assert layer.adapt(lit_from_above(50, random)) == 1
    images = lit_from_above(8, random)
    assert_close(softmax(compiled(layer)(turned(images, 3))), softmax(array(model(images))))


@pytest.mark.skipif(BACKEND == "jax", reason="JAX runs every view")
@pytest.mark.parametrize("mean_views", [1.25, 2.5])
def test_the_threshold_for_a_cost_gives_that_cost(mean_views, random):
    sides = []

    def note(images):
        sides.extend([images.shape[1]] * len(images))
        return images

    noting = layers.Lambda(note, output_shape=lambda shape: shape)
    model = keras.Sequential([keras.Input((None, None, 1)), noting, any_size_model()])
    model.run_eagerly = True
    images = random.random((40, 8, 8, 1), "float32")
    threshold = Canonicalize(model, thumbnail=4).threshold_for(images, mean_views)
    sides.clear()
    Canonicalize(model, thumbnail=4, threshold=threshold)(images)
    assert (sides.count(4), sides.count(8)) == (4 * 40, pytest.approx(mean_views * 40, abs=1))


def test_shrinking_takes_the_mean_of_each_area(random):
    images = random.random((2, 6, 9, 3), "float32")
    expected = images.repeat(2, axis=1).repeat(4, axis=2).reshape(2, 4, 3, 4, 9, 3).mean((2, 4))
    assert_close(compiled(lambda batch: shrunk(batch, 4))(images), expected)

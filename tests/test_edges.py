"""Every command takes its edges and sampling from the images, unless it is told otherwise."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import select
from typer.testing import CliRunner

import tfinv
from tfinv.cli import app

pytestmark = pytest.mark.usefixtures("blank_figures")

MOVES = {"translate": 4, "rotate": 40, "scale": (0.6, 1.2)}
LABELS = np.arange(60) % 2


def photos():
    """Dim and bright textures that fill the frame."""
    texture = np.random.default_rng(0).uniform(-0.1, 0.1, (60, 16, 16, 3))
    return (texture + np.where(LABELS, 0.7, 0.5)[:, None, None, None]).astype("float32")


def objects(background=0.0):
    images = np.full((60, 16, 16, 3), background, "float32")
    images[:, 4:12, 4:12] = photos()[:, 4:12, 4:12]
    return images


def by_brightness():
    """An invariant model, which only a dark frame can mislead."""
    dense = keras.layers.Dense(2)
    model = keras.Sequential([keras.Input((16, 16, 3)), keras.layers.GlobalAvgPool2D(), dense])
    dense.set_weights([np.tile([0, 10.0], (3, 1)), np.array([18.0, 0])])
    return model


def measured(images, **options):
    options = {**MOVES, "skip": "all", "verbose": False, **options}
    return tfinv.evaluate(by_brightness(), images, LABELS, **options)


def sampling(rows):
    return {(row["edge"], row["interpolation"]) for row in select(rows, metric="ptop1")}


def most_changed(rows):
    return max(row["value"] for row in select(rows, metric="ptop1"))


def test_an_invariant_model_is_not_blamed_on_photos():
    results = measured(photos())
    assert most_changed(results.rows) == 0
    assert sampling(results.rows) == {("reflect", "bilinear")}
    assert "reflect" in results.about["choices"][0]
    assert not results.about["notes"]


def test_the_papers_protocol_fills_black_and_says_so():
    results = measured(photos(), protocol="mouton")
    assert most_changed(results.rows) > 0.3
    assert sampling(results.rows) == {("zeros", "nearest")}
    assert "black frame" in results.about["notes"][0]


@pytest.mark.filterwarnings("ignore:.*near chance")
@pytest.mark.parametrize(
    ("images", "options", "expected"),
    [
        (objects(), {}, ("zeros", "bilinear")),
        (objects(1), {}, ("replicate", "bilinear")),
        (photos(), {"edge": "zeros"}, ("zeros", "bilinear")),
        (photos(), {"protocol": "mouton", "edge": "circular"}, ("circular", "nearest")),
    ],
)
def test_the_edge_fits_the_images_unless_it_is_named(images, options, expected):
    assert sampling(measured(images, **options).rows) == {expected}


@pytest.mark.parametrize(("protocol", "is_blamed"), [(None, False), ("mouton", True)])
def test_the_logger_chooses_as_evaluate_does(protocol, is_blamed):
    logger, logs = tfinv.PTop1Logger(photos(), LABELS, translate=4, protocol=protocol), {}
    logger.set_model(by_brightness())
    logger.on_epoch_end(0, logs)
    assert (logs["translate_ptop1"] > 0) == is_blamed


@pytest.mark.parametrize("verb", ["audit", "fix"])
def test_a_verdict_takes_no_protocol(verb):
    done = CliRunner().invoke(app, [verb, "model.keras", "--protocol", "mouton"])
    assert "No such option" in done.output


class Spy(keras.layers.Layer):
    """Keeps the darkest value that it was ever trained on."""

    def build(self, shape):
        self.darkest = self.add_weight((), "ones", trainable=False)

    def call(self, images, training=False):
        if training:
            self.darkest.assign(keras.ops.minimum(self.darkest, keras.ops.min(images)))
        return images


def trained_on(images, out, preset="mlp", **options):
    small = {"epochs": 1, "pad": 0, "verbose": False} | (
        {"options": {"units": (4,)}} if preset == "mlp" else {}
    )
    return tfinv.train(preset, (images, LABELS), out=out, **{**small, **options})


def recorded(run):
    recipe = tfinv.train(out=run.path, resume=True, verbose=False).settings.recipe
    return recipe.edge, recipe.interpolation


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
@pytest.mark.parametrize(
    ("protocol", "expected"), [(None, ("reflect", "bilinear")), ("mouton", ("zeros", "nearest"))]
)
def test_training_on_photos_shows_no_black_corners(tmp_path, protocol, expected):
    keras.saving.register_keras_serializable("edges")(Spy)
    model = keras.Sequential([keras.Input((16, 16, 3)), Spy(name="spy"), *by_brightness().layers])
    model.save(file := tmp_path / "spy.keras")
    run = trained_on(photos(), tmp_path / "run", file, protocol=protocol, **MOVES)
    (spy,) = (x for x in tfinv.load(run).model._flatten_layers() if isinstance(x, Spy))
    assert float(spy.darkest.numpy()) == pytest.approx(0 if protocol else 0.4, abs=0.03)
    assert recorded(run) == expected


def test_digits_keep_zero_fill_and_a_resumed_run_keeps_its_sampling(tmp_path):
    run = trained_on(objects(), tmp_path, rotate=20)
    assert recorded(run) == ("zeros", "bilinear")
    with pytest.raises(tfinv.InputError, match="started with `interpolation='bilinear'`"):
        tfinv.train(out=tmp_path, resume=True, protocol="mouton")


def test_a_record_without_sampling_resumes_on_photos_as_the_papers_did(tmp_path):
    options = {"rotate": 20, "protocol": "mouton"}
    whole = trained_on(photos(), tmp_path / "whole", epochs=2, **options)
    part = trained_on(photos(), tmp_path / "part", **options)
    stored = json.loads((part.path / "run.json").read_text())
    del stored["recipe"]["edge"], stored["recipe"]["interpolation"]
    (part.path / "run.json").write_text(json.dumps(stored | {"format": 2}))
    resumed = trained_on(photos(), part.path, resume=True, epochs=2)
    assert resumed.card.configuration == whole.card.configuration
    assert np.array_equal(*(tfinv.load(run).predict(photos()) for run in (resumed, whole)))
    assert trained_on(photos(), part.path, resume=True, epochs=2, **options).finished


def augmented(images, **options):
    endless = tf.data.Dataset.from_tensor_slices((images, LABELS)).shuffle(60).repeat().batch(7)
    return np.concatenate([x for x, _ in tfinv.augment(endless, **MOVES, **options).take(5)])


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (255, 0), (2, -1), (4, -2.5), (0.01, 0)])
def test_augmenting_adds_no_shade_that_the_images_lack(factor, offset, capsys):
    def shades(images):
        return (augmented(images * factor + offset) - offset) / factor

    assert np.abs(shades(0.5 + photos() / 2) - 0.8).max() < 0.11
    assert "reflect" in capsys.readouterr().err
    corners = shades(objects())[:, ::15, ::15]
    assert np.median(corners) == pytest.approx(0, abs=1e-5)
    assert ("replicate" if offset else "zeros") in capsys.readouterr().err


def test_augmenting_by_the_papers_protocol_fills_zeros_and_blends_nothing():
    assert set(augmented(photos(), protocol="mouton").ravel()) - set(photos().ravel()) == {0}


STUDY = """data = "photos.npz"
models = [{ preset = "mlp", set = { units = [4] } }]
train = { epochs = 1, rotate = 20, pad = 0 }
measure = { rotate = 2, skip = "all" }
"""


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_a_study_fits_its_images_unless_its_folder_was_begun_by_the_papers_protocol(tmp_path):
    np.savez(tmp_path / "photos.npz", x=photos(), y=LABELS)

    def studied(out, first_line=""):
        (tmp_path / "study.toml").write_text(first_line + STUDY)
        results = tfinv.study(tmp_path / "study.toml", tmp_path / out, verbose=False)
        (run,) = (tmp_path / out / "runs").glob("mlp-*")
        recipe = json.loads((run / "run.json").read_text())["recipe"]
        rows = select(results.rows, transform="rotate")
        return results, recipe.get("edge"), {(row["edge"], row["interpolation"]) for row in rows}

    for out, first_line, expected in (
        ("new", "", ["reflect", {("reflect", "bilinear")}]),
        ("old", 'protocol = "mouton"\n', ["zeros", {("zeros", "nearest")}]),
    ):
        assert list(studied(out, first_line)[1:]) == expected
        results, *chosen = studied(out)  # only its run tells
        assert chosen == expected
        results.save(tmp_path / out)
        assert list(studied(out)[1:]) == expected

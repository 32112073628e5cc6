"""Every command takes its edges and sampling from the images, unless it is told otherwise."""

import keras
import numpy as np
import pytest
from support import select
from typer.testing import CliRunner

import tfinv
from tfinv.cli import app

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

"""A keras-hub classifier gives the scores of its own `predict`, whatever tfinv does with it."""

import keras
import keras_hub
import numpy as np
import pytest
from support import assert_close

import tfinv
from tfinv.api.antialias import antialias_file
from tfinv.graph.taps import tap

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3), "uint8")
LABELS = np.arange(6) % 2


def preprocessor(kind):
    converter = kind.image_converter_cls(
        image_size=(8, 8), scale=[1 / 50, 1 / 60, 1 / 70], offset=[-2.0, -1.0, -3.0]
    )
    return kind(converter)


def resnet():
    models = keras_hub.models
    backbone = models.ResNetBackbone([64], [3], [64, 4], [1, 1], [1, 2], "basic_block")
    return models.ResNetImageClassifier(
        backbone, 2, preprocessor(models.ResNetImageClassifierPreprocessor)
    )


def vit():
    models = keras_hub.models
    backbone = models.ViTBackbone((8, 8, 3), 4, num_layers=1, num_heads=2, hidden_dim=8, mlp_dim=8)
    return models.ViTImageClassifier(
        backbone, 2, preprocessor(models.ViTImageClassifierPreprocessor)
    )


@pytest.fixture(scope="module", params=[resnet, vit])
def task(request):
    keras.utils.set_random_seed(0)
    return request.param()


@pytest.fixture(scope="module")
def expected(task):
    return task.predict(PIXELS.astype("float32"), verbose=0)


@pytest.fixture(scope="module")
def file(task, tmp_path_factory):
    path = tmp_path_factory.mktemp("task") / "task.keras"
    task.save(path)
    return path


def test_scoring(task, file, expected, tmp_path):
    task.save_to_preset(str(tmp_path))
    for model in (task, file, tmp_path):
        assert_close(tfinv.load(model).predict(PIXELS), expected)


def test_the_layer_profile_sees_what_scoring_does(task, expected):
    classifier = tfinv.load(task).fitted_to(PIXELS, "these")
    _, run = tap(classifier.model, lambda layer, _, y: y if layer.name == "predictions" else None)
    assert_close(run(classifier.feed(PIXELS / np.float32(255)))[0], expected)


def test_antialias_without_a_blur_changes_nothing(task, file, expected, tmp_path):
    antialias_file(file, tmp_path / "copy.keras", kernel_size=1, overwrite=False)
    for copy in (tfinv.antialias(task, 1, verbose=False), tmp_path / "copy.keras"):
        assert_close(tfinv.load(copy).predict(PIXELS), expected)


def test_export(task, expected, tmp_path):
    exported = tfinv.export(task, tmp_path, image_size=(16, 16))
    assert_close(tfinv.load(exported).predict(PIXELS), expected)


def test_a_run_loads_again_and_is_fed_as_keras_hub_would_feed_it(file, tmp_path):
    run = tfinv.load(tfinv.train(file, (PIXELS, LABELS), out=tmp_path, epochs=1, verbose=False))
    tuned = keras.saving.load_model(file, compile=False)
    tuned.set_weights(run.model.get_weights())
    assert_close(run.predict(PIXELS), tuned.predict(PIXELS.astype("float32"), verbose=0))

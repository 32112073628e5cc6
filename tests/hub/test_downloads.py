"""Real models from the hub. The first run downloads 150 MB."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import assert_close

import tfinv
from tfinv.api.antialias import antialias_file
from tfinv.backend import fastest_precision

RESNET = "hf://timm/resnet18.a1_in1k"
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), "uint8")


@pytest.fixture(scope="module")
def resnet():
    return tfinv.load(RESNET)


def test_it_comes_with_its_own_size_crop_and_classes(resnet):
    own = resnet.preprocessing
    assert (own.image_size, own.resize, own.crop_fraction) == ((224, 224), "crop", 0.95)
    assert (resnet.class_names[0], resnet.card.class_aliases[0][0]) == ("tench", "n01440764")
    assert len(set(resnet.class_names)) == 1000


def test_it_is_normalised_as_keras_hub_does_it(resnet):
    import keras_hub

    task = keras_hub.models.ImageClassifier.from_preset(RESNET)
    assert_close(resnet.predict(PIXELS), task.predict(PIXELS.astype("f"), verbose=0), 1e-4)


def test_a_converted_copy_and_an_export_need_no_options(resnet, tmp_path):
    antialias_file(RESNET, tmp_path / "copy.keras", kernel_size=1, overwrite=False)
    for path in (tmp_path / "copy.keras", tfinv.export(resnet, tmp_path / "export")):
        copy = tfinv.load(path)
        assert (copy.preprocessing, copy.class_names) == (resnet.preprocessing, resnet.class_names)
        assert_close(copy.predict(PIXELS), resnet.predict(PIXELS), 1e-4)


def test_a_run_gets_a_new_head_and_keeps_the_models_crop(resnet, tmp_path):
    data = np.concatenate([PIXELS[:, row : row + 32, :32] for row in range(5)]), ["a", "b"] * 5
    run = tfinv.train(RESNET, data, out=tmp_path, image_size=(32, 32), epochs=1, verbose=False)
    assert re.fullmatch(f"{RESNET}@[0-9a-f]{{40}}", resnet.card.revision)
    assert (run.settings.preset, run.settings.recipe.name) == (resnet.card.revision, "transfer")
    assert tfinv.load(run).card.revision == resnet.card.revision
    assert run.preprocessing == replace(resnet.preprocessing, image_size=(32, 32))
    assert tfinv.load(run).predict(data[0]).shape == (10, 2)
    longer = tfinv.train(RESNET, data, out=tmp_path, resume=True, epochs=2, verbose=False)
    assert (longer.outcome.epochs, longer.preprocessing) == (2, run.preprocessing)


def test_the_precision_for_a_repair_can_be_timed_under_this_keras():
    assert fastest_precision() in ("float32", "mixed_bfloat16")


def test_a_model_with_no_converter_runs_in_transformers():
    model = tfinv.load("hf://microsoft/resnet-50")
    own = model.preprocessing
    assert (own.image_size, own.resize, own.form.uncropped_size) == ((224, 224), "crop", (256, 256))
    assert (model.class_names[0], model.card.class_aliases[0][0]) == ("tench", "n01440764")
    assert model.predict(PIXELS).shape == (2, 1000)


@pytest.mark.parametrize(
    ("name", "task", "shape"),
    [("dinov2-small", "embeddings", (384,)), ("detr-resnet-50", "boxes", (300, 6))],
)
def test_a_backbone_and_a_detector_show_their_task(name, task, shape):
    images = np.random.default_rng(0).random((2, 56, 70, 3), "float32")
    model = tfinv.load(f"hf://facebook/{name}", image_size=(56, 70)).fitted_to(images, "these")
    assert (model.task.name, model.preprocessing.canvas) == (task, (56, 70))
    assert model.predict(images).shape == (2, *shape)


def test_a_converted_model_is_kept_and_a_damaged_copy_is_replaced(resnet, tmp_path, monkeypatch):
    from tfinv.loading.hub import building

    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path))
    conversions, convert = [], building._convert
    monkeypatch.setattr(building, "_convert", lambda *x: conversions.append(1) or convert(*x))
    expected = tfinv.load(RESNET).predict(PIXELS)
    (kept,) = tmp_path.rglob("*.keras")
    again = tfinv.load(RESNET)
    assert (len(conversions), again.class_names) == (1, resnet.class_names)
    assert_close(again.predict(PIXELS), expected)

    content = bytearray(kept.read_bytes())
    content[len(content) // 2] ^= 0xFF
    kept.write_bytes(content)
    assert_close(tfinv.load(RESNET).predict(PIXELS), expected)
    assert len(conversions) == 2

    monkeypatch.setattr(tfinv, "__version__", "99")
    tfinv.load(RESNET)
    assert len(conversions) == 3
    assert [path.parent for path in tmp_path.rglob("*.keras")] == [kept.parent]

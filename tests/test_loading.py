import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.loading.finding import find
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec


def sizes(models):
    return {name: len(seeds) for name, seeds in find_groups(models, InputSpec()).items()}


def test_runs_that_differ_only_in_seed_are_one_configuration(trained):
    runs = [trained("mlp"), trained("capsnet"), trained("mlp", seed=1)]
    assert sizes(runs) == {"mlp": 2, "capsnet-0": 1}
    rows = tfinv.evaluate(runs, translate=0, limit=300, verbose=False).rows
    first, _, second = (run.outcome.test_accuracy for run in runs)
    assert (rows[0]["value"], rows[0]["se"]) == pytest.approx(
        ((first + second) / 2, abs(first - second) / 2)
    )


def test_models_of_one_name_are_told_apart(trained, tmp_path):
    copies = [shutil.copytree(trained("mlp"), tmp_path / folder / "run") for folder in "ab"]
    assert sizes(copies) == {"a/run": 1, "b/run": 1}
    assert sizes([np.sum, np.sum]) == {"sum": 1, "sum (2)": 1}
    versions = [tmp_path / "mine.keras", tmp_path / "mine.h5"]
    for path in versions:
        keras.Sequential([keras.Input((4, 4, 1)), keras.layers.Flatten()]).save(path)
    assert sizes(versions) == {"mine.keras": 1, "mine.h5": 1}


def test_a_copied_model_file_still_knows_its_preprocessing(trained, tmp_path):
    shutil.copy(trained("mlp").path / "model.keras", tmp_path / "copy.keras")
    assert tfinv.load(tmp_path / "copy.keras").card == tfinv.load(trained("mlp")).card


def test_images_of_another_size_are_resized_with_a_warning(trained):
    test = Dataset.parse("digits").read("test", Selection(limit=300))
    with pytest.warns(TfinvWarning, match="56x56 images .* are resized"):
        scores = tfinv.load(trained("mlp")).predict(test.images.repeat(2, 1).repeat(2, 2))
    assert np.mean(scores.argmax(axis=1) == test.labels) > 0.5


def test_classes_are_matched_by_name(trained, tmp_path):
    test, path = Dataset.parse("digits").read("test", Selection(limit=300)), tmp_path / "other.npz"
    np.savez(path, x_test=test.images, y_test=9 - test.labels, class_names=list("9876543210"))
    (row,) = tfinv.evaluate(trained("mlp"), data=path, translate=0, verbose=False).rows
    assert row["value"] == trained("mlp").outcome.test_accuracy
    np.savez(path, x_test=test.images, y_test=test.labels, class_names=list("abcdefghi0"))
    with pytest.raises(InputError, match="knows the classes 0, 1, 2, 3"):
        tfinv.evaluate(trained("mlp"), data=path)


@pytest.mark.parametrize("name", ["model.keras", "run.json"])
def test_a_cut_off_run_file_is_named(trained, tmp_path, name):
    run = shutil.copytree(trained("mlp"), tmp_path / "run")
    (run / name).write_bytes((run / name).read_bytes()[:500])
    with pytest.raises(InputError, match=f"{name} is damaged or cut off"):
        tfinv.load(run)


def test_a_record_from_a_later_release_asks_for_an_upgrade(trained, tmp_path):
    record = json.loads((trained("mlp").path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps({**record, "format": 99}))
    with pytest.raises(InputError, match=r"has format 99.*Upgrade tfinv"):
        tfinv.load(tmp_path)


def test_a_file_that_would_run_code_is_refused(tmp_path):
    layers = [keras.Input((4, 4, 1)), keras.layers.Lambda(lambda x: x), keras.layers.Flatten()]
    keras.Sequential(layers).save(tmp_path / "lambda.keras")
    with pytest.raises(InputError, match="Keras cannot load"):
        tfinv.load(tmp_path / "lambda.keras")


def test_a_saved_model_from_keras_itself_loads(tmp_path, random):
    model = tfinv.models.build("mlp", (5, 5, 1), units=(4,))
    model.export(str(tmp_path), verbose=False)
    images = random.random((3, 5, 5, 1), "float32")
    np.testing.assert_allclose(tfinv.load(tmp_path).predict(images), model(images), atol=1e-6)


def test_a_model_is_recognised_by_its_content(trained, tmp_path):
    shutil.copy(trained("mlp").path / "model.keras", tmp_path / "download.h5")
    assert tfinv.load(tmp_path / "download.h5").card == tfinv.load(trained("mlp")).card
    for export in (Path(__file__).parent / "released" / "v1").rglob("*"):
        if export.suffix in (".onnx", ".tflite"):
            unnamed = shutil.copy(export, tmp_path / "unnamed")
            assert find(unnamed).adapter is find(export).adapter
            assert export.suffix in find(unnamed).adapter.suffixes


def test_a_trial_does_not_replace_a_runs_better_measurement(trained, tmp_path):
    run = shutil.copytree(trained("mlp"), tmp_path / "run")
    (run / "measured.json").unlink(missing_ok=True)

    def kept_after(**options):
        tfinv.evaluate(run, skip="all", verbose=False, **options)
        rows = json.loads((run / "measured.json").read_text())["results"]
        return {(r["transform"], r["range"], r["n"]) for r in rows if r["metric"] == "accuracy"}

    assert kept_after(translate=2, limit=100) == {("none", 0, 100), ("translate", 2, 100)}
    assert kept_after(translate=3, limit=20) == {("none", 0, 100), ("translate", 2, 100)}
    assert kept_after(translate=1, limit=100) == {("none", 0, 100), ("translate", 1, 100)}


def test_a_limit_on_a_dataset_in_class_order_is_spread_over_it_or_warns():
    labels = np.repeat(np.arange(4), 100)
    dataset = tf.data.Dataset.from_tensor_slices(
        (labels[:, None, None] * np.ones((6, 6)) / 4, labels)
    )
    data = Dataset.parse(dataset.batch(32)).read("test", Selection(limit=80, whole=True))
    assert len(data) == 80
    assert np.bincount(data.labels).min() > 10
    assert np.array_equal(data.images[:][:, 0, 0, 0] * 4, data.labels)
    with pytest.warns(TfinvWarning, match="in class order.*only its first 1 class"):
        Dataset.parse(dataset.repeat()).read("test", Selection(limit=80, whole=True))

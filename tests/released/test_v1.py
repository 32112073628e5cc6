"""What commit 3b46050 stored still opens, and means the same."""

import os
import shutil

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from released import probes
from released.comparing import assert_holds, by_name, run_files, stored, without_digest
from released.probes import EXPORTS, MODELS, RUNS, V1, attributes

import tfinv
import tfinv.layers

EXPECTED = stored(V1 / "expected.json")
with np.load(V1 / "expected.npz") as archive:
    ARRAYS = dict(archive)


@pytest.fixture
def copy(tmp_path):
    """Training and measuring write into a run's folder, so they get a copy."""
    return shutil.copytree(V1, tmp_path / "v1")


@pytest.mark.parametrize("path", MODELS)
def test_a_model_scores_the_same_and_keeps_its_card(path):
    model, released = tfinv.load(V1 / path), EXPECTED["models"][path]
    released = released if path in EXPORTS else without_digest(released)
    assert_allclose(model.predict(ARRAYS["images"]), ARRAYS[f"scores/{path}"], atol=1e-4)
    assert attributes(model, released) == released
    assert isinstance(model.model, keras.Model) == (path not in EXPORTS)


def test_every_layer_opens_and_gives_the_same():
    model = keras.saving.load_model(V1 / "layers.keras")
    for name, output in model.predict_on_batch(ARRAYS["layer_inputs"]).items():
        assert_allclose(output, ARRAYS[f"layers/{name}"], atol=1e-4, err_msg=name)
    assert_holds(model.loss["lengths"].get_config(), EXPECTED["loss"])


def test_a_finished_run_is_returned_as_it_is(copy):
    folder, released = copy / "runs/cnn", without_digest(EXPECTED["run"])
    run = tfinv.train(out=folder, resume=True, verbose=False, **RUNS["cnn"])
    assert attributes(run, released) == released
    assert (run.path, os.fspath(run)) == (folder, str(folder))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_is_trained_further_with_the_sampling_that_it_began_with(copy, name):
    folder = copy / "runs" / name
    history, before = (folder / "history.csv").read_text(), stored(folder / "run.json")
    run = tfinv.train(out=folder, resume=True, epochs=3, verbose=False)
    assert run.outcome.kept_epoch == 3
    assert (folder / "history.csv").read_text().startswith(history)
    recipe = before["recipe"] | {"epochs": 3, "edge": "zeros", "interpolation": "nearest"}
    assert_holds(stored(folder / "run.json")["recipe"], recipe)


@pytest.mark.filterwarnings("ignore:.*near chance")
def test_a_new_seed_is_grouped_with_a_stored_one(copy):
    new = tfinv.train(out=copy / "new", seed=1, protocol="mouton", verbose=False, **RUNS["cnn"])
    both = [copy / "runs/cnn", new]
    results = tfinv.evaluate(both, rotate=1, limit=30, skip="all", verbose=False)
    assert {row["seeds"] for row in results.rows} == {2}


def test_a_new_export_carries_the_stored_measurements(copy):
    version = tfinv.export(copy / "runs/cnn", copy / "exports/cnn")
    assert version.name == "2"
    card = stored(version / "assets.extra/model_card.json")
    assert_holds(card["invariance"], stored(V1 / "runs/cnn/measured.json")["results"])


def test_a_study_trains_nothing_anew_and_measures_the_same(copy):
    before, released = run_files(copy / "study"), stored(V1 / "study/results.json")
    results = tfinv.study(copy / "study.toml", copy / "study", verbose=False)
    assert run_files(copy / "study") == before
    assert by_name(results.rows).keys() >= by_name(released["results"]).keys()
    clean = [row for row in released["results"] if row["transform"] == "none"]
    assert_holds(by_name(results.rows), by_name(row for row in clean if "against" not in row))
    about = probes.plain(results.about)
    assert_holds(about, {key: released["about"][key] for key in ("title", "budget", "failures")})
    assert_holds(about["claims"][1], released["about"]["claims"][1])  # the first rests on draws
    assert len(about["published"]) == len(released["about"]["published"])

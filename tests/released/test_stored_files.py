"""What the release stored still opens, and means the same. Later code may add to it."""

import json
import os
import shutil
from operator import attrgetter

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from released import probes
from released.probes import EXPORTS, MODELS, RUNS, V1

import tfinv
import tfinv.layers

EXPECTED = json.loads((V1 / "expected.json").read_text())
with np.load(V1 / "expected.npz") as archive:
    ARRAYS = dict(archive)
ROW_NAME = ("experiment", "model", "transform", "range", "metric", "class", "subset", "against")


@pytest.fixture
def copy(tmp_path):
    """Training and measuring write into a run's folder, so they get a copy."""
    return shutil.copytree(V1, tmp_path / "v1")


def stored(path):
    return json.loads((V1 / path).read_text("utf-8"))


def assert_holds(actual, released, where=""):
    """Compares nested values, to within another CPU's rounding. A dict may have gained keys."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in actual, f"{where} lost {key}"
            assert_holds(actual[key], value, f"{where}/{key}")
    elif isinstance(released, list):
        assert len(actual) == len(released), where
        for index, value in enumerate(released):
            assert_holds(actual[index], value, f"{where}/{index}")
    else:
        assert actual == pytest.approx(released, abs=2e-4), where


def by_name(rows):
    """Leaves out the worst case, which depends on the choice of a grid."""
    kept = [row for row in rows if row["metric"] != "worst_accuracy"]
    return {tuple(map(row.get, ROW_NAME)): row for row in kept}


def columns(folder):
    return set((folder / "results.csv").read_text("utf-8").splitlines()[0].split(","))


def attributes(item, names):
    return probes.plain({name: attrgetter(name)(item) for name in names})


@pytest.mark.parametrize("path", MODELS)
def test_a_model_scores_the_same_and_keeps_its_card(path):
    classifier, released = tfinv.load(V1 / path), EXPECTED["models"][path]
    assert_allclose(classifier.predict(ARRAYS["images"]), ARRAYS[f"scores/{path}"], atol=1e-4)
    assert attributes(classifier, released) == released
    assert isinstance(classifier.model, keras.Model) == (path not in EXPORTS)


def test_every_layer_opens_and_gives_the_same():
    model = keras.saving.load_model(V1 / "layers.keras")
    for name, output in model.predict_on_batch(ARRAYS["layer_inputs"]).items():
        assert_allclose(output, ARRAYS[f"layers/{name}"], atol=1e-4, err_msg=name)
    assert_holds(model.loss["lengths"].get_config(), EXPECTED["loss"])


def test_a_finished_run_is_returned_as_it_is(copy):
    folder = copy / "runs/cnn"
    run = tfinv.train(out=folder, resume=True, verbose=False, **RUNS["cnn"])
    assert attributes(run, EXPECTED["run"]) == EXPECTED["run"]
    assert (run.path, os.fspath(run)) == (folder, str(folder))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_with_the_same_random_draws(copy, name):
    run = tfinv.train(out=copy / "runs" / name, resume=True, epochs=3, verbose=False)
    assert_allclose(probes.flat_weights(run), ARRAYS[f"resumed/{name}"], atol=1e-3)
    assert_holds(probes.history(run), EXPECTED["resumed"][name]["history"])
    assert run.card.configuration == EXPECTED["resumed"][name]["configuration"]


@pytest.mark.filterwarnings("ignore:.*near chance")
def test_a_new_seed_is_grouped_with_a_stored_one(copy):
    new = tfinv.train(out=copy / "new", seed=1, protocol="mouton", verbose=False, **RUNS["cnn"])
    assert tfinv.load(new).card.configuration == EXPECTED["run"]["card.configuration"]
    both = [copy / "runs/cnn", new]
    results = tfinv.evaluate(both, rotate=1, limit=30, skip="all", verbose=False)
    assert {row["seeds"] for row in results.rows} == {2}


def test_a_new_export_carries_the_stored_measurements(copy):
    version = tfinv.export(copy / "runs/cnn", copy / "exports/cnn")
    assert version.name == "2"
    card = json.loads((version / "assets.extra/model_card.json").read_text("utf-8"))
    assert_holds(card["invariance"], stored("runs/cnn/measured.json")["results"])


def test_a_study_trains_nothing_anew_and_gives_the_same_rows(copy):
    def run_files():
        files = (copy / "study/runs").glob("*/*")
        return {path: path.stat().st_mtime_ns for path in files if path.name != "measured.json"}

    before, released = run_files(), stored("study/results.json")
    results = tfinv.study(copy / "study.toml", copy / "study", verbose=False)
    assert run_files() == before
    for row in released["results"]:
        if "against" in row:  # the release's interval of a gap counted the same noise twice
            del row["ci_low"], row["ci_high"], row["differs"]
    assert_holds(by_name(results.rows), by_name(released["results"]))
    for key in ("title", "budget", "failures", "claims", "published"):
        assert_holds(probes.plain(results.about[key]), released["about"][key], key)


@pytest.mark.parametrize("folder", ["results", "study"])
def test_results_load_and_are_saved_again(folder, tmp_path):
    released, loaded = stored(f"{folder}/results.json"), tfinv.Results.load(V1 / folder)
    assert released["results"][0]["model"] in loaded.save(tmp_path).read_text("utf-8")
    assert columns(tmp_path) >= columns(V1 / folder)
    for results in (loaded, tfinv.Results.load(tmp_path)):
        assert_holds(results.rows, released["results"])
        assert_holds(results.about, released["about"])
        assert results.misses("ptop1<0.001")
        assert not results.misses("accuracy>0.001")
        if folder == "results":
            with np.load(V1 / "results/arrays.npz") as arrays:
                for name, array in arrays.items():
                    np.testing.assert_array_equal(results.arrays[name], array)


@pytest.mark.parametrize("seed", [0, 7])
def test_evaluate_draws_the_same_transforms(seed):
    rows = probes.evaluate_blobs(seed=seed, skip="worst", **probes.ALL_TRANSFORMS)
    rows = [{key: value for key, value in row.items() if key != "model"} for row in rows]
    assert_holds(by_name(rows), by_name(stored("draws.json")["seeds"][str(seed)]))


def test_evaluate_measures_the_same_when_nothing_is_named():
    released = set(stored("draws.json")["default"])
    metrics = {name.split()[-1] for name in released}
    rows = [row for row in probes.evaluate_blobs() if row["metric"] in metrics]
    assert {f"{row['transform']} {row['range']:g} {row['metric']}" for row in rows} == released

"""What commit ed06a97 stored still opens, and means the same."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from released import probes
from released.comparing import assert_holds, by_name, run_files, stored, without_digest
from released.probes import PHOTO_RUN, UNFINISHED_RUN, V2, attributes

import tfinv

EXPECTED = stored(V2 / "expected.json")
with np.load(V2 / "expected.npz") as archive:
    ARRAYS = dict(archive)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    probes.write_data(folder)
    return folder


@pytest.fixture
def moved(tmp_path):
    """A copy to write into, whose data is no longer where the runs recorded it."""
    return shutil.copytree(V2, tmp_path / "v2")


@pytest.fixture
def copy(moved, data):
    """A copy to write into, whose data is in place."""
    probes.move_paths(moved, probes.STORED_DATA_FOLDER, data)
    return moved


def assert_repeats(results, baseline):
    """Every image has the baseline's figure, so every difference is exactly zero."""
    checks = [check for check in results.about["checks"] if check["kind"] == "baseline"]
    assert checks
    assert all(check["passed"] for check in checks)
    assert {row["value"] for row in results.rows if "against" in row} == {0}
    with np.load(baseline / "arrays.npz") as arrays:
        for name in filter(lambda name: "@" in name, arrays):
            assert_allclose(results.arrays[name], arrays[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("path", EXPECTED["models"])
def test_a_model_scores_the_same_and_keeps_its_card(path):
    model, released = tfinv.load(V2 / path), EXPECTED["models"][path]
    released = without_digest(released) if path.startswith("runs") else released
    assert_allclose(model.predict(ARRAYS[f"images/{path}"]), ARRAYS[f"scores/{path}"], atol=1e-4)
    assert attributes(model, released) == released


def test_a_finished_run_is_returned_as_it_is(copy, data):
    folder, released = copy / "runs/photos", without_digest(EXPECTED["run"])
    before = {path: path.read_bytes() for path in folder.iterdir()}
    run = tfinv.train(data=data / "photos", out=folder, resume=True, verbose=False, **PHOTO_RUN)
    assert attributes(run, released) == released
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_run_of_image_files_is_trained_further_with_all_its_options(copy):
    folder = copy / "runs/photos"
    before = stored(folder / "run.json")
    run = tfinv.train(out=folder, resume=True, epochs=7, verbose=False)
    assert (run.outcome.epochs, run.outcome.test_images) == (7, before["outcome"]["test_images"])
    kept = {key: before[key] for key in ("preset", "options", "preprocessing", "class_names")}
    assert_holds(stored(folder / "run.json"), kept | {"recipe": before["recipe"] | {"epochs": 7}})


def test_an_unfinished_run_resumes_on_data_that_moved(moved, data):
    folder = moved / "runs/unfinished"
    history = (folder / "history.csv").read_text()
    run = tfinv.train(data=data / "bars.npz", out=folder, resume=True, verbose=False)
    assert (run.finished, run.outcome.epochs) == (True, UNFINISHED_RUN["epochs"])
    assert (folder / "history.csv").read_text().startswith(history)


def test_a_new_seed_is_grouped_with_a_stored_one(copy, data):
    new = tfinv.train(data=data / "photos", out=copy / "new", seed=1, verbose=False, **PHOTO_RUN)
    results = tfinv.evaluate([copy / "runs/photos", new], flip=True, skip="all", verbose=False)
    assert {row["seeds"] for row in results.rows} == {2}


def test_a_study_trains_nothing_anew_and_gives_the_same_rows(moved, data):
    before, released = run_files(moved / "study"), stored(V2 / "study/results.json")
    where = {"bars": data / "bars.npz"}
    results = tfinv.study(moved / "study.toml", moved / "study", data=where, verbose=False)
    assert run_files(moved / "study") == before
    rows = [row for row in released["results"] if "against" not in row]
    assert_holds(by_name(results.rows), by_name(rows))
    assert_holds(probes.plain(results.about["claims"]), released["about"]["claims"])


def test_a_study_that_never_came_to_its_results_trains_nothing_anew(moved, data):
    begun = moved / "begun" / "study"
    shutil.copytree(moved / "study/runs", begun / "runs")
    before = run_files(begun)
    tfinv.study(moved / "study.toml", begun, data={"bars": data / "bars.npz"}, verbose=False)
    assert run_files(begun) == before


def test_a_repair_keeps_its_proof_and_is_no_training(moved):
    with pytest.raises(tfinv.InputError, match="holds a repaired model"):
        tfinv.train(out=moved / "repair", resume=True)
    tfinv.evaluate(moved / "repair", *probes.bars(), turns=True, skip="all", verbose=False)
    for path in (V2 / "repair").iterdir():
        assert (moved / "repair" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", probes.AUDITS)
def test_the_same_model_repeats_a_baseline_exactly(name):
    baseline = V2 / "audits" / name
    assert_repeats(probes.audit_blobs(baseline=baseline), baseline)


@pytest.mark.parametrize("where", ["copy", "moved"])
def test_a_run_repeats_its_baseline_on_the_files_that_it_held_out(where, data, request):
    folder, baseline = request.getfixturevalue(where), V2 / "audits/photos"
    given = {"data": data / "photos"} if where == "moved" else {}
    results = tfinv.audit(folder / "runs/photos", baseline=baseline, verbose=False, **given)
    assert_repeats(results, baseline)


def test_a_worse_model_fails_a_baseline():
    known = {image.tobytes() for image in probes.blobs()}

    def by_heart(images):
        """Answers as before, but only on the images as they are."""
        is_known = np.array([image.tobytes() in known for image in np.asarray(images)])
        return probes.where_the_ink_is(images) * np.where(is_known, 1, -1)[:, None]

    results = probes.audit_blobs(by_heart, baseline=V2 / "audits/default")
    failed = [check for check in results.about["checks"] if not check["passed"]]
    assert any("regressed" in check["detail"] for check in failed)

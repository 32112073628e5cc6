"""Records: they give what the models would, need no weights or data, and come from any machine."""

import json
import re
import shutil
import zipfile

import filelock
import numpy as np
import pytest
from PIL import Image
from support import run_python
from typer.testing import CliRunner

import tfinv
from tfinv import InputError, TfinvWarning, clock
from tfinv.cli import app
from tfinv.evaluation.evaluation import Evaluation
from tfinv.runs.run import Run
from tfinv.studies import working
from tfinv.studies.records.record_file import read_header, read_record
from tfinv.studies.verdicts import LEARNED_NOTHING, WAITING
from tfinv.training.fit import Fitting
from tfinv.training.loop.stopping import ByEpochs

pytestmark = pytest.mark.usefixtures("blank_figures")

STUDY = """data = "set.npz"
seeds = [0, 1]
train = { epochs = 3, learning_rate = 0.02, batch_size = 20 }
models = [{ preset = "mlp", name = "mlp {units}", set = { units = [[6], [12]] } }]
claims = { text = "It learns", figure = "error", holds_if = "mlp 12 < 0.6" }
"""
SHIFTS = 'measure = { translate = 3, skip = "all" }\n'


def bars(count, seed):
    """Returns noisy images with a bar in one of three columns."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    images = 0.8 * random.random((count, 8, 8))
    images[np.arange(count), :, 2 * labels + 2] += 0.2
    return images, labels


def write_data(folder, test_seed=1):
    (x_train, y_train), (x_test, y_test) = bars(120, 0), bars(90, test_seed)
    np.savez(folder / "set.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)


def study(folder, text=None, out="a/out", **options):
    if text:
        (folder / "study.toml").write_text(text.replace("epochs =", "pad = 0, epochs ="))
    return tfinv.study(folder / "study.toml", folder / out, verbose=False, **options)


@pytest.fixture(scope="module")
def _whole(tmp_path_factory):
    write_data(folder := tmp_path_factory.mktemp("whole"))
    return folder, study(folder, STUDY + SHIFTS)


@pytest.fixture
def whole(_whole, tmp_path):
    """Copies a finished study to `tmp_path`, and returns its results."""
    shutil.copytree(_whole[0], tmp_path, dirs_exist_ok=True)
    return _whole[1]


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Fitting, "train", lambda *_, **__: pytest.fail("It trains"))


def records_in(folder):
    return sorted((folder / "records").iterdir())


def models_in(out, name_of):
    runs = sorted(map(Run.read, (out / "runs").iterdir()), key=lambda run: run.settings.seed)
    names = sorted({name_of(run) for run in runs}, key=lambda name: (len(name), name))
    return {name: [run.path for run in runs if name_of(run) == name] for name in names}


def by_units(run):
    return f"mlp {run.settings.options['units'][0]}"


def assert_same_rows(rows, expected):
    assert len(rows) == len(expected)
    for row, other in zip(rows, expected, strict=True):
        assert row == {key: pytest.approx(value, abs=1e-6) for key, value in other.items()}


def test_records_give_every_row_that_the_models_give_side_by_side(tmp_path, whole, no_training):
    measure = {"translate": 2, "rotate": 20, "flip": True, "mixed": True, "joint": [2, 2]}
    measure |= {"per_class": True, "misclassified": True}
    table = ", ".join(f"{key} = {json.dumps(value)}" for key, value in measure.items())
    results = study(tmp_path, STUDY + f"measure = {{ {table} }}")
    models = models_in(tmp_path / "a/out", by_units)
    together = tfinv.evaluate(models, data=tmp_path / "set.npz", verbose=False, **measure)
    assert_same_rows(results.rows, together.rows)
    assert {"class", "subset", "against", "grid"} <= {key for row in results.rows for key in row}
    counts = {row["n"] for row in results.rows if row.keys() >= {"against"}}
    assert min(counts) < max(counts) == 90  # so the shared images were a real choice
    assert results.arrays["sensitivity/mlp 6"].shape == together.arrays["sensitivity/mlp 6"].shape


@pytest.mark.parametrize(
    "measure", [{"translate": "20%", "edge": "crop"}, {"translate": "20%", "resizers": True}]
)
@pytest.mark.filterwarnings("ignore:The canvases differ")
def test_models_of_two_sizes_get_the_same_shifts_of_the_same_files(measure, tmp_path):
    for number, (image, label) in enumerate(zip(*bars(120, 0), strict=True)):
        folder = tmp_path / "photos" / ("train" if number < 75 else "test") / f"class {label}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * image)).resize((24, 24)).save(folder / f"{number}.png")
    table = ", ".join(f"{key} = {json.dumps(value)}" for key, value in measure.items())
    results = study(
        tmp_path,
        f"""data = "photos"
        train = {{ epochs = 4, learning_rate = 0.01, batch_size = 15 }}
        measure = {{ {table}, skip = "all" }}
        models = {{ preset = "mlp", set.units = [16], train.image_size = [[10, 10], [16, 16]] }}
        """,
    )
    names = dict(zip((10, 16), dict.fromkeys(row["model"] for row in results.rows), strict=True))
    models = models_in(tmp_path / "a/out", lambda run: names[run.settings.image_size[0]])
    together = tfinv.evaluate(models, skip="all", verbose=False, **measure)
    assert_same_rows(results.rows, together.rows)


@pytest.mark.filterwarnings("ignore:cnn-minimal reads only")
def test_gti_and_inspect_come_from_the_records_too(tmp_path):
    text = """data = "digits"
        seeds = [0, 1]
        train = { epochs = 1, limit = 300, batch_size = 10, learning_rate = 0.01 }
        measure = { gti = true, inspect = true, limit = 40 }
        models = "cnn-minimal"
        """
    results = study(tmp_path, text)
    models = models_in(tmp_path / "a/out", lambda _: "cnn-minimal")
    gti = tfinv.gti(models, verbose=False)
    assert_same_rows([row for row in results.rows if row["transform"] == "gti"], gti.rows)
    np.testing.assert_equal({name: results.arrays[name] for name in gti.arrays}, gti.arrays)
    assert set(gti.record.notes) <= set(results.record.notes)
    layers = [row for row in results.rows if row["metric"] == "signal_similarity"]
    assert {(row["seeds"], row["ci_low"] <= row["value"]) for row in layers} == {(2, True)}
    homogeneity = [row for row in results.rows if row["metric"] == "local_homogeneity"]
    assert len({(row["layer"], row["range"]) for row in homogeneity}) == len(homogeneity) > 0
    bare = read_record(records_in(tmp_path / "a/out")[0]).without_pictures().arrays
    assert ("dense_weights" in bare, "feature_maps" in bare) == (True, False)


def test_results_need_neither_weights_nor_data_nor_tensorflow(tmp_path, whole):
    shutil.rmtree(tmp_path / "a/out/runs")
    (tmp_path / "set.npz").unlink()
    printed = run_python(
        """
import json, sys, tfinv
results = tfinv.study(f"{sys.argv[1]}/study.toml", f"{sys.argv[1]}/a/out", from_records=True)
print(json.dumps([results.rows, sorted({"keras", "tensorflow"} & sys.modules.keys())]))
""",
        tmp_path,
    )
    assert json.loads(printed.splitlines()[-1]) == [whole.rows, []]


def test_a_recorded_run_is_not_trained_again_without_its_weights(tmp_path, whole, no_training):
    shutil.rmtree(tmp_path / "a/out/runs")
    assert study(tmp_path).rows == whole.rows
    later = STUDY.replace('"error", holds_if = "mlp 12 < 0.6', '"mcs", holds_if = "mlp 6 < mlp 12')
    (claim,) = study(tmp_path, later + SHIFTS, out="a/beside").record.study.claims
    assert claim.comparisons[0].test == "paired"
    assert len(records_in(tmp_path / "a/beside")) == 4


def test_shards_merge_by_being_copied_together(tmp_path, whole, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shard in (1, 2, 3):
        command = ["study", "study.toml", "--out", f"{shard}/out", "--shard", f"{shard}/3"]
        done = CliRunner().invoke(app, command)
        assert done.exit_code == 0
        shutil.copytree(f"{shard}/out", "all/out", dirs_exist_ok=True)
    assert [len(records_in(tmp_path / f"{shard}/out")) for shard in (1, 2, 3)] == [2, 1, 1]
    assert "tie:" not in (page := (tmp_path / "1/out/report.html").read_text("utf-8"))
    assert "is real" not in page
    assert "- mlp 6 (seeds 0, 1)\n- mlp 12 (seed 1)" in done.stdout
    assert "<li>mlp 12 (seed 1)</li>" in (tmp_path / "3/out/report.html").read_text("utf-8")
    assert tfinv.Results.load("3/out").record.study.claims[0].verdict == WAITING

    done = CliRunner().invoke(app, ["study", "study.toml", "--out", "all/out", "--from-records"])
    merged = tfinv.Results.load("all/out")
    assert (merged.rows, merged.about["missing"]) == (whole.rows, [])
    assert merged.record.study.claims == whole.record.study.claims
    assert whole.record.study.claims[0].comparisons[0].test == "paired"


@pytest.mark.parametrize("shard", ["0/8", "9/8", "2", "2/", "a/b", "1/0"])
def test_a_shard_counts_from_one(shard, tmp_path, whole):
    with pytest.raises(InputError, match="a number from 1 and how many"):
        study(tmp_path, shard=shard)


def test_records_that_do_not_fit_are_named_and_replace_no_results(tmp_path, whole):
    with pytest.raises(InputError, match=r"b/out/records holds no record"):
        study(tmp_path, out="b/out", from_records=True)
    with pytest.raises(InputError, match=r"4 records that .* The first has epochs 3 \(not 4\)\."):
        study(tmp_path, STUDY.replace("epochs = 3", "epochs = 4") + SHIFTS, from_records=True)


def test_records_serve_moved_data_and_a_folder_copied_into_itself(tmp_path, whole, no_training):
    (tmp_path / "a/out/records").rename(tmp_path / "records")
    shutil.copytree(tmp_path / "records", tmp_path / "a/out/records/records")
    (tmp_path / "set.npz").rename(tmp_path / "moved.npz")
    moved = STUDY.replace("set.npz", "moved.npz") + SHIFTS
    assert study(tmp_path, moved, from_records=True).rows == whole.rows
    (tmp_path / "moved.npz").unlink()
    with pytest.raises(InputError, match=r"calls its data 'set\.npz', and the study 'moved"):
        study(tmp_path, from_records=True)


def test_claims_may_change_after_the_runs(tmp_path, whole, no_training):
    def test_of(**options):
        (claim,) = study(tmp_path, inner + SHIFTS, **options).record.study.claims
        return claim.comparisons[0].test

    inner = STUDY.replace(
        '"error", holds_if = "mlp 12 < 0.6', '"ptop1@2", holds_if = "mlp 6 < mlp 12'
    )
    assert test_of(from_records=True) == "unpaired"
    assert test_of(shard="1/2") == "unpaired"  # half of the records have the further draws
    assert test_of() == "paired"
    fewer = SHIFTS.replace("skip", "metrics = 'ptop1', skip")
    rows = study(tmp_path, STUDY + fewer, from_records=True).rows
    assert rows == [row for row in whole.rows if row["metric"][:4] not in ("mcs", "mean")]


def test_data_is_not_taken_from_the_working_folder(tmp_path, whole, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="relative to the study file"):
        study(tmp_path / "a", STUDY + SHIFTS)


def test_a_run_that_another_process_has_is_left_to_it(tmp_path, whole):
    shutil.rmtree(tmp_path / "a/out/records")
    folder = next((tmp_path / "a/out/runs").iterdir())
    with filelock.FileLock(folder / ".partial-lock"):
        about = study(tmp_path).about
    assert (len(about["missing"]), about["failures"]) == (1, [])
    assert len(records_in(tmp_path / "a/out")) == 3


def test_minutes_stop_at_a_checkpoint_and_lose_no_epoch(tmp_path, whole, monkeypatch):
    """A step takes 10 s, so an epoch takes a minute, and so do the five rounds of measuring."""
    spent, count_step, measure = [0.0], ByEpochs.count_step, Evaluation._clean_outputs

    def charging(method, seconds):
        return lambda *args: (spent.__setitem__(0, spent[0] + seconds), method(*args))[1]

    monkeypatch.setattr(clock, "monotonic", lambda: spent[0])
    monkeypatch.setattr(ByEpochs, "count_step", charging(count_step, 10))
    monkeypatch.setattr(Evaluation, "_clean_outputs", charging(measure, 12))
    out = tmp_path / "b/out"

    def progress_after(minutes):
        began = spent[0]
        results = study(tmp_path, out="b/out", minutes=minutes)
        epochs = sum(len(f.read_text().split()) - 1 for f in out.glob("runs/*/history.csv"))
        return spent[0] - began, epochs, len(list(out.glob("records/*"))), results

    assert progress_after(0.5)[:3] == (30, 0, 0)  # the epoch is given up
    assert progress_after(2.9)[:3] == (120, 2, 0)  # a third would not fit
    assert progress_after(1.5)[1:3] == (3, 0)  # half a measurement is no record
    assert progress_after(3.7)[:3] == (180, 5, 1)
    assert progress_after(60)[3].rows == whole.rows


def test_other_test_images_are_measured_anew_and_never_mixed(tmp_path, whole, no_training):
    write_data(tmp_path, test_seed=2)
    again = study(tmp_path)
    assert again.rows != whole.rows
    assert study(tmp_path, from_records=True).rows == again.rows  # it has asked the data
    (tmp_path / "set.npz").unlink()
    with pytest.raises(InputError, match="2 different sets of images under one name"):
        study(tmp_path, from_records=True)


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_a_run_that_learned_nothing_does_not_pass_for_invariant(tmp_path):
    write_data(tmp_path)
    text = STUDY.replace("0.02", "10").replace("[[6], [12]]", "[2, 2]") + SHIFTS
    text = text.replace('"mlp {units}"', '"dead"').replace("mlp 12 < 0.6", "dead == 0")
    results = study(tmp_path, text.replace('"error"', '"ptop1"'))
    assert {row["value"] for row in results.rows if row["metric"] == "ptop1"} <= {0}
    assert results.record.study.claims[0].verdict == LEARNED_NOTHING


def rewrite_header(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(header := json.loads(members["record.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"record.json": json.dumps(header)}).items():
            archive.writestr(name, content)


def test_a_record_outlasts_its_version_and_its_name(tmp_path, whole, no_training):
    def as_before_some_options(header):
        del header["settings"]["recipe"]["label_smoothing"], header["protocol"]["curve_limit"]
        del header["settings"]["options"]["dropout"]
        header["training"]["versions"]["tfinv"] = "0.0.1"

    shutil.rmtree(tmp_path / "a/out/runs")
    path = records_in(tmp_path / "a/out")[0]
    rewrite_header(path, as_before_some_options)
    path.rename(path.with_name("renamed.npz"))
    results = study(tmp_path)
    assert results.rows == whole.rows
    origins = [re.sub(r" took .* on the CPU.*, in", "", x) for x in results.about["made_by"]]
    assert sorted(origins) == [
        "1 run float32, with tfinv 0.0.1.",
        f"3 runs float32, with tfinv {tfinv.__version__}.",
    ]
    assert str(tmp_path.parent) not in str(read_header(records_in(tmp_path / "a/out")[0]))


def test_a_record_that_was_cut_off_is_made_again_but_a_newer_one_is_kept(
    tmp_path, whole, no_training
):
    path = records_in(tmp_path / "a/out")[0]
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.warns(TfinvWarning, match="damaged or cut off.*counts as missing"):
        assert study(tmp_path).rows == whole.rows
    rewrite_header(path, lambda header: header.update(format=99))
    with pytest.raises(InputError, match="Upgrade tfinv"):
        study(tmp_path)


def test_a_record_of_the_cpu_budget_serves_a_machine_of_another_precision(tmp_path, monkeypatch):
    write_data(tmp_path)
    text = STUDY.replace("[0, 1]", "[0]").replace("[[6], [12]]", "[12]") + SHIFTS
    monkeypatch.setattr("tfinv.studies.budget.processor", lambda _: "amx_bf16")
    first = study(tmp_path, text, budget="cpu")
    assert "in mixed_bfloat16" in first.about["made_by"][0]
    monkeypatch.setattr("tfinv.studies.budget.processor", lambda _: "avx2")
    monkeypatch.setattr(working, "finish_run", lambda *_: pytest.fail("It trains"))
    assert study(tmp_path, budget="cpu").rows == first.rows
    assert study(tmp_path, text.replace("= 3, skip", "= 2, skip"), budget="cpu").rows  # its weights


def test_a_small_record_keeps_the_figures_of_the_claims(tmp_path, whole, no_training):
    small = 'skip = "all", metrics = ["ptop1", "mcs"], curve_limit = 30, rounded = true'
    cited = 'published = { source = "Table 1", figure = "translate.mcs@2" }'
    results = study(tmp_path, STUDY + f"measure = {{ translate = 3, {small} }}\n{cited}")
    exact = {(r.model, r.metric, r.range, r.against): r for r in whole.figures}
    for row in results.figures:
        other = exact[row.model, row.metric, row.range, row.against]
        if row.range == 1:
            assert row.n == 30 if row.metric == "accuracy" else row.n < other.n
        else:
            error = 0.003 if row.metric == "mcs" else 0
            assert (row.n, row.value) == (other.n, pytest.approx(other.value, abs=error))
    assert "mean_absolute_change" not in {row.metric for row in results.figures}
    with pytest.raises(InputError, match="mcs will not be measured"):
        study(
            tmp_path,
            STUDY + f"measure = {{ translate = 3, metrics = 'ptop1' }}\n{cited}".replace("@2", ""),
        )

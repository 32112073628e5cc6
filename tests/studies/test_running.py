"""Running studies here: each run once, resumed, never stale, and failures set apart."""

import json
import re
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import tfinv
from tfinv.cli import app
from tfinv.results.paired import paired_gap
from tfinv.studies import estimate
from tfinv.training.fit import Fitting

STUDY = """title = "Mine <i>"
data = "set.npz"
seeds = [0, 1]
train = { epochs = 2, learning_rate = 0.05, batch_size = 8, pad = 1 }
measure = { translate = 1, skip = "all" }
models = [{ preset = "mlp", set = { units = [8] } }]
"""


def write_data(folder, brightness=1.0):
    labels = np.arange(60) % 2
    shades = brightness * np.linspace(0.99, 1, 60)[:, None, None]  # so that none is a copy
    np.savez(folder / "set.npz", x=shades * np.eye(6)[labels * 4, None] * np.ones((6, 1)), y=labels)


@pytest.fixture
def run(tmp_path, monkeypatch, blank_figures):
    """Returns a function that runs a study, and gives its results and the epochs it trained."""
    epochs, epoch_batches = [], Fitting.epoch_batches

    def counted(self, epoch):
        if len(epochs) == studied.stop_after:
            raise KeyboardInterrupt
        epochs.append((self.run.settings.seed, epoch))
        return epoch_batches(self, epoch)

    def studied(text=STUDY, out="first", stop_after=None):
        epochs.clear()
        studied.stop_after = stop_after
        (tmp_path / "study.toml").write_text(text)
        return tfinv.study(tmp_path / "study.toml", tmp_path / out, verbose=False), epochs

    monkeypatch.setattr(Fitting, "epoch_batches", counted)
    write_data(tmp_path)
    return studied


def test_a_run_is_trained_once_resumed_and_never_stale(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(stop_after=3)
    resumed, epochs = run()
    assert epochs == [(1, 2)]
    assert {(row["model"], row["seeds"]) for row in resumed.rows} == {("mlp", 2)}
    unbroken, epochs = run(out="elsewhere/unbroken")
    assert (len(epochs), unbroken.rows) == (4, resumed.rows)

    (tmp_path / "set.npz").rename(tmp_path / "moved.npz")
    beside, epochs = run(STUDY.replace("set.npz", "moved.npz"), out="second")
    shutil.rmtree(tmp_path / "first")
    assert (epochs, beside.rows) == ([], resumed.rows)

    one_seed = STUDY.replace("[0, 1]", "[0]")
    write_data(tmp_path)
    assert run(one_seed, "second")[1] == []
    assert len(run(one_seed.replace("0.05", "0.04"), "second")[1]) == 2
    write_data(tmp_path, brightness=0.9)
    assert len(run(one_seed, "second")[1]) == 2


def test_a_run_is_trained_anew_for_other_validation_images_but_not_for_other_tests(run, tmp_path):
    def epochs_with(**seeds):
        arrays = {}
        for split, seed in ({"train": 0, "val": 1, "test": 2} | seeds).items():
            arrays[f"x_{split}"] = np.random.default_rng(seed).random((16, 6, 6))
            arrays[f"y_{split}"] = np.arange(16) % 2
        np.savez(tmp_path / "set.npz", **arrays)
        return len(run(STUDY.replace("[0, 1]", "[0]"))[1])

    assert [epochs_with(), epochs_with(test=3), epochs_with(val=3), epochs_with()] == [2, 0, 2, 0]

    # A run of an earlier release does not record its validation images, so it serves no others.
    for number, folder in enumerate(list((tmp_path / "first/runs").glob("mlp-*"))):
        record = json.loads((folder / "run.json").read_text())
        del record["data"]["validation_fingerprint"]
        (folder / "run.json").write_text(json.dumps(record))
        folder.rename(folder.with_name(f"mlp-{number:016x}"))
    assert [epochs_with(val=4), epochs_with(val=4)] == [2, 0]


def test_a_claim_across_experiments_is_paired_over_four_draws(run):
    results, _ = run(
        STUDY
        + """
        [[experiments]]
        name = "plain"
        published = { source = "Table 9", figure = "ptop1", values = { mlp = 0.125 } }
        [[experiments]]
        name = "shifted"
        train = { translate = 1 }
        claims = [
            { text = "Shifts help", figure = "ptop1", holds_if = "mlp < plain: mlp" },
            { text = "It learns", figure = "error", holds_if = "plain: mlp < 0.5" },
        ]
        """
    )
    helps, learns = results.about["claims"]
    plain, shifted = (
        {key.partition(": ")[2]: value for key, value in results.arrays.items() if name in key}
        for name in ("plain", "shifted")
    )
    draws = plain["draws_translate.ptop1@1/mlp"]
    assert np.array_equal(draws[:, 0], plain["translate.ptop1@1/mlp"])
    assert len(np.unique(draws, axis=1)[0]) == 4
    gap = paired_gap(
        *(side["draws_translate.ptop1@1/mlp"].mean(axis=1) for side in (plain, shifted)),
        *(side["none.accuracy@0/mlp"] for side in (plain, shifted)),
    )
    (shown,) = helps["comparisons"]
    assert gap.value > 0
    assert (shown["test"], shown["lead"]) == ("paired", f"{100 * gap.value:+.2f} points")
    assert [(line["model"], line["published"]) for line in helps["lines"]] == [
        ("mlp", ""),
        ("plain: mlp", "12.50%"),
    ]
    assert (learns["verdict"], learns["comparisons"][0]["lead"]) == ("holds", "+50.00 points")


def test_a_failed_run_shows_in_the_report_and_the_exit_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(tmp_path)
    (tmp_path / "s.toml").write_text(
        STUDY.replace("[0, 1]", "[0]")
        + """
        [[experiments]]
        name = "With a misfit"
        models = ["cnn-gti", { preset = "mlp", set = { units = [8] } }]
        published = { source = "Table 9", figure = "accuracy", values = { mlp = 0.125 } }
        claims = { text = "It learns", figure = "accuracy", holds_if = "0.5 < mlp" }
        [[experiments]]
        name = "Inside"
        measure = { inspect = true }
        """
    )
    result = CliRunner().invoke(app, ["study", "s.toml", "--out", "out"])
    assert result.exit_code == 1
    assert "Failed: cnn-gti, seed 0: This model needs a canvas of at least" in result.stderr
    assert re.search("It learns +no verdict from one seed", result.stdout)
    assert len(list((tmp_path / "out" / "runs").iterdir())) == 1

    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    for text in ("Mine &lt;i&gt;", "cnn-gti, seed 0", "Table 9", "12.50%", "Inside", "6 of 8"):
        assert text in page
    results = tfinv.Results.load("out")
    assert {row["experiment"] for row in results.rows} == {"With a misfit", "Inside"}
    assert results.save("again").read_text("utf-8") == page

    (tmp_path / "s.toml").write_text(STUDY)
    listed = CliRunner().invoke(app, ["study", "s.toml", "--out", "out", "--dry-run"]).stdout
    assert re.findall(r"(\d) +54 +2 +(trained|0:00)", listed) == [("0", "trained"), ("1", "0:00")]


def test_a_dry_run_finds_the_runs_of_a_folder_begun_by_the_papers_protocol(run, tmp_path):
    turned = STUDY.replace("[0, 1]", "[0]").replace("pad = 1", "rotate = 10")
    results, _ = run('protocol = "mouton"\n' + turned)
    (tmp_path / "study.toml").write_text(turned)
    command = ["study", str(tmp_path / "study.toml"), "--dry-run", "--out"]

    def listed(out):
        shown = CliRunner().invoke(app, [*command, str(tmp_path / out)]).stdout
        return re.findall(r"54 +2 +(trained|0:00)", shown)

    assert (listed("first"), listed("new")) == (["trained"], ["0:00"])
    stored = json.loads(results.to_json()) | {"format": 1}
    del stored["about"]["default_protocol"]  # as in the results of earlier releases
    (tmp_path / "first" / "results.json").write_text(json.dumps(stored))
    assert listed("first") == ["trained"]
    assert run(turned)[1] == []


def test_a_dry_run_times_steps_as_the_runs_would_take_them(tmp_path, monkeypatch):
    events = []

    def step(model, *batch):
        events.append(model.layers[1].compute_dtype)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tfinv.cli.study.prefer_onednn", lambda: events.append("oneDNN"))
    monkeypatch.setattr("keras.Model.train_on_batch", step)
    monkeypatch.setattr(estimate, "_work_a_second", estimate._work_a_second.__wrapped__)  # uncached
    write_data(tmp_path)
    (tmp_path / "s.toml").write_text(STUDY.replace("pad = 1", 'precision = "mixed_bfloat16"'))
    assert CliRunner().invoke(app, ["study", "s.toml", "--dry-run"]).exit_code == 0
    assert list(dict.fromkeys(events)) == ["oneDNN", "bfloat16"]


def test_a_dry_run_needs_no_download(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    result = CliRunner().invoke(app, ["study", "global-pooling", "--budget", "paper", "--dry-run"])
    assert (result.exit_code, result.stdout.count("60,000"), list(tmp_path.iterdir())) == (0, 3, [])


def test_a_dry_run_reads_no_absent_data_to_judge_a_begun_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr("tfinv.studies.jobs.read_data", lambda *_: pytest.fail("It would download"))
    (tmp_path / "out" / "runs" / "begun").mkdir(parents=True)
    command = ["study", "global-pooling", "--out", str(tmp_path / "out"), "--dry-run"]
    assert CliRunner().invoke(app, command).exit_code == 0

import json
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import run_python
from typer.testing import CliRunner

import tfinv
from tfinv import demo
from tfinv.cli import app
from tfinv.models.presets import resolve_options


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tfinv_command(line, exit_code=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_models_lists_every_preset_and_option():
    listing = tfinv_command("models").stdout
    for name, preset in tfinv.models.PRESETS.items():
        assert all(word in listing for word in (name, *preset.options))
    assert "subsampling" not in tfinv_command("models mlp").stdout


@pytest.mark.usefixtures("blank_figures")
def test_train_evaluate_gti_export(tmp_path):
    trained = tfinv_command(
        "train mlp --data digits --out 'my [run]' --limit 100 --epochs 2 --set units=16 "
        "--translate 10% --rotate 5 --scale 0.9 1.1 --validation 10% --learning-rate 0.01"
    )
    assert trained.stdout.startswith("my [run]: accuracy ")
    assert "synthetic" in trained.stdout
    assert all(word in trained.stderr for word in ("CPU", "loss", "accuracy", "left", "validation"))

    printed = json.loads(
        tfinv_command(
            "evaluate 'my [run]' --translate 1 --limit 50 --skip all --json --out a"
        ).stdout
    )
    assert printed == json.loads((tmp_path / "a" / "results.json").read_text())
    assert (printed["format"], len(printed["results"])) == (2, 5)

    table = tfinv_command("gti 'my [run]' --out b").stdout
    assert "my [run]" in table
    assert f"{1 - tfinv.Results.load('b').rows[0]['value']:.2%}" in table
    assert tfinv_command("export 'my [run]' --out served").stdout == "served/1\n"


@pytest.mark.usefixtures("blank_figures")
def test_a_folder_of_photos_goes_from_train_to_report(tmp_path, random):
    for name, colour in (("=red", 0), ("grün <b>", 1), ("$blue$", 2)):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(100):
            pixels = random.integers(0, 90, (*random.integers(20, 90, 2), 3), "uint8")
            pixels[..., colour] += 150
            Image.fromarray(pixels).save(f"photos/{name}/{index}.{['JPG', 'png'][index % 2]}")
    tfinv_command(
        "train cnn --data photos --out run --limit 30 --epochs 8 --batch-size 6 "
        "--set filters=8,8,8 --set units=none"
    )
    assert tfinv.load("run").preprocessing.canvas_shape == (64, 64, 3)

    options = "--translate 1 --edge reflect --per-class --out report"
    passed = tfinv_command(f"evaluate run {options} --require accuracy>0.9 --require ptop1<0.05")
    assert "run: grün <b>" in passed.stdout
    assert tfinv.Results.load("report").rows[0]["n"] == 30  # the images that training held out
    assert "grün &lt;b&gt;" in (tmp_path / "report" / "report.html").read_text("utf-8")
    missed = tfinv_command("evaluate run --translate 1 --skip all --require mcs<0.1", exit_code=1)
    assert "run misses mcs<0.1" in missed.stderr

    printed = json.loads(
        tfinv_command("predict run photos/=red/0.JPG 'photos/grün <b>' --json").stdout
    )
    assert [row["class_name"] for row in printed["predictions"]] == ["=red"] + ["grün <b>"] * 100
    assert "pool3" in tfinv_command("inspect run").stdout


def test_antialias_writes_a_model_that_trains_with_no_flag_repeated(trained):
    run = trained("cnn")
    report = tfinv_command(f"antialias {run.path} --out smooth.keras --kernel-size 5").stdout
    assert report.count("changed") == report.count("MaxBlurPool2D") == 3
    assert "exists" in tfinv_command(f"antialias {run.path} --out smooth.keras", 2).stderr
    tfinv_command("train smooth.keras --data digits --limit 20 --epochs 1 --out tuned")
    tuned = tfinv.load("tuned")
    assert tuned.preprocessing == run.preprocessing
    assert tuned.model.layers[2].kernel_size == (5, 5)


@pytest.mark.usefixtures("blank_figures", "counted_time")
def test_the_demo_ends_on_a_repair_with_the_papers_families_after_it(tmp_path, monkeypatch):
    for preset, options in demo._FAMILIES.values():
        resolve_options(preset, options)
    monkeypatch.setattr(demo, "_FAMILIES", {name: demo._FAMILIES[name] for name in ("mlp", "cnn")})
    done = tfinv_command("demo --limit 1000 --epochs 2 --minutes 4")
    results, folder = tfinv.Results.load("tfinv-demo"), tmp_path / "tfinv-demo"
    families = {row["model"] for row in results.rows if "experiment" in row}
    assert families == {"mlp", "cnn"}
    assert results.about["repair"]["remedies"]
    assert "cnn is fragile" in done.stderr
    assert f"tfinv serve {folder / 'saved_models'}" in done.stdout
    assert sorted(path.name for path in (folder / "saved_models").iterdir()) == ["cnn", "cnn-fixed"]
    page = (folder / "report.html").read_text()
    assert page.index("The repair of cnn") < page.index("mlp<")
    assert "synthetic" in page


BAD_INPUT = [
    ("train cnm --data digits --out run", "Did you mean 'cnn'"),
    ("train cnn --out run", "needs --data"),
    ("train cnn --data digits --out run --set depth=3", "Unknown cnn option 'depth'"),
    ("train cnn --data digits --out run --set dropout", "KEY=VALUE"),
    ("train cnn --data digits --out run --translate far", "whole pixels"),
    ("train cnn --data digits --out run --classes 1,x --limit 5", "Unknown class 'x'"),
    ("train cnn --data gone.npz --out run", "does not exist"),
    ("train cnn --data cut.npz --out run", "damaged or cut off"),
    ("train cnn --data digits --out cut.npz/run", "not a folder"),
    ("train gone.keras --data digits --out run", "does not exist"),
    ("train cut.keras --data digits --out run", "damaged or cut off"),
    ("train cnn --data digits --out run --patience 2", "needs a validation set"),
    ("train cnn --data digits --out run --recipe transfer", "is for a trained model"),
    ("train --out run --resume", "no run in run to resume"),
    ("evaluate gone --out report", "does not exist"),
    ("evaluate cnn", "is a preset"),
    ("evaluate cut.keras --out report", "damaged or cut off"),
    ("evaluate cut.keras --scale 1.5 2", "a factor up to 1"),
    ("gti cut.keras --out cut.npz", "not a folder"),
    ("export cut.keras", "damaged or cut off"),
    ("antialias cut.keras --out smooth.h5", "must end in .keras"),
    ("evaluate cut.keras --require ptop<0.1", "Did you mean 'ptop1'"),
    ("evaluate cut.keras --edge crop --rotate 5", "for shifts alone"),
    ("evaluate cut.keras --mean red", "one number a channel"),
    ("evaluate cut.keras --translate -1", "--translate must be whole pixels"),
    ("evaluate cut.keras --flip --require rotate.ptop1<0.1", "Measure rotate too"),
    ("evaluate cut.keras --rotate 30 --require ptop1@7<0.1", "among 5, 10, 15"),
    ("gti cut.keras --require ptop1<0.1", "ptop1 will not be measured"),
    ("train cnn --data digits --out run --edge crop --flip", "--edge crop is for shifts alone"),
    ("inspect", "Give a model"),
    ("models cnm", "Did you mean 'cnn'"),
]


@pytest.fixture
def cut_files(tmp_path):
    for name in ("cut.npz", "cut.keras"):
        (tmp_path / name).write_bytes(b"PK\x03\x04")
    return set(tmp_path.iterdir())


@pytest.mark.parametrize(("line", "message"), BAD_INPUT)
def test_bad_input_gets_one_line_exit_code_2_and_no_output(line, message, tmp_path, cut_files):
    result = tfinv_command(line, exit_code=2)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert set(tmp_path.iterdir()) == cut_files


def test_help_and_bad_input_come_before_tensorflow(cut_files):
    code = (
        "import shlex, sys, typer.testing, tfinv.cli\n"
        "for line in sys.argv[1:]:\n"
        "    typer.testing.CliRunner().invoke(tfinv.cli.app, shlex.split(line))\n"
        "    print(*{'tensorflow', 'keras', 'matplotlib'} & set(sys.modules), end='')"
    )
    assert run_python(code, "--help", "train --help", "models", *dict(BAD_INPUT)) == ""


def test_ctrl_c_then_a_kill_then_resume_equals_an_unbroken_run(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    line = "train mlp --data digits --limit 100 --set units=8 --set dropout=0.2 --translate 2"
    noise = []
    for sent, exit_code in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        arguments = shlex.split(f"{line} --epochs 10000 --out broken --resume")
        with subprocess.Popen(
            [sys.executable, "-m", "tfinv", *arguments],
            stderr=subprocess.PIPE,
            text=True,
            # A shell that runs the tests in the background has them ignore SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as process:
            for text in process.stderr:
                if text.startswith("Epoch"):
                    break
                noise.append(text)
            process.send_signal(sent)
            noise += process.stderr.readlines()
        assert process.returncode == exit_code
    assert "Interrupted. To go on: tfinv train --out broken --resume\n" in noise
    ours = ("digits (synthetic) has", "Testing on", "Training", "Resuming", "Epoch", "Interrupted")
    assert [text for text in noise if not text.startswith(ours)] == []

    with np.load("broken/checkpoint.npz") as checkpoint:
        epochs = len(json.loads(str(checkpoint["header"]))["history"]) + 1
    tfinv_command(f"train --out broken --resume --epochs {epochs}")
    tfinv_command(f"{line} --out unbroken --epochs {epochs}")
    np.testing.assert_equal(
        *(tfinv.load(run).model.get_weights() for run in ("broken", "unbroken"))
    )

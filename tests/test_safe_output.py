"""What a command writes harms no earlier result, survives a signal, and can be shared."""

import errno
import json
import os
import shlex
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image
from test_storage import Fixing, before_each_write, contents, results
from typer.testing import CliRunner

import tfinv
from tfinv import InputError
from tfinv.cli import app
from tfinv.interrupts import deferred

pytestmark = [
    pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning"),  # the models are toys
    pytest.mark.usefixtures("blank_figures"),
]

QUICK = ["--translate", "1", "--rotate", "0", "--no-subpixel", "--no-flip", "--no-turns"]
PRIVATE = "Ann O'Private"


def run(*arguments):
    arguments = list(map(str, arguments))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["tfinv", *arguments])
        return CliRunner().invoke(app, arguments)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Holds images, a CSV of their absolute paths, and a run that was trained on it."""
    home, random = tmp_path_factory.mktemp("home") / PRIVATE / "my work", np.random.default_rng(0)
    lines = ["path,label"]
    for index in range(400):
        (file := home / "photos" / "ab"[index % 2] / f"{index}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        pixels = random.integers(0, 50, (8, 8), np.uint8)
        pixels[:, index % 2 :: 2] += 200
        Image.fromarray(pixels).save(file)
        lines.append(f"{file},{file.parent.name}")
    (home / "list.csv").write_text("\n".join(lines))
    options = {"epochs": 3, "learning_rate": 0.02, "pad": 0, "image_size": (8, 8), "verbose": False}
    tfinv.train("mlp", home / "list.csv", out=home / "run", options={"units": (8,)}, **options)
    return home


@pytest.fixture(scope="module")
def audited(home):
    done = run("audit", home / "run", *QUICK, "--out", home / "audit", "--json")
    assert done.exit_code == 0, done.output
    return done


@pytest.fixture(scope="module")
def fixing():
    return Fixing()


def everything_in(folder):
    found = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    for file in folder.rglob("*.npz"):
        with np.load(file) as arrays:
            found += repr({key: arrays[key].tolist() for key in arrays}).encode()
    return found


@pytest.mark.parametrize("has_model", [True, False])
def test_no_measurement_replaces_the_proof_of_a_repair(has_model, fixing, tmp_path):
    fixing.write(tmp_path, 1)
    for name in () if has_model else ("run.json", "model.keras", "measured.json"):
        (tmp_path / name).unlink()
    before = contents(tmp_path)
    for verb in ("audit", "evaluate", "gti", "inspect"):
        done = run(verb, "not-even-looked-for.keras", "--out", tmp_path)
        assert (done.exit_code, "holds a repair" in done.stderr) == (2, True)
    with pytest.raises(InputError, match="holds a repair"):
        results(1).save(tmp_path)
    if has_model:
        images, labels = np.random.default_rng(0).random((300, 4, 4, 1)), np.arange(300) % 2
        tfinv.evaluate(tmp_path, images, labels, translate=1, skip="all", verbose=False)
    assert contents(tmp_path) == before


def test_a_copy_of_a_repairs_results_can_be_saved_again(fixing, tmp_path):
    for _ in range(2):
        fixing.repair.results.save(tmp_path)


def test_an_audit_never_replaces_its_baseline(home, audited, tmp_path):
    baseline, link = shutil.copytree(home / "audit", tmp_path / "baseline"), tmp_path / "link"
    link.symlink_to(baseline)
    before = contents(baseline)
    for out in (baseline, link, os.path.relpath(baseline), baseline / "absent" / ".."):
        done = run("audit", home / "run", "--baseline", baseline, "--out", out)
        assert (done.exit_code, "is the baseline" in done.stderr) == (2, True)
    again = tfinv.audit(home / "run", baseline=tfinv.Results.load(baseline), verbose=False)
    with pytest.raises(InputError, match="is the baseline"):
        again.without_pictures().save(link)
    assert contents(baseline) == before
    again.save(shutil.copytree(baseline, tmp_path / "copy"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_for_the_outermost_deferred_block(number):
    earlier, steps = signal.getsignal(number), []

    def work():
        with deferred():
            with deferred():
                signal.raise_signal(number)
                steps.append("inner")
            steps.append("outer")

    with pytest.raises(KeyboardInterrupt):
        work()
    assert (steps, signal.getsignal(number)) == (["inner", "outer"], earlier)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(deferred()(lambda: "done")).result() == "done"


@pytest.mark.parametrize("mishap", [signal.SIGINT, signal.SIGTERM, errno.ENOSPC])
def test_the_figures_are_printed_whatever_happens_while_saving(mishap, home, tmp_path):
    is_signal = isinstance(mishap, signal.Signals)

    def happen():
        if (tmp_path / ".partial-new" / "results.json").exists():
            if not is_signal:
                raise OSError(mishap, os.strerror(mishap))
            signal.raise_signal(mishap)

    with before_each_write(tmp_path / ".partial-new" / "report.html", happen):
        done = run("evaluate", home / "run", "--translate", 1, "--skip", "all", "--out", tmp_path)
    assert (done.exit_code, "Measured on" in done.stdout) == (130 if is_signal else 2, True)
    assert (tmp_path / "report.html").exists() == is_signal


def test_sigterm_ends_a_command_as_ctrl_c_does(monkeypatch):
    monkeypatch.setattr(tfinv, "gti", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    done = run("gti", "model.keras")
    assert (done.exit_code, done.stderr) == (130, "Interrupted.\n")


def test_an_audit_holds_no_absolute_path(home, audited):
    shared = everything_in(home / "audit") + audited.stdout.encode()
    assert b"gallery_text" in shared
    assert b"Private" not in shared
    assert os.fsencode(home.parents[1]) not in shared
    assert shlex.split(json.loads(audited.stdout)["about"]["command"])[2] == "run"


def test_a_repairs_records_hold_no_absolute_path(home, tmp_path):
    tfinv.fix(home / "run", out=tmp_path, flip=True, remedy="views", verbose=False)
    (tmp_path / "model.keras").unlink(missing_ok=True)  # like any run, it finds its data again
    assert b"Private" not in everything_in(tmp_path)
    names = json.loads((tmp_path / "split.json").read_text())["test"]
    assert all((home / "photos" / name).is_file() for name in names)


@pytest.mark.parametrize("out", ["model", "model.onnx", "model.tflite"])
def test_an_export_holds_no_absolute_path_and_knows_its_training_data(out, home, tmp_path):
    export = tfinv.export(home / "run", tmp_path / out)
    shared = everything_in(tmp_path)
    for folder in (home.parents[1], tmp_path, *(Path(m.__file__).parent for m in (tfinv, keras))):
        assert os.fsencode(folder) not in shared
    options = {"data": home / "list.csv", "translate": 1, "skip": "all", "verbose": False}
    assert tfinv.evaluate(export, **options).rows[0]["n"] == 40


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{home}/photos/a/0.png", "photos/a/0.png"),
        ("Skipped {home}/photos/a/x y.png and {home}/b.", "Skipped photos/a/x y.png and b."),
        ("There is nothing in {home}.", "There is nothing in .."),
        ("Look in {home} first", "Look in . first"),
        ("See {other}/new file.csv, or {other}/.", "See new file.csv, or their data/."),
        ("--data=mnist={other}/x", "--data=mnist=x"),
        ("tfinv.fix('/Users/Bo Li/gone/m.keras')", "tfinv.fix('m.keras')"),
        (r"It is in C:\Users\bo\m.keras now", "It is in m.keras now"),
        *[(same, same) for same in ("hf://a/b", "https://a.b/c/d/e", "1/255, a / b", "/m/01g317")],
    ],
)
def test_paths_in_prose_become_relative_or_shrink(text, expected, home, tmp_path, monkeypatch):
    (other := tmp_path / PRIVATE / "their data").mkdir(parents=True)
    monkeypatch.chdir(home)
    noted = results(1)
    noted.record.notes = [text.format(home=home, other=other)]
    assert json.loads(noted.to_json())["about"]["notes"] == [expected]


def test_models_that_are_named_by_their_paths_stay_apart_and_classes_stay_as_they_are(tmp_path):
    row = results(1).figures[0].changed(class_name="/usr/a/b")
    named = tfinv.Results([row.changed(model=str(tmp_path / each / "run")) for each in "ab"])
    rows = json.loads(named.to_json())["results"]
    assert [row["model"] for row in rows] == [f"{tmp_path.name}/{each}/run" for each in "ab"]
    assert rows[0]["class"] == "/usr/a/b"


@pytest.mark.parametrize(
    ("verb", "preset"),
    [
        ("audit", "mlp"),
        ("evaluate", "mlp"),
        ("gti", "capsnet"),
        ("inspect", "capsnet"),
        ("inspect", "stn"),
    ],
)
def test_no_pictures_leaves_no_pixel_of_the_images(verb, preset, trained, tmp_path):
    options = {"audit": [*QUICK, "--limit", 40], "gti": ["--data", "digits", "--limit", 50]}
    options["evaluate"] = ["--translate", 2, "--limit", 40]
    done = run(
        verb, trained(preset).path, *options.get(verb, ()), "--no-pictures", "--out", tmp_path
    )
    assert done.exit_code == 0, done.output
    kinds = {key.split("/")[0] for key in tfinv.Results.load(tmp_path).arrays if "@" not in key}
    figures = {"sensitivity", "sensitivity_images", "shiftability", "dense_weights", "dense_names"}
    gti = {f"gti_{part}" for part in ("predictions", "labels", "class_names", "centred_errors")}
    drawn = ("translate", "downscale", "upscale", "brightness", "jpeg")
    random_numbers = {f"random.{name}" for name in drawn}
    assert kinds <= figures | gti | random_numbers

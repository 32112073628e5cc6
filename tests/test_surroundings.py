"""Commands on a machine that is not tidy: full disks, closed streams, odd names and no symlinks."""

import csv
import errno
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import command

import tfinv
from tfinv.graph import converters

pytestmark = pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")  # the models are toys
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's shell and names")

ROOT = Path(__file__).parents[1]
NO_SPACE = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
FUNCTION = "def make():\n    return lambda images: images.mean(axis=(1, 2))\n"
LATIN = os.fsdecode(b"caf\xe9") if sys.platform == "linux" else "cafe"
ESCAPED = r"caf\udce9"


@pytest.fixture
def home(tmp_path, monkeypatch, random):
    monkeypatch.chdir(tmp_path)
    for index in range(6):
        (folder := Path("photos", "abc"[index % 3])).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{LATIN}{index}.png")
    Path("mine.py").write_text(FUNCTION)
    return tmp_path


@pytest.fixture
def model(home):
    layers = [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3)]
    keras.Sequential(layers).save("m.keras")
    return "m.keras"


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def test_a_full_tmpdir_is_not_called_a_damaged_model(model, monkeypatch):
    os.rename(model, "model.bin")  # noqa: PTH104  (Keras needs a copy with its own suffix)
    monkeypatch.setattr(shutil, "copyfile", failing(NO_SPACE))
    said = command("predict", "model.bin", "photos", exit_code=2).stderr
    assert f"Reading model.bin needs scratch space, and {tempfile.gettempdir()} is full" in said


@pytest.mark.parametrize("step", ["saving", "converting"])
def test_a_full_tmpdir_is_not_blamed_on_an_operation(step, model, monkeypatch):
    error = tf.errors.ResourceExhaustedError(None, None, f"variables; {NO_SPACE.strerror}")
    target = (tf.saved_model, "save") if step == "saving" else (converters, "_litert")
    monkeypatch.setattr(*target, failing(error))
    said = command("export", model, "--out", "m.tflite", exit_code=2).stderr
    assert "Converting m needs scratch space" in said


@pytest.mark.parametrize(("free", "is_named"), [(4096, True), (2**40, False)])
def test_any_other_failed_write_names_tmpdir_if_that_is_full(free, is_named, home, monkeypatch):
    monkeypatch.setattr("tfinv.api.predict.predict_files", failing(NO_SPACE))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert ("TMPDIR" in command("predict", "m", "photos", exit_code=2).stderr) == is_named


@needs_linux
@pytest.mark.parametrize(
    ("more", "code"), [("--json 2>&1", 0), (">&- 2>&-", 0), ("--require 'accuracy>0.99'", 1)]
)
def test_output_that_nobody_reads_changes_no_result(more, code, home):
    reader, writer = os.pipe()
    os.close(reader)  # as `head` does
    line = f"evaluate mine.py:make --data photos --translate 1 --skip all --out report {more}"
    shell = ["sh", "-c", f'exec "$0" -m tfinv {line}', sys.executable]
    done = subprocess.run(shell, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    assert ("accuracy>0.99" in done.stderr) == bool(code)
    assert json.loads(Path("report/results.json").read_text())["results"]


@needs_linux
def test_names_that_are_not_utf8_are_escaped_everywhere(model):
    named = shutil.copy(model, f"{LATIN}.keras")
    quick = "--translate 1 --rotate 0 --scale 1 1 --no-subpixel --no-flip --no-turns --jpeg 0"
    done = command("audit", named, "--data", "photos", *quick.split(), "--out", LATIN)
    assert ESCAPED in done.stdout
    texts = {path.name: path.read_text("utf-8") for path in Path(LATIN).glob("*.[jcxhm]*")}
    assert {row["model"] for row in json.loads(texts["results.json"])["results"]} == {ESCAPED}
    row = next(csv.DictReader(texts["images.csv"].splitlines()))
    assert ESCAPED in row["image"]
    assert ElementTree.fromstring(texts["junit.xml"]).find("*/*").get("classname") == ESCAPED
    assert ESCAPED in texts["report.html"]
    assert tfinv.Results.load(LATIN).arrays

    command("export", named, "--out", f"{LATIN}.onnx")
    answer = json.loads(command("predict", f"{LATIN}.onnx", "photos", "--json").stdout)
    assert answer["predictions"][0]["image"] == f"photos/a/{ESCAPED}0.png"
    said = command("export", named, "--out", f"{LATIN}-saved", exit_code=2).stderr
    assert f"only paths in UTF-8, and {ESCAPED}-saved is not" in said


def test_a_clone_without_symlinks_runs(tmp_path):
    for folder in ("tfinv", "cli", "layers"):
        skipped = shutil.ignore_patterns("cli", "layers", "__pycache__")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=skipped)
    for name in ("cli", "layers"):
        (tmp_path / "tfinv" / name).write_text(f"../{name}")  # what Git writes for a link
    code = (
        "import importlib.util, tfinv.cli\n"
        "print(tfinv.cli.__file__, importlib.util.find_spec('tfinv.layers').origin, sep='\\n')"
    )
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert found.splitlines() == [str(tmp_path / x / "__init__.py") for x in ("cli", "layers")]

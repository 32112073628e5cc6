"""A plain `pip install`, with no constraints, on the oldest and newest Python of the README."""

import json
import os
import re
import shutil
import subprocess

import pytest
from producing import ROOT

PYTHONS = re.search(r"Python (3\.\d+) to (3\.\d+)", (ROOT / "README.md").read_text()).groups()
USERS_SCRIPT = """
import keras, numpy as np
from pathlib import Path
from PIL import Image

random = np.random.default_rng(0)
for name, rows in (("high", slice(2, 5)), ("low", slice(6, 9))):
    Path("bars", name).mkdir(parents=True)
    for number in range(60):
        pixels = random.integers(0, 40, (16, 16, 3), "uint8")
        pixels[rows, 3:-3] = 255
        Image.fromarray(pixels).save(f"bars/{name}/{number}.png")
keras.utils.set_random_seed(0)
layers = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(2, "softmax")]
model = keras.Sequential([keras.Input((16, 16, 3)), *layers])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(keras.utils.image_dataset_from_directory("bars", image_size=(16, 16)), epochs=10)
model.save("bars.keras")
"""


@pytest.mark.parametrize("version", PYTHONS)
def test_a_fresh_install_audits_a_model(version, tmp_path):
    if not (python := shutil.which(f"python{version}")):
        pytest.skip(f"python{version} is not on the path")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*words):
        subprocess.run(words, cwd=tmp_path, env=environment, check=True)

    built = shutil.ignore_patterns(".*", "build", "*.egg-info")
    shutil.copytree(ROOT, tmp_path / "clone", symlinks=True, ignore=built)
    run(python, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--quiet", "--no-compile", "./clone")
    run("venv/bin/python", "-c", USERS_SCRIPT)
    run("venv/bin/tfinv", "audit", "bars.keras", "--data", "bars", "--translate", "4", "--out", "r")
    shutil.rmtree(tmp_path / "venv")  # it takes gigabytes
    about = json.loads((tmp_path / "r" / "results.json").read_text())["about"]
    assert about["verdict"] == {"bars": "fragile"}

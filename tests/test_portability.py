"""All but exporting, serving and tensorflow-datasets needs only Keras."""

import pytest
from support import BACKEND, run_python

WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = None  # any import of it now fails, as if it were not installed
import keras, numpy as np, tfinv.layers, tfinv.measure, tfinv.models

images = np.zeros((4, 18, 18, 1), "float32")
images[:, 6:12, 6:12] = np.random.default_rng(0).random((4, 6, 6, 1))
model = tfinv.models.build("cnn-centered", (18, 18, 1), filters=(4, 4), units=(8,))
model = tfinv.antialias(model, verbose=False)
sweep = tfinv.measure.shift_sweep(model, images, max_shift=2)
results = tfinv.evaluate(model, images, sweep[:, 2, 2].argmax(-1), translate=2, verbose=False)
is_invariant = np.allclose(sweep, sweep[:, 2:3, 2:3], atol=1e-6)
images_differ = np.ptp(sweep[:, 2, 2], axis=0).max() > 1e-4
print(sweep.shape, is_invariant, images_differ)
print(max(row["value"] for row in results.rows if row["metric"] == "ptop1"))
"""


EVERY_VERB = """
import sys
sys.modules["tensorflow"] = None
import csv, os, keras, numpy as np, tfinv
from tfinv.cli import app
from typer.testing import CliRunner

os.chdir(sys.argv[1])
labels = np.arange(400) % 2
images = np.zeros((400, 6, 6, 1), "float32")
images[:, 2:4, 2:4] = (np.where(labels, 0.4, 1) - np.arange(400) / 2e4)[:, None, None, None]
np.savez("set.npz", x=images, y=labels)

def run(line, code=0):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output

train = "train mlp --set units=8 --data set.npz --pad 0 --batch-size 10"
train += " --learning-rate 0.05 --decay 0.5 --shear 5"
run(f"{train} --epochs 3 --out whole")
run(f"{train} --epochs 1 --out resumed")
run("train --out resumed --resume --epochs 3")
whole, resumed = (tfinv.load(name).predict(images) for name in ("whole", "resumed"))
assert (whole == resumed).all() and (whole.argmax(1) == labels).all()
run("evaluate whole --translate 1 --skip all")
said = run("fix whole --translate 2 --remedy recenter --max-cost 1000 --out fixed", 1)
assert "more test images" in said and "flatters" not in said  # its run held out only 40
assert os.path.exists("fixed/model.keras")
open("study.toml", "w").write(
    'data = "set.npz"\\nseeds = [0]\\ntrain = { epochs = 1, pad = 0, batch_size = 40 }\\n'
    'measure = { translate = 1, skip = "all" }\\n'
    'models = [{ preset = "mlp", set = { units = [8] } }]'
)
run("study study.toml --out study")
assert os.path.exists("study/report.html")
for line in ("export whole", "evaluate whole --data mnist", "serve ."):
    assert "needs TensorFlow" in run(line, 2)
np.save("scores.npy", whole)
"""
ON_TENSORFLOW = """
import os, sys, numpy as np, tfinv
os.chdir(sys.argv[1])
scores = tfinv.load(tfinv.export("whole")).predict(np.load("set.npz")["x"])
print(np.allclose(scores, np.load("scores.npy"), atol=1e-4))
"""


@pytest.mark.skipif(BACKEND == "tensorflow", reason="`make test-jax` runs it")
def test_the_commands_work_without_tensorflow_and_their_run_exports_with_it(tmp_path):
    run_python(EVERY_VERB, tmp_path)
    assert run_python(ON_TENSORFLOW, tmp_path, KERAS_BACKEND="tensorflow") == "True\n"


@pytest.mark.skipif(BACKEND == "tensorflow", reason="`make test-jax` runs it")
def test_layers_models_and_measures_work_without_tensorflow():
    assert run_python(WITHOUT_TENSORFLOW).splitlines() == ["(4, 5, 5, 10) True True", "0.0"]

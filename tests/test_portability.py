"""The layers, the models and the measures need only Keras."""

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


@pytest.mark.skipif(BACKEND == "tensorflow", reason="`make test-jax` runs it")
def test_layers_models_and_measures_work_without_tensorflow():
    assert run_python(WITHOUT_TENSORFLOW).splitlines() == ["(4, 5, 5, 10) True True", "0.0"]

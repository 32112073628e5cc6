"""What the first person with a GPU runs: `make test-gpu`.

With TFINV_REHEARSE_GPU=1 it runs on the CPU instead, which tests only these tests.
"""

import os
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest
from support import BACKEND, TINY, array, assert_close, needs_tensorflow

import tfinv
from tfinv.backend import full_float32
from tfinv.graph.capsule_parts import without_decoder
from tfinv.training.loop.devices import gpu_name, why_no_gpu

sys.path.append(str(Path(__file__).parents[1] / "layers"))
from test_contract import cases, one_training_step

IS_REHEARSAL = os.environ.get("TFINV_REHEARSE_GPU") == "1"
FAMILIES = ["mlp", "cnn", "cnn-blurpool", "cnn-aps", "cnn-normalized", "cnn-steerable", "stn"]
FAMILIES += ["capsnet"]
TOLERANCES = {"float32": 1e-4, "mixed_float16": 1e-2, "mixed_bfloat16": 5e-2}

pytestmark = [
    pytest.mark.skipif(not (gpu_name() or IS_REHEARSAL), reason=f"needs a GPU: {why_no_gpu()}"),
    pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning"),  # tiny models learn little
]


def train(preset, out, **options):
    options |= {"options": TINY[preset], "limit": 400, "epochs": 2, "batch_size": 20, "pad": 2}
    options |= {"translate": 1, "rotate": 5, "learning_rate": 3e-3, "seed": 0}
    return tfinv.train(preset, "digits", out=out, verbose=False, **options)


def losses(run):
    return np.genfromtxt(run.path / "history.csv", delimiter=",", names=True)["loss"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train("stn", tmp_path_factory.mktemp("stn"))


@pytest.mark.parametrize("policy", TOLERANCES)
@cases()
def test_a_layer_gives_what_it_gives_on_the_cpu_and_has_finite_gradients(case, policy):
    with keras.device("cpu:0"):
        expected = array(case.model()(case.batch()))
    with full_float32():
        assert_close(case.model(dtype=policy)(case.batch()), expected, TOLERANCES[policy])
    _, changes = one_training_step(case, jit_compile=False, dtype=policy)
    assert all(np.isfinite(change.astype("float32")).all() for change in changes)


@pytest.mark.parametrize("preset", FAMILIES)
def test_each_family_learns(preset, tmp_path):
    trained = train(preset, tmp_path)
    assert trained.outcome.device.startswith("CPU" if IS_REHEARSAL else "GPU")
    first, last = losses(trained)
    assert last < first


@needs_tensorflow
def test_one_seed_gives_one_result_and_training_can_do_without_that(run, tmp_path):
    np.testing.assert_array_equal(losses(train("stn", tmp_path / "again")), losses(run))
    first, last = losses(train("stn", tmp_path / "free", deterministic=False))
    assert last < first


def test_an_audit_finds_no_flip_where_none_can_be(tmp_path):
    results = tfinv.audit(train("cnn-steerable", tmp_path), limit=100, turns=True, verbose=False)
    flips = {row["transform"]: row["value"] for row in results.rows if row["metric"] == "ptop1"}
    assert flips["turns"] == 0 < flips["translate"]


def test_a_repair_is_proved(tmp_path):
    original = tfinv.train("mlp", "digits", out=tmp_path / "run", epochs=1, pad=4, verbose=False)
    options = {"translate": 4, "remedy": "fine-tune", "minutes": 1, "max_accuracy_loss": "5%"}
    assert tfinv.fix(original, out=tmp_path / "fixed", limit=500, verbose=False, **options).proved


def test_a_keras_model_predicts_in_full_float32():
    """TF32 would be off by about 3e-4 of the scores."""
    model = tfinv.models.build("cnn")
    images = np.random.default_rng(0).random((64, 40, 40, 1), np.float32)
    with full_float32():
        expected = array(model(images))
    assert_close(
        tfinv.load(model).predict(images) / expected.std(), expected / expected.std(), 1e-4
    )


def test_a_pytorch_module_on_the_card_gives_what_it_gives_on_the_cpu():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    convolutions = [torch.nn.Conv2d(3, 64, 3), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3, 2)]
    module = torch.nn.Sequential(*convolutions, torch.nn.Flatten(), torch.nn.Linear(2304, 10))
    images = np.random.default_rng(0).random((200, 16, 16, 3), np.float32)

    def measured():
        options = {"translate": 2, "skip": "all", "scores": "logits", "verbose": False}
        rows = tfinv.evaluate(module, images, **options).rows
        changes = [row["value"] for row in rows if row["metric"] == "ptop1"]
        return tfinv.load(module).predict(images), changes

    expected, changes_on_the_cpu = measured()
    module.to("cpu" if IS_REHEARSAL else "cuda")
    scores, changes = measured()
    assert_close(scores / expected.std(), expected / expected.std(), 1e-4)
    assert changes == changes_on_the_cpu
    assert max(changes) > 0


@needs_tensorflow
def test_an_export_gives_the_models_scores(run, tmp_path):
    images = np.random.default_rng(0).random((4, 28, 28, 1), np.float32)
    with full_float32():
        exported = tfinv.load(tfinv.export(run, tmp_path))
        assert_close(exported.predict(images), tfinv.load(run).predict(images), 1e-4)


def test_images_a_second():
    """Prints the table, for the presets at their full size. No speed is asserted."""
    size, steps = (4, 1) if IS_REHEARSAL else (128, 20)
    print(f"\n\nImages a second on {gpu_name() or 'the CPU'}, with {BACKEND}, in batches of {size}")
    print("| Preset | Scoring | Training |\n|---|--:|--:|")
    for preset in FAMILIES:
        model = without_decoder(tfinv.models.build(preset))
        images = np.random.default_rng(0).random((size, *model.input_shape[1:]), np.float32)
        model.compile("adam", "mse")
        scores = model.predict_on_batch(images)
        assert np.isfinite([*scores.ravel(), model.train_on_batch(images, 0 * scores)]).all()
        rates = []
        for work, *targets in ([model.predict_on_batch], [model.train_on_batch, 0 * scores]):
            started = time.perf_counter()
            for _ in range(steps):
                work(images, *targets)
            rates.append(size * steps / (time.perf_counter() - started))
        print("| `{}` | {:,.0f} | {:,.0f} |".format(preset, *rates))

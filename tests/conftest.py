import os

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # compiling is all that takes time
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as training and measuring do
if "PYTEST_XDIST_WORKER" in os.environ:  # each core has a worker, so more threads would only spin
    for name in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the tolerances are those of a CPU

import shutil
import signal
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import settings

import tfinv

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    # Before anything starts TensorFlow, for the tests of training on several devices.
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _converting_in_this_process(request, monkeypatch):
    """Saves each conversion the import of TensorFlow. A test marked `apart` goes the real way."""
    if keras.backend.backend() == "tensorflow" and not request.node.get_closest_marker("apart"):
        from tfinv.exporting import converters

        monkeypatch.setattr(converters, "_run_apart", converters.convert)


@pytest.fixture
def counted_time(monkeypatch):
    """A clock that counts passes and steps, so that a repair is the same on a busy machine."""
    from tfinv.loading.model import Model
    from tfinv.repair import clock

    spent = [0.0]

    def charged(method, seconds):
        def run(self, batch, *rest):
            spent[0] += seconds(batch)
            return method(self, batch, *rest)

        return run

    score = charged(Model.score, lambda batch: 0.001 * len(batch))
    monkeypatch.setattr(Model, "score", score)
    step = charged(keras.Model.train_on_batch, lambda batch: 5)
    monkeypatch.setattr(keras.Model, "train_on_batch", step)
    monkeypatch.setattr(clock, "monotonic", lambda: spent[0])
    return spent


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("TFINV_TEST_DATA"):
        pytest.skip("set TFINV_TEST_DATA to the folder with real MNIST and CIFAR-10")
    return Path(os.environ["TFINV_TEST_DATA"])


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Returns a function that trains a tiny preset on synthetic digits, once for each setting."""
    from support import TINY

    root, runs = tmp_path_factory.mktemp("runs"), {}

    def run(preset, seed=0):
        if (preset, seed) not in runs:
            runs[preset, seed] = tfinv.train(
                preset,
                "digits",
                out=root / f"{preset}-{seed}",
                options=TINY[preset],
                seed=seed,
                limit=300,
                epochs=2,
                batch_size=20,
                learning_rate=3e-3,
                pad=2,
                verbose=False,
            )
        return runs[preset, seed]

    return run


BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    no_other_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in [*BROWSER_FLAGS.split(), no_other_host, *["--no-sandbox"] * is_root]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_window_size(1200, 900)
        yield opened

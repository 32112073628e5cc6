import os

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # compiling is all that takes time
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # likewise
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as training and measuring do
if "PYTEST_XDIST_WORKER" in os.environ:  # each core has a worker, so more threads would only spin
    for name in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the tolerances are those of a CPU

import gc
import shutil
import signal
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from counted_time import counted_time  # noqa: F401
from hypothesis import settings

import tfinv
from tfinv.import_hooks import around_import

signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # tracing makes many objects that live long

# Each goes whole to one worker, and first, so that the workers end together on the short files.
SLOWEST = (
    "tests/server",
    "tests/studies/test_cluster.py",
    "tests/layers/test_contract.py",
    "tests/test_converters.py",
    "tests/training/test_train.py",
    "tests/test_cli.py",
    "tests/test_export.py",
    "tests/test_portability.py",
    "tests/test_safe_output.py",
    "tests/test_storage.py",
    "tests/test_verdicts.py",
)


@contextmanager
def _then_two_devices():
    """For the tests of training on several devices. It cannot be set once TensorFlow runs."""
    yield
    tf = sys.modules["tensorflow"]
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    tf.random.set_seed(0)


# Nothing here imports TensorFlow: many files need none, nor does the process that deals them out.
around_import("tensorflow", _then_two_devices)


def _unit_of(test_id):
    return next((unit for unit in SLOWEST if test_id.startswith(unit)), test_id.split("::")[0])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadScopeScheduling

    class ByUnit(LoadScopeScheduling):
        def _split_scope(self, nodeid):
            return _unit_of(nodeid)

    config.option.loadscopereorder = False
    return ByUnit(config, log)


def pytest_collection_modifyitems(items):
    ranks = {unit: rank for rank, unit in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(_unit_of(item.nodeid), len(ranks)))


@pytest.fixture(autouse=True, scope="module")
def _earlier_objects_frozen():
    """Keeps the collector off the millions of objects that imports and earlier files have left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _seeded():
    if keras := sys.modules.get("keras"):
        with ExitStack() as patches:
            if "tensorflow" in sys.modules:  # Keras needs no seed of it, and each drops all kernels
                patches.enter_context(patch("tensorflow.random.set_seed"))
            keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _converting_in_this_process(request, monkeypatch):
    """Saves each conversion the import of TensorFlow. A test marked `apart` goes the real way."""
    if "tensorflow" in sys.modules and not request.node.get_closest_marker("apart"):
        from tfinv.graph import converters

        monkeypatch.setattr(converters, "_run_apart", converters.convert)


@pytest.fixture
def blank_figures(monkeypatch):
    """For tests that look at no plot. Plots are still made, but not laid out and rendered."""
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b"<svg></svg>")
    )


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

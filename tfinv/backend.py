"""The one place that chooses how the back end runs things. docs/performance.md has the reasons."""

import functools
import importlib
import os
import platform
import sys
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from tfinv.errors import InputError

Tensor: TypeAlias = Any
"""A tensor of Keras' back end, or an array that converts to one. Keras has no type for it."""
Function: TypeAlias = Callable[..., Tensor]

THREADS = min(os.cpu_count() or 1, 8)
"""How many read or warp images side by side."""
_CPU_INFO = Path("/proc/cpuinfo")


def prefer_onednn() -> None:
    """Asks for oneDNN's CPU kernels, unless the user has chosen or TensorFlow has started.

    TensorFlow takes them by itself only on some Intel processors. They speed up the gradients of
    pools and convolutions on others too, but not a server's batches of one: see `never_alone`.
    """
    if platform.machine().lower() in ("x86_64", "amd64") and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def is_tensorflow() -> bool:
    import keras

    return bool(keras.backend.backend() == "tensorflow")


def require_tensorflow(purpose: str, as_back_end: bool = False) -> None:
    """`purpose` begins the sentence of the error, as in "Exporting"."""
    try:
        importlib.import_module("tensorflow")
    except ImportError as error:
        raise InputError(f"{purpose} needs TensorFlow, which is not installed here.") from error
    if as_back_end and not is_tensorflow():
        raise InputError(f"{purpose} runs only on TensorFlow. Set KERAS_BACKEND=tensorflow.")


@contextmanager
def full_float32() -> Iterator[None]:
    """Switches off TF32, to which NVIDIA cards round by default. It changes close predictions."""
    keras = sys.modules.get("keras")  # a model that needs it has imported it
    back_end = keras and keras.backend.backend()
    with ExitStack() as restoring:
        if back_end == "tensorflow":
            settings = importlib.import_module("tensorflow").config.experimental
            was_on = settings.tensor_float_32_execution_enabled()
            restoring.callback(settings.enable_tensor_float_32_execution, was_on)
            settings.enable_tensor_float_32_execution(False)
        if back_end == "jax":
            restoring.enter_context(sys.modules["jax"].default_matmul_precision("highest"))
        if torch := sys.modules.get("torch"):  # a module of its own needs no Keras
            for library in (torch.backends.cudnn, torch.backends.cuda.matmul):
                restoring.callback(setattr, library, "allow_tf32", library.allow_tf32)
                library.allow_tf32 = False
        yield


def processor(key: str) -> str:
    """Returns a line of what Linux says of the processor. Elsewhere it is empty."""
    text = _CPU_INFO.read_text() if _CPU_INFO.exists() else ""
    lines = (line.partition(":") for line in text.splitlines())
    return next((value.strip() for name, _, value in lines if name.strip() == key), "")


def usable_cores() -> int | None:
    """A scheduler or `taskset` may allow a process fewer cores than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def tiling_pays() -> bool:
    """Winograd's convolutions are faster with TensorFlow on AVX2 and on AVX-512. They were never
    measured on a processor with AMX."""
    import numpy as np

    if not is_tensorflow() or importlib.import_module("tensorflow").config.get_visible_devices(
        "GPU"
    ):
        return False
    if choice := os.environ.get("TFINV_WINOGRAD"):
        return choice != "0"
    found = set(np.show_config(mode="dicts")["SIMD Extensions"].get("found", ()))
    return bool(found & {"AVX2", "X86_V3"}) and "amx_bf16" not in processor("flags").split()


def least_batch() -> int:
    """With oneDNN switched on by hand, convolving one image can take a hundred times longer."""
    return 2 if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" else 1


def never_alone(forward: Function) -> Function:
    """Returns a function of a NumPy batch that doubles a lone image, if `least_batch` says so."""
    import keras

    def run(batch: Tensor) -> Tensor:
        if len(batch) >= least_batch():
            return forward(batch)
        return keras.tree.map_structure(lambda output: output[:1], forward(batch.repeat(2, axis=0)))

    return run


@functools.cache
def fastest_precision() -> str:
    """Returns the policy to train with. bfloat16 is far slower where the hardware lacks it."""
    import keras

    def seconds(dtype: str) -> float:
        images, kernel = (
            keras.ops.ones((8, 32, 32, 64), dtype),
            keras.ops.ones((3, 3, 64, 64), dtype),
        )

        def convolve() -> None:
            # Reading a value waits for a GPU. Keras 3.15 cannot read a lone bfloat16.
            float(keras.ops.cast(keras.ops.conv(images, kernel)[0, 0, 0, 0], "float32"))

        return min(timeit.repeat(convolve, number=1, repeat=5))

    return "mixed_bfloat16" if seconds("bfloat16") < 0.8 * seconds("float32") else "float32"


def with_signature(function: Function, shape: tuple[int | None, ...]) -> Function:
    """Returns a `tf.function` from a float32 batch of this shape to a flat list of outputs."""
    import tensorflow as tf

    traced: Function = tf.function(
        lambda batch: tf.nest.flatten(function(batch)), [tf.TensorSpec(shape)], autograph=False
    )
    return traced


def as_graph(function: Function) -> Function:
    """Returns a function of tensors that runs as one graph, for any batch size."""
    if not is_tensorflow():
        return function

    import tensorflow as tf

    traced: Function = tf.function(function, autograph=False, reduce_retracing=True)
    return traced

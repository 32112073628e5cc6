"""Which devices train."""

import contextlib
import functools
import importlib
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import keras

from tfinv.backend import is_tensorflow, require_tensorflow
from tfinv.errors import InputError
from tfinv.spelling import spell


@dataclass(frozen=True)
class Devices:
    """Variables that are made within `scope()` are mirrored on all of them."""

    description: str
    count: int = 1
    scope: Callable[[], AbstractContextManager[object]] = nullcontext


ONE_DEVICE = Devices("default device")


def choose_devices(count: int) -> Devices:
    """Takes `count` GPUs if there are GPUs, and otherwise splits the CPU into as many devices."""
    if count > 1:
        require_tensorflow(spell("devices", count), as_back_end=True)
    name = gpu_name()
    if count == 1:
        return Devices(f"GPU ({name})" if name else f"CPU ({why_no_gpu()})")

    import tensorflow as tf

    if not name:
        with contextlib.suppress(RuntimeError):  # TensorFlow has started: its devices are fixed
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0],
                [tf.config.LogicalDeviceConfiguration()] * count,
            )
    kind = "GPU" if name else "CPU"
    available = tf.config.list_logical_devices(kind)
    if len(available) < count:
        raise InputError(
            f"{spell('devices', count)} asks for more than the {len(available)} {kind} device(s) "
            "that TensorFlow has in this process. Ask for fewer."
        )
    strategy = _mirrored(tuple(device.name for device in available[:count]))
    description = f"{count} GPUs ({name})" if name else f"{count} logical CPU devices"
    return Devices(description, count, strategy.scope)


@contextlib.contextmanager
def deterministic_kernels(wanted: bool) -> Iterator[None]:
    """TensorFlow's GPU kernels otherwise add in varying order, and one seed gives many results."""
    if not (wanted and is_tensorflow() and gpu_name()):
        yield
        return

    import tensorflow as tf
    from tensorflow.python.framework import config  # only switching it on is public

    was_on = config.is_op_determinism_enabled()
    config.enable_op_determinism()
    try:
        yield
    except tf.errors.UnimplementedError as error:
        if "determinis" not in error.message.lower():
            raise
        raise InputError(
            "This model needs an operation that TensorFlow cannot run deterministically on a "
            f"GPU. Pass {spell('deterministic', False)}; one seed then gives slightly different "
            "weights each time."
        ) from error
    finally:
        if not was_on:
            config.disable_op_determinism()


def gpu_name() -> str | None:
    """Returns the name of the first card that the back end sees."""
    library = importlib.import_module(keras.backend.backend())
    if is_tensorflow():
        details = map(
            library.config.experimental.get_device_details,
            library.config.get_visible_devices("GPU"),
        )
        return next((each.get("device_name", "unnamed") for each in details), None)
    if keras.backend.backend() == "jax":
        return next(
            (each.device_kind for each in library.devices() if each.platform == "gpu"), None
        )
    return library.cuda.get_device_name() if library.cuda.is_available() else None


def why_no_gpu() -> str:
    if not shutil.which("nvidia-smi"):
        return "no GPU found"
    if not is_tensorflow():
        return (
            f"there is an NVIDIA driver, but no CUDA build of {keras.backend.backend()} sees a card"
        )
    if platform.system() == "Windows":
        return "TensorFlow uses no GPU on native Windows; run tfinv in WSL 2"
    return "there is an NVIDIA driver, but TensorFlow sees no card; install tfinv's extra `cuda`"


@functools.cache
def _mirrored(names: tuple[str, ...]) -> Any:
    """One strategy a process: a second would reuse the keys of the first one's collective ops."""
    import tensorflow as tf

    on_cpu = "CPU" in names[0]
    return tf.distribute.MirroredStrategy(
        names, tf.distribute.ReductionToOneDevice() if on_cpu else None
    )


def is_out_of_memory(error: Exception) -> bool:
    """Each back end has an error of its own for it."""
    is_named = type(error).__name__ in ("ResourceExhaustedError", "OutOfMemoryError")
    return is_named or "RESOURCE_EXHAUSTED" in str(error)

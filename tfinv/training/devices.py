"""Which devices train."""

import contextlib
import functools
from dataclasses import dataclass

import tensorflow as tf

from tfinv.errors import InputError


@dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    description: str


def choose_devices(count: int) -> Devices:
    """Takes `count` GPUs if there are GPUs, and otherwise splits the CPU into as many devices."""
    gpus = tf.config.get_visible_devices("GPU")
    if gpus:
        # GPU kernels otherwise add in varying order, and one seed would give many results.
        tf.config.experimental.enable_op_determinism()
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "unnamed")
        description = f"GPU ({name})" if count == 1 else f"{count} GPUs ({name})"
    else:
        description = "CPU (no GPU found)" if count == 1 else f"{count} logical CPU devices"
    if count == 1:
        return Devices(tf.distribute.get_strategy(), description)

    if not gpus:
        with contextlib.suppress(RuntimeError):  # TensorFlow has started: its devices are fixed
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0],
                [tf.config.LogicalDeviceConfiguration()] * count,
            )
    kind = "GPU" if gpus else "CPU"
    available = tf.config.list_logical_devices(kind)
    if len(available) < count:
        raise InputError(
            f"`devices={count}` asks for more than the {len(available)} {kind} device(s) that "
            "TensorFlow has in this process. Ask for fewer."
        )
    return Devices(_mirrored(tuple(device.name for device in available[:count])), description)


@functools.cache
def _mirrored(names: tuple[str, ...]) -> tf.distribute.Strategy:
    """One strategy a process: a second would reuse the keys of the first one's collective ops."""
    on_cpu = "CPU" in names[0]
    return tf.distribute.MirroredStrategy(
        names, tf.distribute.ReductionToOneDevice() if on_cpu else None
    )

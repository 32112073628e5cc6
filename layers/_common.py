"""What every layer shares: its registered name, argument checks and the data format."""

from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar

import keras

Tensor: TypeAlias = Any
"""A tensor of the active Keras back end, or anything that converts to one."""

Shape: TypeAlias = Sequence[Any]
"""A static shape: integers, and `None` where a size is unknown."""

Class = TypeVar("Class", bound=type)


def serializable(cls: Class) -> Class:
    """Registers a class with Keras as `tfinv>ClassName`, the name that saved files hold."""
    keras.saving.register_keras_serializable(package="tfinv")(cls)
    return cls


def bad_argument(name: str, expected: str, received: object) -> ValueError:
    return ValueError(f"`{name}` must be {expected}. Received: {name}={received!r}")


def is_integer(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def positive_integer(name: str, value: int) -> int:
    if not is_integer(value, least=1):
        raise bad_argument(name, "a positive integer", value)
    return int(value)


def positive_integers(name: str, value: int | Sequence[int], count: int) -> tuple[int, ...]:
    """Returns one integer an axis, from either one for all or one for each."""
    values: Any = value if isinstance(value, list | tuple) else [value] * count
    if len(values) != count or not all(is_integer(item, least=1) for item in values):
        expected = "a positive integer" + (f" or {count} of them" if count > 1 else "")
        raise bad_argument(name, expected, value)
    return tuple(int(item) for item in values)


def non_negative(name: str, value: float) -> float:
    if not isinstance(value, Real) or not float(value) >= 0:
        raise bad_argument(name, "a number of at least 0", value)
    return float(value)


def positive(name: str, value: float) -> float:
    if not isinstance(value, Real) or not float(value) > 0:
        raise bad_argument(name, "a number above 0", value)
    return float(value)


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise bad_argument(name, "one of " + ", ".join(map(repr, choices)), value)
    return value


def resolve_data_format(data_format: str | None) -> str:
    if data_format is None:
        return str(keras.config.image_data_format())
    return one_of("data_format", data_format, ("channels_last", "channels_first"))


def spatial_axes(data_format: str, rank: int = 2) -> range:
    first = 1 if data_format == "channels_last" else 2
    return range(first, first + rank)


def to_channels_last(images: Tensor, data_format: str) -> Tensor:
    return images if data_format == "channels_last" else keras.ops.transpose(images, (0, 2, 3, 1))


def from_channels_last(images: Tensor, data_format: str) -> Tensor:
    return images if data_format == "channels_last" else keras.ops.transpose(images, (0, 3, 1, 2))


def strided_shape(shape: Shape, axes: range, strides: Sequence[int]) -> Shape:
    """Returns the shape that is left when every `stride`-th position is kept."""
    result = list(shape)
    for axis, stride in zip(axes, strides, strict=True):
        if result[axis] is not None:
            result[axis] = -(-result[axis] // stride)
    return tuple(result)


def wide_dtype(tensor: Tensor) -> str:
    """Returns the type for arithmetic that half precision would spoil: float32 or wider."""
    return "float64" if keras.backend.standardize_dtype(tensor.dtype) == "float64" else "float32"


def as_index(positions: Tensor) -> Tensor:
    """Casts whole numbers to indices that stay on a GPU, which int32 in TensorFlow does not."""
    return keras.ops.cast(
        positions, "int64" if keras.backend.backend() == "tensorflow" else "int32"
    )


def take_rows(table: Tensor, index: Tensor) -> Tensor:
    """Like `ops.take` along axis 0. For short rows, TensorFlow's `gather_nd` is thrice as fast."""
    if keras.backend.backend() != "tensorflow" or any(
        map(keras.backend.is_keras_tensor, (table, index))
    ):
        return keras.ops.take(table, index, axis=0)
    import tensorflow as tf

    return tf.gather_nd(table, tf.expand_dims(index, -1))


def first_largest(rows: Tensor) -> Tensor:
    """Like `ops.argmax` of each row, whose bit operations on TensorFlow ONNX and LiteRT lack."""
    last = len(rows.shape) - 1
    count = keras.ops.shape(rows)[last]
    is_largest = rows >= keras.ops.max(rows, axis=last, keepdims=True)
    positions = keras.ops.arange(count, dtype="int32")
    return keras.ops.min(keras.ops.where(is_largest, positions, count - 1), axis=last)


def as_tensor(value: Tensor) -> Tensor:
    """Converts arrays and lists, and lets the symbolic tensors of a functional model through."""
    return value if keras.backend.is_keras_tensor(value) else keras.ops.convert_to_tensor(value)

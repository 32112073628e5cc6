"""Capsule layers (Sabour et al. 2017, "Dynamic Routing Between Capsules")."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfinv.layers._common import (
    Shape,
    Tensor,
    first_largest,
    one_of,
    positive_integer,
    positive_integers,
    serializable,
)
from tfinv.layers.routing import route_through, squash, vector_length


@serializable
class PrimaryCapsules(keras.layers.Layer):
    """Turns a feature map into capsules: a convolution, cut into vectors and squashed.

    Args:
        num_types: Capsules at each position of the convolution's output.
        capsule_dim: Length of each capsule's vector.
        kernel_size: Size of the convolution's window.
        strides: Strides of the convolution.
        padding: `"valid"` or `"same"`.

    Input shape:
        `(batch, height, width, channels)`.

    Output shape:
        `(batch, rows * columns * num_types, capsule_dim)`.

    Example:

    >>> tuple(PrimaryCapsules(num_types=32, capsule_dim=8)(np.ones((1, 20, 20, 4))).shape)
    (1, 1152, 8)
    """

    def __init__(
        self,
        num_types: int = 32,
        capsule_dim: int = 8,
        kernel_size: int | Sequence[int] = 9,
        strides: int | Sequence[int] = 2,
        padding: str = "valid",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_types = positive_integer("num_types", num_types)
        self.capsule_dim = positive_integer("capsule_dim", capsule_dim)
        self.kernel_size = positive_integers("kernel_size", kernel_size, 2)
        self.strides = positive_integers("strides", strides, 2)
        self.padding = one_of("padding", padding, ("valid", "same"))
        self.input_spec = keras.InputSpec(ndim=4)
        self.convolution = keras.layers.Conv2D(
            self.num_types * self.capsule_dim,
            self.kernel_size,
            self.strides,
            self.padding,
            data_format="channels_last",
            dtype=self.dtype_policy,
            name="convolution",
        )

    def build(self, input_shape: Shape) -> None:
        sides = zip(input_shape[1:3], self.kernel_size, strict=True)
        if self.padding == "valid" and any((side or least) < least for side, least in sides):
            raise ValueError(
                f"The input must be at least as large as `kernel_size`={self.kernel_size}, or "
                f'`padding` must be "same". Received: input shape {tuple(input_shape)}'
            )
        self.convolution.build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        features = self.convolution(ops.cast(inputs, self.compute_dtype))
        batch, rows, columns, _ = ops.shape(features)
        count = rows * columns * self.num_types
        return squash(ops.reshape(features, (batch, count, self.capsule_dim)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, rows, columns, _ = self.convolution.compute_output_shape(input_shape)
        count = None if None in (rows, columns) else rows * columns * self.num_types
        return (batch, count, self.capsule_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_types": self.num_types,
            "capsule_dim": self.capsule_dim,
            "kernel_size": self.kernel_size,
            "strides": self.strides,
            "padding": self.padding,
        }


@serializable
class DenseCapsules(keras.layers.Layer):
    """Connects every input capsule to every output capsule by `dynamic_routing`.

    Input `i` votes `inputs[i] @ kernel[j, :, i]` for output `j`.

    Args:
        num_capsules: Number of output capsules.
        capsule_dim: Length of each output capsule's vector.
        iterations: Rounds of routing.
        kernel_initializer: The default is normal, with a deviation of
            `num_capsules / sqrt(inputs * capsule_dim)`. An output before squashing is then about
            as long as an input, whatever the layer's size.

    Input shape:
        `(batch, inputs, input_dim)`.

    Output shape:
        `(batch, num_capsules, capsule_dim)`.

    Example:

    >>> tuple(DenseCapsules(num_capsules=10, capsule_dim=16)(np.ones((2, 72, 8))).shape)
    (2, 10, 16)
    """

    def __init__(
        self,
        num_capsules: int,
        capsule_dim: int = 16,
        iterations: int = 3,
        kernel_initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_capsules = positive_integer("num_capsules", num_capsules)
        self.capsule_dim = positive_integer("capsule_dim", capsule_dim)
        self.iterations = positive_integer("iterations", iterations)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, input_shape: Shape) -> None:
        _, inputs, input_dim = input_shape
        if inputs is None or input_dim is None:
            raise ValueError(
                "`DenseCapsules` has weights for each input capsule, so give the model's input a "
                f"fixed size. Received: input shape {tuple(input_shape)}"
            )
        deviation = self.num_capsules / math.sqrt(inputs * self.capsule_dim)
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.num_capsules, input_dim, inputs, self.capsule_dim),
            initializer=self.kernel_initializer or keras.initializers.RandomNormal(0, deviation),
        )
        self.input_spec = keras.InputSpec(ndim=3, axes={1: inputs, 2: input_dim})

    def call(self, inputs: Tensor) -> Tensor:
        return route_through(inputs, self.kernel, self.iterations)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.num_capsules, self.capsule_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_capsules": self.num_capsules,
            "capsule_dim": self.capsule_dim,
            "iterations": self.iterations,
            "kernel_initializer": keras.saving.serialize_keras_object(self.kernel_initializer),
        }


@serializable
class CapsuleLength(keras.layers.Layer):
    """Returns the length of each capsule: the class scores that `MarginLoss` expects.

    Input shape:
        `(batch, capsules, dim)`.

    Output shape:
        `(batch, capsules)`.

    Example:

    >>> keras.ops.convert_to_numpy(CapsuleLength()(np.array([[[0.3, 0.4], [0.0, 0.0]]])))
    array([[0.5, 0. ]], dtype=float32)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.InputSpec(ndim=3)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(vector_length(inputs), self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(input_shape[:-1])


@serializable
class CapsuleMask(keras.layers.Layer):
    """Zeroes every capsule but one and flattens the result, as the input of a decoder.

    `mask(capsules)` keeps the longest capsule. `mask(capsules, labels)` and
    `mask([capsules, labels])` keep that of the given class.

    Input shape:
        Capsules `(batch, capsules, dim)`. Labels are integers `(batch,)` or `(batch, 1)`, or
        one-hot `(batch, capsules)`.

    Output shape:
        `(batch, capsules * dim)`.

    Example:

    >>> capsules = np.array([[[1.0, 2.0], [3.0, 4.0]]])
    >>> keras.ops.convert_to_numpy(CapsuleMask()(capsules))
    array([[0., 0., 3., 4.]], dtype=float32)
    >>> keras.ops.convert_to_numpy(CapsuleMask()(capsules, np.array([0])))
    array([[1., 2., 0., 0.]], dtype=float32)
    """

    def __init__(self, **kwargs: Any) -> None:
        # Casting float labels to half precision would round a large class index to another.
        super().__init__(**{"autocast": False, **kwargs})

    def call(self, inputs: Tensor, labels: Tensor = None) -> Tensor:
        capsules, labels = inputs if isinstance(inputs, list | tuple) else (inputs, labels)
        _, count, dim = capsules.shape
        if labels is None:
            labels = first_largest(vector_length(capsules))
        mask = as_one_hot(labels, count, self.compute_dtype)
        masked = ops.cast(capsules, self.compute_dtype) * mask[..., None]
        return ops.reshape(masked, (-1, count * dim))

    def compute_output_spec(self, inputs: Tensor, labels: Tensor = None) -> Tensor:
        shapes = keras.tree.map_structure(lambda tensor: tensor.shape, inputs)
        return keras.KerasTensor(self.compute_output_shape(shapes), self.compute_dtype)

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        has_labels = isinstance(inputs_shape[0], list | tuple)
        shape = tuple(inputs_shape[0] if has_labels else inputs_shape)
        if len(shape) != 3 or None in shape[1:]:
            raise ValueError(
                f"The capsules must have a known shape (batch, capsules, dim). Received: {shape}"
            )
        return (shape[0], shape[1] * shape[2])


def as_one_hot(labels: Tensor, num_classes: int, dtype: str) -> Tensor:
    """Accepts integer labels, a column of them, or one-hot rows, and returns one-hot rows."""
    if len(labels.shape) == 2 and labels.shape[-1] == num_classes:
        return ops.cast(labels, dtype)
    if len(labels.shape) > 2 or (len(labels.shape) == 2 and labels.shape[-1] not in (1, None)):
        raise ValueError(
            f"Labels must be integers of shape (batch,), or one-hot rows of {num_classes} "
            f"classes. Received: shape {tuple(labels.shape)}"
        )
    index = ops.cast(ops.reshape(labels, (-1, 1)), "int32")
    return ops.cast(ops.equal(index, ops.arange(num_classes, dtype="int32")), dtype)

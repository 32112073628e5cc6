"""The pieces that the architectures share, and their checks of size."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from keras import layers

from tfinv.backend import Tensor
from tfinv.errors import InputError
from tfinv.layers import MaxBlurPool2D, RotationConv2D
from tfinv.layers.groups import Group
from tfinv.spelling import spell

MOST_WEIGHTS_IN_A_LAYER = 500_000_000
# Routing also holds a vote for every pair of capsules and every image of a batch.
MOST_VOTE_WEIGHTS = 100_000_000

# Presets take channels last whatever the user's keras.json says.
CHANNELS_LAST: dict[str, Any] = {"data_format": "channels_last"}


@dataclass(frozen=True)
class Blocks:
    """Hidden layers with a ReLU, and the regularisers that every preset offers.

    It numbers its layers itself, as conv1, pool1, conv2: Keras' own numbers depend on what else
    the process has built, and reports name layers.
    """

    dropout: float = 0.0
    batch_norm: bool = False
    _counts: Counter[str] = field(default_factory=Counter, init=False)

    def named(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"{kind}{self._counts[kind]}"

    def convolution(self, x: Tensor, filters: int, kernel_size: int, padding: str) -> Tensor:
        require_weights_fit(kernel_size**2 * x.shape[-1] * filters, "A convolution")
        arguments = {"padding": padding, "name": self.named("conv"), **CHANNELS_LAST}
        layer = layers.Conv2D(filters, kernel_size, **arguments, **self._activation())
        return self._normalised(layer(x))

    def rotation_convolution(self, x: Tensor, filters: int, size: int, group: Group) -> Tensor:
        # Few weights are stored, but each step expands them to a kernel of the full width.
        expanded = size**2 * math.prod(x.shape[3:]) * filters * group.order
        require_weights_fit(expanded, "A convolution")
        arguments = {"padding": "same", "name": self.named("conv"), **CHANNELS_LAST}
        layer = RotationConv2D(
            filters, size, group.rotations, group.mirrors, **arguments, **self._activation()
        )
        return self._normalised(layer(x))

    def max_pool(self, x: Tensor, size: int = 2, stride: int = 2, blur: int = 0) -> Tensor:
        """Pools with `(size - 1) // 2` of padding. After a ReLU, zeros never win over a pixel."""
        if padding := (size - 1) // 2:
            x = layers.ZeroPadding2D(padding, name=self.named("pad"), **CHANNELS_LAST)(x)
        arguments = {"name": self.named("pool"), **CHANNELS_LAST}
        if blur:
            return MaxBlurPool2D(size, blur, stride, **arguments)(x)
        return layers.MaxPooling2D(size, stride, **arguments)(x)

    def dense(self, x: Tensor, units: int) -> Tensor:
        require_weights_fit(x.shape[-1] * units, "A dense layer")
        layer = layers.Dense(units, name=self.named("dense"), **self._activation())
        return self.dropped(self._normalised(layer(x)))

    def dropped(self, x: Tensor) -> Tensor:
        return layers.Dropout(self.dropout, name=self.named("dropout"))(x) if self.dropout else x

    def classifier(self, x: Tensor, units: Sequence[int], num_classes: int) -> Tensor:
        """Flattens, applies the hidden dense layers, and returns logits."""
        x = layers.Flatten(name="features", **CHANNELS_LAST)(x)
        if not units:
            x = self.dropped(x)
        for width in units:
            x = self.dense(x, width)
        require_weights_fit(x.shape[-1] * num_classes, "The output layer")
        return layers.Dense(num_classes, name="scores")(x)

    def _activation(self) -> dict[str, Any]:
        return {"use_bias": False} if self.batch_norm else {"activation": "relu"}

    def _normalised(self, x: Tensor) -> Tensor:
        if not self.batch_norm:
            return x
        # Keras' momentum of 0.99 leaves the statistics stale after a short run.
        x = layers.BatchNormalization(momentum=0.9, name=self.named("norm"))(x)
        return layers.ReLU(name=self.named("relu"))(x)


def pool_window(size: int, stride: int) -> tuple[int, int]:
    """Returns the `(window, stride)` of an unpadded layer that shrinks as `max_pool` does."""
    return size - 2 * ((size - 1) // 2), stride


def require_side(images: Tensor, windows: Sequence[tuple[int, int]]) -> None:
    """Refuses an input of which a chain of unpadded `(window, stride)` layers leaves nothing."""
    least = 1
    for window, stride in reversed(windows):
        least = (least - 1) * stride + window
    _, height, width, _ = images.shape
    if min(height, width) < least:
        raise InputError(
            f"This model needs a canvas of at least {least}x{least}, not {height}x{width}. "
            f"Enlarge it with {spell('pad')} or {spell('image_size')}, or choose another preset."
        )


def require_weights_fit(count: int, what: str, most: int = MOST_WEIGHTS_IN_A_LAYER) -> None:
    if count > most:
        raise InputError(
            f"{what} would have {count:,} weights, which take {16 * count / 2**30:,.1f} GiB of "
            f"memory to train; the limit is {most:,}. Shrink the images with "
            f"{spell('image_size')}, or narrow the model with {spell('options')}."
        )

"""The architectures. Each takes symbolic images, a class count and its preset's options."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import layers

from tfinv.backend import Tensor
from tfinv.layers import (
    BlurPool2D,
    CircularPadding2D,
    DenseCapsules,
    PolyphasePool2D,
    PrimaryCapsules,
    Recenter,
    RotationPooling,
    SpatialTransformer,
)
from tfinv.layers.capsule_head import CapsuleHead
from tfinv.layers.groups import Group
from tfinv.models.blocks import (
    CHANNELS_LAST,
    MOST_VOTE_WEIGHTS,
    Blocks,
    pool_window,
    require_side,
    require_weights_fit,
)


def mlp(images: Tensor, num_classes: int, *, units: Sequence[int], **regularisers: Any) -> Tensor:
    return Blocks(**regularisers).classifier(images, units, num_classes)


def cnn(
    images: Tensor,
    num_classes: int,
    *,
    filters: Sequence[int],
    units: Sequence[int],
    subsampling: int,
    pool_size: int,
    blur: int,
    head: str,
    before_block: Callable[[int, Tensor], Tensor] = lambda _, x: x,
    **regularisers: Any,
) -> Tensor:
    blocks = Blocks(**regularisers)
    strides = _pool_strides(subsampling, len(filters))
    require_side(images, [pool_window(pool_size, stride) for stride in strides])
    x = images
    for index, (width, stride) in enumerate(zip(filters, strides, strict=True)):
        x = blocks.convolution(before_block(index, x), width, 3, "same")
        x = blocks.max_pool(x, pool_size, stride, blur)
    if head == "convolutional":
        for width in units:
            x = blocks.dropped(blocks.convolution(x, width, 1, "valid"))
        # The output layer is linear, so it is the same before the average or after.
        x = layers.GlobalAveragePooling2D(name="average", **CHANNELS_LAST)(x)
        units = ()
    return blocks.classifier(x, units, num_classes)


def _pool_strides(subsampling: int, pools: int) -> list[int]:
    return [2 if 2**index < subsampling else 1 for index in range(pools)]


def cnn_gap(
    images: Tensor,
    num_classes: int,
    *,
    filters: Sequence[int],
    kernel_size: int,
    units: Sequence[int],
    **regularisers: Any,
) -> Tensor:
    blocks = Blocks(**regularisers)
    # Padding each layer with zeros would let its bias mark the border, so pad once, for all.
    x = layers.ZeroPadding2D(len(filters) * (kernel_size - 1), name="pad", **CHANNELS_LAST)(images)
    for width in filters:
        x = blocks.convolution(x, width, kernel_size, "valid")
    return blocks.classifier(layers.GlobalAveragePooling2D(**CHANNELS_LAST)(x), units, num_classes)


def cnn_minimal(
    images: Tensor, num_classes: int, *, filters: Sequence[int], **regularisers: Any
) -> Tensor:
    blocks = Blocks(**regularisers)
    require_side(images, [(3, 1), (2, 2)] * len(filters))
    x = images
    for width in filters:
        x = blocks.max_pool(blocks.convolution(x, width, 3, "valid"))
    return blocks.classifier(x, (), num_classes)


def cnn_gti(
    images: Tensor,
    num_classes: int,
    *,
    filters: Sequence[int],
    units: Sequence[int],
    **regularisers: Any,
) -> Tensor:
    blocks = Blocks(**regularisers)
    require_side(images, [(3, 1), (3, 1), (2, 2)] * len(filters))
    x = images
    for index, width in enumerate(filters):
        x = blocks.convolution(x, width, 3, "valid")
        x = blocks.max_pool(blocks.convolution(x, width, 3, "valid"))
        if index == 0:
            x = blocks.dropped(x)
    return blocks.classifier(x, units, num_classes)


def cnn_centered(images: Tensor, num_classes: int, **options: Any) -> Tensor:
    return cnn_gti(Recenter(name="recenter", **CHANNELS_LAST)(images), num_classes, **options)


def cnn_normalized(images: Tensor, num_classes: int, *, radius: float, **options: Any) -> Tensor:
    pixels = radius * min(images.shape[1:3])
    normalized = Recenter(radius=pixels, name="recenter", **CHANNELS_LAST)(images)
    return cnn(normalized, num_classes, **options)


def cnn_steerable(
    images: Tensor,
    num_classes: int,
    *,
    filters: Sequence[int],
    kernel_size: int,
    rotations: int,
    mirrors: bool,
    units: Sequence[int],
    subsampling: int,
    **regularisers: Any,
) -> Tensor:
    blocks = Blocks(**regularisers)
    x = images
    total_stride = 1
    for index, width in enumerate(filters):
        if index % 2 and total_stride < subsampling:  # before every second convolution
            x = BlurPool2D(centered=True, name=blocks.named("pool"), **CHANNELS_LAST)(x)
            total_stride *= 2
        x = blocks.rotation_convolution(x, width, kernel_size, Group(rotations, mirrors))
    x = RotationPooling(name="orientations", **CHANNELS_LAST)(x)
    x = layers.GlobalAveragePooling2D(name="average", **CHANNELS_LAST)(x)
    return blocks.classifier(x, units, num_classes)


def cnn_aps(
    images: Tensor,
    num_classes: int,
    *,
    filters: Sequence[int],
    units: Sequence[int],
    subsampling: int,
    pool_size: int,
    blur: int,
    **regularisers: Any,
) -> Tensor:
    blocks = Blocks(**regularisers)
    pool_padding = ((pool_size - 1) // 2, pool_size // 2)
    x = images
    for width, stride in zip(filters, _pool_strides(subsampling, len(filters)), strict=True):
        x = CircularPadding2D(1, name=blocks.named("pad"), **CHANNELS_LAST)(x)
        x = blocks.convolution(x, width, 3, "valid")
        x = CircularPadding2D((pool_padding,) * 2, name=blocks.named("pad"), **CHANNELS_LAST)(x)
        x = layers.MaxPooling2D(pool_size, 1, name=blocks.named("pool"), **CHANNELS_LAST)(x)
        # A stride that does not divide its side would break the invariance.
        strides = [1 if side % stride else stride for side in x.shape[1:3]]
        x = PolyphasePool2D(strides, blur or 1, name=blocks.named("polyphase"), **CHANNELS_LAST)(x)
    return blocks.classifier(layers.GlobalMaxPooling2D(**CHANNELS_LAST)(x), units, num_classes)


def stn(images: Tensor, num_classes: int, **options: Any) -> Tensor:
    def localize(x: Tensor, blocks: Blocks) -> Tensor:
        require_side(x, [(2, 2), (2, 2)])
        x = blocks.max_pool(blocks.convolution(x, 8, 7, "same"))
        return blocks.max_pool(blocks.convolution(x, 16, 5, "same"))

    return _transformer_then_cnn(images, num_classes, localize, **options)


def stn_cifar(images: Tensor, num_classes: int, **options: Any) -> Tensor:
    def localize(x: Tensor, blocks: Blocks) -> Tensor:
        require_side(x, [(2, 2), (2, 2), (2, 1)])
        x = blocks.convolution(x, 32, 3, "same")
        for stride in (2, 2, 1):
            x = blocks.max_pool(blocks.convolution(x, 32, 3, "same"), stride=stride)
        return x

    return _transformer_then_cnn(images, num_classes, localize, **options)


def _transformer_then_cnn(
    images: Tensor,
    num_classes: int,
    localize: Callable[[Tensor, Blocks], Tensor],
    *,
    transform: str,
    position: int,
    localizer_units: int,
    identity_penalty: float,
    **cnn_options: Any,
) -> Tensor:
    def transformed(index: int, x: Tensor) -> Tensor:
        if index != position:
            return x
        # No dropout in the localiser: it would shake theta in training only.
        blocks = Blocks(batch_norm=cnn_options["batch_norm"])
        view = keras.Input(x.shape[1:])
        features = layers.Flatten(name="features", **CHANNELS_LAST)(localize(view, blocks))
        return SpatialTransformer(
            keras.Model(view, blocks.dense(features, localizer_units), name="localization"),
            transform=transform,
            identity_penalty=identity_penalty,
            data_format="channels_last",
            name="transformer",
        )(x)

    return cnn(images, num_classes, before_block=transformed, **cnn_options)


def capsnet(
    images: Tensor,
    num_classes: int,
    *,
    filters: Sequence[int],
    kernel_size: int,
    capsule_types: int,
    primary_dim: int,
    class_dim: int,
    routings: int,
    decoder_units: Sequence[int],
    **regularisers: Any,
) -> Tensor:
    blocks = Blocks(**regularisers)
    require_side(images, [(kernel_size, 1)] * len(filters) + [(kernel_size, 2)])
    x = images
    for width in filters:
        x = blocks.dropped(blocks.convolution(x, width, kernel_size, "valid"))

    positions = math.prod((side - kernel_size) // 2 + 1 for side in x.shape[1:3])
    primary_channels = capsule_types * primary_dim
    votes = positions * primary_channels * num_classes * class_dim
    require_weights_fit(votes, "The class capsules", MOST_VOTE_WEIGHTS)
    require_weights_fit(kernel_size**2 * filters[-1] * primary_channels, "The primary capsules")
    widths = [num_classes * class_dim, *decoder_units, math.prod(images.shape[1:])]
    require_weights_fit(max(map(math.prod, itertools.pairwise(widths))), "A layer of the decoder")

    x = PrimaryCapsules(capsule_types, primary_dim, kernel_size, name="primary_capsules")(x)
    x = DenseCapsules(num_classes, class_dim, routings, name="class_capsules")(x)
    return CapsuleHead(images.shape[1:], decoder_units, name="scores")(x)

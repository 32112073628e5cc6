"""What a layer does to the sampling grid: subsample it, work on each position alone, or neither."""

import re
from typing import Any

import keras
import numpy as np
from keras import layers

from tfinv.graph.copying import sublayers
from tfinv.layers import (
    BlurPool1D,
    BlurPool2D,
    BlurPool3D,
    MaxBlurPool2D,
    PolyphasePool2D,
    RotationConv2D,
)

CONVOLUTIONS = (
    layers.Conv1D,
    layers.Conv2D,
    layers.Conv3D,
    layers.DepthwiseConv1D,
    layers.DepthwiseConv2D,
    layers.SeparableConv1D,
    layers.SeparableConv2D,
)
POOLS = (
    layers.MaxPooling1D,
    layers.MaxPooling2D,
    layers.MaxPooling3D,
    layers.AveragePooling1D,
    layers.AveragePooling2D,
    layers.AveragePooling3D,
)
OUR_POOLS = (BlurPool1D, BlurPool2D, BlurPool3D, MaxBlurPool2D, PolyphasePool2D)

_ELEMENTWISE_LAYERS = (layers.ReLU, layers.LeakyReLU, layers.ELU, layers.Activation)
_CHANNEL_NORMALISATIONS = (
    layers.BatchNormalization,
    layers.LayerNormalization,
    layers.RMSNormalization,
    layers.UnitNormalization,
)
_IDLE_AT_INFERENCE = (
    layers.Dropout,
    layers.SpatialDropout2D,
    layers.GaussianNoise,
    layers.Identity,
    layers.RandomFlip,
    layers.RandomRotation,
    layers.RandomTranslation,
    layers.RandomZoom,
    layers.RandomBrightness,
    layers.RandomContrast,
)
# Calling `keras.ops.relu` and its kin on a symbolic tensor leaves an operation of such a class.
_ELEMENTWISE_OPERATIONS = re.compile(
    "(leaky)?relu6?|[cgs]?elu|(hard)?(sigmoid|silu|tanh)|mish|soft(plus|sign)", re.IGNORECASE
)


def has_graph(model: Any) -> bool:
    """Tells a Sequential or functional model from a subclassed one, and from a layer."""
    return isinstance(model, keras.Model) and isinstance(model, keras.Sequential | keras.Function)


def is_from_keras(layer: Any) -> bool:
    return type(layer).__module__.startswith("keras.")


def has_orientations(model: keras.Model) -> bool:
    """Tells whether a model holds a `RotationConv2D`, whose maps have a fifth axis."""
    return any(isinstance(layer, RotationConv2D) for layer in sublayers(model))


def subsamples(layer: Any) -> bool:
    return isinstance(layer, CONVOLUTIONS + POOLS + OUR_POOLS) and max(layer.strides) > 1


def window_of(layer: layers.Layer) -> tuple[int, ...]:
    return tuple(layer.pool_size if isinstance(layer, POOLS) else layer.kernel_size)


def is_pointwise_follower(operation: Any, strided: layers.Layer) -> bool:
    """Tells whether this is a normalisation or activation that treats each position alone.

    Only then can it run before the subsampling of `strided` and give the same samples.
    """
    axes = len(strided.strides) + 2
    channel_axis = axes - 1 if strided.data_format == "channels_last" else 1
    return _works_on_each_position(operation, axes, channel_axis)


def _works_on_each_position(operation: Any, axes: int, channel_axis: int) -> bool:
    if type(operation) is keras.Sequential:
        return all(_works_on_each_position(layer, axes, channel_axis) for layer in operation.layers)
    if type(operation) in _CHANNEL_NORMALISATIONS:
        return [axis % axes for axis in keras.tree.flatten(operation.axis)] == [channel_axis]
    if type(operation) is layers.PReLU:
        return set(range(1, axes)) - {channel_axis} <= set(operation.shared_axes or ())
    if type(operation) is layers.Activation and "softmax" in repr(operation.activation):
        return channel_axis == axes - 1
    if isinstance(operation, layers.Layer):
        return type(operation) in _ELEMENTWISE_LAYERS
    return bool(_ELEMENTWISE_OPERATIONS.fullmatch(type(operation).__name__))


def is_pointwise(operation: Any) -> bool:
    """Tells whether, at inference, this treats each position of a channels-last map alone."""
    if type(operation) in (layers.Rescaling, layers.Normalization):
        axes = getattr(operation, "axis", None) or ()
        return set(axes) <= {-1, 3} and np.ndim(getattr(operation, "scale", 1)) <= 1
    return type(operation) in _IDLE_AT_INFERENCE or _works_on_each_position(operation, 4, 3)

"""Keras 3 layers for invariance to translation, rotation and scale, on any back end.

Importing this package registers the layers, so `keras.saving.load_model` finds them.
"""

from tfinv.layers import capsule_head as _capsule_head  # noqa: F401  (registers the presets' head)
from tfinv.layers.averaged_moves import AveragedMoves
from tfinv.layers.averaged_views import AveragedViews
from tfinv.layers.blurpool import BlurPool1D, BlurPool2D, BlurPool3D, MaxBlurPool2D
from tfinv.layers.canonicalize import Canonicalize
from tfinv.layers.capsules import CapsuleLength, CapsuleMask, DenseCapsules, PrimaryCapsules
from tfinv.layers.edges import CircularPadding2D
from tfinv.layers.margin_loss import MarginLoss
from tfinv.layers.polyphase import PolyphasePool2D
from tfinv.layers.recenter import Recenter
from tfinv.layers.rotation import RotationConv2D, RotationPooling
from tfinv.layers.routing import dynamic_routing, squash
from tfinv.layers.sampling import affine_grid, bilinear_sample
from tfinv.layers.transformer import SpatialTransformer
from tfinv.layers.upsampling import CenteredUpSampling2D

__all__ = [
    "AveragedMoves",
    "AveragedViews",
    "BlurPool1D",
    "BlurPool2D",
    "BlurPool3D",
    "Canonicalize",
    "CapsuleLength",
    "CapsuleMask",
    "CenteredUpSampling2D",
    "CircularPadding2D",
    "DenseCapsules",
    "MarginLoss",
    "MaxBlurPool2D",
    "PolyphasePool2D",
    "PrimaryCapsules",
    "Recenter",
    "RotationConv2D",
    "RotationPooling",
    "SpatialTransformer",
    "affine_grid",
    "bilinear_sample",
    "dynamic_routing",
    "squash",
]

"""The last layer of the CapsNet presets. It lives here so that `import tfinv.layers` loads them."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from tfinv.layers._common import Shape, Tensor, serializable
from tfinv.layers.capsules import CapsuleLength, CapsuleMask


@serializable
class CapsuleHead(CapsuleLength):
    """Returns capsule lengths, and holds the decoder that `reconstruct` runs.

    The decoder is no part of the forward pass, so the model has one input and one output.

    Args:
        image_shape: `(height, width, channels)` of the reconstructions.
        decoder_units: Sizes of the decoder's hidden layers.
    """

    def __init__(
        self, image_shape: Sequence[int], decoder_units: Sequence[int], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.image_shape = tuple(image_shape)
        self.decoder_units = tuple(decoder_units)
        policy = self.dtype_policy
        self.mask = CapsuleMask(dtype=policy)
        self.decoder = keras.Sequential(
            [
                *(keras.layers.Dense(units, "relu", dtype=policy) for units in self.decoder_units),
                keras.layers.Dense(math.prod(self.image_shape), "sigmoid", dtype=policy),
            ],
            name="decoder",
        )

    def build(self, input_shape: Shape) -> None:
        self.mask.build(input_shape)
        self.decoder.build(self.mask.compute_output_shape(input_shape))

    def reconstruct(self, capsules: Tensor, labels: Tensor = None) -> Tensor:
        """Decodes the capsule of each label, or else the longest, to an image."""
        return ops.reshape(self.decoder(self.mask(capsules, labels)), (-1, *self.image_shape))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "image_shape": self.image_shape,
            "decoder_units": self.decoder_units,
        }

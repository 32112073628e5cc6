"""Reaching the parts of a CapsNet preset that its one output hides."""

import keras

from tfinv.layers import CapsuleLength
from tfinv.layers.capsule_head import CapsuleHead


def has_decoder(model: keras.Model) -> bool:
    return bool(model.layers) and isinstance(model.layers[-1], CapsuleHead)


def split_at_capsules(model: keras.Model) -> tuple[keras.Model, CapsuleHead]:
    """Returns the model from images to class capsules, and the head that holds the decoder."""
    head = model.layers[-1]
    return keras.Model(model.inputs[0], head.input), head


def without_decoder(model: keras.Model) -> keras.Model:
    """Returns a model with the same scores and shared weights, less any decoder."""
    if not has_decoder(model):
        return model
    encoder, head = split_at_capsules(model)
    lengths = CapsuleLength(name=head.name, dtype=head.dtype_policy)(encoder.output)
    return keras.Model(encoder.input, lengths, name=model.name)

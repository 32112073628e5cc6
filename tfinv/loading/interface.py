"""The size of the images that go into any Keras classifier."""

import keras

from tfinv.errors import InputError


def input_shape_of(model: keras.Model, name: str) -> tuple[int | None, ...]:
    """Returns the shape of one image as the model declares it, with `None` for what is open."""
    inputs = getattr(model, "inputs", None)
    if inputs is None:
        return None, None, None
    if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4):
        raise InputError(
            f"{name} must take one batch of images (batch, height, width, channels), but takes "
            f"{', '.join(str(tensor.shape) for tensor in inputs)}. Wrap it in a model that does."
        )
    return tuple(inputs[0].shape[1:])


def first_resizing(model: keras.Model | None) -> keras.layers.Resizing | None:
    """Returns the layer by which a model of any size resizes its input before it looks at it."""
    for layer in model.layers if model else ():
        if isinstance(layer, keras.Model):
            return first_resizing(layer)
        if isinstance(layer, keras.layers.Resizing):
            return None if layer.pad_to_aspect_ratio else layer
        if not isinstance(layer, keras.layers.InputLayer | keras.layers.Rescaling):
            break
    return None

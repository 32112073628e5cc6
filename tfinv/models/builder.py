"""From a preset's name to a Keras model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from tfinv.models.options import OptionValue
from tfinv.models.presets import PRESETS, resolve_options
from tfinv.options import Count, between, checked, expecting

if TYPE_CHECKING:
    import keras


def build(
    preset: str,
    input_shape: Sequence[int] | None = None,
    num_classes: int = 10,
    **options: OptionValue,
) -> "keras.Model":
    """Builds an untrained model.

    Args:
        preset: A name in `PRESETS`; `tfinv models` lists them with their options.
        input_shape: `(height, width, channels)` of the canvas, padding included. Defaults to that
            of the preset's paper.
        num_classes: Number of classes.
        **options: Changes to the preset, such as `subsampling=4` or `dropout=0.2`.

    Returns:
        A functional model from float images in [0, 1] to one array of class scores: logits, or
        for a CapsNet the capsules' lengths.

    Raises:
        InputError: For an unknown preset or option, or an input that is too small for the model
            or would make it too large.
    """
    options = resolve_options(preset, options)
    num_classes = checked("num_classes", num_classes, Annotated[int, between(2)])
    if input_shape is None:
        side, channels = (32, 3) if PRESETS[preset].for_cifar else (28, 1)
        side += 2 * PRESETS[preset].pad
        input_shape = (side, side, channels)
    three_sides = Annotated[tuple[Count, Count, Count], expecting("(height, width, channels)")]
    shape = checked("input_shape", input_shape, three_sides)

    import keras

    from tfinv.models import architectures

    images = keras.Input(shape, name="images")
    architecture = getattr(architectures, PRESETS[preset].architecture)
    return keras.Model(images, architecture(images, num_classes, **options), name=preset)

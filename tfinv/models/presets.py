"""The presets, and how one is built. Listing and checking them needs no TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from tfinv.errors import InputError, unknown
from tfinv.models.options import OptionValue, read_option
from tfinv.options import Count, between, checked, expecting

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class Preset:
    """A named model.

    Attributes:
        summary: One line for `tfinv models`.
        architecture: The name of the function that builds it.
        options: What `--set` may change, with the defaults.
        pad: Zeros added on each side of the image to make the canvas.
        recipe: Where its training differs from the recipe's defaults.
        for_cifar: Whether its paper made it for CIFAR-10 rather than MNIST.
    """

    summary: str
    architecture: str
    options: Mapping[str, Any]
    pad: int = 0
    recipe: Mapping[str, Any] = field(default_factory=dict)
    for_cifar: bool = False


_UNREGULARISED = {"dropout": 0.0, "batch_norm": False}
_CNN_BODY = {
    "filters": (32, 64, 128),
    "units": (400, 200),
    "subsampling": 8,
    "pool_size": 2,
    "blur": 0,
    **_UNREGULARISED,
}
_CNN = {**_CNN_BODY, "head": "dense"}
_CNN_CIFAR = {**_CNN, "filters": (64, 128, 256), "pool_size": 4}
_TRANSFORMER = {
    "transform": "affine",
    "position": 0,
    "localizer_units": 1024,
    "identity_penalty": 0.0,
}
_CNN_GTI = {"filters": (32, 64), "units": (256, 128), "dropout": 0.5, "batch_norm": False}
_CNN_STEERABLE = {
    "filters": (6, 8, 12, 12, 24),
    "kernel_size": 5,
    "rotations": 8,
    "mirrors": False,
    "units": (64,),
    "subsampling": 4,
    "dropout": 0.0,
    "batch_norm": True,
}
_CAPSNET = {
    "filters": (256,),
    "kernel_size": 9,
    "capsule_types": 32,
    "primary_dim": 8,
    "class_dim": 16,
    "routings": 3,
    "decoder_units": (512, 1024),
    **_UNREGULARISED,
}
_SLOW = {"learning_rate": 1e-4}
_CIFAR: dict[str, Any] = {"pad": 10, "recipe": _SLOW, "for_cifar": True}
_DECAY_EACH_EPOCH = {"decay": 0.9, "decay_every": 1}

PRESETS: Mapping[str, Preset] = {
    "mlp": Preset(
        "Mouton's MNIST MLP",
        "mlp",
        {"units": (400, 400, 400, 400), **_UNREGULARISED},
        pad=6,
        recipe={"learning_rate": 5e-4},
    ),
    "cnn": Preset("Mouton's CNN: three convolutions, each with a max pool", "cnn", _CNN, pad=6),
    "cnn-blurpool": Preset("cnn with anti-aliased pools", "cnn", {**_CNN, "blur": 5}, pad=6),
    "cnn-gap": Preset(
        "No subsampling and a global average pool: invariant to shifts on the canvas",
        "cnn_gap",
        {"filters": (16, 32), "kernel_size": 7, "units": (), **_UNREGULARISED},
        pad=6,
        recipe={"learning_rate": 3e-3, "batch_size": 32},  # at 1e-2, most of its ReLUs can die
    ),
    "cnn-minimal": Preset(
        "One filter, one pool, no hidden layer; Mouton trains it with --classes 0,1,2",
        "cnn_minimal",
        {"filters": (1,), **_UNREGULARISED},
    ),
    "stn": Preset(
        "A spatial transformer, then cnn", "stn", {**_CNN, **_TRANSFORMER}, pad=6, recipe=_SLOW
    ),
    "mlp-cifar": Preset(
        "Mouton's CIFAR-10 MLP",
        "mlp",
        {"units": (4000, 4000), **_UNREGULARISED},
        **_CIFAR,
    ),
    "cnn-cifar": Preset("A wider cnn with 4x4 pools", "cnn", _CNN_CIFAR, **_CIFAR),
    "stn-cifar": Preset(
        "A deeper spatial transformer, then cnn-cifar",
        "stn_cifar",
        {**_CNN_CIFAR, **_TRANSFORMER},
        **_CIFAR,
    ),
    "cnn-gti": Preset(
        "The GTI paper's CNN: two pairs of unpadded convolutions, with dropout", "cnn_gti", _CNN_GTI
    ),
    "capsnet": Preset(
        "Capsules with dynamic routing and a decoder", "capsnet", _CAPSNET, recipe=_DECAY_EACH_EPOCH
    ),
    "capsnet-small": Preset(
        "capsnet, narrow enough to train on a CPU",
        "capsnet",
        {**_CAPSNET, "filters": (32,), "capsule_types": 8, "decoder_units": (128, 256)},
        recipe=_DECAY_EACH_EPOCH,
    ),
    "cnn-aps": Preset(
        "Circular padding, polyphase pools and a global pool: invariant to circular shifts",
        "cnn_aps",
        {**_CNN_BODY, "units": (200,)},
        pad=6,
    ),
    "cnn-centered": Preset(
        "cnn-gti behind Recenter: invariant to shifts of an object on an empty background",
        "cnn_centered",
        _CNN_GTI,
    ),
    "cnn-normalized": Preset(
        "cnn behind Recenter with a radius: also normalises the size of such an object",
        "cnn_normalized",
        {**_CNN, "radius": 0.2},
        pad=6,
    ),
    "cnn-steerable": Preset(
        "Convolutions that rotate with the image: invariant to quarter turns, nearly to any angle",
        "cnn_steerable",
        _CNN_STEERABLE,
        recipe={"learning_rate": 5e-3, "batch_size": 32, "decay": 0.6, "interpolation": "bilinear"},
    ),
}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]


def resolve_options(name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns all options of a preset, with `changes` checked and applied."""
    options = dict(find_preset(name).options)
    for typed_key, value in changes.items():
        key = typed_key.replace("-", "_")
        if key not in options:
            raise unknown(f"{name} option", typed_key, options)
        options[key] = read_option(key, value)
    is_steerable = "rotations" in options
    if is_steerable and options["kernel_size"] % 2 == 0:
        raise InputError(
            f"{name} needs an odd kernel_size, such as 5, so that a filter rotates about its "
            f"middle pixel, not {options['kernel_size']}."
        )
    convolutions_per_pool = 2 if is_steerable else 1
    pools = len(options.get("filters", ())) // convolutions_per_pool
    if options.get("subsampling", 1) > (most := 2**pools):
        raise InputError(
            f"subsampling={options['subsampling']} needs more pools than `filters` gives. "
            f"Set subsampling to {most} or less, or list more filters."
        )
    if options.get("position", 0) >= len(options.get("filters", [1])):
        raise InputError("position must leave a convolution after the transformer. Lower it.")
    return options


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

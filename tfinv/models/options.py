"""The options of `--set`: what each means, and the values that it takes."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, TypeAlias

from pydantic import BeforeValidator, Field

from tfinv.options import between, checked, expecting
from tfinv.spelling import spelling

OptionValue: TypeAlias = bool | int | float | str | Sequence[int]


class Option(NamedTuple):
    """`kind` is the type that pydantic reads a Python value or text as."""

    meaning: str
    kind: object


def _as_sizes(value: object) -> object:
    if isinstance(value, str):
        return [] if value.lower() == "none" else re.findall(r"[^\s,()\[\]]+", value)
    return value if isinstance(value, list | tuple) else [value]


def _sizes(fewest: int) -> object:
    length = Field(min_length=fewest, max_length=64)
    words = expecting(f"{fewest} to 64 sizes, such as 32,64")
    return Annotated[tuple[object, ...], length, BeforeValidator(_as_sizes), words]


def _whole(least: int, most: int) -> object:
    return Annotated[int, between(least, most)]


_Width: TypeAlias = Annotated[int, between(1, 65_536)]
_DIGITS_AS_NUMBER = BeforeValidator(lambda x: int(x) if str(x).isdecimal() else x)
_Stride: TypeAlias = Annotated[Literal[1, 2, 4, 8, 16, 32], _DIGITS_AS_NUMBER]
_Rotations: TypeAlias = Annotated[Literal[4, 8, 12, 16], _DIGITS_AS_NUMBER]
_Switch: TypeAlias = Annotated[bool, expecting("true or false")]

OPTIONS: Mapping[str, Option] = {
    "filters": Option("filters of each convolution", _sizes(1)),
    "units": Option("sizes of the hidden dense layers, or none", _sizes(0)),
    "dropout": Option("dropout rate, 0 for none", Annotated[float, between(0, 0.95)]),
    "batch_norm": Option("batch normalisation before each ReLU", _Switch),
    "subsampling": Option("total stride: the first pools stride 2", _Stride),
    "pool_size": Option("window of each max pool", _whole(1, 16)),
    "blur": Option("size of the binomial blur in each pool, 0 for none", _whole(0, 15)),
    "head": Option(
        "dense, or convolutional: 1x1 convolutions of `units`, then a global average",
        Literal["dense", "convolutional"],
    ),
    "kernel_size": Option("window of each convolution", _whole(1, 31)),
    "rotations": Option("orientations of each filter: 4, 8, 12 or 16", _Rotations),
    "mirrors": Option("add each orientation's mirror image, for invariance to mirroring", _Switch),
    "radius": Option(
        "the radius that objects are scaled to, as a share of the canvas's side",
        Annotated[float, between(0.01, 0.5)],
    ),
    "transform": Option(
        "what the transformer may do: affine, similarity, attention or translation",
        Literal["affine", "similarity", "attention", "translation"],
    ),
    "position": Option("convolutions and pools that come before the transformer", _whole(0, 8)),
    "localizer_units": Option("size of the localiser's dense layer", _Width),
    "identity_penalty": Option(
        "weight of a loss that keeps theta near identity", Annotated[float, between(0, 1000)]
    ),
    "capsule_types": Option("primary capsules at each position", _whole(1, 1024)),
    "primary_dim": Option("length of a primary capsule", _whole(1, 256)),
    "class_dim": Option("length of a class capsule", _whole(1, 256)),
    "routings": Option("rounds of dynamic routing", _whole(1, 20)),
    "decoder_units": Option("sizes of the decoder's hidden layers, or none", _sizes(0)),
}


def read_option(name: str, value: object) -> OptionValue:
    """Checks a Python value, or the text of `--set`."""
    with spelling("keys"):  # it is a key of `options`, and has no flag of its own
        read: OptionValue = checked(name, value, OPTIONS[name].kind)
        if isinstance(read, tuple):
            return tuple(checked(f"Each of {name}", size, _Width) for size in read)
    return read

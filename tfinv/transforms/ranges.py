"""The options that say how far images are transformed, in training and in measuring alike."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

from pydantic import AfterValidator, PlainValidator, model_validator

from tfinv.errors import InputError
from tfinv.options import Options, Switch, between, checked, option, two
from tfinv.spelling import spell

LARGEST_SHIFT = 4096
MOUTON_SAMPLING = {"edge": "zeros", "interpolation": "nearest"}

Edge: TypeAlias = Literal["zeros", "replicate", "reflect", "circular", "crop"]
Interpolation: TypeAlias = Literal["nearest", "bilinear"]
ProtocolName: TypeAlias = Literal["mouton"]
_Pixels: TypeAlias = Annotated[int, between(0, LARGEST_SHIFT)]
_Factor: TypeAlias = Annotated[float, between(0.01, 100)]


def _pixels_or_share(value: object) -> int | str:
    if isinstance(value, str):
        match = re.fullmatch(r"(?P<pixels>\d+) *(px)?|(?P<share>\d+(\.\d+)?) *%", value.strip())
        if not match or float(match["share"] or 0) >= 100:
            raise InputError(
                f"{spell('translate')} must be whole pixels, such as 4, or a share of the side "
                f"below 100%, such as 30%, not {value!r}."
            )
        if share := float(match["share"] or 0):
            return f"{share:g}%"
        value = int(match["pixels"] or 0)
    return int(checked("translate", value, _Pixels))


def _lower_first(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] > scale[1]:
        raise InputError(
            f"{spell('scale')} takes the lower factor first: {spell('scale', scale[::-1])}."
        )
    return scale


class Ranges(Options):
    """The largest amount of each transform, and how the moved image is sampled.

    An `edge` that is not named is yet to be chosen, by `tfinv.data.edges.fitted`.
    """

    translate: Annotated[int | str, PlainValidator(_pixels_or_share)] = option(
        0, "The largest shift: pixels, or a share of each side such as 10%.", "PX|10%"
    )
    rotate: Annotated[float, between(0, 180)] = option(0.0, "The largest angle, in degrees.", "DEG")
    scale: Annotated[tuple[_Factor, _Factor], two("0.5 and 2"), AfterValidator(_lower_first)] = (
        option((1.0, 1.0), "The least and the largest scale factor.", "LO HI")
    )
    subpixel: Switch = option(False, "Shifts of up to half a pixel, always bilinear.")
    shear: Annotated[float, between(0, 80)] = option(0.0, "The largest slant, in degrees.", "DEG")
    flip: Switch = option(False, "Flips from left to right.")
    turns: Switch = option(False, "Quarter turns.")
    edge: Edge = option(
        "zeros",
        "What fills the space that a transform leaves: zeros, replicate, reflect or circular. "
        "With crop, a window moves over an enlarged image instead. Default: zeros for one object "
        "on black, replicate on another plain background, and reflect for photos.",
        "MODE",
    )
    interpolation: Interpolation = option("bilinear", "nearest or bilinear.", "MODE")

    def __repr_args__(self) -> Iterator[tuple[str | None, object]]:
        """Leaves out an edge that is yet to be chosen, since a study tells its runs apart so."""
        return (pair for pair in super().__repr_args__() if pair[0] != "edge" or self.names_edge)

    @property
    def names_edge(self) -> bool:
        return "edge" in self.model_fields_set

    @property
    def sampling(self) -> str:
        return f"{spell('edge', self.edge)} and {spell('interpolation', self.interpolation)}"


class ProtocolRanges(Ranges):
    """Ranges whose sampling a paper's protocol may set. Only what it sets is recorded."""

    protocol: ProtocolName | None = option(
        None, "mouton: zero fill and nearest sampling, as in the papers.", "NAME", exclude=True
    )

    @model_validator(mode="before")
    @classmethod
    def _with_its_sampling(cls, given: object) -> object:
        return with_protocol(given) if isinstance(given, Mapping) else given


def with_protocol(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Adds the options that the named protocol stands for, unless they are named too."""
    return {**MOUTON_SAMPLING, **given} if given.get("protocol") else given


class RangeOptions(TypedDict, total=False):
    """The transforms of `Ranges`, as keyword arguments."""

    translate: int | str | None
    rotate: float | None
    scale: tuple[float, float] | None
    subpixel: bool | None
    shear: float | None
    flip: bool | None
    turns: bool | None

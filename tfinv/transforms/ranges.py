"""The options that say how far images are transformed, in training and in measuring alike."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from pydantic import create_model, model_validator

from tfinv.errors import InputError
from tfinv.options import Options, option
from tfinv.spelling import spell
from tfinv.transforms.table import TRANSFORMS
from tfinv.transforms.transform import GeometricTransform, Transform
from tfinv.transforms.user import USER_OPTION, UserTransform

Edge: TypeAlias = Literal["zeros", "replicate", "reflect", "circular", "crop"]
Interpolation: TypeAlias = Literal["nearest", "bilinear"]
ProtocolName: TypeAlias = Literal["mouton"]

MOUTON_SAMPLING = {"edge": "zeros", "interpolation": "nearest"}
TRANSFORM_OPTIONS = {
    each.name: each for each in (*(each.option for each in TRANSFORMS.values()), USER_OPTION)
}
_SIDES_OF_A_CROPPED_SHIFT = 4  # the image is then enlarged to 81 times its pixels

if TYPE_CHECKING:  # a type checker cannot see these fields, so `Ranges.value_of` reads them

    class _TransformOptions(Options):
        transforms: tuple[UserTransform, ...] = ()

else:
    _TransformOptions = create_model(
        "TransformOptions",
        __base__=Options,
        **{name: (each.type, each.field) for name, each in TRANSFORM_OPTIONS.items()},
    )


class Ranges(_TransformOptions):
    """The option of each transform in the table, the user's own, and how a moved image is sampled.

    An `edge` that is not named is yet to be chosen, by `tfinv.data.feeding.edges.fitted`.
    """

    edge: Edge = option(
        "zeros",
        "What fills the space that a transform leaves: zeros, replicate, reflect or circular. "
        "With crop, a window moves over an enlarged image instead. Default: zeros for one object "
        "on black, replicate on another plain background, and reflect for photos.",
        "MODE",
    )
    interpolation: Interpolation = option("bilinear", "nearest or bilinear.", "MODE")

    @property
    def asked(self) -> list[Transform]:
        """The transforms that are asked for, in the order of the table, and then the user's."""
        listed = (each for each in TRANSFORMS.values() if self.range_of(each.name) != each.identity)
        return [*listed, *self.transforms]

    def has(self, transform: str) -> bool:
        return TRANSFORMS[transform] in self.asked

    def value_of(self, transform: str) -> Any:
        """Returns the value of a transform's option, such as "10%"."""
        return getattr(self, TRANSFORMS[transform].option.name)

    def range_of(self, transform: str) -> float:
        return TRANSFORMS[transform].max_magnitude(self.value_of(transform))

    def max_magnitudes(self, canvas: tuple[int, int]) -> dict[Transform, float]:
        """Returns each transform that is asked for, with its range on images of this size."""
        return dict(
            each.on_canvas(self.value_of(each.name) if each.name in TRANSFORMS else 1, canvas)
            for each in self.asked
        )

    def without(self, transforms: Iterable[str]) -> Self:
        """Returns them with the options of these transforms of the table at their defaults."""
        options = (TRANSFORMS[name].option for name in transforms)
        return self.model_copy(update={each.name: each.field.default for each in options})

    @property
    def names_edge(self) -> bool:
        return "edge" in self.model_fields_set

    @property
    def leaves_gaps(self) -> bool:
        """Whether the choice of an edge can change an image."""
        return any(each.leaves_gaps for each in self.asked)

    @property
    def moves_pixels(self) -> bool:
        return any(isinstance(each, GeometricTransform) for each in self.asked)

    @property
    def resamples(self) -> bool:
        """Whether the choice of an interpolation can change an image."""
        return any(each.resamples for each in self.asked)

    def interpolation_for(self, transforms: Iterable[Transform]) -> Interpolation:
        return "bilinear" if any(each.needs_bilinear for each in transforms) else self.interpolation

    def crop_margin(self, canvas: tuple[int, int]) -> int:
        """Returns the pixels of real content that `edge="crop"` needs on each side."""
        if self.edge != "crop":
            return 0
        _, shift = TRANSFORMS["translate"].on_canvas(self.value_of("translate"), canvas)
        pixels = shift + self.has("subpixel")
        if pixels > (largest := _SIDES_OF_A_CROPPED_SHIFT * max(canvas)):
            raise InputError(
                f"With {spell('edge', 'crop')}, a shift of {pixels:g} px would enlarge each image "
                f"beyond what memory holds. Lower {spell('translate')} to {largest} or less."
            )
        return int(pixels)

    def require_shifts_if_cropped(self) -> None:
        if self.edge == "crop" and any(
            not each.is_shift and isinstance(each, GeometricTransform) for each in self.asked
        ):
            raise InputError(
                f"{spell('edge', 'crop')} is for shifts alone. Use reflect for other transforms."
            )

    def describe_sampling(self) -> str:
        return f"{spell('edge', self.edge)} and {spell('interpolation', self.interpolation)}"

    def describe_ranges(self) -> str:
        """Names the transforms, and any sampling that was asked for and is not the papers'."""
        used = self.model_dump(include=set(TRANSFORM_OPTIONS), exclude_defaults=True)
        used |= dict.fromkeys(used.pop("transforms", ()), True)
        named = self.model_dump(include=set(MOUTON_SAMPLING), exclude_unset=True)
        used |= {name: value for name, value in named.items() if value != MOUTON_SAMPLING[name]}
        words = (name if value is True else f"{name} {value}" for name, value in used.items())
        return ", ".join(words) or "plain images"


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

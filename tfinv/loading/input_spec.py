"""What a user must say of a model that tfinv did not train: how to feed it and read it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self, TypeAlias

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from tfinv.data.images.image_form import RESIZED_BY, ImageForm, Resize
from tfinv.data.images.preprocessing import (
    NORMALISATION,
    PIXEL_RANGE_HELP,
    BlackAndWhite,
    ImageSize,
    Layout,
    Pad,
    Preprocessing,
)
from tfinv.errors import InputError
from tfinv.loading.class_labels import Labels, label_lines
from tfinv.options import Options, Switch, between, expecting, option, split_list, two
from tfinv.spelling import spell
from tfinv.tasks.class_scores import OutputKind
from tfinv.tasks.table import task_named


def _black_and_white(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise InputError(
            f"{spell('input_range')} takes the values of black and of white, such as 0 and 255."
        )
    return ends


def _library(name: str) -> str:
    if name not in RESIZED_BY:
        raise InputError(
            f"{spell('resized_by')} takes one of {', '.join(RESIZED_BY)}, not {name!r}. The first "
            "two are Keras' functions, whose filters differ."
        )
    return name


_Level: TypeAlias = Annotated[float, between(-1e6, 1e6)]
_Spread: TypeAlias = Annotated[float, between(1e-6, 1e6)]
_LISTED = BeforeValidator(lambda value: np.ravel(split_list(value)).tolist())  # type: ignore[call-overload]
_SOME = Field(min_length=1)


class InputSpec(Options):
    """The model options of `tfinv.load`. Those about the input resolve into a `Preprocessing`."""

    input_range: Annotated[
        tuple[_Level, _Level], two("0 and 255"), AfterValidator(_black_and_white)
    ] = option(
        (0.0, 1.0), "Its black and white. Default: what the model shows, or 0 and 1.", "LO HI"
    )
    mean: Annotated[
        tuple[_Level, ...], _SOME, _LISTED, expecting("one number a channel, such as 0.5,0.4,0.3")
    ] = option((0.0,), "Subtracted after that: one number, or one a channel in its order.", "R,G,B")
    std: Annotated[
        tuple[_Spread, ...], _SOME, _LISTED, expecting("one number a channel, each above 0")
    ] = option((1.0,), "Then divided by.", "R,G,B")
    bgr: Switch = option(False, "It takes the blue channel first.")
    class_names: Annotated[tuple[str, ...], BeforeValidator(label_lines)] | None = option(
        None, "The name of each output, in order: a label file, a,b,c or imagenet.", "FILE|imagenet"
    )
    output: Annotated[str, BeforeValidator(str)] | None = option(
        None, "The name or position of the output to use, if it has several.", "NAME"
    )
    task: Annotated[str, AfterValidator(lambda name: task_named(name).name)] | None = option(
        None,
        "What its output means, where the model does not show it plainly.",
        "classes|tags|embeddings|masks|boxes",
    )
    threshold: Annotated[float, between(0.001, 0.999)] = option(
        0.5, "The probability from which a tag, a box or a sigmoid's pixel counts.", "P"
    )
    scores: OutputKind | None = option(
        None, "What it returns, in place of what is detected.", "logits|probabilities"
    )
    image_size: ImageSize | None = option(
        None, "The height and width to resize images to. Image files default to its own.", "H W"
    )
    resize: Resize | None = option(
        None,
        "crop takes the centre, and letterbox adds a grey border. Default stretch.",
        "stretch|crop|letterbox",
    )
    resized_by: Annotated[str, AfterValidator(_library)] | None = option(
        None, f"What resized its training images: {', '.join(RESIZED_BY)}.", "NAME"
    )
    pad: Pad = option(0, "Zeros to add on each side after that.", "PX")
    pixel_range: BlackAndWhite | None = option(None, PIXEL_RANGE_HELP, "LO HI")
    imports: Annotated[
        tuple[str, ...], BeforeValidator(lambda value: list(map(str, np.ravel(value))))
    ] = option(
        (),
        "Modules or .py files that define its custom layers. They are run.",
        "MODULE",
        repeated=True,
    )

    def filled_from(self, other: Self) -> Self:
        """Takes the other's value wherever this one was given none."""
        return other.model_copy(update=self.model_dump(exclude_unset=True))

    @property
    def states_range(self) -> bool:
        """Whether the user has said what values the model takes, even if those are the default."""
        return bool(self.model_fields_set & {"input_range", "mean", "std"})

    @property
    def image_form(self) -> ImageForm:
        return ImageForm(
            self.image_size,
            resize=self.resize or "stretch",
            resampling=RESIZED_BY[self.resized_by] if self.resized_by else "bilinear",
            keeps_own_size=True,
            pixel_range=self.pixel_range,
        )

    def form_over(self, stated: ImageForm | None) -> ImageForm:
        """Returns the form that a model's file states, with what these options change in it."""
        own = self.image_form
        if stated is None:
            return own
        resampling = own.resampling if self.resized_by else stated.resampling
        return replace(
            own if self.resize else stated,  # `resize` is of the whole image
            image_size=self.image_size or stated.image_size,
            channels=stated.channels,
            resampling=resampling,
            keeps_own_size=True,
            pixel_range=self.pixel_range,
        )

    @property
    def labels(self) -> Labels | None:
        return Labels.parse(self.class_names) if self.class_names else None

    @property
    def descriptions(self) -> set[str]:
        """The options that were given to describe the model."""
        return set(
            self.model_dump(exclude_defaults=True, exclude={"imports", "pixel_range", "threshold"})
        )

    def resolve(
        self, image_shape: Sequence[int], layout: Layout, stated: ImageForm | None = None
    ) -> Preprocessing:
        """Returns the preprocessing that these options give, for images of this shape."""
        height, width, channels = image_shape
        form = self.form_over(stated)
        preprocessing = Preprocessing.of(
            form, form.image_size or (height, width), channels, self.pad
        )
        return replace(preprocessing, layout=layout, **self.model_dump(include=set(NORMALISATION)))

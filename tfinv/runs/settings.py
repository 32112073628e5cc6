"""All that decides a run's result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from tfinv.data.dataset import Dataset
from tfinv.data.image_form import ImageForm, Resize
from tfinv.data.preprocessing import PIXEL_RANGE_HELP, BlackAndWhite, ImageSize, Pad
from tfinv.errors import InputError
from tfinv.models.presets import PRESETS
from tfinv.options import Count, Options, Seed, option
from tfinv.runs.recipe import Recipe
from tfinv.spelling import spell
from tfinv.transforms.ranges import MOUTON_SAMPLING

_LATER_CHOICES = {"resize", "pixel_range"}


def _class_list(classes: object) -> tuple[str, ...]:
    listed = classes if isinstance(classes, list | tuple | range) else str(classes).split(",")
    names = tuple(dict.fromkeys(str(name).strip() for name in listed))
    if len(names) < 2:
        raise InputError(
            f"{spell('classes')} takes two or more names, such as 0,1,2, not {classes!r}."
        )
    return names


def _from_record(recipe: object) -> object:
    """A record that names no sampling stands for the papers'."""
    return {**MOUTON_SAMPLING, **recipe} if isinstance(recipe, Mapping) else recipe


class DataChoices(Options):
    """Which images a run sees, and in what order."""

    seed: Seed = option(0, "Decides the weights, the order and the transforms. Default 0.", "N")
    limit: Count | None = option(None, "At most this many training and test images.", "N")
    classes: Annotated[tuple[str, ...], BeforeValidator(_class_list)] | None = option(
        None, "Only these classes, such as 0,1,2.", "NAMES"
    )
    image_size: ImageSize | None = option(None, "The height and width to resize images to.", "H W")
    resize: Resize = option(
        "stretch", "crop keeps the aspect ratio, and takes the centre.", "stretch|crop"
    )
    pad: Pad = option(0, "Zeros on each side. Default: the preset's, and 0 for photos.", "PX")
    pixel_range: BlackAndWhite | None = option(None, PIXEL_RANGE_HELP, "LO HI")


class Settings(DataChoices):
    """What a user asked of a run, checked before any data is read.

    Attributes:
        preset: A preset's name, or a model to fine-tune: an absolute path, or `hf://OWNER/NAME`.
        model_options: For a file: how to feed it and read it, as `tfinv.load` takes that.
    """

    preset: str
    options: Mapping[str, Any]
    source: Dataset
    recipe: Annotated[Recipe, BeforeValidator(_from_record)]
    model_options: Mapping[str, Any]

    @model_validator(mode="after")
    def _has_files_to_scale(self) -> Self:
        self.source.require_files_for(self.pixel_range)
        return self

    @property
    def image_form(self) -> ImageForm:
        return ImageForm(self.image_size, resize=self.resize, pixel_range=self.pixel_range)

    def to_dict(self) -> dict[str, object]:
        """Leaves out the later options that are not used, so that stored digests stay the same."""
        unused = (
            _LATER_CHOICES - self.model_dump(include=_LATER_CHOICES, exclude_defaults=True).keys()
        )
        described = {key: value for key, value in self if key not in unused}
        return described | {"recipe": self.recipe.to_dict()}

    @property
    def model_file(self) -> Path | None:
        return None if self.preset in PRESETS else Path(self.preset)

"""All that decides a run's result."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from tfinv.data.dataset import Dataset
from tfinv.data.image_set import ImageSet
from tfinv.data.images.image_form import ImageForm, Resize
from tfinv.data.images.preprocessing import PIXEL_RANGE_HELP, BlackAndWhite, ImageSize, Pad
from tfinv.errors import InputError
from tfinv.models.presets import PRESETS
from tfinv.options import Count, Options, Seed, option
from tfinv.runs.recipe import Recipe
from tfinv.spelling import spell
from tfinv.transforms.ranges import MOUTON_SAMPLING


def _class_list(classes: object) -> tuple[str, ...]:
    listed = classes if isinstance(classes, list | tuple | range) else str(classes).split(",")
    names = tuple(dict.fromkeys(str(name).strip() for name in listed))
    if len(names) < 2:
        raise InputError(
            f"{spell('classes')} takes two or more names, such as 0,1,2, not {classes!r}."
        )
    return names


def short_digest(content: object) -> str:
    """Returns 16 hexadecimal digits that stand for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


class DataChoices(Options):
    """Which images a run sees, and in what order."""

    seed: Seed = option(0, "Decides the weights, the order and the transforms. Default 0.", "N")
    limit: Count | None = option(None, "At most this many training and test images.", "N")
    classes: Annotated[tuple[str, ...], BeforeValidator(_class_list)] | None = option(
        None, "Only these classes, such as 0,1,2.", "NAMES"
    )
    image_size: ImageSize | None = option(None, "The height and width to resize images to.", "H W")
    resize: Resize = option(
        "stretch",
        "crop takes the centre, and letterbox adds a grey border.",
        "stretch|crop|letterbox",
    )
    pad: Pad = option(0, "Zeros on each side. Default: the preset's, and 0 for photos.", "PX")
    pixel_range: BlackAndWhite | None = option(None, PIXEL_RANGE_HELP, "LO HI")


class Settings(DataChoices):
    """What a user asked of a run, checked before any data is read.

    Attributes:
        preset: A preset's name, or a model to fine-tune: an absolute path, or
            `hf://OWNER/NAME@COMMIT`.
        model_options: For a file: how to feed it and read it, as `tfinv.load` takes that.
    """

    preset: str
    options: Mapping[str, Any]
    source: Dataset
    recipe: Recipe
    model_options: Mapping[str, Any]

    @model_validator(mode="after")
    def _has_files_to_scale(self) -> Self:
        self.source.require_files_for(self.pixel_range)
        return self

    @property
    def image_form(self) -> ImageForm:
        return ImageForm(self.image_size, resize=self.resize, pixel_range=self.pixel_range)

    @property
    def key(self) -> str:
        """Is the same for settings that ask for the same run, before any data is read."""
        # Sampling that is not named is yet to be chosen, so it is not the same as its default.
        named = sorted(self.recipe.model_fields_set & MOUTON_SAMPLING.keys())
        return short_digest([self.model_dump(), named])

    @property
    def model_file(self) -> Path | None:
        return None if self.preset in PRESETS else Path(self.preset)

    @property
    def revision(self) -> str | None:
        """The commit on the hub that it starts from, as a card has it."""
        return self.preset if self.preset.startswith("hf://") and "@" in self.preset else None

    def fitted_to(self, data: ImageSet) -> tuple[Self, str]:
        """Returns them with what the training images decide, and the sampling in words."""
        recipe, choice = self.recipe.fitted_to(data.images, self.pad)
        image_size = self.image_size or data.image_shape[:2]
        return self.model_copy(update={"image_size": image_size, "recipe": recipe}), choice

    def configuration(self, fingerprint: str) -> str:
        """Returns a digest that is the same for runs that differ only in seed.

        It leaves out each option that has its default, so that a new option changes no digest.

        Args:
            fingerprint: The run's. It stands for the data as it was chosen and read, and for a
                model that is fine-tuned.
        """
        preset = PRESETS.get(self.preset)
        defaults = preset.options if preset else {}
        options = {key: value for key, value in self.options.items() if value != defaults[key]}
        covered = {"preset", "options", "source", "limit", "classes", "pixel_range", "seed"}
        others = self.model_dump(exclude=covered, exclude_defaults=True)
        if self.source.group_by:  # it decides the validation images
            others["group_by"] = self.source.group_by
        return short_digest([preset and self.preset, options, others, fingerprint])

"""`Metadata`: what a model file says of itself, where it has no card of tfinv's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tfinv.data.images.image_form import ImageForm
from tfinv.loading.class_labels import Labels
from tfinv.tasks.task import Head

LARGEST_METADATA_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Metadata:
    """Unlike a card it may leave anything open, and the user's options override each part.

    Attributes:
        normalisation: Fields of `NORMALISATION`. With `input_range` alone, and a quantised input,
            they are taken as the user's would be.
        form: How its images are resized.
        source: What to call the place that says so.
        head: What it says of its output, in place of what its adapter sees.
    """

    labels: Labels | None = None
    normalisation: Mapping[str, Any] = field(default_factory=dict, hash=False)
    form: ImageForm | None = None
    source: str = "the file's metadata"
    head: Head | None = None

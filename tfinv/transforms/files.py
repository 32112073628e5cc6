"""The transforms that act on an original, before it has the model's size: JPEG and resizers."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np

from tfinv.options import Switch, between, expecting, option
from tfinv.transforms.transform import FileTransform, Floats, TransformOption, Words


class Jpeg(FileTransform):
    """The original, saved as a JPEG at its own size. The amount is the quality, and 100 is none."""

    name = "jpeg"
    option = TransformOption(
        "jpeg",
        Annotated[int, between(0, 100), expecting("a whole quality from 0 to 100, such as 50")],
        option(0, "Save each original as a JPEG of at least this quality, such as 50.", "QUALITY"),
    )
    identity = 100
    spacing = (5, 1)
    words = Words(
        "JPEG to quality {:g}",
        "saved as JPEG at a quality down to {:g}",
        "--jpeg {:g}",
        "JPEG",
        "Lowest quality",
        "{count} JPEG qualities down to {:g}",
    )

    def max_magnitude(self, value: Any) -> float:
        return float(value or self.identity)

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return 99 - np.floor(uniform[:, 0] * math.ceil(100 - max_magnitude))

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return np.unique(np.linspace(max_magnitude, 100, points).round())

    def decoding(self, amount: float) -> Mapping[str, object]:
        return {} if amount == self.identity else {"jpeg_quality": int(amount)}

    def describe(self, amount: Floats) -> str:
        return "" if amount == self.identity else f"JPEG at quality {amount:g}"


class Resizer(NamedTuple):
    """One way to bring an original to a model's size.

    Attributes:
        name: What results call it.
        words: What was done to the image.
        call: The code that does so by default, if it is a library's.
        decoding: The fields of `ImageForm` that it changes.
    """

    name: str
    words: str
    call: str
    decoding: Mapping[str, object]

    @property
    def is_a_fit(self) -> bool:
        """Whether it decides where things lie on the canvas, and is not only another filter."""
        return "resize" in self.decoding


RESIZERS = (
    Resizer("stretch", "stretched", "", {"resize": "stretch", "crop_fraction": 1.0}),
    Resizer("crop", "cropped to the centre", "", {"resize": "crop"}),
    Resizer("pillow", "resized by Pillow", "Image.resize", {"resizer": "bicubic"}),
    Resizer("pytorch", "resized by PyTorch", "torchvision's Resize", {"resizer": "bilinear"}),
    Resizer("keras", "resized by Keras", "keras.utils.load_img", {"resizer": "nearest"}),
    Resizer("tensorflow", "resized by TensorFlow", "tf.image.resize", {"resizer": "aliased"}),
    Resizer("opencv", "resized by OpenCV", "cv2.resize", {"resizer": "aliased"}),
)


class Resizers(FileTransform):
    """The original, resized in another way. The amount counts `RESIZERS` from 1.

    A deployed model meets one resizer on every image, so a mean over them would hide a bad one. A
    measurement therefore draws `EVERY`, and the evaluator then tries them all.
    """

    EVERY = -1

    name = "resizer"
    option = TransformOption(
        "resizers",
        Switch,
        option(
            False,
            "Resize as Pillow, OpenCV, TensorFlow, PyTorch and Keras do, and crop.",
            negatable=True,
        ),
    )
    ranged_numbers = 0
    passes = 4  # two share a filter, and the model's own filter and fit need no pass
    words = Words(
        "Any other resizer", "resized in any other usual way", "--resizers", grid="every resizer"
    )

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return 1 + np.floor(uniform[:, 0] * len(RESIZERS))

    def sample_change(self, uniform: Floats, max_magnitude: float) -> Floats:
        return np.full(len(uniform), float(self.EVERY))

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return np.arange(len(RESIZERS) + 1.0)

    def decoding(self, amount: float) -> Mapping[str, object]:
        return self._numbered(amount).decoding if amount else {}

    def as_numbers(self, amounts: Floats) -> Floats:
        return np.full(len(amounts), np.nan)

    def describe(self, amount: Floats) -> str:
        return self._numbered(float(amount)).words if amount else ""

    @staticmethod
    def keeping_the_fit(amounts: Floats) -> Floats:
        """Returns the model's own way in place of a crop or a stretch."""
        fits = [number for number, each in enumerate(RESIZERS, 1) if each.is_a_fit]
        return np.where(np.isin(amounts, fits), 0, amounts)

    def _numbered(self, amount: float) -> Resizer:
        """Where one picture must stand for `EVERY`, it is the last one's."""
        return RESIZERS[-1 if amount == self.EVERY else int(amount) - 1]

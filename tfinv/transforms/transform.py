"""What a transform is: a change to an image, which is sampled and then applied at one stage.

The stages are the file, its pixels and their geometry, in that order. Each has a base class here.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic.fields import FieldInfo

Floats: TypeAlias = NDArray[np.float64]
Amounts: TypeAlias = Mapping[str, Floats]
"""By a transform's name, how much of it each image gets. Each array has a row an image."""


def seeds_from(uniform: Floats) -> Floats:
    """Maps numbers in [0, 1) to whole ones above 0."""
    return 1 + np.floor(uniform * 2**32)


class Words(NamedTuple):
    """How reports speak of a transform. `{:g}` stands for its range.

    Attributes:
        condition: The title of its figures.
        done: What was done to the images.
        flag: What trains a model on it.
        heading: The title of its curves. A transform with a single step has none.
        axis: The name of the range in those.
        grid: What the worst case tries. `{count}` stands for the number of amounts.
    """

    condition: str
    done: str = ""
    flag: str = ""
    heading: str = ""
    axis: str = ""
    grid: str = "a grid of {count} amounts to {:g}"


class TransformOption(NamedTuple):
    """The option that asks for a transform, in Python, in commands and in study files."""

    name: str
    type: object
    field: FieldInfo


class Transform(ABC):
    """One way to change an image that should not change a model's prediction.

    Attributes:
        identity: The amount, and the range, at which it changes nothing.
        spacing: Its curve has at most this many steps, each a round multiple of this distance.
            With None, it has a single step.
        ranged_numbers: How many of an image's two random numbers place it within the range. The
            others are seeds or choices, which have no ends.
        passes: The forward passes that one draw takes an image.
        is_shift: Whether a window on a larger image can make it, as `edge="crop"` does.
        leaves_gaps: Whether it can show what lies beyond the image's edge.
        resamples: Whether it reads between pixels, so that the interpolation matters.
        needs_bilinear: Whether the nearest pixel would undo it.
        may_change_class: Whether the right answer may change with it, as a 6 becomes a 9.
    """

    name: str
    option: ClassVar[TransformOption]
    words: ClassVar[Words]
    identity: ClassVar[float] = 0
    spacing: ClassVar[tuple[int, float] | None] = None
    ranged_numbers: ClassVar[int] = 2
    passes: ClassVar[int] = 1
    is_shift: ClassVar[bool] = False
    leaves_gaps: ClassVar[bool] = False
    resamples: ClassVar[bool] = False
    needs_bilinear: ClassVar[bool] = False
    may_change_class: ClassVar[bool] = False

    def max_magnitude(self, value: Any) -> float:
        """Returns the range that this value of its option asks for."""
        return float(value)

    def on_canvas(self, value: Any, canvas: tuple[int, int]) -> tuple["Transform", float]:
        """Returns the transform and its range for images of this size."""
        return self, self.max_magnitude(value)

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        """Maps two numbers in [0, 1) for each image to amounts that are uniform in the range."""
        return (2 * uniform[:, 0] - 1) * max_magnitude

    def sample_change(self, uniform: Floats, max_magnitude: float) -> Floats:
        """Like `sample`, for a comparison with the untransformed image."""
        return self.sample(uniform, max_magnitude)

    def grid(self, max_magnitude: float, points: int) -> Floats:
        """Returns the amounts that the worst case tries. The identity may be among them."""
        return np.linspace(-max_magnitude, max_magnitude, 2 * points - 1)

    def as_numbers(self, amounts: Floats) -> Floats:
        """Returns one number an image, for tables. That of a shift is its length."""
        return amounts if amounts.ndim == 1 else np.asarray(np.linalg.norm(amounts, axis=1))

    @abstractmethod
    def describe(self, amount: Floats) -> str:
        """Words one image's amount, or returns nothing for the identity."""


class GeometricTransform(Transform):
    """A transform that moves pixels. Several are applied as one warp, so each blurs only once."""

    leaves_gaps = True
    resamples = True

    @abstractmethod
    def matrices(self, amounts: Floats) -> Floats:
        """Returns an affine matrix for each amount, as geometric.py defines them."""


class PixelTransform(Transform):
    """A transform that changes the values of pixels. It comes before any padding or warp."""

    @abstractmethod
    def apply(self, images: NDArray[np.float32], amounts: Floats) -> NDArray[np.float32]:
        """Returns a batch in [0, 1], channels last, with each image changed by its own amount."""


class FileTransform(Transform):
    """A transform that prepares an original file or array in another way. It comes first."""

    @abstractmethod
    def decoding(self, amount: float) -> Mapping[str, object]:
        """Returns the fields of `ImageForm` that this amount changes."""

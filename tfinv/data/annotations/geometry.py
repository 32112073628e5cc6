"""Where an image lies on the canvas, so that its masks and boxes can follow it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.annotations.label_set import IGNORED
from tfinv.data.images.image_files import orientation_of
from tfinv.data.images.image_form import ImageForm, Size
from tfinv.data.images.originals import files_of, form_of
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.data.images.spool import Images

_LEAST_SHARE_SHOWN = 0.5


class _Axis(NamedTuple):
    """On a `side` of so many pixels, the image begins at `start`, and shows `low` to `high`."""

    side: int
    start: float
    length: float
    low: float
    high: float

    def moved(self, resized: int, shift: int, side: int) -> "_Axis":
        start, length, low, high = (resized / self.side * each for each in self[1:])
        return _Axis(side, start + shift, length, max(low + shift, 0), min(high + shift, side))

    def sources(self, own: int) -> NDArray[np.int64]:
        """Returns the nearest of `own` pixels for each one here, or -1 where none shows."""
        centres = np.arange(self.side) + 0.5
        nearest = np.floor((centres - self.start) * own / self.length).clip(0, own - 1)
        return np.where((self.low <= centres) & (centres < self.high), nearest, -1).astype(np.int64)


@dataclass(frozen=True)
class Placement:
    """Where an upright image lies after some steps of resizing, cropping and padding."""

    down: _Axis
    across: _Axis

    @classmethod
    def of(cls, size: Size) -> Self:
        return cls(*(_Axis(side, 0, side, 0, side) for side in size))

    @property
    def size(self) -> Size:
        return self.down.side, self.across.side

    def in_form(self, form: ImageForm) -> Self:
        steps = zip((self.down, self.across), *_resizing(form, *self.size), form.size, strict=True)
        return type(self)(*(axis.moved(*step) for axis, *step in steps))

    def padded(self, pixels: int) -> Self:
        """A negative number cuts so many off each side."""
        axes = (self.down, self.across)
        return type(self)(*(each.moved(each.side, pixels, each.side + 2 * pixels) for each in axes))

    def mask(self, mask: NDArray[Any]) -> NDArray[Any]:
        """Takes one of any resolution. Padding and borders have no label."""
        rows, columns = self.down.sources(mask.shape[0]), self.across.sources(mask.shape[1])
        is_shown = (rows >= 0)[:, None] & (columns >= 0)
        return np.where(is_shown, mask[np.ix_(rows, columns)], np.int16(IGNORED))

    def boxes(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Returns a `LabelSet`'s rows in pixels. A box that a crop takes most of is left out."""
        _, start, length, low, high = np.tile(np.transpose([self.across, self.down]), 2)
        whole = start + length * rows[:, :4]
        shown = whole.clip(low, high)
        area, left = (np.prod(each[:, 2:] - each[:, :2], axis=1) for each in (whole, shown))
        kept = (left > 0) & (left >= _LEAST_SHARE_SHOWN * area)
        return np.asarray(np.column_stack([shown, rows[:, 4]])[kept])


def placements(images: Images, preprocessing: Preprocessing, margin: int = 0) -> list[Placement]:
    """Follows each image from its file or array to the canvas, as `Warping` takes it there."""
    stored, form = (images.shape[1], images.shape[2]), preprocessing.form
    found = [Placement.of(stored)] * len(images)
    if files := files_of(images, np.arange(len(images))):
        sizes = (orientation_of(file)[0] for file in files)
        found = [Placement.of(size).in_form(form_of(images, form)) for size in sizes]
    if margin:
        if stored == form.size:  # any crop has been made
            form = replace(form, resize="stretch", crop_fraction=1.0)
        form = replace(form, image_size=(form.size[0] + 2 * margin, form.size[1] + 2 * margin))
    if stored != form.size:
        found = [each.in_form(form) for each in found]
    return [each.padded(-margin).padded(preprocessing.pad) for each in found]


def _resizing(form: ImageForm, height: int, width: int) -> tuple[Size, Size]:
    """Returns the size that such an image is resized to, and where its top left corner lands."""
    size, cut = form.placement(height, width)
    rows, columns = form.size
    return size, (max(rows - size[0], 0) // 2 - cut[0], max(columns - size[1], 0) // 2 - cut[1])

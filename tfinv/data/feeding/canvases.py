"""From stored images to transformed canvases: what a model is shown in training and measuring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.images.originals import form_of, prepared, why_not_resizable
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.data.images.spool import Images
from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.table import matrices_of, of_stage
from tfinv.transforms.transform import Amounts, FileTransform, PixelTransform, Transform
from tfinv.transforms.warp import warp

_IMAGES_TO_TRY_ON = 16


def require_applicable(ranges: Ranges, images: Images, preprocessing: Preprocessing) -> None:
    """Refuses, before any work, a transform that fails on these images or would do nothing."""
    if ranges.has("resizer") and (reason := why_not_resizable(images, preprocessing.form)):
        raise InputError(
            f"{spell('resizers')} needs originals that are larger than the model's input, but "
            f"{reason}. Give the files as they are before any resizing."
        )
    positions = np.arange(min(len(images), _IMAGES_TO_TRY_ON))
    for each in ranges.transforms:
        Warping.of(preprocessing, ranges).transformed(
            images, positions, {each.name: 1 + positions.astype(np.float64)}
        )


@dataclass(frozen=True)
class Warping:
    """How stored images become transformed canvases.

    Attributes:
        margin: For `edge="crop"`: the pixels by which the image is enlarged on each side.
        own: The user's transforms, which the table lacks.
    """

    preprocessing: Preprocessing
    interpolation: str = "nearest"
    edge: str = "zeros"
    margin: int = 0
    own: Sequence[Transform] = ()

    @classmethod
    def of(cls, preprocessing: Preprocessing, ranges: Ranges) -> Self:
        """Returns the one for all the transforms of `ranges` at once."""
        interpolation = ranges.interpolation_for(ranges.asked)
        margin = ranges.crop_margin(preprocessing.canvas)
        return cls(preprocessing, interpolation, ranges.edge, margin, ranges.transforms)

    def transformed(
        self, images: Images, positions: NDArray[np.int64], amounts: Amounts
    ) -> NDArray[np.float32]:
        """Returns the canvases of some images. `amounts` has one transform a position."""
        batch = self._read(images, positions, amounts)
        if transforms := of_stage(PixelTransform, amounts, self.own):
            size = batch.shape[1:3] if self.margin else self.preprocessing.image_size
            batch = replace(self.preprocessing, image_size=size, pad=0)(batch)
            for each in transforms:
                batch = np.asarray(each.apply(batch, amounts[each.name]).clip(0, 1), np.float32)
        return self.canvases(batch, matrices_of(amounts))

    def canvases(self, images: NDArray[Any], matrices: NDArray[Any] | None) -> NDArray[np.float32]:
        def moved(batch: NDArray[np.float32]) -> NDArray[np.float32]:
            edge = "zeros" if self.edge == "crop" else self.edge
            return batch if matrices is None else warp(batch, matrices, self.interpolation, edge)

        if not (margin := self.margin):
            return moved(self.preprocessing(images))
        # A window of the model's size moves over a larger copy, so no pixel is made up.
        height, width = self.preprocessing.image_size
        size = (height + 2 * margin, width + 2 * margin)
        enlarge = replace(self.preprocessing, image_size=size, pad=0)
        if tuple(images.shape[1:3]) == (height, width):  # any crop has been made
            enlarge = replace(enlarge, resize="stretch", crop_fraction=1.0)
        larger = enlarge(images)
        return self.preprocessing(moved(larger)[:, margin:-margin, margin:-margin])

    def _read(self, images: Images, positions: NDArray[np.int64], amounts: Amounts) -> NDArray[Any]:
        if not (transforms := of_stage(FileTransform, amounts)):
            return images[positions]
        changes: list[dict[str, object]] = [{} for _ in positions]
        for each in transforms:
            for fields, amount in zip(changes, amounts[each.name], strict=True):
                fields |= each.decoding(amount)
        form = self.preprocessing.form
        if self.margin:  # a window will move over them, so they keep the size that they have
            form = replace(form, image_size=(images.shape[1], images.shape[2]))
        form = form_of(images, form)
        return prepared(images, positions, [form.changed(**fields) for fields in changes])

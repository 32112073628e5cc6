"""From stored images to transformed canvases: what a model is shown in training and measuring."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from tfinv.backend import Tensor
from tfinv.data.preprocessing import Preprocessing
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.warp import warp


@dataclass(frozen=True)
class Warping:
    """How images become canvases that are moved.

    `margin` is for `edge="crop"`: the pixels by which the image is enlarged on each side.
    """

    preprocessing: Preprocessing
    interpolation: str = "nearest"
    edge: str = "zeros"
    margin: int = 0

    @classmethod
    def of(cls, preprocessing: Preprocessing, ranges: Ranges) -> Self:
        """Returns the one for all the transforms of `ranges` at once."""
        interpolation = ranges.interpolation_for(ranges.transforms)
        margin = ranges.crop_margin(preprocessing.canvas)
        return cls(preprocessing, interpolation, ranges.edge, margin)

    def canvases(
        self, images: Tensor, matrices: Tensor | None, warp: Callable[..., Tensor] = warp
    ) -> Tensor:
        def moved(batch: Tensor) -> Tensor:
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

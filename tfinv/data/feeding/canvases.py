"""From stored images to transformed canvases: what a model is shown in training and measuring."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import ImageSet
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.table import apply_to_pixels, of_stage
from tfinv.transforms.transform import Amounts, FileTransform, Transform
from tfinv.transforms.warp import warp


def read_batch(
    data: ImageSet, positions: NDArray[np.int64], amounts: Amounts, preprocessing: Preprocessing
) -> NDArray[Any]:
    """Returns stored images after the transforms of their files and of their pixels."""
    images = data.images[positions]
    if transforms := of_stage(FileTransform, amounts):
        if data.decoder is None:
            raise needs_files(transforms[0])
        _, height, width, channels = images.shape
        form = replace(preprocessing.form, image_size=(height, width), channels=channels)
        for place in range(len(positions)):
            changes: dict[str, Any] = {}
            for each in transforms:
                changes |= each.decoding(amounts[each.name][place])
            one = data.take(positions[place, None])
            images[place] = one.decoded_as(replace(form, **changes)).images[:][0]
    return apply_to_pixels(images, amounts)


def needs_files(transform: Transform) -> InputError:
    return InputError(f"{spell(transform.option.name)} needs image files, and these are arrays.")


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

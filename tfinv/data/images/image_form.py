"""The form that images are brought to, and the one rule by which they are resized.

`ImageForm.placement` is the rule. Batches, files and a TensorFlow graph each need another library
to carry it out, and all three have the same filters.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor

if TYPE_CHECKING:
    from PIL import Image

Size: TypeAlias = tuple[int, int]
PixelRange: TypeAlias = tuple[float, float]
Resize: TypeAlias = Literal["stretch", "crop", "letterbox"]
Fit: TypeAlias = Literal["stretch", "crop", "letterbox", "border"]
Rounding: TypeAlias = Literal["torchvision", "transformers", "timm"]
Resampling: TypeAlias = Literal["bilinear", "bicubic", "aliased", "nearest"]

PRESET_IMAGE_SIZE = (64, 64)
"""What a preset is trained at, if the images differ in size or are large."""
LARGEST_OWN_SIDE = 512
"""The longest side that a model of any size gets, unless it is asked for more."""

RESIZED_BY: Mapping[str, Resampling] = {
    "image_dataset_from_directory": "aliased",
    "load_img": "nearest",
    "tensorflow": "aliased",
    "opencv": "aliased",
    "pillow": "bicubic",
    "pytorch": "bilinear",
}
"""Each library's default filter. Keras has two, so its functions are named instead."""

_LETTERBOX_GREY = 114 / 255
_GRAPH_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


class Span(NamedTuple):
    """One side of an image: `own` pixels become `resized`, of which some are kept from `start`."""

    own: int
    resized: int
    start: int
    kept: int

    @classmethod
    def whole(cls, side: int) -> Self:
        """Returns the one that changes nothing."""
        return cls(side, side, 0, side)

    @property
    def source(self) -> tuple[float, float]:
        """Where the kept part begins and ends in the image itself."""
        end = self.start + self.kept
        return self.start * self.own / self.resized, end * self.own / self.resized


@dataclass(frozen=True)
class ImageForm:
    """What a reader of images is asked for. Unlike a `Preprocessing`, it may leave things open.

    Attributes:
        image_size: Height and width, or None to go by the images.
        channels: For image files: 1 or 3, or None to go by the files.
        resize: `"crop"` keeps the aspect ratio, and cuts off what does not fit. `"border"` keeps
            it, and fills what the image leaves free. `"letterbox"` is YOLO's border, which has its
            own rounding and fill.
        crop_fraction: Resize to `image_size / crop_fraction`, then take the centre.
        resampling: The filter. `"bilinear"` and `"bicubic"` are anti-aliased as in Pillow, and
            `"aliased"` is bilinear without that.
        keeps_own_size: With no `image_size`, take the images' usual size and not a preset's.
        pixel_range: Black and white in files of more than 8 bits, or None to go by the files.
        resizer: Another library's filter, in place of `resampling`.
        jpeg_quality: Save the image as such a JPEG, before it is resized.
        rounding: torchvision rounds the size down and the corner to the nearest pixel, transformers
            rounds both down, and timm's own resizing both to the nearest.
        fill: The colour in [0, 1] around an image that is resized to less than `image_size`.
    """

    image_size: Size | None = None
    channels: int | None = None
    resize: Fit = "stretch"
    crop_fraction: float = 1.0
    resampling: Resampling = "bilinear"
    keeps_own_size: bool = False
    pixel_range: PixelRange | None = None
    resizer: Resampling | None = None
    jpeg_quality: int | None = None
    rounding: Rounding = "torchvision"
    fill: tuple[float, ...] = (0.0,)

    def changed(self, **fields: Any) -> Self:
        """A resizer that has the form's own filter is no change."""
        form = replace(self, **fields)
        return replace(form, resizer=None) if form.resizer == form.resampling else form

    @property
    def size(self) -> Size:
        return self.image_size or PRESET_IMAGE_SIZE

    @property
    def uncropped_size(self) -> Size:
        """The least size that an image is resized to before its centre is taken."""
        height, width = (math.floor(side / self.crop_fraction) for side in self.size)
        return height, width

    @property
    def has_border(self) -> bool:
        return self.resize in ("border", "letterbox") or self.crop_fraction > 1

    @property
    def border_colour(self) -> tuple[float, ...]:
        return (_LETTERBOX_GREY,) if self.resize == "letterbox" else self.fill

    @property
    def rounds_size_down(self) -> bool:
        return self.rounding != "timm" and self.resize != "letterbox"

    def placement(self, height: int, width: int) -> tuple[Size, Size]:
        """Returns the size to resize such an image to, and the top left corner of the part to keep.

        The roundings are those of the models that are published with a centre crop.
        """
        rows, columns = self.uncropped_size
        if self.resize != "stretch":
            side = max if self.resize == "crop" else min
            whole = math.floor if self.rounds_size_down else round
            rows, columns = (
                side(rows, whole(height * columns / width)) or 1,
                side(columns, whole(width * rows / height)) or 1,
            )
        whole = math.floor if self.rounding == "transformers" else round
        top, left = whole((rows - self.size[0]) / 2), whole((columns - self.size[1]) / 2)
        return (rows, columns), (max(top, 0), max(left, 0))

    def with_border(self, kept: Tensor, library: Any, levels: PixelRange = (0, 1)) -> Tensor:
        """Fills up the kept part of an image or a batch, whose black and white are `levels`."""
        if not self.has_border:
            return kept
        shape = library.shape(kept)
        free = self.size[0] - shape[-3], self.size[1] - shape[-2]
        margins = [(0, 0)] * (len(kept.shape) - 3) + [(x // 2, x - x // 2) for x in free] + [(0, 0)]
        fill = np.interp(self.border_colour, (0, 1), levels).astype(np.float32)
        fill = fill if len(fill) == kept.shape[-1] else fill.mean()
        return library.pad(kept - fill, margins) + fill

    def spans(self, height: int, width: int) -> tuple[Span, Span]:
        """Returns the placement side by side: down, and across."""
        (rows, columns), (top, left) = self.placement(height, width)
        return (
            Span(height, rows, top, min(rows, self.size[0])),
            Span(width, columns, left, min(columns, self.size[1])),
        )


def kernel_of(resampling: Resampling) -> tuple[str, bool]:
    """Returns what the libraries call this filter, and whether they must anti-alias."""
    if resampling == "aliased":
        return "bilinear", False
    return resampling, resampling != "nearest"


def usual_size(sizes: Sequence[Size]) -> Size:
    """Returns the median height and width, shrunk to `LARGEST_OWN_SIDE` if need be."""
    height, width = map(median_low, zip(*sizes, strict=True))
    factor = min(1, LARGEST_OWN_SIDE / max(height, width))
    return max(round(height * factor), 1), max(round(width * factor), 1)


def resize_batch(
    images: Tensor, size: tuple[int, int], resampling: Resampling = "bilinear"
) -> Tensor:
    """Stretches a batch in [0, 1] to `size`."""
    from keras import ops

    if tuple(images.shape[1:3]) == size:
        return images
    kernel, antialias = kernel_of(resampling)
    images = ops.image.resize(images, size, kernel, antialias, data_format="channels_last")
    return ops.clip(images, 0, 1) if resampling == "bicubic" else images  # it overshoots at edges


def resize_plane(plane: "Image.Image", form: ImageForm) -> NDArray[np.float32]:
    """Resizes one channel of an image. It returns the kept part, for `ImageForm.with_border`."""
    return np.asarray(resample(plane, *form.spans(plane.height, plane.width), form), np.float32)


def resample(plane: "Image.Image", down: Span, across: Span, form: ImageForm) -> "Image.Image":
    """Applies the form's filter: in floats or, as Pillow's users do, in the plane's own type."""
    from PIL import Image

    (top, bottom), (left, right) = down.source, across.source
    box = (left, top, right, bottom)
    size = (across.kept, down.kept)
    resampling = form.resizer or form.resampling
    if resampling == "aliased":
        return plane.convert("F").transform(
            size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR
        )
    if resampling == "nearest":  # with a box, it would break ties in another way
        resized = plane.resize((across.resized, down.resized), Image.Resampling.NEAREST)
        end = (across.start + across.kept, down.start + down.kept)
        return resized.crop((across.start, down.start, *end))
    plane = plane if form.resizer else plane.convert("F")
    return plane.resize(size, Image.Resampling[resampling.upper()], box)


def resize_in_graph(image: Tensor, form: ImageForm, levels: PixelRange = (0, 1)) -> Tensor:
    """Resizes one float image whose size is not known until the graph runs."""
    import tensorflow as tf

    kept = form.with_border(_kept_in_graph(image, form), tf, levels)
    return tf.ensure_shape(kept, (*form.size, image.shape[-1]))


def _kept_in_graph(image: Tensor, form: ImageForm) -> Tensor:
    import tensorflow as tf

    own = tf.shape(image, tf.int64)[:2]
    resized = tf.constant(form.uncropped_size, tf.int64)
    if form.resize != "stretch":
        whole = tf.floor if form.rounds_size_down else tf.round
        scaled = tf.cast(whole(own * tf.reverse(resized, [0]) / tf.reverse(own, [0])), tf.int64)
        resized = (tf.maximum if form.resize == "crop" else tf.minimum)(resized, scaled)
        resized = tf.maximum(resized, 1)
    whole = tf.floor if form.rounding == "transformers" else tf.round
    corner = tf.maximum(whole(tf.cast(resized - form.size, tf.float32) / 2), 0)
    size = tf.minimum(tf.cast(resized, tf.int32), form.size) if form.has_border else form.size
    if form.resampling == "nearest":
        for axis in (0, 1):
            step = tf.fill(resized[axis, None], own[axis] / resized[axis])
            # Pillow adds up its steps, and their rounding breaks the ties.
            nearest = tf.cast(tf.cumsum(tf.concat([step[:1] / 2, step[1:]], 0)), tf.int64)
            kept = tf.gather(nearest, tf.cast(corner[axis], tf.int32) + tf.range(size[axis]))
            image = tf.gather(image, kept, axis=axis)
        return image
    kernel, antialias = kernel_of(form.resampling)
    batch = tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=size,
        scale=tf.cast(resized, tf.float32) / tf.cast(own, tf.float32),
        translation=-corner,
        kernel_type=_GRAPH_KERNELS[kernel],
        antialias=antialias,
    )
    return batch[0]

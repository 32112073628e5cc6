"""The form that images are brought to, and the one rule by which they are resized.

`ImageForm.placement` is the rule. Batches, files and a TensorFlow graph each need another library
to carry it out, and all three have the same filters.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor

if TYPE_CHECKING:
    from PIL import Image

Size: TypeAlias = tuple[int, int]
PixelRange: TypeAlias = tuple[float, float]
Resize: TypeAlias = Literal["stretch", "crop"]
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

_GRAPH_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


@dataclass(frozen=True)
class ImageForm:
    """What a reader of images is asked for. Unlike a `Preprocessing`, it may leave things open.

    Attributes:
        image_size: Height and width, or None to go by the images.
        channels: For image files: 1 or 3, or None to go by the files.
        resize: `"crop"` keeps the aspect ratio, and cuts off what does not fit.
        crop_fraction: Resize to `image_size / crop_fraction`, then take the centre.
        resampling: The filter. `"bilinear"` and `"bicubic"` are anti-aliased as in Pillow, and
            `"aliased"` is bilinear without that.
        keeps_own_size: With no `image_size`, take the images' usual size and not a preset's.
        pixel_range: Black and white in files of more than 8 bits, or None to go by the files.
        resizer: Another library's filter, in place of `resampling`.
        jpeg_quality: Save the image as such a JPEG, before it is resized.
    """

    image_size: Size | None = None
    channels: int | None = None
    resize: Resize = "stretch"
    crop_fraction: float = 1.0
    resampling: Resampling = "bilinear"
    keeps_own_size: bool = False
    pixel_range: PixelRange | None = None
    resizer: Resampling | None = None
    jpeg_quality: int | None = None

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

    def placement(self, height: int, width: int) -> tuple[Size, Size]:
        """Returns the size to resize such an image to, and the top left corner of the part to keep.

        The roundings are those of the models that are published with a centre crop.
        """
        rows, columns = self.uncropped_size
        if self.resize == "crop":
            rows, columns = (
                max(rows, height * columns // width),
                max(columns, width * rows // height),
            )
        corner = round((rows - self.size[0]) / 2), round((columns - self.size[1]) / 2)
        return (rows, columns), corner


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
    """Resizes one channel of a file: in floats or, as Pillow's users do, in its own type."""
    from PIL import Image

    (rows, columns), (top, left) = form.placement(plane.height, plane.width)
    height, width = form.size
    kept = (
        left * plane.width / columns,
        top * plane.height / rows,
        (left + width) * plane.width / columns,
        (top + height) * plane.height / rows,
    )
    resampling = form.resizer or form.resampling
    if resampling == "aliased":
        resized = plane.convert("F").transform(
            (width, height), Image.Transform.EXTENT, kept, Image.Resampling.BILINEAR
        )
    elif resampling == "nearest":  # with a box, it would break ties in another way
        resized = plane.resize((columns, rows), Image.Resampling.NEAREST)
        resized = resized.crop((left, top, left + width, top + height))
    else:
        plane = plane if form.resizer else plane.convert("F")
        resized = plane.resize((width, height), Image.Resampling[resampling.upper()], kept)
    return np.asarray(resized, np.float32)


def resize_in_graph(image: Tensor, form: ImageForm) -> Tensor:
    """Resizes one float image whose size is not known until the graph runs."""
    import tensorflow as tf

    own = tf.shape(image, tf.int64)[:2]
    resized = tf.constant(form.uncropped_size, tf.int64)
    if form.resize == "crop":
        resized = tf.maximum(resized, own * tf.reverse(resized, [0]) // tf.reverse(own, [0]))
    corner = tf.round(tf.cast(resized - form.size, tf.float32) / 2)
    if form.resampling == "nearest":
        for axis, side in enumerate(form.size):
            step = tf.fill(resized[axis, None], own[axis] / resized[axis])
            # Pillow adds up its steps, and their rounding breaks the ties.
            nearest = tf.cast(tf.cumsum(tf.concat([step[:1] / 2, step[1:]], 0)), tf.int64)
            kept = tf.gather(nearest, tf.cast(corner[axis], tf.int32) + tf.range(side))
            image = tf.gather(image, kept, axis=axis)
        return image
    kernel, antialias = kernel_of(form.resampling)
    batch = tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=form.size,
        scale=tf.cast(resized, tf.float32) / tf.cast(own, tf.float32),
        translation=-corner,
        kernel_type=_GRAPH_KERNELS[kernel],
        antialias=antialias,
    )
    return batch[0]

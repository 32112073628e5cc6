"""A model's scores under every shift of an image."""

from typing import Any

import numpy as np
from keras import ops
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from tfinv.data.arrays import standard_images
from tfinv.data.image_set import check_array_size
from tfinv.errors import whole_number
from tfinv.models.classifier import as_classifier, batch_slices


def shift_sweep(model: Any, images: ArrayLike, max_shift: int = 10) -> NDArray[np.float32]:
    """Scores every image at every whole-pixel shift, with zero fill.

    Args:
        model: A Keras model or a function, with `images` at its canvas size; or what `tfinv.load`
            returns, with `images` at the data's size.
        images: `(count, height, width[, channels])`, in 0 to 1 or 0 to 255.
        max_shift: The largest shift each way, in pixels.

    Returns:
        Shape `(count, dy, dx, classes)`. Both shifts run from `-max_shift` to `max_shift`, and
        down and right are positive.
    """
    span = 2 * whole_number("max_shift", max_shift, 0, 1024) + 1
    pixels = standard_images(images, "the given images")
    classifier = as_classifier(model).fitted_to(pixels, "the given images")
    preprocessing = classifier.preprocessing
    classes = classifier.score(preprocessing(pixels[:1])).shape[1]
    check_array_size("The sweep", (len(pixels), span, span, classes), 4)

    scores = np.empty((len(pixels), span, span, classes), np.float32)
    margin = (max_shift, max_shift)
    for group in batch_slices(len(pixels), preprocessing.canvas):
        canvases = ops.convert_to_numpy(preprocessing(pixels[group]))
        padded = np.pad(canvases, ((0, 0), margin, margin, (0, 0)))
        # A shift to the right is a crop further to the left.
        crops = sliding_window_view(padded, preprocessing.canvas, axis=(1, 2))[:, ::-1, ::-1]
        for batch in batch_slices(len(canvases) * span**2, preprocessing.canvas):
            index = np.unravel_index(np.arange(batch.start, batch.stop), crops.shape[:3])
            scores[group][index] = classifier.score(np.moveaxis(crops[index], 1, -1))
    return scores

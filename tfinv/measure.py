"""Two measures for your own experiments. They run on any Keras back end."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfinv.backend import full_float32
from tfinv.data.image_set import check_array_size
from tfinv.data.images.arrays import standard_images
from tfinv.evaluation.measures.gti import gti_images
from tfinv.evaluation.scoring.shifts import Shifter
from tfinv.loading.finding import find
from tfinv.loading.model import Model, batch_slices
from tfinv.options import between, checked

__all__ = ["gti_images", "shift_sweep"]


def shift_sweep(
    model: Model | Callable[..., object], images: ArrayLike, max_shift: int = 10
) -> NDArray[np.float32]:
    """Scores every image at every whole-pixel shift, with zero fill.

    The unpadded convolutions that open a Keras model run once an image, and not once a shift.

    Args:
        model: A Keras model or a function, with `images` at its canvas size; or what `tfinv.load`
            returns, with `images` at the data's size.
        images: `(count, height, width[, channels])`, in 0 to 1 or 0 to 255.
        max_shift: The largest shift each way, in pixels.

    Returns:
        Shape `(count, dy, dx, classes)`. Both shifts run from `-max_shift` to `max_shift`, and
        down and right are positive.
    """
    max_shift = checked("max_shift", max_shift, Annotated[int, between(0, 1024)])
    span = 2 * max_shift + 1
    pixels = standard_images(images, "the given images")
    fitted = find(model).load().fitted_to(pixels, "the given images")
    preprocessing = fitted.preprocessing
    classes = fitted.score(preprocessing(pixels[:2])).shape[1]
    check_array_size("The sweep", (len(pixels), span, span, classes), 4)

    scores = np.empty((len(pixels), span, span, classes), np.float32)
    with full_float32():
        shifter, shifts = Shifter(fitted), np.arange(-max_shift, max_shift + 1)
        for group in batch_slices(len(pixels), preprocessing.canvas):
            canvases = preprocessing(pixels[group])
            for part, found in shifter.sweep(canvases, shifts, shifts):
                scores[group].reshape(-1, classes)[part] = found
    return scores

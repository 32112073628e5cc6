"""A segmenter's output: its axes, its kind, and where it lies on the canvas."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.tasks.class_scores import REGRESSION_LOSS
from tfinv.tasks.task import Frame, OutputSample

MOST_CLASSES = 256
UNSEEN = -1
"""The class of a pixel that counts for nothing."""

_LARGEST_STRIDE = 32
_LARGEST_PLAIN_STRIDE = 8  # a smaller map is more likely one of features


def as_masks(returned: Any, count: int, frame: Frame) -> NDArray[Any] | None:
    """Returns `(count, height, width, channels)`, or None if no two axes fit the canvas."""
    try:
        array = np.asarray(returned)
    except ValueError:  # its rows differ in length
        return None
    if count == 1 and array.shape[:1] != (1,):  # a `squeeze()` takes the batch axis too
        array = array[None]
    if array.dtype.kind not in "biuf" or array.shape[:1] != (count,) or array.ndim not in (3, 4):
        return None
    last = array[..., None] if array.ndim == 3 else array
    forms = [last] if array.ndim == 3 else [last, np.moveaxis(array, 1, 3)]
    if frame.layout == "channels_first":
        forms.reverse()
    fitting = [form for form in forms if _stride(form.shape[1:3], frame.canvas)]
    return max(fitting, key=lambda form: math.prod(form.shape[1:3]), default=None)


def checked_masks(returned: Any, count: int, frame: Frame, name: str) -> NDArray[Any]:
    if (masks := as_masks(returned, count, frame)) is None:
        height, width = frame.canvas
        raise InputError(
            f"{name} returns {np.shape(returned)} for {count} images of {height}x{width}, which "
            "are no masks. A mask has the image's size, or that divided by a stride, or that less "
            f"an even border. Resize it in the model, or pick another with {spell('output')}."
        )
    if not np.isfinite(masks).all():
        raise InputError(f"{name} returns NaN or infinite scores. Check its training.")
    if masks.shape[3] > MOST_CLASSES:
        raise InputError(
            f"{name} has {masks.shape[3]:,} channels, and the limit for a mask is {MOST_CLASSES}. "
            f"If they are features, pick another output with {spell('output')}."
        )
    return masks


def mask_kind(sample: OutputSample) -> str | None:
    """Unless the task is named, the values must show a mask, and not a picture or a depth map."""
    (count, returned), _ = sample.trials
    if not sample.is_named and as_masks(returned, count, sample.frame) is None:
        return None
    masks = checked_masks(returned, count, sample.frame, sample.model)
    channels, head = masks.shape[3], sample.head
    is_in_range = masks.min() >= 0 and masks.max() <= 1 + 1e-3 and not head.is_linear
    is_whole = masks.dtype.kind in "iu" or (masks.max() > 1 and not (masks % 1).any())
    if sample.stated == "logits":
        kind = "mask_logits"
    elif channels == 1 and is_whole:
        kind = "mask_classes"
    elif channels > 1 and is_in_range and np.allclose(masks.sum(axis=3), 1, atol=1e-2):
        kind = "mask_probabilities"
    else:
        kind = "mask_sigmoids" if is_in_range else "mask_logits"
    is_plain = kind in ("mask_classes", "mask_probabilities") or (channels == 1 and is_in_range)
    is_plain |= "categorical" in head.loss or ("crossentropy" in head.loss and channels != 3)
    is_plain &= not REGRESSION_LOSS.search(head.loss)  # as a denoiser has
    is_large = (_stride(masks.shape[1:3], sample.frame.canvas) or 0) <= _LARGEST_PLAIN_STRIDE
    return kind if sample.is_named or (is_plain and is_large) else None


def on_canvas(scores: NDArray[Any], canvas: tuple[int, int], smooth: bool) -> NDArray[np.float32]:
    """Brings one image's `(height, width, channels)` to the canvas. A lost border is NaN."""
    scores, (height, width) = scores.astype(np.float32), canvas
    if scores.shape[:2] == canvas:
        return scores
    if _stride(scores.shape[:2], canvas) == 1:
        border = (height - len(scores)) // 2
        return np.pad(scores, [(border, border), (border, border), (0, 0)], constant_values=np.nan)
    way = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    planes = (Image.fromarray(plane) for plane in np.moveaxis(scores, 2, 0))
    return np.stack([np.asarray(plane.resize((width, height), way)) for plane in planes], axis=2)


def _stride(size: tuple[int, ...], canvas: tuple[int, int]) -> int | None:
    """Returns 1 for the canvas's size, also less the border that unpadded convolutions lose."""
    if min(size) < 2:
        return None
    for stride in range(1, _LARGEST_STRIDE + 1):
        rounded = ((side // stride, math.ceil(side / stride)) for side in canvas)
        if all(own in allowed for own, allowed in zip(size, rounded, strict=True)):
            return stride
    (lost, *others) = {side - own for side, own in zip(canvas, size, strict=True)}
    return 1 if not others and 0 < lost < min(size) and not lost % 2 else None

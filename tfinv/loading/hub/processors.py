"""Finds the `Preprocessing` that equals an image processor of transformers, by running that.

The same settings mean other things to other processors, so only the pixels can tell.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.images.preprocessing import Preprocessing
from tfinv.data.images.strips import Picture, in_form
from tfinv.errors import InputError
from tfinv.loading.hub.feeding import cropped_square, normalising, resampling_of, resizings
from tfinv.loading.input_spec import InputSpec
from tfinv.spelling import spell

Process: TypeAlias = Callable[[NDArray[np.uint8]], NDArray[np.float32]]
"""From an image with channels last to the model's input, with channels first."""

# Odd sides leave the nearest pixel no ties.
_TRIAL_SIZES = ((601, 907), (811, 587))
_TOLERANCE = 2 / 255  # a processor rounds to whole levels after each axis
_DIGITS = 6  # that float32 gives of a mean or a deviation


def equal_of(
    process: Process,
    settings: Mapping[str, Any],
    channels: int,
    given: InputSpec,
    is_spatial: bool = False,
) -> Preprocessing:
    """Raises a `ValueError`, whose text is a clause, if the values have no equal in tfinv.

    A model that `is_spatial` gives masks or boxes, and so is made for images of any size.
    """
    values = _values(process, channels)
    random = np.random.default_rng(0)
    # A bicubic filter overshoots, and the middle levels keep that from being clipped.
    trials = [random.integers(64, 192, (*size, channels), np.uint8) for size in _TRIAL_SIZES]
    expected = [process(trial) for trial in trials]
    size = expected[0].shape[1], expected[0].shape[2]
    has_one_size = expected[0].shape == expected[1].shape
    white, black = values.black_and_white[::-1, :, None, None]

    def agrees(own: Preprocessing, trial: NDArray[np.uint8], theirs: NDArray[np.float32]) -> bool:
        (ours,) = own.feed(in_form(Picture.of(trial), own.form)[None])
        return bool(np.abs((ours - theirs) / (white - black)).max() <= _TOLERANCE)

    is_sized = {"shortest_edge", "height"} & set(settings.get("size") or ())
    for resizing in resizings(settings, size, channels) if is_sized and has_one_size else ():
        own = replace(resizing, **_without_resizing(values))
        if all(agrees(own, *pair) for pair in zip(trials, expected, strict=True)):
            return own
    if is_spatial and not has_one_size:
        return replace(cropped_square(settings, channels), **_without_resizing(values))
    if given.resize and given.image_size:
        return replace(values, resampling=resampling_of(settings))
    cause = "resizes in a way that tfinv has not" if has_one_size else "gives images of many sizes"
    raise InputError(
        f"The model's image processor {cause}. To measure it with another way of resizing, pass "
        f"{spell('image_size')} and {spell('resize')}."
    )


def _without_resizing(values: Preprocessing) -> dict[str, Any]:
    return {name: getattr(values, name) for name in ("input_range", "mean", "std", "bgr", "layout")}


def _values(process: Process, channels: int) -> Preprocessing:
    """Reads the scaling and the order of the channels off images of one colour."""

    def centre(colour: NDArray[Any]) -> NDArray[np.float64]:
        fed = process(np.full((*_TRIAL_SIZES[0], channels), colour, np.uint8))
        if fed.shape[:-2] != (channels,):
            raise ValueError(f"it makes an array of shape {fed.shape}, and no image")
        return np.asarray(fed[:, fed.shape[1] // 2, fed.shape[2] // 2], np.float64)

    black, white = (centre(np.full(channels, level)) for level in (0, 255))
    if not np.all(white > black):
        raise ValueError("white is not above black")
    mean, std = (
        [float(f"{x:.{_DIGITS}g}") for x in each / (white - black)] for each in (-black, 1)
    )
    colour = np.linspace(50, 200, channels).round()
    found = 255 * (centre(colour) - black) / (white - black)
    for bgr, expected in ((False, colour), (True, colour[::-1])):
        if np.allclose(found, expected, atol=0.5):
            own = Preprocessing((1, 1), channels, bgr=bgr, layout="channels_first")
            return normalising(own, 1, mean, std)
    raise ValueError("it does more to a pixel than scale and shift it")

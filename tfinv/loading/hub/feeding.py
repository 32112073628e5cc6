"""From timm's data config, or the settings of an image processor, to a `Preprocessing`.

What has no equal in tfinv raises a `ValueError`, whose text is a clause.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tfinv.data.images.image_form import Fit, Resampling, Size
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.options import checked

_TIMM_FITS: Mapping[str, Fit] = {"center": "crop", "squash": "stretch", "border": "border"}
_LARGEST_SQUARE = 640  # DETR was trained on shorter sides of 480 to 800
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by number
_FILTERS: Mapping[str, Resampling] = {
    "nearest": "nearest",
    "bilinear": "bilinear",
    "bicubic": "bicubic",
}


def of_timm(data: Mapping[str, Any]) -> Preprocessing:
    """Follows timm's `create_transform`. `data` has the keys that `resolve_data_config` gives."""
    channels, height, width = data["input_size"]
    if (fit := _TIMM_FITS.get(data["crop_mode"])) is None:
        raise ValueError(f"tfinv has no crop_mode {data['crop_mode']!r}")
    resampling = _resampling(data["interpolation"])
    own = Preprocessing((height, width), channels, 0, fit, data["crop_pct"], resampling)
    own = normalising(own, 1, data["mean"], data["std"])
    if fit == "border":
        own = replace(own, rounding="timm", fill=tuple(round(255 * x) / 255 for x in own.mean))
    elif fit == "crop" and height != width:
        own = replace(own, rounding="timm")
    valid: Preprocessing = checked(None, vars(own), Preprocessing)
    return valid


def resizings(settings: Mapping[str, Any], size: Size, channels: int) -> Iterator[Preprocessing]:
    """Yields the ways in which processors with these settings come to `size`, the usual first.

    Which one a processor takes is in its code: ConvNeXt's and PoolFormer's divide by `crop_pct`,
    ConvNeXt's stretches from 384 pixels on, and LeViT's enlarges by 256/224.
    """
    stated = settings["size"]
    edge = stated.get("shortest_edge")
    sides = (edge, edge) if edge else (stated["height"], stated["width"])
    resampling = resampling_of(settings)
    fits: tuple[Fit, ...] = ("crop", "stretch") if edge else ("stretch", "crop")
    for share in (1, settings.get("crop_pct") or 1, 224 / 256):
        resized = int(sides[0] / share), int(sides[1] / share)
        for fit in fits:
            own = Preprocessing(size, channels, 0, fit, _fraction(size, resized), resampling)
            if fit == "crop" or resized != size:
                own = replace(own, rounding="transformers")
            if own.form.uncropped_size == resized:
                yield own


def cropped_square(settings: Mapping[str, Any], channels: int) -> Preprocessing:
    """Stands for a processor that keeps the aspect ratio, and so gives images of many sizes.

    A letterbox would keep the whole photo, but DETR finds a third fewer objects within a border.
    """
    size = settings.get("size")
    edge = size.get("shortest_edge") if isinstance(size, dict) else size
    side = min(edge or _LARGEST_SQUARE, _LARGEST_SQUARE)
    return Preprocessing((side, side), channels, 0, "crop", resampling=resampling_of(settings))


def resampling_of(settings: Mapping[str, Any]) -> Resampling:
    return _resampling(_PILLOW_FILTERS[int(settings.get("resample", 2))])


def normalising(preprocessing: Preprocessing, white: float, mean: Any, std: Any) -> Preprocessing:
    def for_each_channel(values: Any) -> tuple[float, ...]:
        if np.size(values) not in (1, preprocessing.channels):
            raise ValueError(f"{values} is not one number for each of its channels")
        return tuple(map(float, np.broadcast_to(values, preprocessing.channels)))

    return replace(
        preprocessing,
        input_range=(0.0, float(white)),
        mean=for_each_channel(mean),
        std=for_each_channel(std),
    )


def _fraction(size: Size, resized: Size) -> float:
    """Returns a `crop_fraction` whose rounding does not cost the resized image a pixel."""
    fraction = min(size[0] / resized[0], size[1] / resized[1])
    is_short = any(side / fraction < whole for side, whole in zip(size, resized, strict=True))
    return math.nextafter(fraction, 0) if is_short else fraction


def _resampling(name: str) -> Resampling:
    if name not in _FILTERS:
        raise ValueError(f"tfinv has no {name} filter")
    return _FILTERS[name]

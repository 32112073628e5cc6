"""An image in every orientation of a group."""

import math

import numpy as np
from keras import ops

from tfinv.layers._common import Tensor
from tfinv.layers.groups import Group
from tfinv.layers.sampling import interpolate_pixels


def is_resampled(group: Group) -> bool:
    """Tells whether some views fall between the pixels, as all but quarter turns do."""
    return group.rotations > 4


def all_views(images: Tensor, group: Group) -> Tensor:
    """Returns `(batch, views, height, width, channels)`, in the order of the group's elements.

    If some views are resampled, all are cut to a disc: empty corners would give the angle away.
    """
    sides = [images, ops.flip(images, axis=2)] if group.mirrors else [images]
    return ops.stack([view for side in sides for view in _turns(side, group)], axis=1)


def to_view(images: Tensor, group: Group, element: int) -> Tensor:
    """Returns one view of channels-last images, for a group whose views are not resampled."""
    images = ops.flip(images, axis=2) if group.is_mirrored(element) else images
    return _quarter_turned(images, element * 4 // group.rotations)


def from_view(maps: Tensor, group: Group, element: int) -> Tensor:
    """Undoes `to_view`."""
    maps = _quarter_turned(maps, -element * 4 // group.rotations)
    return ops.flip(maps, axis=2) if group.is_mirrored(element) else maps


def _quarter_turned(images: Tensor, quarters: int) -> Tensor:
    """Like `numpy.rot90`."""
    images = ops.transpose(images, (0, 2, 1, 3)) if quarters % 2 else images
    for axis in ((), (1,), (1, 2), (2,))[quarters % 4]:
        images = ops.flip(images, axis=axis)
    return images


def _turns(images: Tensor, group: Group) -> list[Tensor]:
    if group.rotations <= 2:  # these keep the shape of an oblong image
        return [images, ops.flip(ops.flip(images, axis=1), axis=2)][: group.rotations]
    per_quarter = group.rotations // 4
    if is_resampled(group):
        views = [_turned_disc(images, group.angle(step)) for step in range(per_quarter)]
    else:
        views = [images]
    # The other quarters only move those pixels, which keeps quarter turns exact.
    while len(views) < group.rotations:
        views.append(ops.flip(ops.transpose(views[-per_quarter], (0, 2, 1, 3)), axis=1))
    return views


def _turned_disc(images: Tensor, angle: float) -> Tensor:
    """Turns square images counter-clockwise, and blanks what lies outside their inner circle."""
    side = images.shape[1]
    middle = (side - 1) / 2
    down, right = np.mgrid[:side, :side] - middle
    if angle:
        cos, sin = math.cos(angle), math.sin(angle)
        sources = (middle + cos * right - sin * down, middle + sin * right + cos * down)
        x, y = (ops.convert_to_tensor(source[None].astype("float32")) for source in sources)
        for_each_image = ops.zeros_like(images[:, :1, :1, 0], dtype="float32")
        images = interpolate_pixels(images, x + for_each_image, y + for_each_image, "replicate")
    disc = (np.hypot(down, right) <= side / 2).astype("float32")[..., None]
    return images * ops.cast(ops.convert_to_tensor(disc), images.dtype)

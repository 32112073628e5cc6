"""The fixed filters that `RotationConv2D` mixes, in every orientation of a group.

Saved files hold the mixing weights and not the basis, so its values and order must never change.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from tfinv.layers.groups import Group

_RING_WIDTH = 0.6
# The kernel's border would cut a wider outer ring off, more in some directions than in others.
_OUTER_RING_WIDTH = 0.4


@functools.cache
def filter_basis(kernel_size: int, group: Group) -> NDArray[np.float64]:
    """Returns filters of shape `(orientations, functions, kernel_size, kernel_size)`.

    Orientation `g` holds the filters of orientation 0, transformed by element `g`. Their mean
    squared norm is 1, so an initializer scales the weights as it does those of any convolution.
    """
    make = _single_pixels if group.rotations == 4 else _circular_harmonics
    return np.stack([make(kernel_size, group, element) for element in range(group.order)])


def _single_pixels(kernel_size: int, group: Group, element: int) -> NDArray[np.float64]:
    """Quarter turns only move pixels, so any filter is allowed (Cohen and Welling 2016)."""
    pixels = np.eye(kernel_size**2).reshape(-1, kernel_size, kernel_size)
    if group.is_mirrored(element):
        pixels = pixels[:, :, ::-1]
    return np.rot90(pixels, element % 4, axes=(1, 2))


def _circular_harmonics(kernel_size: int, group: Group, element: int) -> NDArray[np.float64]:
    """Returns Gaussian rings times waves around them (Weiler and Cesa 2019).

    Such a filter turns by a change of phase, with no interpolation.
    """
    outer_ring = kernel_size // 2
    down, right = np.mgrid[-outer_ring : outer_ring + 1, -outer_ring : outer_ring + 1]
    radius = np.hypot(down, right)
    angle = np.arctan2(-down, right) - group.angle(element)
    if group.is_mirrored(element):
        angle = np.pi - angle

    filters = []
    for ring in range(outer_ring + 1):
        width = _OUTER_RING_WIDTH if ring == outer_ring else _RING_WIDTH
        profile = np.exp(-((radius - ring) ** 2) / (2 * width**2))
        filters.append(profile / np.linalg.norm(profile))
        profile[radius == 0] = 0  # the centre has no angle, so no wave may touch it
        for frequency in range(1, _highest_frequency(ring) + 1):
            amplitude = np.sqrt(2) * profile / np.linalg.norm(profile)
            filters += [amplitude * wave(frequency * angle) for wave in (np.cos, np.sin)]
    return np.stack(filters)


def _highest_frequency(ring: int) -> int:
    """A ring has too few pixels for faster waves: they would alias, and not turn smoothly."""
    return max(2, ring) if ring else 0

"""The one sampler: from random numbers to the amount of each transform that each image gets."""

import zlib
from collections.abc import Mapping

import numpy as np

from tfinv.transforms.table import TRANSFORMS, identity_of
from tfinv.transforms.transform import Amounts, Floats, Transform


def uniform_numbers(name: str, count: int, *key: int) -> Floats:
    """Returns two numbers in [0, 1) for each image, which only its index, `name` and `key` decide.

    Each transform so has numbers of its own, and adding one changes no other's amounts.
    """
    return np.random.default_rng([*key, zlib.crc32(name.encode())]).random((count, 2))


def amounts_from(
    uniform: Mapping[str, Floats], max_magnitudes: Mapping[Transform, float]
) -> dict[str, Floats]:
    """Returns the amounts of several transforms at once, from each one's numbers."""
    amounts = {
        each.name: each.sample(uniform[each.name], end) for each, end in max_magnitudes.items()
    }
    if amounts.keys() >= {"upscale", "downscale"}:  # one factor, uniform between the two ends
        least, largest = (max_magnitudes[TRANSFORMS[name]] for name in ("downscale", "upscale"))
        amounts["upscale"] = least + uniform["upscale"][:, 0] * (largest - least)
        del amounts["downscale"]
    return amounts


def sample_together(
    max_magnitudes: Mapping[Transform, float],
    count: int,
    random: np.random.Generator,
    share_at_the_ends: float = 0,
    share_unmoved: float = 0,
) -> Amounts:
    """Samples all these transforms for each of `count` images, as training does.

    Args:
        max_magnitudes: Each transform, with its range.
        count: The number of images.
        random: Decides the amounts.
        share_at_the_ends: How many get an end of a range, where uniform draws rarely go.
        share_unmoved: How many get no transform at all.
    """
    key = int(random.integers(2**63))
    uniform = {}
    for transform in max_magnitudes:
        numbers = uniform_numbers(transform.name, count, key)
        ranged = numbers[:, : transform.ranged_numbers]
        stretched = (ranged - share_at_the_ends / 2) / (1 - share_at_the_ends)
        ranged[:] = stretched.clip(0, np.nextafter(1, 0))
        uniform[transform.name] = numbers
    amounts = amounts_from(uniform, max_magnitudes)
    is_unmoved = random.random(count) < share_unmoved
    for name, values in amounts.items():
        values[is_unmoved] = identity_of(name)
    return amounts

"""Checks of transform ranges, shared by training and measuring. They need no TensorFlow."""

from typing import Any

from tfinv.errors import InputError, number, pair, whole_number

LARGEST_SHIFT = 4096
SCALE_LIMITS = (0.01, 100)


def checked_shift(pixels: Any) -> int:
    return whole_number("--translate", pixels, 0, LARGEST_SHIFT)


def checked_rotation(degrees: Any) -> float:
    return number("--rotate", degrees, 0, 180)


def checked_scale(scale: Any) -> tuple[float, float]:
    low, high = (number("--scale", end, *SCALE_LIMITS) for end in pair("--scale", scale, "0.5 2"))
    if low > high:
        raise InputError(f"--scale takes the lower factor first: {high:g} {low:g}.")
    return low, high


def checked_seed(seed: Any) -> int:
    return whole_number("--seed", seed, 0, 2**31 - 1)

"""Which random transforms the training images get."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.ranges import checked_rotation, checked_scale, checked_shift


@dataclass(frozen=True)
class Augmentation:
    """Ranges to draw from, uniformly and for each image.

    Attributes:
        translate: The largest shift in x and in y: pixels, or a share of the canvas's side such
            as `"30%"`.
        rotate: The largest angle, in degrees either way.
        scale: The least and the largest factor.
    """

    translate: int | str = 0
    rotate: float = 0.0
    scale: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        object.__setattr__(self, "translate", _checked_translation(self.translate))
        object.__setattr__(self, "rotate", checked_rotation(self.rotate))
        object.__setattr__(self, "scale", checked_scale(self.scale))

    def __bool__(self) -> bool:
        return self != Augmentation()

    def __str__(self) -> str:
        parts = {
            f"shift {self.translate}": self.translate,
            f"turn {self.rotate:g}": self.rotate,
            "scale {:g} to {:g}".format(*self.scale): self.scale != (1, 1),
        }
        return ", ".join(text for text, is_used in parts.items() if is_used) or "plain images"

    def draw(
        self, count: int, canvas: tuple[int, int], random: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        """Returns the arguments of `warp_matrices` for `count` images. Shifts are whole pixels."""
        if isinstance(self.translate, str):
            reach = np.array(canvas) * float(self.translate[:-1]) / 100
            dy, dx = np.round(random.uniform(-reach, reach, (count, 2))).T
        else:
            dy, dx = random.integers(-self.translate, self.translate, (2, count), endpoint=True)
        return {
            "dx": dx,
            "dy": dy,
            "degrees": random.uniform(-self.rotate, self.rotate, count),
            "scale": random.uniform(*self.scale, count),
        }


def _checked_translation(value: Any) -> int | str:
    if not isinstance(value, str):
        return checked_shift(value)
    if pixels := re.fullmatch(r"\s*(\d+)\s*(px)?\s*", value):
        return checked_shift(int(pixels[1]))
    share = re.fullmatch(r"\s*(\d+(\.\d+)?)\s*%\s*", value)
    if not share or float(share[1]) >= 100:
        raise InputError(
            "--translate must be whole pixels, such as 4, or a share of the side below 100%, "
            f"such as 30%, not {value!r}."
        )
    return f"{float(share[1]):g}%" if float(share[1]) else 0

"""The symmetry groups of an image: rotations by equal steps, with or without mirror images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Group:
    """`rotations` turns about the centre and, with `mirrors`, as many of the mirror image.

    Element `g` first flips left and right if `g >= rotations`. It then turns counter-clockwise, as
    `numpy.rot90` does, by `g % rotations` steps. Saved weights depend on this order.
    """

    rotations: int
    mirrors: bool = False

    @property
    def order(self) -> int:
        """The number of elements."""
        return self.rotations * (2 if self.mirrors else 1)

    def angle(self, element: int) -> float:
        """Returns how far an element turns, in radians."""
        return 2 * np.pi * (element % self.rotations) / self.rotations

    def is_mirrored(self, element: int) -> bool:
        return element >= self.rotations

    def relative_elements(self) -> NDArray[np.int32]:
        """Returns the table of `g^-1 h`: element `h` (column) as seen from element `g` (row).

        When an image is transformed by `g`, what was at orientation `g^-1 h` arrives at `h`.
        """
        mirrored, steps = np.divmod(np.arange(self.order, dtype=np.int32), self.rotations)
        # In a mirror, angles run the other way.
        direction = 1 - 2 * mirrored[:, None]
        steps_between = direction * (steps - steps[:, None]) % self.rotations
        table = (mirrored ^ mirrored[:, None]) * self.rotations + steps_between
        return np.asarray(table, np.int32)

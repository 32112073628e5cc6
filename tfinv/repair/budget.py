"""How a repair's minutes are shared out. All follows from the seconds that one pass takes."""

import math
from dataclasses import dataclass

from tfinv.errors import InputError
from tfinv.repair.request import RepairPlan
from tfinv.repair.validation import PASSES_AN_IMAGE
from tfinv.transforms.kinds import kinds_in

# Shares of the time. Views need no training, so their proof can take what training would.
_FOR_THE_TEST, _FOR_THE_TEST_OF_VIEWS, _FOR_THE_JOINT_GRID = 0.25, 0.5, 0.15
_FOR_ONE_VALIDATION, _FOR_ONE_VALIDATION_OF_VIEWS = 0.025, 0.12
_FOR_DECODING = 0.1
FOR_LEARNING_THE_UPRIGHT_VIEW = 0.15

_MOST_TEST_IMAGES, _MOST_VALIDATION_IMAGES = 5000, 2000
_FEWEST_IMAGES = 30
_PASSES_A_TRAINING_STEP = 3
_WARPING = 1.15  # how much longer a pass takes with the warp before it


@dataclass(frozen=True)
class Budget:
    """Says how many images each part of a repair can afford.

    Attributes:
        seconds: The time that is left once the model has loaded.
        pace: The seconds that the original takes for one image.
        decoding: The seconds that reading one image takes.
        views: The passes that a repaired model is expected to make for one image.
    """

    plan: RepairPlan
    canvas: tuple[int, int]
    seconds: float
    pace: float
    decoding: float
    views: int

    @property
    def test_images(self) -> int:
        """Both the original and the repaired model are measured on them."""
        share = _FOR_THE_TEST_OF_VIEWS if self._is_all_views else _FOR_THE_TEST
        affordable = self._images(share, (1 + self.views) * self._passes_a_test_image)
        return self.plan.limit or min(affordable, self._decodable, _MOST_TEST_IMAGES)

    @property
    def searched_images(self) -> int:
        """The test images of the worst case. A fragile original leaves the grid at once."""
        if not self.plan.joint:
            return self.test_images
        shifts, angles = self.plan.joint
        return min(self._images(_FOR_THE_JOINT_GRID, self.views * shifts**2 * angles), 1000)

    @property
    def validation_images(self) -> int:
        share = _FOR_ONE_VALIDATION_OF_VIEWS if self._is_all_views else _FOR_ONE_VALIDATION
        affordable = self._images(share, self.views * PASSES_AN_IMAGE)
        return min(max(affordable, _FEWEST_IMAGES), _MOST_VALIDATION_IMAGES)

    @property
    def training_images(self) -> int:
        """No more than half the time could train on once."""
        trainable = min(self._images(0.5, _PASSES_A_TRAINING_STEP), self._decodable)
        return max(trainable, _FEWEST_IMAGES)

    def require_enough(self, minutes: float) -> None:
        """Refuses a time in which the proof would rest on a handful of images, or not end."""
        passes = self.test_images * (1 + self.views) * self._passes_a_test_image
        shortfall = max(
            _FEWEST_IMAGES / max(self.test_images, 1) if not self.plan.limit else 0,
            _FEWEST_IMAGES / max(self.searched_images, 1) if self.plan.joint else 0,
            passes * self.pace * _WARPING / (_FOR_THE_TEST_OF_VIEWS * max(self.seconds, 1)) / 1.1,
        )
        if shortfall > 1:
            spent = 60 * minutes - self.seconds
            needed = math.ceil((spent + shortfall * max(self.seconds, 1)) / 60)
            fewer = ", or a lower `limit`" if self.plan.limit else ""
            raise InputError(
                f"`minutes={minutes:g}` is too short to repair this model and test it, at "
                f"{1 / self.pace:,.1f} images a second. Give `minutes={needed}` or more{fewer}."
            )

    @property
    def _is_all_views(self) -> bool:
        return self.views > 1 and all(kind.may_change_class for kind in kinds_in(self.plan))

    @property
    def _passes_a_test_image(self) -> int:
        return 1 + len(self.plan.curves(self.canvas)) + 3 * self.plan.turns + self.plan.flip

    @property
    def _decodable(self) -> int:
        return int(_FOR_DECODING * self.seconds / max(self.decoding, 1e-9))

    def _images(self, share: float, passes_an_image: int) -> int:
        return int(share * self.seconds / (passes_an_image * self.pace * _WARPING))

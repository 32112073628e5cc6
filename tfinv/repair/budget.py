"""How a repair's minutes are shared out. All follows from the seconds that one pass takes."""

import math
from dataclasses import dataclass

from tfinv.errors import InputError
from tfinv.repair.request import RepairPlan
from tfinv.repair.validation import PASSES_AN_IMAGE
from tfinv.results.verdicts import FEWEST_IMAGES
from tfinv.spelling import spell
from tfinv.transforms.table import transforms_in

# Shares of the time. Views need no training, so their proof can take what training would.
_FOR_THE_TEST, _FOR_THE_TEST_OF_VIEWS, _FOR_THE_JOINT_GRID = 0.4, 0.5, 0.15
_FOR_ONE_VALIDATION, _FOR_ONE_VALIDATION_OF_VIEWS = 0.025, 0.12
_FOR_DECODING, _FOR_TUNING_AT_LEAST = 0.15, 0.2
_READINGS_OF_THE_TEST = 3  # as it is, and with the images to choose on
FOR_LEARNING_THE_UPRIGHT_VIEW = 0.15

_MOST_VALIDATION_IMAGES = 2000
_PASSES_A_TRAINING_STEP = 3
_FEWEST_IMAGES_TO_LEARN_FROM = 640  # some twenty steps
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
        readable = self._decodable // _READINGS_OF_THE_TEST
        return self.plan.limit or min(affordable, readable, self.plan.audited_images)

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
        return min(max(min(affordable, self._decodable), FEWEST_IMAGES), _MOST_VALIDATION_IMAGES)

    @property
    def training_images(self) -> int:
        """No more than half the time could train on once."""
        trainable = min(self._images(0.5, _PASSES_A_TRAINING_STEP), self._decodable)
        return max(trainable, FEWEST_IMAGES)

    @property
    def least_tuning(self) -> float:
        """The seconds under which fine-tuning could teach nothing."""
        return _FEWEST_IMAGES_TO_LEARN_FROM * _PASSES_A_TRAINING_STEP * self.pace

    def require_enough(self, minutes: float, needs_tuning: bool) -> None:
        """Refuses a time in which the repair would rest on a handful of images, or not end."""
        tested, seconds = max(self.test_images, FEWEST_IMAGES), max(self.seconds, 1)
        share = _FOR_THE_TEST_OF_VIEWS if self.plan.limit or self._is_all_views else _FOR_THE_TEST
        testing = tested * (1 + self.views) * self._passes_a_test_image * self.pace * _WARPING
        reading = tested * _READINGS_OF_THE_TEST * self.decoding
        rate = f"at {1 / self.pace:,.1f} images a second"
        needs = {
            f"test this model before and after a repair, {rate}": testing / share,
            f"read these files, of which each takes {self.decoding:.2f} s": reading / _FOR_DECODING,
            f"fine-tune this model, {rate}": needs_tuning
            * self.least_tuning
            / _FOR_TUNING_AT_LEAST,
        }
        if self.plan.joint:
            searching = seconds * FEWEST_IMAGES / max(self.searched_images, 1)
            needs[f"search the grid of {spell('joint')}, {rate}"] = searching
        cause = max(needs, key=needs.__getitem__)
        if needs[cause] > seconds * (1.1 if self.plan.limit else 1):
            needed = math.ceil((60 * minutes - self.seconds + needs[cause]) / 60)
            fewer = f", or a lower {spell('limit')}" if self.plan.limit else ""
            raise InputError(
                f"{spell('minutes', minutes)} is too short to {cause}. Give "
                f"{spell('minutes', needed)} or more{fewer}."
            )

    @property
    def _is_all_views(self) -> bool:
        return self.views > 1 and all(kind.may_change_class for kind in transforms_in(self.plan))

    @property
    def _passes_a_test_image(self) -> int:
        draws = sum(map(len, self.plan.curves(self.canvas).values())) + self.plan.further_passes
        return 1 + draws + 2 * self.plan.turns

    @property
    def _decodable(self) -> int:
        return int(_FOR_DECODING * self.seconds / max(self.decoding, 1e-9))

    def _images(self, share: float, passes_an_image: int) -> int:
        return int(share * self.seconds / (passes_an_image * self.pace * _WARPING))

"""How a repair's minutes are shared out. All follows from the seconds that one pass takes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.clock import now
from tfinv.data.image_set import ImageSet
from tfinv.data.splits import sample_each_class
from tfinv.engines.choosing import EngineChoice
from tfinv.errors import InputError
from tfinv.loading.model import Model, batch_size
from tfinv.repair.request import ProofProtocol
from tfinv.repair.search.validation import PASSES_AN_IMAGE
from tfinv.spelling import spell
from tfinv.tasks.classification import Classification
from tfinv.tasks.task import FEWEST_IMAGES, Task
from tfinv.transforms.transform import FileTransform, GeometricTransform

# Shares of the time.
_FOR_THE_TEST = 0.4
_FOR_ONE_VALIDATION = 0.025
_FOR_THE_JOINT_GRID = 0.15
_FOR_DECODING = 0.15
_FOR_TUNING_AT_LEAST = 0.2
# Where nothing is trained, measuring can take what that would.
_FOR_THE_TEST_UNTRAINED = 0.5
_FOR_ONE_VALIDATION_UNTRAINED = 0.08

_READINGS_OF_THE_TEST = 3  # as it is, and with the images to choose on
_MOST_VALIDATION_IMAGES = 2000
_PASSES_A_TRAINING_STEP = 3
_FEWEST_IMAGES_TO_LEARN_FROM = 640  # some twenty steps
_FEWEST_MASKS_TO_LEARN_FROM = 80  # their batches are smaller
_MOST_VALUES_OF_A_TEACHER = 2**29  # a gigabyte, for masks in half precision
_WARPING = 1.15  # how much longer a pass takes with the warp before it
_TIMED_IMAGES = 64
_TIMINGS = 3


@dataclass(frozen=True)
class Stopwatch:
    """Times models on one batch of canvases.

    Those show each class that the model predicts, since `DropIn` tells its outputs apart by them.
    """

    canvases: NDArray[np.float32]

    @classmethod
    def of(cls, model: Model, data: ImageSet) -> Self:
        count = min(_TIMED_IMAGES, batch_size(model.preprocessing.canvas))
        if not isinstance(model.task, Classification):
            return cls(model.preprocessing(data.sample(count).images[:]))
        predictions = model.task.decode(model.score_all(data.images))
        return cls(model.preprocessing(data.images[sample_each_class(predictions, count)]))

    def seconds_a_pass(self, *models: Model) -> list[float]:
        """Times the models alternately, so that a busy moment slows them alike."""
        timings = np.empty((1 + _TIMINGS, len(models)))  # the first round traces them
        for repeat, index in np.ndindex(timings.shape):
            started = now()
            models[index].score(self.canvases)
            timings[repeat, index] = (now() - started) / len(self.canvases)
        return list(map(float, timings.min(axis=0)))


@dataclass(frozen=True)
class RepairBudget:
    """Says how many images each part of a repair can afford.

    Attributes:
        seconds: The time that is left once the model has loaded.
        pace: The seconds that the original takes for one image.
        decoding: The seconds that reading one image takes.
        cost: How many times as long a repaired model is expected to take.
        trains: Whether training is expected to take much of the time.
        output_size: How many values a teacher's mask has. 1 for the other tasks.
        engine_pace: Like `pace`, on the engine that measures it, if that is known.
        choosing: The seconds that choosing that engine took, and will take for a repair.
    """

    protocol: ProofProtocol
    canvas: tuple[int, int]
    seconds: float
    pace: float
    decoding: float
    cost: float
    trains: bool
    task: Task
    output_size: int
    engine_pace: float | None = None
    choosing: float = 0

    def on_engine(self, engine: EngineChoice, seconds: float) -> Self:
        """A costlier repair chooses among views or moves, and so is measured in float32."""
        pace = engine.pace if self.cost == 1 else engine.float32_pace
        return replace(self, seconds=seconds, engine_pace=pace, choosing=self.seconds - seconds)

    @property
    def passes_of_the_test(self) -> int:
        """Those of the original."""
        return self.test_images * self._passes_a_test_image

    @property
    def test_images(self) -> int:
        """Both the original and the repaired model are measured on them."""
        share = _FOR_THE_TEST if self.trains else _FOR_THE_TEST_UNTRAINED
        affordable = self._images(share, (1 + self.cost) * self._passes_a_test_image)
        readable = self._decodable // _READINGS_OF_THE_TEST
        return self.protocol.limit or min(affordable, readable, self.protocol.audited_images)

    @property
    def searched_images(self) -> int:
        """The test images of the worst case, whose search stops at an image's first error."""
        if not self.protocol.joint:
            return self.test_images
        shifts, angles = self.protocol.joint
        return min(self._images(_FOR_THE_JOINT_GRID, self.cost * shifts**2 * angles), 1000)

    @property
    def validation_images(self) -> int:
        share = _FOR_ONE_VALIDATION if self.trains else _FOR_ONE_VALIDATION_UNTRAINED
        affordable = self._images(share, self.cost * PASSES_AN_IMAGE)
        fewest = self.task.fewest_images
        return min(max(min(affordable, self._decodable), fewest), _MOST_VALIDATION_IMAGES)

    @property
    def training_images(self) -> int:
        """No more than half the time could train on once."""
        affordable = int(0.5 * self.seconds / (_PASSES_A_TRAINING_STEP * self.pace * _WARPING))
        trainable = min(affordable, self._decodable, _MOST_VALUES_OF_A_TEACHER // self.output_size)
        return max(trainable, FEWEST_IMAGES)

    @property
    def least_tuning(self) -> float:
        """The seconds under which fine-tuning could teach nothing."""
        are_masks = self.task.moves_with_image
        images = _FEWEST_MASKS_TO_LEARN_FROM if are_masks else _FEWEST_IMAGES_TO_LEARN_FROM
        return images * _PASSES_A_TRAINING_STEP * self.pace

    def require_enough(self, minutes: float, needs_tuning: bool) -> None:
        """Refuses a time in which the repair would rest on a handful of images, or not end."""
        tested = max(self.test_images, self.task.fewest_images)
        seconds = max(self.seconds, 1)
        may_take_more = self.protocol.limit or not self.trains
        share = _FOR_THE_TEST_UNTRAINED if may_take_more else _FOR_THE_TEST
        testing = tested * (1 + self.cost) * self._passes_a_test_image * self._seconds_a_pass
        reading = tested * _READINGS_OF_THE_TEST * self.decoding
        rate = f"at {1 / self.pace:,.1f} images a second"
        needs = {
            f"test this model before and after a repair, {rate}": testing / share,
            f"read these files, of which each takes {self.decoding:.2f} s": reading / _FOR_DECODING,
        }
        if needs_tuning:
            needs[f"fine-tune this model, {rate}"] = self.least_tuning / _FOR_TUNING_AT_LEAST
        if self.protocol.joint:
            searching = seconds * FEWEST_IMAGES / max(self.searched_images, 1)
            needs[f"search the grid of {spell('joint')}, {rate}"] = searching
        cause = max(needs, key=needs.__getitem__)
        if needs[cause] > seconds * (1.1 if self.protocol.limit else 1):
            needed = math.ceil((60 * minutes - self.seconds + needs[cause]) / 60)
            fewer = f", or a lower {spell('limit')}" if self.protocol.limit else ""
            raise InputError(
                f"{spell('minutes', minutes)} is too short to {cause}. Give "
                f"{spell('minutes', needed)} or more{fewer}."
            )

    @property
    def _passes_a_test_image(self) -> int:
        draws = sum(self.protocol.passes_an_image(self.canvas).values())
        asked = self.protocol.asked
        resamples = any(isinstance(each, GeometricTransform) and each.resamples for each in asked)
        draws *= 1 + (self.task.moves_with_image and resamples)  # for the floor
        return 1 + draws + 2 * self.protocol.has("turns")

    @property
    def _seconds_a_pass(self) -> float:
        return (self.engine_pace or self.pace) * _WARPING + self._decoding_again

    @property
    def _decoding_again(self) -> float:
        """The seconds for which a pass, at most, waits for a file to be prepared in another way."""
        return self.decoding * any(isinstance(each, FileTransform) for each in self.protocol.asked)

    @property
    def _decodable(self) -> int:
        return int(_FOR_DECODING * self.seconds / max(self.decoding, 1e-9))

    def _images(self, share: float, passes_an_image: float) -> int:
        return int(share * self.seconds / (passes_an_image * self._seconds_a_pass))

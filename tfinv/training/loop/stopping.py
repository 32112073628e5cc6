"""When training ends: after some epochs, or when its time is up."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from tfinv.clock import now


class StoppingRule(ABC):
    """Counts what the fit loop has done, and says how far through the training that is.

    Attributes:
        epochs: How many are finished.
    """

    epochs = 0

    @property
    @abstractmethod
    def position(self) -> float:
        """Where the next step lies, from 0 at the start to 1 at the end. The rate goes by it."""

    @property
    @abstractmethod
    def is_met(self) -> bool:
        """Whether to stop. The loop asks after every step."""

    @abstractmethod
    def count_step(self) -> None: ...

    def count_epoch(self) -> None:
        self.epochs += 1


class ByEpochs(StoppingRule):
    """Stops after a number of epochs. Its position is the same in a resumed and an unbroken run.

    Args:
        scheduled: The epochs that the rate's schedule spans.
        steps: The steps of one epoch.
        finished: The epochs that a checkpoint holds already.
        planned: Returns the epochs to train, which validation or a callback may change.
    """

    def __init__(
        self, scheduled: int, steps: int, finished: int, planned: Callable[[], int]
    ) -> None:
        self.epochs = finished
        self._steps_done = finished * steps
        self._steps_scheduled = scheduled * steps
        self._planned = planned

    @property
    def position(self) -> float:
        return (self._steps_done + 0.5) / self._steps_scheduled  # the middle of the step

    @property
    def is_met(self) -> bool:
        return self.epochs >= self._planned()

    def count_step(self) -> None:
        self._steps_done += 1


class ByClock(StoppingRule):
    """Stops `seconds` after its making, or after `most_steps` if that comes first.

    The first step traces the model, which can take much of the time. The position stays at 0
    until it is over, so that the rate's schedule spans the steps that follow.
    """

    def __init__(self, seconds: float, most_steps: int) -> None:
        self._end = now() + seconds
        self._most_steps = most_steps
        self._started: float | None = None
        self._steps_done = 0
        self._position = 0.0

    @property
    def position(self) -> float:
        return self._position

    @property
    def is_met(self) -> bool:
        return self._position >= 1

    def count_step(self) -> None:
        if self._started is None:
            self._started = now()
            return
        self._steps_done += 1
        share_of_time = (now() - self._started) / max(self._end - self._started, 1e-9)
        self._position = max(share_of_time, self._steps_done / self._most_steps)

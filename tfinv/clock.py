"""The time that a command has left."""

from time import monotonic


def now() -> float:
    return monotonic()


class OutOfTimeError(Exception):
    """Work has stopped because its clock ran out. The message says what is left of it."""


class Clock:
    """Counts down from its making. Ctrl-C stops it, which leaves no time for anything new."""

    def __init__(self, minutes: float) -> None:
        self.total, self.is_stopped = 60 * minutes, False
        self._started = now()

    @property
    def spent(self) -> float:
        return now() - self._started

    @property
    def left(self) -> float:
        return 0 if self.is_stopped else max(self.total - self.spent, 0)

    def stop(self) -> None:
        self.is_stopped = True

"""Progress on stderr: a live bar on a terminal, and occasional plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeAlias

from tfinv.terminal import Console

Advance: TypeAlias = Callable[[int, str], None]
"""Called with the work done since the last call, and a status to show."""

_SECONDS_BETWEEN_LOG_LINES = 30


class Progress:
    """Tells the user what is going on, unless `enabled` is false."""

    def __init__(self, enabled: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not enabled)

    @property
    def is_shown(self) -> bool:
        return not self._console.quiet

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    @contextmanager
    def task(self, title: str, total: int) -> Iterator[Advance]:
        """Shows how much of `total` is done, and the time left."""
        import rich.progress

        bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("left"),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            speed_estimate_period=120,
            disable=self._console.quiet or not self._console.is_terminal,
        )
        identifier = bar.add_task(title, total=total, status="")
        last_line = time.monotonic()

        def advance(amount: int, status: str) -> None:
            nonlocal last_line
            bar.update(identifier, advance=amount, status=status)
            if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
                last_line = time.monotonic()
                task = bar.tasks[0]
                left = f"{duration(task.time_remaining or 0)} left"
                self.say("  ".join(filter(None, [title, f"{task.percentage:.0f}%", status, left])))

        with bar:
            yield advance


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


SILENT = Progress(enabled=False)

"""What the server takes on at once: so many requests, so many bytes, and two threads' work."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from tfinv.server.limits import MIB, RefusedError, ServerLimits

_Result = TypeVar("_Result")

_SMALL = 2**17
"""Up to this many bytes, a request is read on the spot, and only the queue's length bounds it."""
_READERS = 2
"""Reading a body or decoding its images briefly takes several times their size."""


class Queue:
    """The requests in flight. Only the event loop may use it."""

    def __init__(self, limits: ServerLimits) -> None:
        self.limits = limits
        self.requests = self.bytes = 0
        self.readers = ThreadPoolExecutor(_READERS, "reader")

    @contextmanager
    def place(self) -> Iterator["Place"]:
        if self.requests >= self.limits.max_queue:
            raise RefusedError(
                503, f"The queue is at its limit of {self.limits.max_queue} requests. Try again."
            )
        place = Place(self)
        self.requests += 1
        try:
            yield place
        finally:
            self.requests -= 1
            place.hold(0)


class Place:
    """One request's share of the queue."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._bytes = 0

    def hold(self, size: int) -> None:
        """Counts the request as this many bytes from now on. One that is alone always fits."""
        queue = self._queue
        size = size if size > _SMALL else 0
        others = queue.bytes - self._bytes
        limit = queue.limits.max_in_flight
        if size > self._bytes and others and others + size > limit * MIB:
            raise RefusedError(
                503, f"The requests in flight are at their limit of {limit} MiB. Try again."
            )
        queue.bytes = others + size
        self._bytes = size

    async def work(self, task: Callable[[], _Result], may_be_slow: bool = False) -> _Result:
        """Runs a large request's task in a thread, so that others do not wait for it."""
        if self._bytes or may_be_slow:
            return await asyncio.get_running_loop().run_in_executor(self._queue.readers, task)
        return task()

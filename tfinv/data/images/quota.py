"""A bound on the bytes that threads hold between them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Quota:
    """A semaphore that counts bytes. What is larger than all of it goes alone."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held = 0
        self._changed = threading.Condition()
        self._turn = threading.Lock()  # so that small claims cannot keep a large one waiting

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        with self._turn, self._changed:
            self._changed.wait_for(lambda: not self._held or self._held + size <= self._size)
            self._held += size
        try:
            yield
        finally:
            with self._changed:
                self._held -= size
                self._changed.notify()

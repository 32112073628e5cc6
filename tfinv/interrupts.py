"""Ctrl-C and SIGTERM: both end the work, and neither may cut short what must be done whole."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]


class _Holder:
    """A signal handler that only takes note."""

    was_called = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.was_called = True


@contextmanager
def deferred() -> Iterator[None]:
    """Holds SIGINT and SIGTERM while the block runs, and then raises `KeyboardInterrupt`.

    Of nested blocks, the outermost raises it. Off the main thread, it does nothing.
    """
    holder, numbers = _Holder(), (signal.SIGINT, signal.SIGTERM)
    not_held = [number for number in numbers if not isinstance(signal.getsignal(number), _Holder)]
    try:
        with _handling(not_held, holder):
            yield
    finally:
        if holder.was_called:
            raise KeyboardInterrupt


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Lets SIGTERM, by which a scheduler or a container stops a command, act as Ctrl-C does."""
    with _handling([signal.SIGTERM], signal.default_int_handler):
        yield


@contextmanager
def _handling(numbers: Iterable[int], handler: _Handler) -> Iterator[None]:
    """A signal that is ignored stays so, and a handler from outside Python cannot be put back."""
    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if (earlier := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                    restoring.callback(signal.signal, number, earlier)
                    signal.signal(number, handler)
        yield

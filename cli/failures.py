"""How errors, warnings and Ctrl-C reach the user: a line on stderr, and an exit code."""

import functools
import signal
import sys
import warnings
from collections.abc import Callable

import typer

from tfinv.errors import InputError, TfinvWarning
from tfinv.interrupts import sigterm_as_interrupt
from tfinv.spelling import spelling
from tfinv.terminal import show

THRESHOLD_MISSED = 1
BAD_INPUT = 2
INTERRUPTED = 130


def reporting_failures(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: object) -> None:
        try:
            with spelling("flags"), sigterm_as_interrupt(), warnings.catch_warnings():
                warnings.simplefilter("always", TfinvWarning)
                warnings.showwarning = _show_warning
                command(**arguments)
        except InputError as error:
            raise _stop(f"Error: {error}", BAD_INPUT) from error
        except BrokenPipeError:
            raise  # Typer ends quietly when a reader such as `head` has had enough
        except OSError as error:
            raise _stop(f"Error: {error}. Check the path and the free space.", BAD_INPUT) from error
        except KeyboardInterrupt as interrupt:
            notes = getattr(interrupt, "__notes__", [])
            raise _stop(" ".join(["Interrupted.", *notes]), INTERRUPTED) from interrupt
        except (
            SystemExit
        ) as ending:  # Ray puts in a handler of its own, which exits with the signal
            if ending.code != signal.SIGTERM:
                raise
            raise _stop("Interrupted.", INTERRUPTED) from ending

    return guarded


def _stop(message: str, code: int) -> typer.Exit:
    show(message, file=sys.stderr)
    return typer.Exit(code)


def _show_warning(
    message: Warning | str, category: type[Warning], *_: object, **__: object
) -> None:
    """Shows ours. Those of libraries speak to their callers, not to the user of a command."""
    if issubclass(category, TfinvWarning):
        show(f"Warning: {message}", file=sys.stderr)

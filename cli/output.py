"""What reaches the user of a command: results, errors and warnings, and the exit code."""

import functools
import shlex
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import typer

from tfinv.errors import InputError, TfinvWarning
from tfinv.files import remedy_for
from tfinv.interrupts import deferred, sigterm_as_interrupt
from tfinv.report.terminal import print_report
from tfinv.results.results import Results, replace_results
from tfinv.spelling import spelling
from tfinv.terminal import show

THRESHOLD_MISSED = 1
BAD_INPUT = 2
INTERRUPTED = 130


@deferred()
def deliver(results: Results, out: Path | None, as_json: bool) -> None:
    """Neither a closed pipe, a full disk nor Ctrl-C may cost the measurement.

    So it saves first, prints even if that fails, and only then lets a signal act.
    """
    results.record.command = shlex.join(["tfinv", *sys.argv[1:]])
    save = replace_results if results.record.kind == "repair" else Results.save
    try:
        report = save(results, out) if out else None
    finally:
        print_results(results, as_json)
    hint = f"Report: {report}" if report else "Add --out DIR for a report with figures."
    show(hint, file=sys.stderr)


def print_results(results: Results, as_json: bool) -> None:
    if as_json:
        show(results.to_json().rstrip())
    else:
        print_report(results)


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
        except OSError as error:
            raise _stop(f"Error: {error}. {remedy_for(error)}", BAD_INPUT) from error
        except KeyboardInterrupt as interrupt:
            notes = getattr(interrupt, "__notes__", [])
            raise _stop(" ".join(["Interrupted.", *notes]), INTERRUPTED) from interrupt
        except SystemExit as ending:  # Ray puts in a handler, which exits with the signal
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

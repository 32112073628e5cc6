"""The error and the warning that tfinv raises. A message names an option by `spell`."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str]] = ContextVar("notes")


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; commands exit with code 2."""


class TfinvWarning(UserWarning):
    """The work goes on, but its result may not mean what the user expects."""


def warn(message: str) -> str:
    """Returns the message too, for the notes of a report."""
    _notes.get([]).append(message)
    warnings.warn(message, TfinvWarning, stacklevel=3)
    return message


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yields a list that gets each warning of the block, whether or not it is shown."""
    notes: list[str] = []
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Returns the error for a name that is not among `choices`, with the nearest one."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def first_line(error: BaseException | str) -> str:
    """Returns the gist of a library's error, to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    line = lines[0].rstrip(".") if lines else type(error).__name__
    return line if len(line) <= 200 else line[:200] + "..."

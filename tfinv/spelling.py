"""How a message names an option: as an argument in Python, a flag of a command, or a key."""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias

Style: TypeAlias = Literal["arguments", "flags", "keys"]


class Flag(NamedTuple):
    """How a command takes an option.

    Attributes:
        values: Whether several values follow the flag one by one, each repeat it, or are joined
            by commas.
        is_negatable: Whether the switch has a --no- form.
    """

    values: Literal["apart", "repeated", "joined"] = "joined"
    is_negatable: bool = False


FLAGS: dict[str, Flag] = {}
"""Each class of `Options` enters its own, so that a parser and a message cannot differ."""

_OTHER_FLAGS = {"imports": "--import", "options": "--set", "transforms": "--transform"}
_NO_VALUE = object()

_style: Style = "arguments"  # no context variable, since a command's threads must spell alike


@contextmanager
def spelling(style: Style) -> Iterator[None]:
    """Sets how `spell` names options within the block."""
    global _style
    earlier, _style = _style, style
    try:
        yield
    finally:
        _style = earlier


def spell(option: str, value: object = _NO_VALUE) -> str:
    """Returns an option as the caller would type it: `pad=2`, or --pad 2 in a command."""
    if _style == "flags":
        return as_flag(option, value)
    text = option
    if value is not _NO_VALUE:
        text += f"={value:g}" if isinstance(value, float) else f"={value!r}"
    return text if _style == "keys" else f"`{text}`"


def spell_all(options: Mapping[str, object]) -> str:
    """Returns several options with their values, as `spell` does one."""
    separator = " " if _style == "flags" else ", "
    return separator.join(spell(option, value) for option, value in options.items())


def as_flag(option: str, value: object = _NO_VALUE) -> str:
    """Returns an option and its value as they are typed in a shell."""
    flag = _OTHER_FLAGS.get(option, f"--{option.replace('_', '-')}")
    form = FLAGS.get(option, Flag())
    value = getattr(value, "tolist", lambda: value)()  # NumPy's arrays and numbers
    if value is _NO_VALUE or value is True:
        return flag
    if value is False and form.is_negatable:
        return f"--no-{flag[2:]}"
    if value is False or value is None:
        return f"no {flag}"
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}={format_value(item)}" for key, item in value.items())
    if isinstance(value, str) or not isinstance(value, Iterable):
        return f"{flag} {quoted(_exact(value))}"
    if form.values == "apart":
        return " ".join([flag, *map(_exact, value)])
    if form.values == "repeated":
        return " ".join(f"{flag} {quoted(_exact(each))}" for each in value) or f"no {flag}"
    return f"{flag} {quoted(format_value(list(value)))}"


def quoted(text: str) -> str:
    """Returns one word for a shell. Bytes that are not UTF-8 get the escapes of Bash and Zsh."""
    if is_utf8(text):
        return shlex.quote(text)
    plain = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"$'{os.fsencode(plain).decode(errors='backslashreplace')}'"


def is_utf8(name: str | os.PathLike[str]) -> bool:
    return escaped(name) == os.fspath(name)


def escaped(name: str | os.PathLike[str]) -> str:
    """Returns a file's name as text that can be stored. A byte that is not UTF-8 is an escape."""
    return os.fspath(name).encode(errors="backslashreplace").decode()


def _exact(value: object) -> str:
    """Unlike `format_value`, it drops no digit."""
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def format_value(value: object) -> str:
    """Returns a number, a switch or a list as a command reads it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()

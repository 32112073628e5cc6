"""How a message names an option: as an argument in Python, a flag of a command, or a key."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, TypeAlias

Style: TypeAlias = Literal["arguments", "flags", "keys"]

_OTHER_FLAGS = {"imports": "--import", "options": "--set", "transforms": "--transform"}
_TAKE_TWO_VALUES = ("scale", "image_size", "input_range", "pixel_range", "joint")
_NEGATABLE = ("deterministic", "subpixel", "flip", "turns", "resizers", "pictures")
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
    if value is _NO_VALUE or value is True:
        return flag
    if value is False and option in _NEGATABLE:
        return f"--no-{flag[2:]}"
    if value is False or value is None:
        return f"no {flag}"
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}={format_value(item)}" for key, item in value.items())
    if isinstance(value, tuple | list) and option in ("imports", "transforms"):
        return " ".join(as_flag(option, str(each)) for each in value) or f"no {flag}"
    if isinstance(value, tuple | list) and option in _TAKE_TWO_VALUES:
        return " ".join([flag, *map(format_value, value)])
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else format_value(value)
    return f"{flag} {shlex.quote(text)}"


def format_value(value: object) -> str:
    """Returns a number, a switch or a list as a command reads it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or "none"
    return f"{value:g}" if isinstance(value, float) else str(value).lower()

"""Python's arguments as they are typed in a command."""

import os
import shlex

from tfinv.models.options import format_value

_TAKE_TWO_VALUES = ("--scale", "--image-size", "--input-range", "--pixel-range", "--joint")
_NEGATABLE = ("--deterministic", "--subpixel", "--flip", "--turns")


def as_flag(name: str, value: object) -> str:
    if name == "imports" and isinstance(value, tuple | list):
        return " ".join(with_value("--import", module) for module in value)
    return with_value("--import" if name == "imports" else f"--{name.replace('_', '-')}", value)


def with_value(flag: str, value: object) -> str:
    if value is True:
        return flag
    if value is False and flag in _NEGATABLE:
        return f"--no-{flag[2:]}"
    if value is False or value is None:
        return f"no {flag}"
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}={format_value(item)}" for key, item in value.items())
    if isinstance(value, tuple | list) and flag in _TAKE_TWO_VALUES:
        return " ".join([flag, *map(format_value, value)])
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else format_value(value)
    return f"{flag} {shlex.quote(text)}"

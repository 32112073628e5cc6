"""Options that several functions share are typed once, as `**options: Unpack[...]`."""

import functools
import inspect
import os
import typing
from collections import ChainMap
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tfinv.errors import noting_warnings, unknown
from tfinv.options import Options
from tfinv.results.results import Interrupted, Results
from tfinv.transforms.ranges import Ranges

P = ParamSpec("P")
R = TypeVar("R")

_keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)


def spelled_out(*declared: type[Options]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Lists a function's `**options` in its signature and docstring, and refuses any others."""
    fields = ChainMap(*(model.model_fields for model in declared))

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        types = typing.get_args(rest.annotation)[0].__annotations__
        added = [_keyword(name, annotation=kind) for name, kind in types.items()]
        signature = signature.replace(parameters=[*own, *added])

        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in kwargs.keys() - signature.parameters.keys():
                raise unknown("argument", name, signature.parameters)
            return function(*args, **kwargs)

        listed = "".join(f"\n    {name}: {fields[name].description}" for name in types)
        checked.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:{listed}"
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def recording_its_call(function: Callable[P, Results]) -> Callable[P, Results]:
    """Notes in the results every warning, and the options that differ from their defaults."""
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def recorded(*args: P.args, **kwargs: P.kwargs) -> Results:
        with noting_warnings() as warned:
            try:
                results = function(*args, **kwargs)
            except Interrupted as interrupt:
                interrupt.results.record.add_notes(warned)
                raise
        results.record.add_notes(warned)
        shown = [
            f"{name}={os.fspath(value) if isinstance(value, os.PathLike) else value!r}"
            for name in dict.fromkeys([*Ranges.model_fields, *parameters])
            if name not in ("models", "images", "labels", "verbose")
            if _is_plain(value := kwargs.get(name)) and value != parameters[name].default
        ]
        results.record.command = f"tfinv.{function.__name__}({', '.join(['...', *shown])})"
        return results

    return recorded


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, tuple | list) and len(value) < 10 else [value]
    return all(isinstance(item, str | int | float | os.PathLike) for item in items)

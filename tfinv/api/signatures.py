"""Decorators of the public functions: they list a verb's options, and record how it was called."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tfinv.api.options import OptionSet, ReportOptions
from tfinv.errors import InputError, noting_warnings, unknown
from tfinv.results.results import Interrupted, Results
from tfinv.transforms.ranges import Ranges

P = ParamSpec("P")
R = TypeVar("R")

_keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)


def takes(options: OptionSet) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Lists a function's `**options` in its signature and docstring, and refuses any others."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = [_keyword(each.name, annotation=each.field.annotation) for each in options]
        signature = signature.replace(parameters=[*own, *added])

        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in kwargs.keys() - signature.parameters.keys():
                if name == "out" and signature.return_annotation is Results:
                    raise InputError(
                        "There is no argument `out`. Call `.save(folder)` on the results."
                    )
                raise unknown("argument", name, signature.parameters)
            return function(*args, **kwargs)

        listed = "".join(f"\n    {each.name}: {each.field.description}" for each in options)
        checked.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:{listed}"
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def measuring(function: Callable[P, Results]) -> Callable[P, Results]:
    """Finishes a verb's results, interrupted ones too: notes the warnings and the call, and leaves
    out the pictures unless they are wanted."""
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def recorded(*args: P.args, **kwargs: P.kwargs) -> Results:
        keeps_pictures = ReportOptions.of(kwargs).pictures

        def finished(results: Results) -> Results:
            shown = [
                f"{name}={os.fspath(value) if isinstance(value, os.PathLike) else value!r}"
                for name in dict.fromkeys([*Ranges.model_fields, *parameters])
                if name not in ("models", "images", "labels", "verbose")
                if _is_plain(value := kwargs.get(name))
            ]
            results.record.command = f"tfinv.{function.__name__}({', '.join(['...', *shown])})"
            results.record.add_notes(warned)
            return results if keeps_pictures else results.without_pictures()

        with noting_warnings() as warned:
            try:
                return finished(function(*args, **kwargs))
            except Interrupted as interrupt:
                interrupt.results = finished(interrupt.results)
                raise

    return recorded


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, tuple | list) and 0 < len(value) < 10 else [value]
    return all(isinstance(item, str | int | float | os.PathLike) for item in items)

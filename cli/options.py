"""The options that several commands share, and flags made from the library's own declarations."""

import inspect
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from tfinv.api.options import DeclaredOption, OptionSet
from tfinv.loading.adapters.table import any_model
from tfinv.spelling import as_flag

Command: TypeAlias = Callable[..., None]

SOURCES = "A folder, a CSV, parquet, an .npz, a tensorflow-datasets name, or `digits` (synthetic)."
_REPEATED = ("imports", "require", "remedy", "transforms")

Models = Annotated[
    list[Path],
    typer.Argument(metavar="MODEL...", help=f"Each {any_model()}. Seeds of one run are averaged."),
]
Data = Annotated[str | None, typer.Option(metavar="SRC", help=f"{SOURCES} Default: the run's.")]
ReportFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write results.json, results.csv and report.html here."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]


def with_options(options: OptionSet) -> Callable[[Command], Command]:
    """Gives a command a flag for each option. Its `**options` gets those that the user gave."""

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        flags = {each.name: _flag(each, each.name in options.negatable) for each in options}

        def extended(**arguments: object) -> None:
            command(**{k: v for k, v in arguments.items() if v is not None or k not in flags})

        parameters = [*own, *flags.values()]
        extended.__name__, extended.__doc__ = command.__name__, command.__doc__
        extended.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        extended.__annotations__ = {each.name: each.annotation for each in parameters}
        return extended

    return extend


def _flag(option: DeclaredOption, is_negatable: bool) -> inspect.Parameter:
    name, field, heading = option
    kind = list[str] if name in _REPEATED else _typed(field.annotation)
    text = f"{field.description}{' Can be repeated.' * (name in _REPEATED)}"
    if field.default and isinstance(field.default, int | str) and "Default" not in text:
        text += f" Default {'on' if field.default is True else field.default}."
    flag = as_flag(name)
    if is_negatable or field.default is True:
        flag += f"/--no-{flag[2:]}"
    shown = typer.Option(flag, help=text, metavar=field.title, rich_help_panel=heading)
    annotation = Annotated[kind | None, shown]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _typed(annotation: object) -> Any:
    """Returns the type that Typer parses. What it has none for stays text, for pydantic to read."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated or (origin in (typing.Union, types.UnionType) and type(None) in parts):
        return _typed(parts[0])
    if origin is tuple and ... not in parts:
        return tuple[*map(_typed, parts)]  # type: ignore[misc]
    return annotation if annotation in (bool, int, float) else str

"""The options that several commands share, and flags made from the library's own declarations."""

import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from pydantic.fields import FieldInfo

from tfinv.loading.formats import ANY_MODEL
from tfinv.options import Options

Command: TypeAlias = Callable[..., None]

SOURCES = "A folder, a CSV, an .npz, a tensorflow-datasets name, or `digits` (synthetic)."
FOREIGN = "For a model that tfinv did not train"
# Options that may be given several times, by the flag for one of them.
_REPEATED = {"imports": "--import"}

Models = Annotated[
    list[Path],
    typer.Argument(metavar="MODEL...", help=f"Each {ANY_MODEL}. Seeds of one run are averaged."),
]
Data = Annotated[str | None, typer.Option(metavar="SRC", help=f"{SOURCES} Default: the run's.")]
ReportFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write results.json, results.csv and report.html here."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
Pictures = Annotated[bool, typer.Option(help="Put some of your images in the report and arrays.")]
SkipBadFiles = Annotated[
    bool, typer.Option("--skip-bad-files", help="Go on without images that cannot be read.")
]
Require = Annotated[
    list[str] | None,
    typer.Option(metavar="TEST", help="Exit with 1 unless it holds, as in 'ptop1<0.05'."),
]


def with_options(
    panels: Mapping[str, type[Options]],
    without: Collection[str] = (),
    negatable: Collection[str] = (),
) -> Callable[[Command], Command]:
    """Gives a command a flag for each option of these models, under these headings in `--help`.

    The command's `**options` gets those that the user gave. A `negatable` switch has a --no- form.
    """

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        flags: dict[str, inspect.Parameter] = {}
        for panel, model in panels.items():
            for name, field in model.model_fields.items():
                if field.description and name not in without:
                    flags.setdefault(name, _flag(name, field, panel, name in negatable))

        def extended(**arguments: object) -> None:
            command(**{k: v for k, v in arguments.items() if v is not None or k not in flags})

        parameters = [*own, *flags.values()]
        extended.__name__, extended.__doc__ = command.__name__, command.__doc__
        extended.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        extended.__annotations__ = {each.name: each.annotation for each in parameters}
        return extended

    return extend


def _flag(name: str, field: FieldInfo, panel: str, is_negatable: bool) -> inspect.Parameter:
    text, kind = (
        str(field.description),
        list[str] if name in _REPEATED else _typed(field.annotation),
    )
    if field.default and isinstance(field.default, int | str) and "Default" not in text:
        text += f" Default {field.default}."
    flag = _REPEATED.get(name, "--" + name.replace("_", "-"))
    flag += f"/--no-{name}" if is_negatable else ""
    shown = typer.Option(flag, help=text, metavar=field.title, rich_help_panel=panel)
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

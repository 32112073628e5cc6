"""The options that several commands share, and flags made from the library's own declarations."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from typer.core import TyperCommand

from tfinv.api.options import DeclaredOption, OptionSet
from tfinv.loading.adapters.table import any_model
from tfinv.options import parsed_type
from tfinv.spelling import FLAGS, as_flag

Command: TypeAlias = Callable[..., None]

SOURCES = "A folder, a CSV, parquet, an .npz, a tensorflow-datasets name, or `digits` (synthetic)."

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


class CountingCommand(TyperCommand):
    """Names a flag that has too few or too many values. The parser blames the word after them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = {flag: each for each in self.params for flag in each.opts if flag.startswith("--")}
        for place, word in enumerate(args):
            if (flag := flags.get(word)) is None:
                continue
            values = args[place + 1 : place + 3]
            if flag.nargs == 2 and any(value.startswith("--") for value in values):
                ctx.fail(f"{word} takes two values: {word} {flag.metavar}")
            are_numbers = [bool(re.fullmatch(r"-?[\d.]+,?", value)) for value in values]
            is_list = are_numbers == [True, True] and not Path(values[1]).exists()  # a folder `7`
            if is_list and "," in (flag.metavar or ""):
                ctx.fail(f"Join the values of {word} with commas alone: {word} {flag.metavar}")
        return super().parse_args(ctx, args)


def with_options(options: OptionSet) -> Callable[[Command], Command]:
    """Gives a command a flag for each option. Its `**options` gets those that the user gave."""

    def extend(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        flags = {each.name: _flag(each) for each in options}

        def extended(**arguments: object) -> None:
            command(**{k: v for k, v in arguments.items() if v is not None or k not in flags})

        parameters = [*own, *flags.values()]
        extended.__name__, extended.__doc__ = command.__name__, command.__doc__
        extended.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        extended.__annotations__ = {each.name: each.annotation for each in parameters}
        return extended

    return extend


def _flag(option: DeclaredOption) -> inspect.Parameter:
    name, field, heading = option
    is_repeated = FLAGS[name].values == "repeated"
    kind = list[str] if is_repeated else parsed_type(field.annotation)
    text = f"{field.description}{' Can be repeated.' * is_repeated}"
    if field.default and isinstance(field.default, int | str) and "Default" not in text:
        text += f" Default {'on' if field.default is True else field.default}."
    flag = as_flag(name)
    if FLAGS[name].is_negatable:
        flag += f"/{as_flag(name, False)}"
    shown = typer.Option(flag, help=text, metavar=field.title, rich_help_panel=heading)
    annotation = Annotated[kind | None, shown]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )

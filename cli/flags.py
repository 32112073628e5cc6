"""The library names arguments as Python does. A command's user reads them as flags."""

import ast
import functools
import re

import typer

from tfinv.report.flags import with_value


def as_flags(message: str) -> str:
    """Turns `image_size` into --image-size, and `image_size=(8, 8)` into --image-size 8 8."""

    def reworded(match: re.Match[str]) -> str:
        if (flag := _flags().get(match["name"])) is None:
            return match[0]
        try:
            return (
                flag
                if match["value"] is None
                else with_value(flag, ast.literal_eval(match["value"]))
            )
        except (ValueError, SyntaxError):  # a user's own text
            return match[0]

    return re.sub(r"`(?P<name>\w+)(=(?P<value>[^`]+))?`", reworded, message)


@functools.cache
def _flags() -> dict[str, str]:
    """Returns the flag of every argument of every command."""
    from tfinv.cli.app import app

    commands = typer.main.get_group(app).commands.values()
    parameters = [parameter for command in commands for parameter in command.params]
    return {str(each.name): each.opts[0] for each in parameters if each.opts[0].startswith("--")}

"""`tfinv models`."""

from typing import Annotated

import typer

from tfinv.models.options import OPTIONS
from tfinv.models.presets import PRESETS, find_preset
from tfinv.report.terminal import console, plain_table
from tfinv.spelling import format_value


def models(
    preset: Annotated[str | None, typer.Argument(help="Show only this preset.")] = None,
) -> None:
    """List the presets and their --set options."""
    shown = PRESETS if preset is None else {preset: find_preset(preset)}
    presets = plain_table()
    presets.add_column("Preset", style="bold", no_wrap=True)
    presets.add_column("Pad", justify="right")
    presets.add_column("What it is, and its options with their defaults", overflow="fold")
    for name, entry in shown.items():
        defaults = "  ".join(f"{key}={format_value(value)}" for key, value in entry.options.items())
        presets.add_row(name, str(entry.pad), entry.summary)
        presets.add_row("", "", defaults, style="cyan")

    options = plain_table()
    options.add_column("--set KEY=VALUE", style="cyan", no_wrap=True)
    options.add_column("Meaning")
    for key, option in OPTIONS.items():
        if any(key in entry.options for entry in shown.values()):
            options.add_row(key, option.meaning)
    console().print(presets, "", options)

"""`tfinv train`, and `tfinv models`, which lists what it can train."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.api.options import TRAIN
from tfinv.cli.options import SOURCES, with_options
from tfinv.errors import InputError
from tfinv.loading.adapters.table import any_keras_model
from tfinv.models.options import OPTIONS
from tfinv.models.presets import PRESETS, find_preset
from tfinv.report.terminal import console, plain_table
from tfinv.runs.folder import can_resume
from tfinv.spelling import format_value
from tfinv.terminal import show


@with_options(TRAIN)
def train(
    preset: Annotated[
        str | None,
        typer.Argument(help=f"A name from `tfinv models` or, to fine-tune, {any_keras_model()}."),
    ] = None,
    *,
    out: Annotated[Path, typer.Option(help="The run folder.", metavar="RUN")],
    options: Annotated[
        list[str] | None,
        typer.Option("--set", help="Change an option of the preset.", metavar="KEY=VALUE"),
    ] = None,
    data: Annotated[str | None, typer.Option(help=SOURCES, metavar="SRC")] = None,
    **settings: Any,
) -> None:
    """Train a model into a run folder."""
    settings["options"] = dict(map(_key_and_value, options or ()))
    try:
        run = tfinv.train(preset, data, out=out, **settings)
    except KeyboardInterrupt as interrupt:
        if can_resume(out):
            interrupt.add_note(f"To go on: tfinv train --out {shlex.quote(str(out))} --resume")
        raise
    if outcome := run.outcome:
        show(
            f"{run.path}: accuracy {outcome.test_accuracy:.2%} on {outcome.test_images:,} test "
            f"images of {run.data_name} (epoch {outcome.kept_epoch} of {outcome.epochs})"
        )


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as dropout=0.2, not {text!r}.")
    return key.strip(), value.strip()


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

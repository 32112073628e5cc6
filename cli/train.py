"""`tfinv train`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.api.options import (
    TRAIN,
)
from tfinv.cli.options import SOURCES, with_options
from tfinv.errors import InputError
from tfinv.loading.adapters.table import any_keras_model
from tfinv.runs.folder import can_resume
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

"""`tfinv export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.api.options import (
    LOAD,
)
from tfinv.cli.options import with_options
from tfinv.terminal import show


@with_options(LOAD)
def export(
    model: Annotated[Path, typer.Argument(help="A run folder or a .keras file.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR|FILE",
            help="A folder of versions, or an .onnx or .tflite file. Default: saved_models/NAME.",
        ),
    ] = None,
    file_format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="saved_model (default), onnx or litert."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    **options: Any,
) -> None:
    """Write the model as the next version of a SavedModel, which runs without tfinv."""
    show(tfinv.export(model, out, format=file_format, overwrite=overwrite, **options))

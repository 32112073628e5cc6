"""`tfinv export`."""

from pathlib import Path
from typing import Annotated

import typer

import tfinv
from tfinv.cli.options import ImageSize, Imports, Pad


def export(
    model: Annotated[Path, typer.Argument(help="A run folder or a .keras file.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder of versions. Default: saved_models/NAME."),
    ] = None,
    image_size: ImageSize = None,
    pad: Pad = None,
    imports: Imports = None,
) -> None:
    """Write the model as the next version of a SavedModel, which runs without tfinv."""
    print(tfinv.export(model, out, image_size=image_size, pad=pad, imports=imports))

"""`tfinv antialias`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from tfinv.api.options import (
    ANTIALIAS,
)
from tfinv.cli.options import with_options
from tfinv.loading.adapters.table import any_keras_model
from tfinv.terminal import show


@with_options(ANTIALIAS)
def antialias(
    model: Annotated[Path, typer.Argument(help=f"One of: {any_keras_model()}.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new .keras file.")],
    kernel_size: Annotated[int, typer.Option(metavar="N", help="Size of the blur.")] = 3,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    **options: list[str],
) -> None:
    """Copy a model so that it blurs before each subsampling, with its weights kept."""
    from tfinv.api.antialias import antialias_file

    changes = antialias_file(model, out, kernel_size, overwrite, **options)
    show("\n".join(map(str, changes)) or "The model does not subsample, so the copy is the same.")
    tuning = f"tfinv train {shlex.quote(str(out))} --data SRC --out RUN"
    show(
        f"Wrote {out}. The blur changes its activations, so fine-tune it: {tuning}", file=sys.stderr
    )

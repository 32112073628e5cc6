"""`tfinv antialias`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from tfinv.cli.options import Imports


def antialias(
    model: Annotated[Path, typer.Argument(help="A run folder or a .keras file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new .keras file.")],
    kernel_size: Annotated[int, typer.Option(metavar="N", help="Size of the blur.")] = 3,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    imports: Imports = None,
) -> None:
    """Copy a model so that it blurs before each subsampling, with its weights kept."""
    from tfinv.api.applying import antialias_file

    changes = antialias_file(model, out, kernel_size, overwrite, imports)
    print("\n".join(map(str, changes)) or "The model does not subsample, so the copy is the same.")
    tuning = f"tfinv train {shlex.quote(str(out))} --data SRC --out RUN"
    print(
        f"Wrote {out}. The blur changes its activations, so fine-tune it: {tuning}", file=sys.stderr
    )

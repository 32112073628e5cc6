"""`tfinv fix` and `tfinv antialias`, which make a less fragile copy of a model."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.api.options import ANTIALIAS, FIX
from tfinv.cli.options import AsJson, Data, with_options
from tfinv.cli.output import INTERRUPTED, THRESHOLD_MISSED, deliver, print_results
from tfinv.loading.adapters.table import any_keras_model, any_savable_model
from tfinv.repair.folder import report_folder
from tfinv.terminal import show


@with_options(FIX)
def fix(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help=f"One of: {any_savable_model()}.")],
    *,
    out: Annotated[
        Path, typer.Option(metavar="RUN", help="The folder for the model and its report.")
    ],
    data: Data = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Repair a fragile model, and prove the repair on images that it has not seen.

    It repairs the transforms that you name or, with none named,
    `--subpixel --translate 10% --rotate 30 --scale 0.8 1.25`. Your model is never changed. The
    repair has its format, its inputs and its outputs.
    """
    try:
        repair = tfinv.fix(model, data=data, out=out, **options)
    except OSError as error:
        if unsaved := getattr(error, "repair", None):
            unsaved.results.record.advice.clear()
            print_results(unsaved.results, as_json)
        raise
    deliver(repair.results, repair.path or report_folder(repair, out), as_json)
    if misses := [check.detail for check in repair.results.record.failed_checks]:
        show(*misses, file=sys.stderr)
    if repair.record.was_interrupted:
        raise typer.Exit(INTERRUPTED)
    if misses or not (repair.proved or repair.record.needless):
        raise typer.Exit(THRESHOLD_MISSED)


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
        f"Wrote {out}. The blur changes its activations, so fine-tune it. For a classifier: "
        f"{tuning}",
        file=sys.stderr,
    )

"""`tfinv fix`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.cli.failures import INTERRUPTED, THRESHOLD_MISSED
from tfinv.cli.options import FOREIGN, AsJson, Data, Pictures, Require, SkipBadFiles, with_options
from tfinv.cli.output import deliver, print_results
from tfinv.loading.input_spec import InputSpec
from tfinv.repair.folder import report_folder
from tfinv.repair.remedies import REMEDIES
from tfinv.repair.request import Limits, RepairPlan
from tfinv.terminal import show
from tfinv.transforms.ranges import Ranges


@with_options(
    {"Limits": Limits, "Transforms": Ranges, "Test": RepairPlan, FOREIGN: InputSpec},
    without=("mixed", "per_class", "misclassified", "grid", "skip", "precision"),
)
def fix(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A run folder, a Keras file or hf://OWNER/NAME.")
    ],
    *,
    out: Annotated[
        Path, typer.Option(metavar="RUN", help="The folder for the model and its report.")
    ],
    data: Data = None,
    remedy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help=f"Try only this: {', '.join(REMEDIES)}. Can be repeated."
        ),
    ] = None,
    require: Require = None,
    as_json: AsJson = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run.")] = False,
    skip_bad_files: SkipBadFiles = False,
    pictures: Pictures = True,
    **options: Any,
) -> None:
    """Repair a fragile model, and prove the repair on images that it has not seen.

    It repairs the transforms that you name or, with none named,
    `--subpixel --translate 10% --rotate 30 --scale 0.8 1.25`. Your model is never changed.
    """
    options |= {"remedy": remedy or (), "require": require or (), "overwrite": overwrite}
    options |= {"skip_bad_files": skip_bad_files, "pictures": pictures}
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

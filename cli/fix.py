"""`tfinv fix`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.classifiers.input_spec import InputSpec
from tfinv.cli.failures import INTERRUPTED, THRESHOLD_MISSED
from tfinv.cli.options import FOREIGN, AsJson, Data, Require, SkipBadFiles, with_options
from tfinv.cli.output import deliver
from tfinv.measure.audit_plan import AuditRanges
from tfinv.repair.folder import report_folder
from tfinv.repair.remedies import REMEDIES
from tfinv.repair.request import Limits, RepairPlan
from tfinv.terminal import show


@with_options(
    {"Limits": Limits, "Transforms": AuditRanges, "Test": RepairPlan, FOREIGN: InputSpec},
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
    **options: Any,
) -> None:
    """Repair a fragile model, and prove the repair on images that it has not seen.

    It repairs the transforms that you name or, with none named,
    `--subpixel --translate 10% --rotate 30 --scale 0.8 1.25`. Your model is never changed.
    """
    options |= {"remedy": remedy or (), "require": require or (), "overwrite": overwrite}
    repair = tfinv.fix(model, data=data, out=out, skip_bad_files=skip_bad_files, **options)
    about = repair.results.about
    deliver(repair.results, report_folder(repair, out), as_json)
    if misses := [check["detail"] for check in about.get("checks", ()) if not check["passed"]]:
        show(*misses, file=sys.stderr)
    if about["repair"]["was_interrupted"]:
        raise typer.Exit(INTERRUPTED)
    if misses or not repair.remedies:
        raise typer.Exit(THRESHOLD_MISSED)

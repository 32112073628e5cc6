"""`tfinv evaluate`, `tfinv gti`, `tfinv inspect` and `tfinv demo`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tfinv
from tfinv.cli.failures import THRESHOLD_MISSED
from tfinv.cli.options import (
    SOURCES,
    AsJson,
    Models,
    ReportFolder,
    Require,
    SkipBadFiles,
    in_panel,
    with_model_options,
)
from tfinv.cli.output import deliver
from tfinv.files import check_writable_folder

if TYPE_CHECKING:
    from tfinv.report.results import Results

_transforms, _measures = map(in_panel, ("Transforms", "Measures"))
_Data = Annotated[str | None, typer.Option(metavar="SRC", help=f"{SOURCES} Default: the run's.")]
_Limit = Annotated[int | None, typer.Option(metavar="N", help="At most N images.")]


@with_model_options
def evaluate(
    models: Models,
    data: _Data = None,
    limit: _Limit = None,
    out: ReportFolder = None,
    as_json: AsJson = False,
    require: Require = None,
    skip_bad_files: SkipBadFiles = False,
    translate: Annotated[int | None, _transforms("Largest shift.", "PX")] = None,
    rotate: Annotated[float | None, _transforms("Largest angle.", "DEG")] = None,
    scale: Annotated[tuple[float, float] | None, _transforms("Range of scales.", "LO HI")] = None,
    mixed: Annotated[bool, _transforms("Also all of them at once.", None, "--mixed")] = False,
    edge: Annotated[
        str, _transforms("zeros (default), replicate, reflect, circular or crop.", "MODE")
    ] = "zeros",
    interpolation: Annotated[
        str, _transforms("nearest (default) or bilinear.", "MODE")
    ] = "nearest",
    seed: Annotated[int, _transforms("Decides the draws. Default 0.", "N")] = 0,
    per_class: Annotated[bool, _measures("Also by class.", None, "--per-class")] = False,
    misclassified: Annotated[
        bool, _measures("Also on the misclassified images.", None, "--misclassified")
    ] = False,
    grid: Annotated[int, _measures("Worst-case points along each axis. Default 5.", "N")] = 5,
    skip: Annotated[
        str, _measures("Leave out any of consistency, worst, map, gallery, layers; or all.", "LIST")
    ] = "",
    **model_options: Any,
) -> None:
    """Measure how models react to translation, rotation and scale.

    Only the transforms that you name are measured. With none named, all are, at Mouton's ranges:
    `--translate 10 --rotate 70 --scale 0.5 2`.
    """
    _run(tfinv.evaluate, **locals())


@with_model_options
def gti(
    models: Models,
    data: Annotated[
        str | None, typer.Option(metavar="SRC", help="Use one image a class of this data instead.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Choose among N images.")] = None,
    out: ReportFolder = None,
    as_json: AsJson = False,
    require: Require = None,
    skip_bad_files: SkipBadFiles = False,
    **model_options: Any,
) -> None:
    """Show models ten printed digits at every position: the GTI test."""
    _run(tfinv.gti, **locals())


@with_model_options
def inspect(
    models: Annotated[
        list[Path] | None, typer.Argument(metavar="[MODEL]...", help="Runs or Keras files.")
    ] = None,
    data: _Data = None,
    out: ReportFolder = None,
    as_json: AsJson = False,
    rotate: Annotated[
        float, typer.Option(metavar="DEG", help="How far to turn a transformer's examples.")
    ] = 45,
    skip_bad_files: SkipBadFiles = False,
    **model_options: Any,
) -> None:
    """Show why a model fails: layer by layer, and in pictures. With no model, look at the data."""
    _run(tfinv.inspect, **locals())


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the runs and the report go.")
    ] = Path("tfinv-demo"),
    limit: Annotated[int, typer.Option(metavar="N", help="Training images.")] = 6000,
    epochs: Annotated[int, typer.Option(metavar="N", help="Epochs for each model.")] = 3,
) -> None:
    """Train five small models on synthetic digits and compare them, with no download."""
    from tfinv.demo import run_demo

    deliver(run_demo(out, limit, epochs), out, as_json=False)


def _run(
    measure: Callable[..., "Results"],
    out: Path | None,
    as_json: bool,
    model_options: dict[str, Any],
    require: list[str] | None = None,
    **arguments: Any,
) -> None:
    from tfinv.report.requirements import Requirement

    for text in require or ():
        Requirement.parse(text)  # a mistake in it must not cost a whole measurement
    if out:
        check_writable_folder(out)
    results = measure(**arguments, **model_options)
    deliver(results, out, as_json)
    if misses := results.misses(*require or ()):
        print(*misses, sep="\n", file=sys.stderr)
        raise typer.Exit(THRESHOLD_MISSED)

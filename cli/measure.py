"""`tfinv evaluate`, `tfinv gti` and `tfinv demo`."""

from pathlib import Path
from typing import Annotated

import typer

import tfinv
from tfinv.cli.options import AsJson, ImageSize, Models, Pad, ReportFolder
from tfinv.cli.output import deliver
from tfinv.files import check_writable_folder


def evaluate(
    models: Models,
    data: Annotated[
        str | None, typer.Option(metavar="SRC", help="Whose test split to use. Default: the run's.")
    ] = None,
    translate: Annotated[int | None, typer.Option(metavar="PX", help="Largest shift.")] = None,
    rotate: Annotated[float | None, typer.Option(metavar="DEG", help="Largest angle.")] = None,
    scale: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LO HI", help="Least and largest scale.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="At most N images.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides the transforms.")] = 0,
    out: ReportFolder = None,
    as_json: AsJson = False,
    image_size: ImageSize = None,
    pad: Pad = None,
) -> None:
    """Measure accuracy, PTop1 and MCS under translation, rotation and scale.

    Only the transforms that you name are measured. With none named, all are, at Mouton's ranges:
    `--translate 10 --rotate 70 --scale 0.5 2`.
    """
    if out:
        check_writable_folder(out)
    results = tfinv.evaluate(
        models,
        data=data,
        translate=translate,
        rotate=rotate,
        scale=scale,
        limit=limit,
        seed=seed,
        image_size=image_size,
        pad=pad,
    )
    deliver(results, out, as_json)


def gti(
    models: Models,
    out: ReportFolder = None,
    as_json: AsJson = False,
    image_size: ImageSize = None,
    pad: Pad = None,
) -> None:
    """Show digit models ten printed digits at every position: the GTI test."""
    if out:
        check_writable_folder(out)
    deliver(tfinv.gti(models, image_size=image_size, pad=pad), out, as_json)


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

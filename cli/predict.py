"""`tfinv predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tfinv.api.options import (
    PREDICT,
    FileOptions,
)
from tfinv.cli.options import AsJson, with_options
from tfinv.files import to_json
from tfinv.loading.adapters.table import any_model
from tfinv.loading.input_spec import InputSpec
from tfinv.report.terminal import console, plain_table
from tfinv.terminal import show

PREDICTIONS_FORMAT = 1


@with_options(PREDICT)
def predict(
    model: Annotated[Path, typer.Argument(help=f"It may be {any_model()}.")],
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...", help="Image files, folders, CSV lists or .npz files."),
    ],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Classify images."""
    from tfinv.api.predict import predict_files

    skip_bad_files = FileOptions.of(options).skip_bad_files
    predictions = list(predict_files(model, images, skip_bad_files, InputSpec.of(options)))
    if as_json:
        show(to_json({"format": PREDICTIONS_FORMAT, "predictions": predictions}).rstrip())
        return
    table = plain_table()
    table.add_column("Image", overflow="fold")
    table.add_column("Class", overflow="fold")
    table.add_column("Probability", justify="right")
    for row in predictions:
        table.add_row(str(row["image"]), str(row["class_name"]), f"{row['probability']:.1%}")
    console().print(table)

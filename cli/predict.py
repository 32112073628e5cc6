"""`tfinv predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tfinv.cli.options import AsJson, SkipBadFiles, with_model_options
from tfinv.cli.output import console, plain_table
from tfinv.files import to_json

PREDICTIONS_FORMAT = 1


@with_model_options
def predict(
    model: Annotated[Path, typer.Argument(help="A run, a SavedModel or a model file.")],
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...", help="Image files, folders, CSV lists or .npz files."),
    ],
    as_json: AsJson = False,
    skip_bad_files: SkipBadFiles = False,
    **model_options: Any,
) -> None:
    """Classify images."""
    from tfinv.api.applying import predict_files

    predictions = predict_files(model, images, skip_bad_files, model_options)
    if as_json:
        print(to_json({"format": PREDICTIONS_FORMAT, "predictions": predictions}), end="")
        return
    table = plain_table()
    table.add_column("Image", overflow="fold")
    table.add_column("Class", overflow="fold")
    table.add_column("Probability", justify="right")
    for row in predictions:
        table.add_row(row["image"], row["class_name"], f"{row['probability']:.1%}")
    console().print(table)

"""`tfinv predict`, `tfinv export` and `tfinv serve`, which put a model to use."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

import tfinv
from tfinv.api.options import LOAD, PREDICT, FileOptions, OptionSet
from tfinv.backend import require_tensorflow
from tfinv.cli.options import AsJson, with_options
from tfinv.data.table_options import TableOptions
from tfinv.files import to_json
from tfinv.loading.adapters.table import any_model
from tfinv.loading.input_spec import InputSpec
from tfinv.report.terminal import console, plain_table
from tfinv.server.limits import ServerLimits
from tfinv.terminal import show

PREDICTIONS_FORMAT = 1


@with_options(PREDICT)
def predict(
    model: Annotated[Path, typer.Argument(help=f"It may be {any_model()}.")],
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...", help="Image files, folders, tables or .npz files."),
    ],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Classify images."""
    from tfinv.api.predict import predict_files

    skip_bad_files = FileOptions.of(options).skip_bad_files
    input_spec, table_options = InputSpec.of(options), TableOptions.of(options)
    predictions = list(predict_files(model, images, skip_bad_files, input_spec, table_options))
    if as_json:
        show(to_json({"format": PREDICTIONS_FORMAT, "predictions": predictions}).rstrip())
        return
    if predictions and "tags" in predictions[0]:
        table = plain_table(["Image", "Tags"], of_text=["Tags"])
        for row in predictions:
            table.add_row(str(row["image"]), ", ".join(cast(list[str], row["tags"])))
    else:
        table = plain_table(["Image", "Class", "Probability"], of_text=["Class"])
        for row in predictions:
            table.add_row(str(row["image"]), str(row["class_name"]), f"{row['probability']:.1%}")
    console().print(table)


@with_options(LOAD)
def export(
    model: Annotated[Path, typer.Argument(help="A run folder or a .keras file.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR|FILE",
            help="A folder of versions, or an .onnx or .tflite file. Default: saved_models/NAME.",
        ),
    ] = None,
    file_format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="saved_model (default), onnx or litert."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    **options: Any,
) -> None:
    """Write the model as the next version of a SavedModel, which runs without tfinv."""
    show(tfinv.export(model, out, format=file_format, overwrite=overwrite, **options))


@with_options(OptionSet([], {"Limits": ServerLimits}))
def serve(
    root: Annotated[
        Path, typer.Argument(help="A folder of NAME/VERSION/ exports, or one NAME.")
    ] = Path("saved_models"),
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free port.")] = 8501,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="There is no authentication.")
    ] = "127.0.0.1",
    batching: Annotated[
        bool | None,
        typer.Option(
            help="Merge requests for every model, or for none. Default: for tfinv's exports.",
            show_default=False,
        ),
    ] = None,
    poll: Annotated[float, typer.Option(metavar="SECONDS", help="Between looks at ROOT.")] = 1,
    access_log: Annotated[
        bool, typer.Option("--access-log", help="Log a line for each request.")
    ] = False,
    **limits: int,
) -> None:
    """Serve exports with TensorFlow Serving's REST API, and a page to try them on."""
    require_tensorflow("Serving")

    from tfinv.server.process import serve

    serve(root, host, port, ServerLimits.of(limits), batching, poll, access_log)

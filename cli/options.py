"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

_UNRECORDED = "For a model that tfinv did not train"

Models = Annotated[
    list[Path],
    typer.Argument(
        metavar="MODEL...",
        help="Run folders, .keras files or SavedModels. Seeds of one configuration are averaged.",
    ),
]
ReportFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write results.json, results.csv and report.html here."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print every row as JSON.")]
ImageSize = Annotated[
    tuple[int, int] | None,
    typer.Option(
        metavar="H W", help="The images' size before padding.", rich_help_panel=_UNRECORDED
    ),
]
Pad = Annotated[
    int | None,
    typer.Option(metavar="PX", help="Zeros to add on each side.", rich_help_panel=_UNRECORDED),
]

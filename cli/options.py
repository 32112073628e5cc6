"""The options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

Command: TypeAlias = Callable[..., None]

SOURCES = "A folder, a CSV, an .npz, a tensorflow-datasets name, or `digits` (synthetic)."
_MODELS = "Runs, SavedModels, or .keras, .h5 or .onnx files. Seeds of one run are averaged."


def in_panel(panel: str) -> Callable[..., Any]:
    """Returns a maker of options that `--help` shows under this heading."""
    return lambda text, metavar, *names: typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


_foreign = in_panel("For a model that tfinv did not train")

Models = Annotated[list[Path], typer.Argument(metavar="MODEL...", help=_MODELS)]
ReportFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write results.json, results.csv and report.html here."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
SkipBadFiles = Annotated[
    bool, typer.Option("--skip-bad-files", help="Go on without images that cannot be read.")
]
Require = Annotated[
    list[str] | None,
    typer.Option(metavar="TEST", help="Exit with 1 unless it holds, as in 'ptop1<0.05'."),
]
Imports = Annotated[
    list[str] | None, _foreign("A module or .py file with its custom layers.", "MODULE", "--import")
]

_MODEL_OPTIONS = {
    "input_range": Annotated[
        tuple[float, float] | None, _foreign("Its black and white. Default 0 1.", "LO HI")
    ],
    "mean": Annotated[str | None, _foreign("Then subtract this from each channel...", "R,G,B")],
    "std": Annotated[str | None, _foreign("...and divide by this.", "R,G,B")],
    "bgr": Annotated[bool | None, _foreign("It takes blue first.", None, "--bgr")],
    "class_names": Annotated[Path | None, _foreign("One name a line, in its order.", "FILE")],
    "output": Annotated[str | None, _foreign("Which of several outputs to use.", "NAME")],
    "scores": Annotated[
        str | None, _foreign("What it returns. Default: detected.", "logits|probabilities")
    ],
    "image_size": Annotated[tuple[int, int] | None, _foreign("The size before padding.", "H W")],
    "pad": Annotated[int | None, _foreign("Zeros to add on each side.", "PX")],
    "imports": Imports,
}


def with_model_options(command: Command, names: Iterable[str] = tuple(_MODEL_OPTIONS)) -> Command:
    """Shows Typer the model options in place of a command's `**model_options`."""

    @functools.wraps(command)
    def extended(**arguments: Any) -> None:
        command(**arguments)

    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    keyword = functools.partial(
        inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None
    )
    parameters = [*own, *(keyword(name, annotation=_MODEL_OPTIONS[name]) for name in names)]
    extended.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    extended.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return extended

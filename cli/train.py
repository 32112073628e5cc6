"""`tfinv train`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.cli.options import FOREIGN, SOURCES, SkipBadFiles, with_options
from tfinv.errors import InputError
from tfinv.loading.formats import ANY_KERAS_MODEL
from tfinv.loading.input_spec import InputSpec
from tfinv.runs.folder import can_resume
from tfinv.runs.recipe import RECIPES, Recipe
from tfinv.runs.settings import DataChoices
from tfinv.terminal import show
from tfinv.transforms.ranges import ProtocolRanges


@with_options(
    {
        "Data": DataChoices,
        "Training transforms": ProtocolRanges,
        "Recipe": Recipe,
        FOREIGN: InputSpec,
    },
    without=["class_names"],
    negatable=["flip"],
)
def train(
    preset: Annotated[
        str | None,
        typer.Argument(help=f"A name from `tfinv models` or, to fine-tune, {ANY_KERAS_MODEL}."),
    ] = None,
    *,
    out: Annotated[Path, typer.Option(help="The run folder.", metavar="RUN")],
    options: Annotated[
        list[str] | None,
        typer.Option("--set", help="Change an option of the preset.", metavar="KEY=VALUE"),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last finished epoch.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run.")] = False,
    data: Annotated[str | None, typer.Option(help=SOURCES, metavar="SRC")] = None,
    skip_bad_files: SkipBadFiles = False,
    recipe: Annotated[
        str | None,
        typer.Option(
            help="Whose defaults to use. Default gti, and transfer for a hub's model.",
            metavar="|".join(RECIPES),
        ),
    ] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Log each epoch in RUN/tensorboard.")
    ] = False,
    deterministic: Annotated[
        bool, typer.Option(help="On a GPU, use only kernels that give one result for one seed.")
    ] = True,
    **settings: Any,
) -> None:
    """Train a model into a run folder."""
    settings |= {"recipe": recipe, "skip_bad_files": skip_bad_files, "tensorboard": tensorboard}
    settings["deterministic"] = deterministic
    settings["options"] = dict(map(_key_and_value, options or ()))
    try:
        run = tfinv.train(preset, data, out=out, resume=resume, overwrite=overwrite, **settings)
    except KeyboardInterrupt as interrupt:
        if can_resume(out):
            interrupt.add_note(f"To go on: tfinv train --out {shlex.quote(str(out))} --resume")
        raise
    if outcome := run.outcome:
        show(
            f"{run.path}: accuracy {outcome.test_accuracy:.2%} on {outcome.test_images:,} test "
            f"images of {run.data_name} (epoch {outcome.kept_epoch} of {outcome.epochs})"
        )


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as dropout=0.2, not {text!r}.")
    return key.strip(), value.strip()

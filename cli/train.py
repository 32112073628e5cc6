"""`tfinv train`."""

import functools
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.cli.options import SOURCES, SkipBadFiles, in_panel, with_model_options
from tfinv.errors import InputError

_data, _transforms, _recipe, _hardware = map(
    in_panel, ("Data", "Training transforms", "Recipe", "Hardware")
)


_FOR_A_FILE = ("input_range", "mean", "std", "bgr", "output", "scores", "imports")


@functools.partial(with_model_options, names=_FOR_A_FILE)
def train(
    preset: Annotated[
        str | None,
        typer.Argument(help="A name from `tfinv models`, or a .keras file to fine-tune."),
    ] = None,
    *,
    out: Annotated[Path, typer.Option(help="The run folder.", metavar="RUN")],
    options: Annotated[
        list[str] | None,
        typer.Option("--set", help="Change an option of the preset.", metavar="KEY=VALUE"),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="One seed gives one result. Default 0.", metavar="N")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last finished epoch.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run.")] = False,
    data: Annotated[
        str | None,
        _data(SOURCES, "SRC"),
    ] = None,
    limit: Annotated[int | None, _data("At most N training and N test images.", "N")] = None,
    classes: Annotated[str | None, _data("Only these classes, such as 0,1,2.", "NAMES")] = None,
    image_size: Annotated[tuple[int, int] | None, _data("Resize the images.", "H W")] = None,
    pad: Annotated[
        int | None, _data("Zeros on each side. Default: the preset's; 0 for photos.", "PX")
    ] = None,
    skip_bad_files: SkipBadFiles = False,
    translate: Annotated[
        str | None, _transforms("Largest shift: pixels, or a share of the side.", "PX|30%")
    ] = None,
    rotate: Annotated[float | None, _transforms("Largest angle, either way.", "DEG")] = None,
    scale: Annotated[tuple[float, float] | None, _transforms("Range of scales.", "LO HI")] = None,
    draw: Annotated[
        str | None, _transforms("Afresh each epoch (default), or once an image.", "epoch|once")
    ] = None,
    recipe: Annotated[
        str | None, _recipe("Whose defaults to use. Default gti.", "gti|mouton")
    ] = None,
    epochs: Annotated[int | None, _recipe("Default 10; for mouton at least 100.", "N")] = None,
    batch_size: Annotated[int | None, _recipe("Default 128 for most presets.", "N")] = None,
    learning_rate: Annotated[float | None, _recipe("Default: the preset's.", "RATE")] = None,
    decay: Annotated[float | None, _recipe("Multiply the rate by this...", "FACTOR")] = None,
    decay_every: Annotated[int | None, _recipe("...every N epochs.", "N")] = None,
    validation: Annotated[str | None, _recipe("Images to hold out.", "N|10%|auto")] = None,
    keep: Annotated[
        str | None, _recipe("Which epoch to keep. Default best, with validation.", "best|last")
    ] = None,
    extend: Annotated[
        int | None, _recipe("Add N epochs whenever accuracy set a record in the last 10.", "N")
    ] = None,
    max_epochs: Annotated[
        int | None, _recipe("Where --extend stops. Default 3 times --epochs.", "N")
    ] = None,
    precision: Annotated[
        str | None, _hardware("float32 (default), mixed_float16 or mixed_bfloat16.", "POLICY")
    ] = None,
    devices: Annotated[
        int | None, _hardware("GPUs to use; without any, logical CPU devices.", "N")
    ] = None,
    **model_options: Any,
) -> None:
    """Train a model into a run folder."""
    arguments = {**locals(), "options": options and dict(map(_key_and_value, options))}
    del arguments["model_options"]
    try:
        run = tfinv.train(**arguments, **model_options)
    except KeyboardInterrupt as interrupt:
        from tfinv.training.run import Run, is_run

        if is_run(out) and not Run.read(out).finished:
            interrupt.add_note(f"To go on: tfinv train --out {shlex.quote(str(out))} --resume")
        raise
    if outcome := run.outcome:
        print(
            f"{run.path}: accuracy {outcome.test_accuracy:.2%} on {outcome.test_images:,} test "
            f"images of {run.data_name} (epoch {outcome.kept_epoch} of {outcome.epochs})"
        )


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as dropout=0.2, not {text!r}.")
    return key.strip(), value.strip()

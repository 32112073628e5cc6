"""The list of commands, and the process around them."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import tfinv
from tfinv.cli import deploy, fix, measure, study, train
from tfinv.cli.options import CountingCommand
from tfinv.cli.output import reporting_failures
from tfinv.cli.quiet import hide_library_logs
from tfinv.cli.streams import prepare_streams
from tfinv.import_hooks import around_import
from tfinv.terminal import show

_NEED_TENSORFLOW = ("demo", "export", "serve")

app = typer.Typer(
    name="tfinv",
    help="Measure how image classifiers react to translation, rotation and scale.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    measure.demo,
    measure.audit,
    fix.fix,
    train.models,
    train.train,
    measure.evaluate,
    measure.gti,
    measure.inspect,
    study.study,
    deploy.predict,
    fix.antialias,
    deploy.export,
    deploy.serve,
):
    app.command(cls=CountingCommand)(reporting_failures(command))


def _print_version(asked: bool) -> None:
    if asked:
        show(f"tfinv {tfinv.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@contextmanager
def _uncollected() -> Iterator[None]:
    """Keras' millions of objects last to the end, and looking through them takes two seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main() -> None:
    prepare_streams()
    command = sys.argv[1] if sys.argv[1:] else None
    if command in _NEED_TENSORFLOW or not os.environ.get("KERAS_BACKEND"):
        os.environ["KERAS_BACKEND"] = "tensorflow"
    if command == "export":  # its check must see the arithmetic that a CPU will serve
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    hide_library_logs()
    around_import("keras", _uncollected)
    app(prog_name="tfinv")

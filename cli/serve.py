"""`tfinv serve`."""

from pathlib import Path
from typing import Annotated

import typer

from tfinv.api.options import (
    OptionSet,
)
from tfinv.backend import require_tensorflow
from tfinv.cli.options import with_options
from tfinv.server.limits import ServerLimits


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
